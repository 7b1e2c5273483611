//! How many bytes each operation moves.

use super::communicators::Place;
use crate::{record::Collective, sources::wrap::Call};

/// By `ncclDataType_t`.
const ELEMENT_BYTES: [u8; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

#[derive(Clone, Copy)]
pub enum Pattern {
    AllReduce,
    AllGather,
    ReduceScatter,
    Reduce,
    Broadcast,
    Gather,
    Scatter,
    AllToAll,
    AllToAllv,
    Send,
    Receive,
}

/// The sizes of a call, as rccl-tests counts them. `None` for a data type that is not known, or a
/// size that no buffer can have.
#[inline(always)]
pub fn of(
    pattern: Pattern,
    call: &Call,
    datatype_at: usize,
    place: Place,
    root: u32,
) -> Option<Collective> {
    use Pattern::*;
    let element = u128::from(*ELEMENT_BYTES.get(call[datatype_at] as u32 as usize)?);
    let ranks = u128::from(place.ranks);
    let part = u128::from(call[datatype_at - 1]) * element;
    let whole = part * ranks;
    let at_root = |bytes| if place.rank == root { bytes } else { 0 };
    let sum = |counts: u64| {
        // SAFETY: RCCL reads a count for each rank there too.
        let counts = (counts != 0)
            .then(|| unsafe { std::slice::from_raw_parts(counts as *const u64, ranks as usize) })?;
        Some(counts.iter().copied().map(u128::from).sum::<u128>() * element)
    };
    let (bytes, sent, received) = match pattern {
        AllReduce => (part, part, part),
        AllGather => (whole, part, whole),
        ReduceScatter => (whole, whole, part),
        Reduce => (part, part, at_root(part)),
        Broadcast => (part, at_root(part), part - at_root(part)),
        Gather => (whole, part, at_root(whole)),
        Scatter => (whole, at_root(whole), part),
        AllToAll => (whole, whole, whole),
        AllToAllv => {
            let (sent, received) = (sum(call[1])?, sum(call[4])?);
            (sent.max(received), sent, received)
        }
        Send => (part, part, 0),
        Receive => (part, 0, part),
    };
    let (bytes, ranks) = (u64::try_from(bytes).ok()?, ranks as u64);
    let to_others = || Some(bytes.checked_mul(ranks.checked_sub(1)?)? / ranks);
    Some(Collective {
        bytes,
        sent: sent as u64,
        received: received as u64,
        bus_bytes: match pattern {
            AllReduce => to_others()?.checked_mul(2)?,
            AllGather | ReduceScatter | Gather | Scatter | AllToAll | AllToAllv => to_others()?,
            Reduce | Broadcast | Send | Receive => bytes,
        },
        ..Collective::default()
    })
}
