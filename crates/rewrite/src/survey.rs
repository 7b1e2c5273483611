//! The first pass: what must be known before anything is written.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use rocsys_offline::{hosts::Hosts, text};
use rocsys_reader::{Batch, Outcome, Process, Slice, Trace};
use std::sync::Mutex;

pub struct Survey {
    pub outcome: Outcome,
    pub hosts: Hosts,
    /// By process, its last `Trace start` and its `Trace end`.
    pub instants: HashMap<usize, [Option<Batch>; 2]>,
}

impl Survey {
    /// `visit` gets each slice in file order, and whether it began in an earlier batch.
    pub fn read(
        trace: &Trace,
        visit: impl FnMut(Slice, bool) -> Result<()> + Send,
    ) -> Result<Self> {
        let state = Mutex::new((visit, HashMap::<usize, [Option<Batch>; 2]>::default()));
        let outcome = rocsys_offline::read(trace, "reading", |batch, turn| {
            let first = batch
                .events()
                .next()
                .map_or(u64::MAX, |event| event.position());
            turn.in_order(&state, |(visit, instants)| {
                batch.slices().try_for_each(|slice| {
                    if slice.category() == "trace_info"
                        && let Some(which) = ["Trace start", "Trace end"]
                            .iter()
                            .position(|name| *name == slice.name())
                    {
                        instants.entry(slice.track().process).or_default()[which] =
                            Some(slice.begin.keep());
                    }
                    visit(slice, slice.begin.position() < first)
                })
            })
        })?;
        rocsys_offline::unread(&outcome)
            .into_iter()
            .for_each(text::say);
        ensure!(
            outcome.events > 0,
            "{} holds no events",
            trace.files[0].path.display()
        );
        let instants = state.into_inner().expect("no panic while reading").1;
        Ok(Self {
            hosts: Hosts::new(&outcome.processes),
            outcome,
            instants,
        })
    }

    /// The processes that have events, by rank. Those without one come last.
    pub fn in_rank_order(&self) -> Vec<&Process> {
        let mut processes: Vec<_> = self
            .outcome
            .processes
            .iter()
            .filter(|one| one.span.is_some())
            .collect();
        processes.sort_by_key(|one| (one.rank().unwrap_or(u64::MAX), one.host()));
        processes
    }
}
