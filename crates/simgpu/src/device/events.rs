//! KFD's events: the interrupts on which the runtime's threads sleep.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

/// The mailboxes in the runtime's event page.
const MAX_EVENTS: u32 = 4096;

struct Event {
    /// One more than the number of times it has fired.
    age: u64,
    reports_age: bool,
    auto_reset: bool,
    set: bool,
    waiters: u32,
}

pub struct Awaited {
    pub id: u32,
    /// The age that the waiter last saw, so that it misses nothing in between. 0 if it keeps none.
    pub last_age: u64,
}

type Table = BTreeMap<u32, Event>;

#[derive(Default)]
pub struct Events {
    table: Mutex<Table>,
    fired: Condvar,
}

impl Events {
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().expect("the events are intact")
    }

    pub fn create(&self, reports_age: bool, auto_reset: bool) -> io::Result<u32> {
        let mut table = self.lock();
        let first_gap = (1..).zip(table.keys()).find(|(id, taken)| id != *taken);
        let id = first_gap.map_or(table.len() as u32 + 1, |(id, _)| id);
        if id == MAX_EVENTS {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        table.insert(
            id,
            Event {
                age: 1,
                reports_age,
                auto_reset,
                set: false,
                waiters: 0,
            },
        );
        Ok(id)
    }

    pub fn destroy(&self, id: u32) {
        if self
            .lock()
            .remove(&id)
            .is_some_and(|event| event.waiters > 0)
        {
            self.fired.notify_all();
        }
    }

    pub fn reset(&self, id: u32) {
        self.lock().entry(id).and_modify(|event| event.set = false);
    }

    pub fn fire(&self, id: u32) {
        let mut table = self.lock();
        let Some(event) = table.get_mut(&id) else {
            return;
        };
        let awaited = event.waiters > 0;
        event.age += 1;
        event.set = !(event.auto_reset && awaited);
        drop(table);
        if awaited {
            self.fired.notify_all();
        }
    }

    /// Returns whether one of the events, or all, fired in time, and updates their `last_age`.
    pub fn wait(&self, awaited: &mut [Awaited], for_all: bool, timeout: Duration) -> bool {
        let mut table = self.lock();
        let begin_wait = |awaited: &Awaited| {
            table
                .get_mut(&awaited.id)
                .map(|event| event.begin_wait(awaited.last_age))
        };
        let stale_ages: Vec<_> = awaited.iter().map(begin_wait).collect();
        let needed = if for_all { awaited.len() } else { 1 };
        let is_pending = |table: &mut Table| {
            let ages = awaited
                .iter()
                .map(|awaited| table.get(&awaited.id).map(|event| event.age));
            ages.zip(&stale_ages)
                .filter(|(age, stale)| age.is_none() || age != *stale)
                .count()
                < needed
        };
        let (mut table, outcome) = self
            .fired
            .wait_timeout_while(table, timeout, is_pending)
            .expect("the events are intact");
        for awaited in awaited {
            if let Some(event) = table.get_mut(&awaited.id) {
                event.waiters = event.waiters.saturating_sub(1);
                if event.reports_age && awaited.last_age != 0 {
                    awaited.last_age = event.age;
                }
            }
        }
        !outcome.timed_out()
    }
}

impl Event {
    /// Returns the age at which the waiter has to go on waiting.
    fn begin_wait(&mut self, last_age: u64) -> u64 {
        let was_set = self.set;
        self.set &= !self.auto_reset;
        self.waiters += 1;
        match last_age {
            _ if was_set => 0,
            1.. if self.reports_age => last_age,
            _ => self.age,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn poll(events: &Events, id: u32, last_age: u64) -> (bool, u64) {
        let mut awaited = [Awaited { id, last_age }];
        (
            events.wait(&mut awaited, false, Duration::ZERO),
            awaited[0].last_age,
        )
    }

    #[test]
    fn a_waiter_that_keeps_the_age_sees_what_another_consumed() {
        let events = Events::default();
        let id = events.create(true, true).unwrap();
        events.fire(id);
        assert_eq!(poll(&events, id, 0), (true, 0));
        assert_eq!(poll(&events, id, 0), (false, 0));
        assert_eq!(poll(&events, id, 1), (true, 2));
        assert_eq!(poll(&events, id, 2), (false, 2));
    }

    #[test]
    fn waiting_for_all_needs_each() {
        let events = Events::default();
        let ids = [(); 2].map(|()| events.create(true, false).unwrap());
        let mut awaited = ids.map(|id| Awaited { id, last_age: 0 });
        events.fire(ids[0]);
        assert!(!events.wait(&mut awaited, true, Duration::ZERO));
        std::thread::scope(|scope| {
            scope.spawn(|| events.fire(ids[1]));
            assert!(events.wait(&mut awaited, true, Duration::from_secs(60)));
        });
    }

    #[test]
    fn ids_fit_the_event_page_and_are_used_again() {
        let events = Events::default();
        let ids = std::iter::from_fn(|| events.create(true, true).ok());
        assert!(ids.eq(1..MAX_EVENTS));
        events.destroy(7);
        assert_eq!(events.create(true, true).unwrap(), 7);
    }
}
