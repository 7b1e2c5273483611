//! The callback that HIP calls for every API call and every finished command.

use std::{
    ffi::{c_int, c_void},
    sync::OnceLock,
};

use super::{
    call::Call,
    completions,
    plan::{Plan, Way},
    table::Release,
};
use crate::{os::shielded, record::Function, session::Recorder, sources::hsa::replays};

const DOMAIN_COMMANDS: u32 = 2;
const DOMAIN_API: u32 = 3;
pub const WANTED: c_int = 0;
pub const DECLINED: c_int = -1;

pub type Callback = unsafe extern "C" fn(u32, u32, *mut c_void) -> c_int;
type Phase = unsafe extern "C" fn(u32, *mut Block);

/// The start of what HIP keeps on its stack for a call.
#[repr(C)]
struct Block {
    correlation: u64,
    phase: u64,
    arguments: [u8; 0],
}

/// What follows the arguments. HIP leaves the first two words to the tracer.
#[repr(C)]
struct Tail {
    recorder: &'static Recorder,
    plan: &'static Plan,
    enter: Phase,
    exit: Phase,
}

pub struct Plans {
    release: &'static str,
    block_bytes: usize,
    has_faulty_replays: bool,
    /// By HIP's id.
    plans: Box<[Plan]>,
}

static PLANS: OnceLock<Plans> = OnceLock::new();

impl Plans {
    /// `names` are by id, and so are the functions that come with the plans.
    pub fn new(release: &Release, names: &[Option<&str>]) -> (Self, Vec<Function>) {
        let plan = |(id, name): (usize, &Option<&str>)| {
            let name = name.unwrap_or_default();
            Plan::new(id, name, release.fields(name))
        };
        let (plans, functions): (Vec<_>, _) = names.iter().enumerate().map(plan).unzip();
        let plans = Self {
            release: release.name,
            block_bytes: release.block_bytes,
            has_faulty_replays: replays::are_faulty_in(release.name),
            plans: plans.into(),
        };
        (plans, functions)
    }

    /// `None` if the plans of another release are in use.
    pub fn into_callback(self) -> Option<Callback> {
        let release = self.release;
        (PLANS.get_or_init(|| self).release == release).then_some(on_activity)
    }
}

unsafe extern "C" fn on_activity(domain: u32, id: u32, data: *mut c_void) -> c_int {
    if domain != DOMAIN_API {
        return match domain {
            // SAFETY: this is what HIP passes for the domain.
            DOMAIN_COMMANDS => unsafe { completions::on_command(id, data) },
            _ => DECLINED,
        };
    }
    let Some((plans, plan)) = PLANS
        .get()
        .and_then(|plans| Some((plans, plans.plans.get(id as usize)?)))
    else {
        return DECLINED;
    };
    let (enter, exit): (Phase, Phase) = match plan.way() {
        Some(Way::Plain) => (enter_plain, exit_plain),
        Some(Way::Drawn) => (enter_observed::<true>, exit_observed::<true>),
        Some(Way::Unseen) => (enter_observed::<false>, exit_observed::<false>),
        None => return DECLINED,
    };
    let recorder = Recorder::current();
    // SAFETY: `data` is a block of the release that the plans were made for.
    unsafe {
        (*data.cast::<Block>()).correlation = recorder.next_correlation();
        data.byte_add(plans.block_bytes).cast::<Tail>().write(Tail {
            recorder,
            plan,
            enter,
            exit,
        });
    }
    WANTED
}

/// # Safety
/// [`on_activity`] accepted the block, whose call has not returned.
#[inline(always)]
unsafe fn tail<'a>(block: *mut Block) -> &'a Tail {
    // SAFETY: the plans were there when the tail was written.
    unsafe {
        &*block
            .byte_add(PLANS.get().unwrap_unchecked().block_bytes)
            .cast()
    }
}

/// # Safety
/// The offset is one of the call's fields. What follows a narrow one is within the block too.
#[inline(always)]
unsafe fn word(block: *mut Block, offset: u16) -> u64 {
    // SAFETY: as the caller promises.
    unsafe {
        (&raw const (*block).arguments)
            .byte_add(offset.into())
            .cast::<u64>()
            .read_unaligned()
    }
}

unsafe extern "C" fn enter_plain(_: u32, block: *mut Block) {
    // SAFETY: HIP calls this for an accepted block, and has filled in the plan's fields.
    unsafe {
        let Tail { recorder, plan, .. } = tail(block);
        plan.begin_plain(recorder, (*block).correlation, |offset| word(block, offset));
    }
}

unsafe extern "C" fn exit_plain(_: u32, block: *mut Block) {
    // SAFETY: HIP calls this for an accepted block.
    unsafe { tail(block) }.recorder.end(&[]);
}

/// # Safety
/// HIP has filled in the fields of this accepted block, and its call has not returned.
#[inline(always)]
unsafe fn read_call<'a>(block: *mut Block) -> Call<'a> {
    // SAFETY: as the caller promises.
    unsafe { Call::read(&tail(block).plan.fields, |offset| word(block, offset)) }
}

unsafe extern "C" fn enter_observed<const DRAWN: bool>(_: u32, block: *mut Block) {
    // SAFETY: HIP calls this for an accepted block, and has filled in the plan's fields.
    let (Tail { recorder, plan, .. }, call, correlation) =
        unsafe { (tail(block), read_call(block), (*block).correlation) };
    let launch = plan.enter(way(DRAWN), recorder, correlation, &call);
    if launch.is_some_and(|launch| launch.is_graph())
        && PLANS.get().is_some_and(|plans| plans.has_faulty_replays)
    {
        replays::begin_launch(correlation);
    }
}

const fn way(is_drawn: bool) -> Way {
    if is_drawn { Way::Drawn } else { Way::Unseen }
}

unsafe extern "C" fn exit_observed<const DRAWN: bool>(_: u32, block: *mut Block) {
    // SAFETY: HIP calls this for an accepted block, whose fields it leaves as they were.
    let (Tail { recorder, plan, .. }, call) =
        (unsafe { tail(block) }, || unsafe { read_call(block) });
    replays::end_launch();
    plan.exit(way(DRAWN), recorder, call, &[]);
    if let Some(offset) = plan.text_offset() {
        // SAFETY: HIP made this copy with `strdup` for the tracer, and forgets it.
        shielded(|| unsafe { libc::free(word(block, offset) as *mut c_void) });
    }
}
