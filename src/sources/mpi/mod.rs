//! MPI's calls and performance variables, for Open MPI and MPICH's family.

mod abi;
mod call;
mod collectives;
mod communicators;
mod creation;
mod hooks;
mod map;
mod messages;
mod pvars;
mod requests;
mod table;
mod variables;

use std::{
    cell::Cell,
    os::unix::ffi::OsStrExt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rocsys_rebind::Library;
use rocsys_settings::Source;

use super::is_on;
use crate::{os::shielded, record::Definition, session};
use abi::Abi;
use call::Call;
use hooks::{Frame, Function};
use table::{Entry, Role};

/// With `mpi-pvar` alone, the calls only give the moments at which to read the variables.
static SHOWS_CALLS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_A_CALL: Cell<bool> = const { Cell::new(false) };
}

pub fn install() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    SHOWS_CALLS.store(is_on(Source::Mpi), Relaxed);
    if is_on(Source::Mpi) || is_on(Source::MpiPvar) {
        rocsys_rebind::listen(|library| {
            if is_mpi(library) && !INSTALLED.swap(true, Relaxed) {
                shielded(hooks::install);
            }
        });
    }
}

fn file_name_has(library: &Library, part: &[u8]) -> bool {
    let name = library.path().file_name().unwrap_or_default().as_bytes();
    name.windows(part.len()).any(|window| window == part)
}

/// The name is tried first, because looking a symbol up walks the loader's list.
fn is_mpi(library: &Library) -> bool {
    file_name_has(library, b"mpi") && library.symbol(c"PMPI_Comm_rank").is_some()
}

/// Messages and collectives are counted in a pause too, so that all ranks keep the same `seq`.
#[inline(always)]
fn must_see(entry: &Entry) -> bool {
    use Role::*;
    session::is_recording() || !matches!(entry.role, Plain | Local | Access | Io)
}

struct Outermost<'a>(&'a Cell<bool>);

impl Drop for Outermost<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

/// MPI builds some calls from others, and another tool's `MPI_Send` calls `PMPI_Send`. Only the
/// outermost call is the program's.
#[inline(never)]
fn trace(entry: &'static Entry, real: Function, frame: &mut Frame) -> u64 {
    // SAFETY: it has no destructor, and the reference does not leave this call.
    let in_a_call = IN_A_CALL.with(|flag| unsafe { &*std::ptr::from_ref(flag) });
    let mut call = Call::new(entry, real, frame);
    if in_a_call.replace(true) {
        if let (Role::Free, Some(abi)) = (entry.role, Abi::get()) {
            creation::forget(&call, abi);
        }
        call.forward();
        return call.result();
    }
    let _outermost = Outermost(in_a_call);
    pvars::sample_if_due();
    match Abi::get() {
        Some(abi) => decode(&mut call, abi),
        None => call.record_plain(),
    }
    call.result()
}

#[inline(always)]
fn decode(call: &mut Call, abi: &'static Abi) {
    match call.entry.role {
        Role::Plain => call.record_plain(),
        Role::Init => init(call, abi),
        Role::Finalize => finalize(call),
        Role::Send => messages::send(call, abi),
        Role::Receive => messages::receive(call, abi),
        Role::Post => messages::post(call, abi),
        Role::Exchange => messages::exchange(call, abi),
        Role::Probe => messages::probe(call, abi),
        Role::Prepare => messages::prepare(call, abi),
        Role::Start => requests::start(call, abi),
        Role::Complete => requests::complete(call, abi),
        Role::Discard => requests::discard(call, abi),
        Role::Collective(pattern) => collectives::collective(call, abi, pattern),
        Role::Together => collectives::collective(call, abi, collectives::Pattern::Barrier),
        Role::Local | Role::Access => collectives::access(call, abi),
        Role::Io => collectives::io(call, abi),
        Role::Copy | Role::Split | Role::Assemble => creation::create(call, abi),
        Role::Free => creation::free(call, abi),
    }
}

fn init(call: &mut Call, abi: &'static Abi) {
    call.begin_plain();
    if call.forward() {
        shielded(|| {
            let (rank, ranks) = creation::start_world(abi)?;
            let ranks = Some(ranks);
            session::define(&Definition::Rank { rank, ranks });
            is_on(Source::MpiPvar).then(|| pvars::open(abi, rank))
        });
    }
    call.end([]);
}

fn finalize(call: &mut Call) {
    shielded(pvars::close);
    call.record_plain();
    creation::end_world();
}
