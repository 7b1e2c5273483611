//! The one thread of ours that shares the program's descriptors, and so can speak on its stderr.
//! It is never held up by the trace's file system.

use std::time::Duration;

use super::Session;
use crate::{
    os::{notice, thread},
    writer::{Errand, Phase},
};

const WATCH_PERIOD: Duration = Duration::from_millis(250);

pub fn run(session: &'static Session) {
    let (control, mut has_told_stuck, mut is_exiting) = (session.control, false, false);
    loop {
        let news = control.news.count();
        let (has_ended, is_abandoned) = (control.is(Phase::Ended), session.is_abandoned());
        while let Some(errand) = control.errands.pop() {
            match errand {
                Errand::Say(message) => notice::say(message),
                Errand::Refuse(cause) => super::refuse(cause),
            }
        }
        if is_abandoned {
            let (written, lost) = control.totals_while_stuck();
            notice::say(format_args!(
                "the trace is not whole: {written} events written, {lost} lost; `rocsys-perfetto recover` may bring back some"
            ));
        } else if control.pool.is_stuck() && !std::mem::replace(&mut has_told_stuck, true) {
            notice::say(
                "the trace has taken no data for 2 s; events are lost until it does, and the program goes on",
            );
        }
        if has_ended || is_abandoned {
            super::gate::close();
            return session.note_all_told();
        }
        if !is_exiting && thread::only_ours_are_left() {
            // Not from here, since the exit handlers will wait for this thread.
            is_exiting = thread::spawn("rocsys-exit", || std::process::exit(0)).is_ok();
        }
        session.told.notify();
        control.news.wait(news, WATCH_PERIOD);
    }
}
