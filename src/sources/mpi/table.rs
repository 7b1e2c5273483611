//! Reads `functions.txt`. As text, the table costs a process without MPI nothing to load.

use super::collectives::Pattern;
use crate::record::{Api, Function, FunctionId, Parameter, WordKind};

/// The slices for messages that have no call of their own.
pub const MESSAGE_SENT: FunctionId = Api::Mpi.function(0);
pub const MESSAGE_RECEIVED: FunctionId = Api::Mpi.function(1);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Init,
    Finalize,
    Send,
    Receive,
    /// Starts a receive that a later call completes.
    Post,
    Exchange,
    Probe,
    /// Makes a persistent request.
    Prepare,
    Start,
    Complete,
    Discard,
    Collective(Pattern),
    /// A collective call on a window or a file, without data.
    Together,
    /// Only names its window, file or communicator.
    Local,
    Access,
    Io,
    /// Makes a communicator, window or file with the members of another.
    Copy,
    /// Makes communicators in a call that all members of another take part in.
    Split,
    /// Makes a communicator in a call that only its own members take part in.
    Assemble,
    Free,
}

impl Role {
    pub fn has_labels(self) -> bool {
        use Role::*;
        !matches!(
            self,
            Plain | Init | Finalize | Start | Complete | Discard | Assemble
        )
    }
}

/// A parameter, by what it means.
#[derive(Clone, Copy)]
pub enum Arg {
    SendBuffer,
    SendCount,
    SendCounts,
    SendType,
    SendTypes,
    ReceiveBuffer,
    ReceiveCount,
    ReceiveCounts,
    ReceiveType,
    ReceiveTypes,
    Peer,
    Tag,
    Source,
    ReceiveTag,
    Root,
    Op,
    /// A communicator or a window. Files are apart, because their handles are always pointers.
    Comm,
    File,
    New,
    NewFile,
    Old,
    OldFile,
    Request,
    Message,
    Length,
    Requests,
    Flag,
    Index,
    OutCount,
    Status,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub function: FunctionId,
    pub role: Role,
    /// Its counts have 64 bits.
    pub is_large: bool,
    pub is_persistent: bool,
    places: [u8; Arg::Status as usize + 1],
}

impl Entry {
    /// Where the argument is in a frame; past its end if the function has none such.
    #[inline(always)]
    pub fn place(&self, arg: Arg) -> usize {
        self.places[arg as usize].into()
    }
}

#[derive(Default)]
pub struct Table {
    pub functions: Vec<Function>,
    /// Each with its C symbol.
    pub entries: Vec<(String, Entry)>,
}

impl Table {
    pub fn read() -> Self {
        let message = |name: &str| Function {
            name: name.into(),
            parameters: labels("peer"),
            results: traffic().into(),
        };
        let mut table = Self {
            functions: vec![message("Message send"), message("Message recv")],
            ..Self::default()
        };
        let lines = include_str!("functions.txt").lines();
        for line in lines.filter(|line| !line.starts_with('#')) {
            let words: Vec<_> = line.split(' ').collect();
            let [role, name, parameters @ ..] = &words[..] else {
                continue;
            };
            let role = role_named(role);
            table.add(role, name, parameters);
            if let Role::Collective(_) = role {
                let with = |more: &[&'static str]| [parameters, more].concat();
                table.add(
                    role,
                    &format!("I{}", name.to_lowercase()),
                    &with(&["request"]),
                );
                table.add(role, &format!("{name}_init"), &with(&["_", "request"]));
            }
        }
        table
    }

    fn add(&mut self, role: Role, name: &str, parameters: &[&str]) {
        let mut entry = Entry {
            function: Api::Mpi.function(self.functions.len()),
            role,
            is_large: false,
            is_persistent: name.ends_with("_init"),
            places: [u8::MAX; _],
        };
        for (position, parameter) in parameters.iter().enumerate() {
            for &arg in args_named(parameter) {
                entry.places[arg as usize] = super::hooks::place_in_frame(position) as u8;
            }
        }
        let name = format!("MPI_{name}");
        let widens = |name: &&str| *name == "unit" || *name != "outcount" && name.contains("count");
        if parameters.iter().any(widens) {
            let is_large = true;
            self.entries
                .push((format!("{name}_c"), Entry { is_large, ..entry }));
        }
        self.entries.push((name.clone(), entry));
        self.functions.push(describe(role, name));
    }
}

fn optional(names: &[&str]) -> Vec<Parameter> {
    let parameter = |&name| Parameter::new(name, WordKind::Optional);
    names.iter().map(parameter).collect()
}

/// In the order of `Labels::words`.
fn labels(other: &str) -> Vec<Parameter> {
    optional(&["bytes", "comm", "seq", "ranks", "rank", other, "tag"])
}

fn traffic() -> [Parameter; 2] {
    [
        Parameter::new("sent", WordKind::Sent),
        Parameter::new("received", WordKind::Received),
    ]
}

fn describe(role: Role, name: String) -> Function {
    use Role::*;
    let parameters = match role {
        _ if !role.has_labels() => Vec::new(),
        Collective(_) => labels("root"),
        _ => labels("peer"),
    };
    let mut results = vec![Parameter::new("result", WordKind::Signed(32))];
    results.extend(match role {
        Copy | Split | Assemble => optional(&["new_comm"]),
        Io => optional(&["bytes"]),
        Probe => optional(&["peer", "tag"]),
        Receive => [&traffic()[..], &optional(&["bytes", "seq", "peer", "tag"])].concat(),
        Send | Exchange | Start | Collective(_) | Access => traffic().into(),
        _ => Vec::new(),
    });
    Function {
        name,
        parameters,
        results,
    }
}

fn role_named(name: &str) -> Role {
    use {Pattern::*, Role::*};
    match name {
        "plain" => Plain,
        "init" => Init,
        "finalize" => Finalize,
        "send" => Send,
        "receive" => Receive,
        "post" => Post,
        "exchange" => Exchange,
        "probe" => Probe,
        "prepare" => Prepare,
        "start" => Start,
        "complete" => Complete,
        "discard" => Discard,
        "together" => Together,
        "local" => Local,
        "access" => Access,
        "io" => Io,
        "copy" => Copy,
        "split" => Split,
        "assemble" => Assemble,
        "free" => Free,
        "barrier" => Collective(Barrier),
        "broadcast" => Collective(Broadcast),
        "reduce" => Collective(Reduce),
        "allreduce" => Collective(AllReduce),
        "reducescatter" => Collective(ReduceScatter),
        "gather" => Collective(Gather),
        "scatter" => Collective(Scatter),
        "allgather" => Collective(AllGather),
        "alltoall" => Collective(AllToAll),
        "neighborgather" => Collective(NeighborGather),
        "neighborall" => Collective(NeighborAllToAll),
        _ => panic!("functions.txt has an unknown role, {name}"),
    }
}

fn args_named(name: &str) -> &'static [Arg] {
    use Arg::*;
    match name {
        "_" | "unit" => &[],
        "count" => &[SendCount, ReceiveCount],
        "type" => &[SendType, ReceiveType],
        "sendbuf" => &[SendBuffer],
        "sendcount" => &[SendCount],
        "sendcounts" => &[SendCounts],
        "sendtype" => &[SendType],
        "sendtypes" => &[SendTypes],
        "recvbuf" => &[ReceiveBuffer],
        "recvcount" => &[ReceiveCount],
        "recvcounts" => &[ReceiveCounts],
        "recvtype" => &[ReceiveType],
        "recvtypes" => &[ReceiveTypes],
        "peer" => &[Peer],
        "tag" => &[Tag],
        "source" => &[Source],
        "recvtag" => &[ReceiveTag],
        "root" => &[Root],
        "op" => &[Op],
        "comm" => &[Comm],
        "file" => &[File],
        "new" => &[New],
        "newfile" => &[NewFile],
        "old" => &[Old],
        "oldfile" => &[OldFile],
        "request" => &[Request],
        "message" => &[Message],
        "length" => &[Length],
        "requests" => &[Requests],
        "flag" => &[Flag],
        "index" => &[Index],
        "outcount" => &[OutCount],
        "status" => &[Status],
        _ => panic!("functions.txt has an unknown parameter, {name}"),
    }
}
