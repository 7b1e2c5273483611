//! Both ends of the line on which the command `control` reaches a traced process.
//!
//! It is an abstract socket, so nothing is left behind. Anyone may connect to such a socket or take
//! its name, so each end asks the kernel who the other is.

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind, Read, Write},
    os::{
        fd::AsRawFd,
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStringExt,
            fs::MetadataExt,
            net::{SocketAddr, UnixListener, UnixStream},
        },
    },
    path::PathBuf,
    time::Duration,
};

use rustix::process::{Uid, geteuid};
use zerocopy::TryFromBytes;

use super::{Session, files, gate};
use crate::{os::thread, writer::Errand};

const ORDER_PATIENCE: Duration = Duration::from_secs(5);
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);
const REST_AFTER_FAILURE: Duration = Duration::from_millis(100);
/// An answer is one of these bytes, then a path or a cause.
const DONE: u8 = b'+';
const REFUSED: u8 = b'-';

#[derive(Clone, Copy, Debug, PartialEq, TryFromBytes)]
#[repr(u8)]
pub enum Order {
    Start = 1,
    Stop,
    Snapshot,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("no tracer listens")]
    NoTracer,
    #[error("it belongs to another user")]
    OtherUser,
    #[error("process {0} has taken its socket")]
    OtherProcess(i32),
    #[error("it does not answer; if it is suspended, it will obey when it continues")]
    Silent,
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Containers may share their sockets' names while each has pids of its own.
fn address(pid: u32) -> io::Result<SocketAddr> {
    let namespace = fs::metadata("/proc/thread-self/ns/pid").map_or(0, |link| link.ino());
    SocketAddr::from_abstract_name(format!("rocsys-perfetto/{namespace}/{pid}"))
}

/// The pid at the other end, which must be that user's.
fn peer(line: &UnixStream, user: Uid) -> Result<i32, Failure> {
    let (pid, uid, gid) = (0, u32::MAX, u32::MAX);
    let mut peer = libc::ucred { pid, uid, gid };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let (socket, value) = (line.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the option's value is a `ucred`, whose size is given.
    match unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            value,
            &mut size,
        )
    } {
        0 if peer.uid == user.as_raw() => Ok(peer.pid),
        0 => Err(Failure::OtherUser),
        _ => Err(io::Error::last_os_error().into()),
    }
}

/// Returns once the process has obeyed, with the file of a snapshot.
pub fn send(pid: u32, order: Order) -> Result<Option<PathBuf>, Failure> {
    let explain = |error: io::Error| match error.kind() {
        ErrorKind::ConnectionRefused => Failure::NoTracer,
        ErrorKind::WouldBlock => Failure::Silent,
        _ => error.into(),
    };
    let mut line = UnixStream::connect_addr(&address(pid)?).map_err(explain)?;
    match peer(&line, geteuid())? {
        other if other as u32 != pid => return Err(Failure::OtherProcess(other)),
        _ => line.write_all(&[order as u8])?,
    }
    line.set_read_timeout(Some(ANSWER_PATIENCE))?;
    let mut answer = Vec::new();
    line.read_to_end(&mut answer).map_err(explain)?;
    match answer.split_first() {
        Some((&DONE, [])) => Ok(None),
        Some((&DONE, path)) => Ok(Some(OsString::from_vec(path.into()).into())),
        Some((_, cause)) => Err(Failure::Refused(String::from_utf8_lossy(cause).into())),
        None => Err(Failure::Refused("it has ended".into())),
    }
}

pub(super) fn listen(session: &'static Session) {
    let complain = |cause: io::Error| {
        let message = format!("`control` cannot reach this process: {cause}");
        session.control.send(Errand::Say(message));
    };
    let serve = move || match address(session.pid).and_then(|at| UnixListener::bind_addr(&at)) {
        Ok(listener) => listener.incoming().for_each(|line| match line {
            Ok(line) => _ = answer(line, geteuid()),
            Err(_) => std::thread::sleep(REST_AFTER_FAILURE),
        }),
        Err(cause) => complain(cause),
    };
    thread::spawn_isolated("rocsys-control", serve).unwrap_or_else(complain);
}

fn answer(mut line: UnixStream, owner: Uid) -> Result<(), Failure> {
    peer(&line, owner)?;
    line.set_read_timeout(Some(ORDER_PATIENCE))?;
    let mut order = [0];
    line.read_exact(&mut order)?;
    let (outcome, text) = match obey(Order::try_read_from_bytes(&order).ok()) {
        Ok(path) => (DONE, path.unwrap_or_default().into_os_string().into_vec()),
        Err(cause) => (REFUSED, cause.into_bytes()),
    };
    Ok(line.write_all(&[&[outcome], &text[..]].concat())?)
}

fn obey(order: Option<Order>) -> Result<Option<PathBuf>, String> {
    match order.ok_or("its tracer does not know this order")? {
        _ if !gate::is_live() => return Err("its trace has ended".into()),
        Order::Start if gate::is_left_out() => {
            return Err("its rank is not in the setting ranks".into());
        }
        Order::Start if gate::is_stopped() => {
            return Err("the program has stopped its trace".into());
        }
        Order::Start => super::set_paused(false),
        Order::Stop => super::set_paused(true),
        Order::Snapshot => return files::snapshot(),
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_owner_is_answered() {
        let ask = |owner| {
            let (mut command, tracer) = UnixStream::pair().unwrap();
            command.write_all(b"?").unwrap();
            (answer(tracer, owner), command.read(&mut [0]).unwrap_or(0))
        };
        let other = Uid::from_raw(geteuid().as_raw() + 1);
        assert!(matches!(ask(geteuid()), (Ok(()), 1)));
        assert!(matches!(ask(other), (Err(Failure::OtherUser), 0)));
    }
}
