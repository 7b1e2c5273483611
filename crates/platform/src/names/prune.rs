//! Writes an outline in a given number of characters, with `…` for what is left out.

use std::collections::HashSet;

use super::outline::{Node, Outline, Piece};

/// Names that most kernels of a library share, so that they tell none from another.
const COMMONPLACE: &[&str] = &[
    "Array",
    "OffsetCalculator",
    "PassThrough",
    "Sequence",
    "TrivialOffsetCalculator",
    "Tuple",
    "array",
    "constant",
    "default_config",
    "false",
    "integral_constant",
    "sequence",
    "true",
    "tuple",
];

/// Once this many arguments have not fitted, the label is as good as full.
const MOST_MISFITS: usize = 24;

/// The outline with every argument, if that fits.
pub fn whole(outline: &Outline, room: usize) -> Option<String> {
    let nodes = &outline.nodes;
    (nodes.len() <= room).then(|| label(nodes, &vec![true; nodes.len()], room))?
}

/// The outline with as many arguments as fit: first each distinct name, outer before inner, then
/// numbers and the rest. `None` if even the kernel's own name is too long.
pub fn most_telling(outline: &Outline, room: usize) -> Option<String> {
    let nodes = &outline.nodes;
    let can_show = |index: &usize| nodes[*index].depth < room && !nodes[*index].pieces.is_empty();
    let mut order: Vec<_> = (1..nodes.len()).filter(can_show).collect();
    order.sort_by_key(|index| nodes[*index].depth);
    let mut seen: HashSet<_> = COMMONPLACE.iter().copied().collect();
    let (names, others): (Vec<_>, Vec<_>) = order.into_iter().partition(|index| {
        matches!(nodes[*index].pieces.first(), Some(Piece::Text(text))
            if text.starts_with(char::is_alphabetic) && seen.insert(text))
    });

    let mut shown = vec![false; nodes.len()];
    shown[0] = true;
    let mut best = label(nodes, &shown, room)?;
    for candidates in [names, others] {
        let mut misfits = 0;
        for index in candidates {
            let lineage = std::iter::successors(Some(index), |index| nodes[*index].parent);
            let added: Vec<_> = lineage.take_while(|index| !shown[*index]).collect();
            added.iter().for_each(|index| shown[*index] = true);
            match label(nodes, &shown, room) {
                Some(longer) => best = longer,
                None => {
                    added.iter().for_each(|index| shown[*index] = false);
                    misfits += 1;
                }
            }
            if misfits == MOST_MISFITS {
                break;
            }
        }
    }
    Some(best)
}

fn label(nodes: &[Node], shown: &[bool], room: usize) -> Option<String> {
    let mut label = String::new();
    write_node(nodes, shown, 0, &mut label);
    (label.chars().count() <= room).then_some(label)
}

fn write_node(nodes: &[Node], shown: &[bool], index: usize, label: &mut String) {
    for piece in &nodes[index].pieces {
        let (opening, items, closing) = match piece {
            Piece::List(opening, items, closing) => (*opening, items, *closing),
            Piece::Text(text) => {
                label.push_str(text);
                continue;
            }
        };
        // An empty pack of arguments, or a lambda with no parameters, takes no room.
        let mut previous_shown = None;
        for &item in items.iter().filter(|item| !nodes[**item].pieces.is_empty()) {
            match previous_shown.replace(shown[item]) {
                None => label.push(opening),
                Some(false) if !shown[item] => continue,
                Some(_) => label.push_str(", "),
            }
            if shown[item] {
                write_node(nodes, shown, item, label);
            } else {
                label.push('…');
            }
        }
        if previous_shown.is_some() {
            label.push(closing);
        }
    }
}
