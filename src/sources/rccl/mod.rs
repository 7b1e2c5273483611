//! RCCL's calls, and what they mean for the GPU work that they launch.

mod communicators;
mod creation;
mod launches;
mod traffic;

use std::cell::Cell;

use rocsys_settings::Source;

use super::{
    is_on,
    wrap::{self, Call},
};
use crate::record::{ABSENT, Collective};
pub use launches::served_by;
use traffic::Pattern::{self, *};

const SUCCESS: u32 = 0;
/// What a communicator that does not block returns.
const IN_PROGRESS: u32 = 7;

wrap::library! {
    api: Rccl, copies: 2;
    static OPERATIONS(stack_words: 3) = {
        ncclAllReduce(sendbuff: ptr, recvbuff: ptr, count: u64, datatype: i32, op: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, AllReduce, 3, 5);
        ncclAllReduceWithBias(sendbuff: ptr, recvbuff: ptr, count: u64, datatype: i32, op: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, AllReduce, 3, 5);
        ncclAllGather(sendbuff: ptr, recvbuff: ptr, sendcount: u64, datatype: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, AllGather, 3, 4);
        ncclReduceScatter(sendbuff: ptr, recvbuff: ptr, recvcount: u64, datatype: i32, op: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, ReduceScatter, 3, 5);
        ncclReduce(sendbuff: ptr, recvbuff: ptr, count: u64, datatype: i32, op: i32, root: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, Reduce, 3, 6);
        ncclBroadcast(sendbuff: ptr, recvbuff: ptr, count: u64, datatype: i32, root: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, Broadcast, 3, 5);
        ncclBcast(buff: ptr, count: u64, datatype: i32, root: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, Broadcast, 2, 4);
        ncclGather(sendbuff: ptr, recvbuff: ptr, sendcount: u64, datatype: i32, root: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, Gather, 3, 5);
        ncclScatter(sendbuff: ptr, recvbuff: ptr, recvcount: u64, datatype: i32, root: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, Scatter, 3, 5);
        ncclAllToAll(sendbuff: ptr, recvbuff: ptr, count: u64, datatype: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, AllToAll, 3, 4);
        ncclAlltoAll(sendbuff: ptr, recvbuff: ptr, count: u64, datatype: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, AllToAll, 3, 4);
        ncclAllToAllv(sendbuff: ptr, _, _, recvbuff: ptr, _, _, datatype: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, AllToAllv, 6, 7);
        ncclAlltoAllv(sendbuff: ptr, _, _, recvbuff: ptr, _, _, datatype: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, AllToAllv, 6, 7);
        ncclSend(sendbuff: ptr, count: u64, datatype: i32, peer: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, Send, 2, 4);
        ncclRecv(recvbuff: ptr, count: u64, datatype: i32, peer: i32, _, stream: stream)
            [bytes: opt, comm: opt, seq: opt, ranks: opt, rank: opt] -> i32 => |c| operate(c, Receive, 2, 4);

        ncclGroupStart() -> i32 => |c| outermost(c, start_group);
        ncclGroupEnd() -> i32 => |c| outermost(c, end_group);
        ncclGroupSimulateEnd() -> i32 => |c| outermost(c, end_group);
    }
    // An `ncclUniqueId` that is passed by value takes 16 words of the stack, and no register.
    static OTHERS(stack_words: 16) = {
        ncclCommInitRank(_, ranks: i32, rank: i32) [comm: opt] -> i32 => |c| outermost(c, creation::init_rank);
        ncclCommInitRankMulti(_, ranks: i32, rank: i32, virtualId: i32) [comm: opt] -> i32 => |c| outermost(c, creation::init_rank);
        ncclCommInitRankConfig(_, ranks: i32, rank: i32) [comm: opt] -> i32 => |c| outermost(c, creation::init_rank_config);
        ncclCommInitRankScalable(_, ranks: i32, rank: i32, nId: i32) [comm: opt] -> i32 => |c| outermost(c, creation::init_rank_scalable);
        ncclCommInitAll(_, ranks: i32) [comm: opt] -> i32 => |c| outermost(c, creation::init_all);
        ncclCommSplit(_, color: i32, key: i32) [parent: opt, comm: opt] -> i32 => |c| outermost(c, creation::split);
        ncclCommShrink(_, _, excludeRanksCount: i32) [parent: opt, comm: opt] -> i32 => |c| outermost(c, creation::shrink);
        ncclCommDestroy() [comm: opt] -> i32 => |c| outermost(c, destroy);
        ncclCommAbort() [comm: opt] -> i32 => |c| outermost(c, destroy);
        ncclCommFinalize() [comm: opt] -> i32 => |c| on_communicator(c, 0);
        ncclCommCount() [comm: opt] -> i32 => |c| on_communicator(c, 0);
        ncclCommCuDevice() [comm: opt] -> i32 => |c| on_communicator(c, 0);
        ncclCommUserRank() [comm: opt] -> i32 => |c| on_communicator(c, 0);
        ncclCommRegister(_, buff: ptr, size: u64) [comm: opt] -> i32 => |c| on_communicator(c, 0);
        ncclCommDeregister(_, handle: ptr) [comm: opt] -> i32 => |c| on_communicator(c, 0);
        ncclRedOpCreatePreMulSum(_, _, datatype: i32, residence: i32) [comm: opt] -> i32 => |c| on_communicator(c, 4);
        ncclRedOpDestroy(op: i32) [comm: opt] -> i32 => |c| on_communicator(c, 1);

        ncclGetUniqueId() -> i32 => plain;
        ncclMemAlloc(_, size: u64) -> i32 => plain;
        ncclMemFree(ptr: ptr) -> i32 => plain;
    }
}

thread_local! {
    static IN_A_CALL: Cell<bool> = const { Cell::new(false) };
}

pub fn install() {
    if is_on(Source::Rccl) {
        rocsys_rebind::add(OPERATIONS);
        rocsys_rebind::add(OTHERS);
    }
}

fn succeeded(result: u64) -> bool {
    matches!(result as u32, SUCCESS | IN_PROGRESS)
}

/// RCCL builds some calls from others, which are not the program's and must not count twice.
#[inline(always)]
fn outermost(call: &mut Call, trace: impl FnOnce(&mut Call) -> u64) -> u64 {
    if IN_A_CALL.replace(true) {
        return call.forward();
    }
    let result = trace(call);
    IN_A_CALL.set(false);
    result
}

fn plain(call: &mut Call) -> u64 {
    outermost(call, |call| call.record(&[]))
}

fn on_communicator(call: &mut Call, handle_at: usize) -> u64 {
    outermost(call, |call| {
        let id = communicators::with(call[handle_at], |communicator| communicator.id);
        call.record(&[id.unwrap_or(ABSENT)])
    })
}

/// It is forgotten first, because another thread may get the handle as soon as it is free.
fn destroy(call: &mut Call) -> u64 {
    call.record(&[communicators::forget(call[0]).unwrap_or(ABSENT)])
}

fn start_group(call: &mut Call) -> u64 {
    launches::start_group();
    call.record(&[])
}

fn end_group(call: &mut Call) -> u64 {
    let result = launches::end_group(|| call.record(&[]));
    if !launches::is_grouping() {
        creation::group_ended(succeeded(result));
    }
    result
}

/// A collective, a send or a receive. Its count comes just before its data type; its root or peer
/// just before its communicator, and its stream just after.
#[inline(always)]
fn operate(call: &mut Call, pattern: Pattern, datatype_at: usize, handle_at: usize) -> u64 {
    outermost(
        call,
        #[inline(always)]
        |call| {
            let (handle, other, callee) =
                (call[handle_at], call[handle_at - 1] as u32, call.callee());
            let numbered = communicators::with(handle, move |communicator| {
                let member = communicator.member(handle, callee)?;
                Some((
                    communicator.id,
                    member.place,
                    member.sequence(pattern, other)?.take(),
                ))
            });
            let Some((comm, place, seq)) = numbered.flatten() else {
                return call.record(&[ABSENT; 5]);
            };
            let traffic = traffic::of(pattern, call, datatype_at, place, other);
            let bytes = traffic.map_or(ABSENT, |traffic| traffic.bytes);
            let collective = Collective {
                comm,
                seq,
                ranks: place.ranks,
                function: call.function().0,
                calls: 1,
                ..traffic.unwrap_or_default()
            };
            let words = [bytes, comm, seq, place.ranks.into(), place.rank.into()];
            let stream = call[handle_at + 1];
            let result = launches::operate(
                handle,
                stream,
                place.agent,
                collective,
                #[inline(always)]
                || call.record(&words),
            );
            if !succeeded(result) {
                communicators::with(handle, move |communicator| {
                    let member = communicator.member(handle, callee)?;
                    member.sequence(pattern, other).map(|next| next.give_back())
                });
            }
            result
        },
    )
}
