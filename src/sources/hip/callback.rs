//! The callback that HIP calls for every API call and every finished command.

use std::{
    ffi::{CStr, c_int, c_void},
    sync::OnceLock,
};

use rocsys_settings::Source;

use super::{
    call::{Call, MAX_WORDS},
    completions, launches, per_thread,
    roles::{self, Role},
    table::{Field, Release},
};
use crate::{
    os::shielded,
    record::{Api, CallTag, Function, FunctionId, WordKind},
    session::{self, Recorder},
    sources::is_on,
};

const DOMAIN_COMMANDS: u32 = 2;
const DOMAIN_API: u32 = 3;
pub const WANTED: c_int = 0;
pub const DECLINED: c_int = -1;
/// Each `<<<>>>` makes these two calls before its launch, which says all that they do.
const UNTRACED: [&str; 2] = ["__hipPushCallConfiguration", "__hipPopCallConfiguration"];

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

/// How one function is recorded.
struct Plan {
    function: FunctionId,
    /// Of the fields that HIP fills in.
    offsets: Box<[u16]>,
    /// It has no role and no text, and is drawn.
    is_plain: bool,
    has_stream: bool,
    is_drawn: bool,
    fields: Vec<Field>,
    role: Option<Role>,
}

pub struct Plans {
    release: &'static str,
    block_bytes: usize,
    /// By HIP's id.
    plans: Box<[Plan]>,
}

static PLANS: OnceLock<Plans> = OnceLock::new();

impl Plans {
    /// `names` are by id, and so are the functions that come with the plans.
    pub fn new(release: &Release, names: &[Option<&str>]) -> (Self, Vec<Function>) {
        let plan = |(id, name): (usize, &Option<&str>)| {
            let name = name.unwrap_or_default();
            let (fields, role) = (release.fields(name), roles::of(name));
            let has = |kind| fields.iter().any(|field| field.parameter.kind == kind);
            let filled = || fields.iter().filter(|field| field.offset.is_some());
            let function = Function {
                name: name.into(),
                parameters: filled().map(|field| field.parameter.clone()).collect(),
                results: Vec::new(),
            };
            let is_drawn = is_on(Source::Hip) && !UNTRACED.contains(&name);
            let plan = Plan {
                function: Api::Hip.function(id),
                offsets: filled().filter_map(|field| field.offset).collect(),
                is_plain: is_drawn && role.is_none() && !has(WordKind::Text),
                has_stream: has(WordKind::Stream),
                is_drawn,
                fields,
                role,
            };
            (plan, function)
        };
        let (plans, functions): (Vec<_>, _) = names.iter().enumerate().map(plan).unzip();
        let plans = Self {
            release: release.name,
            block_bytes: release.block_bytes,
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
    let is_recording = session::is_recording();
    let (enter, exit): (Phase, Phase) =
        if is_recording && plan.is_plain && !(plan.has_stream && per_thread::is_in_use()) {
            (enter_plain, exit_plain)
        } else if is_recording && plan.is_drawn {
            (enter_observed::<true>, exit_observed::<true>)
        } else if plan
            .role
            .is_some_and(|role| is_recording || role.matters_in_a_pause())
            && session::is_live()
        {
            (enter_observed::<false>, exit_observed::<false>)
        } else {
            return DECLINED;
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
        recorder.begin(
            plan.function.into(),
            (*block).correlation,
            plan.offsets.len(),
            |words| {
                for (to, &offset) in words.iter_mut().zip(&plan.offsets) {
                    *to = word(block, offset);
                }
            },
        );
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
    let launch = match plan.role {
        Some(Role::Launch(intent)) => intent(&call).and_then(launches::admit),
        _ => None,
    };
    let flows = launch
        .as_ref()
        .filter(|_| DRAWN)
        .map_or(0, launches::Intent::flows);
    let tag = CallTag {
        function: plan.function,
        flows,
    };
    if DRAWN {
        begin(recorder, tag, correlation, plan, &call);
    }
    if let Some(launch) = launch {
        launch.record(recorder, tag, correlation);
    }
    if let Some(Role::Before(observe) | Role::Around(observe, _) | Role::Captured(observe)) =
        plan.role
        && plan.role.is_some_and(Role::matters_in_a_pause)
    {
        shielded(|| observe(&call));
    }
}

fn begin(recorder: &Recorder, tag: CallTag, correlation: u64, plan: &Plan, call: &Call) {
    let filled = || (0..plan.fields.len()).filter(|&index| plan.fields[index].offset.is_some());
    let mut words = [0; MAX_WORDS];
    let mut text = None;
    for (place, index) in filled().enumerate() {
        words[place] = call[index];
        // No function of HIP has two.
        if plan.fields[index].parameter.kind == WordKind::Text {
            text = Some((place, call.text(index).map_or(&[][..], CStr::to_bytes)));
        }
    }
    recorder.begin_with_texts(
        tag,
        correlation,
        &words[..plan.offsets.len()],
        text.as_slice(),
    );
}

unsafe extern "C" fn exit_observed<const DRAWN: bool>(_: u32, block: *mut Block) {
    // SAFETY: HIP calls this for an accepted block, whose fields it leaves as they were.
    let (Tail { recorder, plan, .. }, call) =
        (unsafe { tail(block) }, || unsafe { read_call(block) });
    if let Some(Role::After(observe) | Role::Around(_, observe)) = plan.role {
        shielded(|| observe(&call()));
    }
    if DRAWN {
        recorder.end(&[]);
    }
    for field in plan
        .fields
        .iter()
        .filter(|field| field.parameter.kind == WordKind::Text)
    {
        if let Some(offset) = field.offset {
            // SAFETY: HIP made this copy with `strdup` for the tracer, and forgets it.
            shielded(|| unsafe { libc::free(word(block, offset) as *mut c_void) });
        }
    }
}
