//! Puts all hosts on the clock of one. Wall clocks give a first guess, and messages correct it.

use crate::fit::{Corridor, Floor, Line};
use anyhow::Result;
use rocsys_offline::exchanges::{Exchanges, Member};
use rocsys_offline::hosts::Hosts;
use rocsys_reader::limits;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

/// Each round reads all exchanges, and the next is needed only if some still run backwards.
const MOST_ROUNDS: usize = 8;
const SWEEPS: usize = 4;

/// From a host's clock to the output's.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// What is added at `first`.
    pub offset: i64,
    pub drift: f64,
    first: u64,
}

impl Clock {
    #[inline]
    fn signed(&self, time: u64) -> i64 {
        let drifted = (self.drift * (time as i64 - self.first as i64) as f64) as i64;
        (time as i64)
            .saturating_add(self.offset)
            .saturating_add(drifted)
    }

    #[inline]
    pub fn map(&self, time: u64) -> u64 {
        self.signed(time).clamp(0, limits::TIME as i64 - 1) as u64
    }
}

pub struct Alignment<'a> {
    hosts: &'a Hosts,
    reference: usize,
    /// By host, what is added to its wall clock.
    pub corrections: Vec<Line>,
    /// By sending and receiving host: when a receive ended, and by how much the wall clocks put
    /// its send later. Times count from the receiver's first event.
    floors: BTreeMap<(usize, usize), Floor>,
    neighbours: Vec<BTreeSet<usize>>,
}

impl<'a> Alignment<'a> {
    pub fn by_wall_clock(hosts: &'a Hosts, reference: usize) -> Self {
        let count = hosts.hosts.len();
        Self {
            hosts,
            reference,
            corrections: vec![Line::default(); count],
            floors: BTreeMap::new(),
            neighbours: vec![BTreeSet::new(); count],
        }
    }

    fn clock(&self, host: usize, correction: Line) -> Clock {
        let [own, reference] = [host, self.reference].map(|host| &self.hosts.hosts[host]);
        let offset = (own.wall_offset - reference.wall_offset)
            .saturating_add(correction.offset.round() as i64);
        Clock {
            offset,
            drift: correction.drift,
            first: own.span.0.min(limits::TIME),
        }
    }

    /// By host. All move on together if one has events from before the reference booted.
    pub fn clocks(&self) -> Vec<Clock> {
        let mut clocks: Vec<_> = (0..)
            .zip(&self.corrections)
            .map(|(host, line)| self.clock(host, *line))
            .collect();
        let earliest = clocks
            .iter()
            .map(|clock| clock.signed(clock.first))
            .fold(0, i64::min);
        for clock in &mut clocks {
            clock.offset = clock.offset.saturating_sub(earliest);
        }
        clocks
    }

    /// Returns how many exchanges still have a receive that ends before its send starts.
    pub fn correct(&mut self, exchanges: &Exchanges) -> Result<u64> {
        let mut backwards = self.learn(exchanges)?;
        for round in 0..MOST_ROUNDS {
            if round > 0 && backwards == 0 {
                break;
            }
            self.solve(round > 0);
            backwards = self.learn(exchanges)?;
        }
        Ok(backwards)
    }

    /// Of a collective's many pairs, takes those with the member that starts last or ends first.
    fn learn(&mut self, exchanges: &Exchanges) -> Result<u64> {
        let (clocks, hosts, mut backwards) = (self.clocks(), self.hosts, 0);
        let time =
            |member: &Member, time| clocks[hosts.of_process[member.process as usize]].map(time);
        exchanges.for_each(|members| {
            let (givers, waiters) = (
                members.iter().filter(|one| one.gives()),
                members.iter().filter(|one| one.waits()),
            );
            let last = givers.clone().max_by_key(|one| time(one, one.start));
            let first = waiters.clone().min_by_key(|one| time(one, one.end));
            if let Some((last, first)) = last.zip(first) {
                backwards += u64::from(time(first, first.end) < time(last, last.start));
                givers.for_each(|giver| self.add(giver, first));
                waiters.for_each(|waiter| self.add(last, waiter));
            }
            Ok(())
        })?;
        Ok(backwards)
    }

    fn add(&mut self, giver: &Member, waiter: &Member) {
        let [from, to] =
            [giver, waiter].map(|member| self.hosts.of_process[member.process as usize]);
        if from != to {
            let wall = |host, time| self.clock(host, Line::default()).signed(time);
            let lead = wall(from, giver.start).saturating_sub(wall(to, waiter.end));
            let point = (
                (waiter.end - self.hosts.hosts[to].span.0) as f64,
                lead as f64,
            );
            self.floors.entry((from, to)).or_default().add(point);
            self.neighbours[from].insert(to);
            self.neighbours[to].insert(from);
        }
    }

    /// What the messages between `host` and `others` allow, if those are right.
    fn corridor(&self, host: usize, others: impl Iterator<Item = usize>) -> Corridor {
        let first = |host| {
            let clock = self.clock(host, Line::default());
            clock.signed(clock.first)
        };
        let points = |from, to| {
            self.floors
                .get(&(from, to))
                .into_iter()
                .flat_map(|floor| &floor.points)
        };
        let mut corridor = Corridor::default();
        for other in others {
            let (theirs, later) = (
                self.corrections[other],
                first(host).saturating_sub(first(other)) as f64,
            );
            corridor.floor.extend(
                points(other, host)
                    .map(|&(time, lead)| (time, lead + theirs.at(time + lead + later))),
            );
            corridor.ceiling.extend(
                points(host, other)
                    .map(|&(time, lead)| (time + lead - later, theirs.at(time) - lead)),
            );
        }
        corridor
    }

    /// Places each host against those placed before it, outwards from the reference. Once all have
    /// a place, each is centred among all its neighbours, which settles rings.
    fn solve(&mut self, are_placed: bool) {
        let count = self.corrections.len();
        let (mut order, mut seen) = (Vec::new(), vec![false; count]);
        let mut is_root = vec![false; count];
        for root in [self.reference].into_iter().chain(0..count) {
            let mut next = order.len();
            if !std::mem::replace(&mut seen[root], true) {
                is_root[root] = true;
                order.push(root);
            }
            while let Some(&host) = order.get(next) {
                order.extend(
                    self.neighbours[host]
                        .iter()
                        .filter(|other| !std::mem::replace(&mut seen[**other], true)),
                );
                next += 1;
            }
        }
        let mut placed = vec![are_placed; count];
        for _ in 0..SWEEPS {
            for &host in &order {
                if !is_root[host] {
                    let others = self.neighbours[host]
                        .iter()
                        .copied()
                        .filter(|other| placed[*other]);
                    self.corrections[host] = self.corridor(host, others).middle();
                }
                placed[host] = true;
            }
        }
    }

    /// By host, the most that its corrected clock can differ from the reference. That is known only
    /// along a chain of hosts that sent messages both ways.
    pub fn errors(&self) -> Vec<Option<u64>> {
        let mut errors = vec![None; self.corrections.len()];
        let mut nearest = BinaryHeap::from([Reverse((0u64, self.reference))]);
        while let Some(Reverse((error, host))) = nearest.pop() {
            if errors[host].is_some() {
                continue;
            }
            errors[host] = Some(error);
            for &other in self.neighbours[host]
                .iter()
                .filter(|other| errors[**other].is_none())
            {
                let (first, last) = self.hosts.hosts[other].span;
                let step = self
                    .corridor(other, [host].into_iter())
                    .error(self.corrections[other], (last - first) as f64);
                nearest.extend(
                    step.map(|step| Reverse((error.saturating_add(step.ceil() as u64), other))),
                );
            }
        }
        errors
    }
}
