//! Reads a demangled name into a tree of template arguments, less what tells a reader nothing:
//! parameter lists, casts, the call operators around lambdas and, if asked, namespaces.

/// The kernel's name, or one argument at any depth.
#[derive(Default)]
pub struct Node {
    pub pieces: Vec<Piece>,
    pub parent: Option<usize>,
    pub depth: usize,
}

pub enum Piece {
    Text(String),
    /// Template arguments or a lambda's parameters, as indices of nodes, and their brackets.
    List(char, Vec<usize>, char),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Namespaces {
    Keep,
    Drop,
}

/// The nodes in the order written; the first is the kernel's name.
pub struct Outline {
    pub nodes: Vec<Node>,
    current: usize,
    namespaces: Namespaces,
}

impl Outline {
    /// Takes any text: a stray bracket is dropped, and the end closes those still open.
    pub fn parse(name: &str, namespaces: Namespaces) -> Self {
        let name = name
            .replace("(anonymous namespace)::", "")
            .replace("::operator()", "")
            .replace(") const", ")");
        let mut outline = Self {
            nodes: vec![Node::default()],
            current: 0,
            namespaces,
        };
        let mut rest = name.as_str();
        while !rest.is_empty() {
            rest = outline.read_token(rest);
        }
        outline
    }

    /// Takes in the token at the start of `text`, and returns what follows it.
    fn read_token<'a>(&mut self, text: &'a str) -> &'a str {
        if let Some(rest) = text.strip_prefix("{lambda(") {
            let number = after_parentheses(rest)
                .strip_prefix('#')
                .unwrap_or_default();
            self.write("λ");
            self.write(split_word(number).0);
            self.open_list('(', ')');
            return rest;
        }
        if let Some(rest) = text.strip_prefix(")#") {
            self.close_list();
            return split_word(rest).1.strip_prefix('}').unwrap_or(rest);
        }
        // A function given as an argument is named inside the parentheses.
        if let Some(rest) = text.strip_prefix("&(") {
            return rest;
        }
        let (word, rest) = split_word(text);
        if !word.is_empty() {
            return self.read_word(word, rest);
        }
        let (sign, rest) = text.split_at(text.ceil_char_boundary(1));
        match sign {
            "(" => return after_parentheses(rest),
            "<" => self.open_list('<', '>'),
            ">" => self.close_list(),
            "," => self.next_item(),
            ")" => {}
            " " if rest.starts_with(['>', '(']) || self.node().pieces.is_empty() => {}
            _ => self.write(sign),
        }
        rest
    }

    fn read_word<'a>(&mut self, word: &str, rest: &'a str) -> &'a str {
        // By convention a scope in lower case is a namespace, and `Force::Functor` needs its class.
        if let Some(inner) = rest.strip_prefix("::")
            && self.namespaces == Namespaces::Drop
            && !inner.starts_with('{')
            && !word.starts_with(char::is_uppercase)
        {
            return inner;
        }
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        self.write(if is_number {
            word.trim_end_matches(['u', 'l'])
        } else {
            word
        });
        rest
    }

    fn node(&mut self) -> &mut Node {
        &mut self.nodes[self.current]
    }

    fn write(&mut self, text: &str) {
        match self.node().pieces.last_mut() {
            Some(Piece::Text(earlier)) => earlier.push_str(text),
            _ => self.node().pieces.push(Piece::Text(text.into())),
        }
    }

    fn open_list(&mut self, opening: char, closing: char) {
        self.node()
            .pieces
            .push(Piece::List(opening, Vec::new(), closing));
        self.start_item(self.current);
    }

    fn next_item(&mut self) {
        if let Some(parent) = self.node().parent {
            self.start_item(parent);
        }
    }

    fn start_item(&mut self, parent: usize) {
        self.current = self.nodes.len();
        if let Some(Piece::List(_, items, _)) = self.nodes[parent].pieces.last_mut() {
            items.push(self.current);
        }
        let depth = self.nodes[parent].depth + 1;
        self.nodes.push(Node {
            pieces: Vec::new(),
            parent: Some(parent),
            depth,
        });
    }

    fn close_list(&mut self) {
        self.current = self.node().parent.unwrap_or(0);
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    (&text[..text.len() - rest.len()], rest)
}

/// What follows the `)` that closes a `(` just before `text`.
fn after_parentheses(text: &str) -> &str {
    let mut depth = 1;
    let closes = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    text.find(closes).map_or("", |end| &text[end + 1..])
}
