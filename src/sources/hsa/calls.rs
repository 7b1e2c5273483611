//! Source `hsa`: one thunk in each slot of ROCr's tables, driven by `functions.txt`.

use std::{
    cell::Cell,
    ffi::{CStr, c_char},
    mem,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use rocsys_settings::Source;

use super::{
    copies, queues,
    runtime::Status,
    table::{self, Tables},
};
use crate::{
    record::{Api, CallTag, Function, FunctionId, Launch, Parameter, WordKind},
    session::{self, Recorder},
    sources::{
        functions, is_on,
        wrap::{AnyFunction, StackWords},
    },
};

const INIT: &str = "hsa_init";
/// Stands for a packet whose submitting call has spent its flow, or is on another thread.
pub const PACKET: &str = "hsa_kernel_dispatch_packet";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    HasText,
    /// Its first argument may be a doorbell.
    Stores,
    /// With the place of its completion signal.
    Copies(usize),
}

/// In the order of the functions' ids.
static FUNCTIONS: LazyLock<Vec<(Function, Role)>> = LazyLock::new(|| {
    let parameter = |name, kind| Some(Parameter::new(name, functions::word_kind(kind)?));
    let lines = table::signatures().map(|mut words| Function {
        name: words.next().unwrap_or_default().into(),
        results: Vec::from_iter(words.next().and_then(|kind| parameter("result", kind))),
        parameters: words
            .filter_map(|word| word.split_once(':'))
            .filter_map(|(name, kind)| parameter(name, kind))
            .collect(),
    });
    let packet = Function {
        name: PACKET.into(),
        parameters: Vec::new(),
        results: Vec::new(),
    };
    let with_role = |function| {
        let role = role_of(&function);
        (function, role)
    };
    [packet].into_iter().chain(lines).map(with_role).collect()
});

/// What each thunk passes its call on to.
static NEXT: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

thread_local! {
    /// The correlation id of the call under way, if it started a flow that no work has taken.
    static SUBMITTING: Cell<Option<u64>> = const { Cell::new(None) };
}

fn role_of(function: &Function) -> Role {
    let Function {
        name, parameters, ..
    } = function;
    let signal = parameters
        .iter()
        .position(|p| p.name == "completion_signal");
    match signal {
        Some(signal) if name.starts_with("hsa_amd_memory_async_copy") => Role::Copies(signal),
        _ if name.starts_with("hsa_signal_store_") => Role::Stores,
        _ if parameters.iter().any(|p| p.kind == WordKind::Text) => Role::HasText,
        _ => Role::Plain,
    }
}

/// The id of a function, which the trace has been told of.
fn declared(name: &str) -> FunctionId {
    functions::declare(Api::Hsa, || {
        FUNCTIONS.iter().map(|(one, _)| one.clone()).collect()
    });
    let index = FUNCTIONS.iter().position(|(one, _)| one.name == name);
    Api::Hsa.function(index.unwrap_or_default())
}

/// Call this after all other wrapping, so that the tracer's own calls go past the thunks.
pub fn wrap(tables: &mut Tables) {
    macro_rules! thunks {
        ($($high:literal)*) => { [$(thunks!($high: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
        ($high:literal: $($low:literal)*) => { [$(thunk::<{ $high * 16 + $low }>),*] };
    }
    static THUNKS: [[AnyFunction; 16]; 16] = thunks!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    if !is_on(Source::Hsa) {
        return;
    }
    declared(INIT);
    let thunks = THUNKS.as_flattened().iter().zip(&NEXT);
    for ((function, _), (&thunk, next)) in FUNCTIONS.iter().zip(thunks) {
        if let Some(slot) = tables.slot(&function.name)
            && function.name != INIT
            && ![0, thunk as usize].contains(slot)
        {
            next.store(mem::replace(slot, thunk as usize), Relaxed);
        }
    }
}

/// Records `hsa_init`, whose first call begins before there is a table to wrap.
pub fn around_init(init: impl FnOnce() -> Status) -> Status {
    if !(session::is_recording() && is_on(Source::Hsa)) {
        return init();
    }
    let recorder = Recorder::current();
    let correlation = recorder.next_correlation();
    recorder.begin(declared(INIT).into(), correlation, 0, |_| {});
    let status = init();
    recorder.end(&[status as u64]);
    status
}

/// Describes work that `function` is putting on a queue.
pub fn launch(function: &str, agent: u32, queue: u32) -> Launch {
    let (recorder, function) = (Recorder::current(), declared(function));
    let flows = u8::from(is_on(Source::Hsa));
    let correlation = SUBMITTING.take().unwrap_or_else(|| {
        let correlation = recorder.next_correlation();
        if flows > 0 {
            let function = declared(PACKET);
            recorder.begin(CallTag { function, flows }, correlation, 0, |_| {});
            recorder.end(&[]);
        }
        correlation
    });
    Launch {
        correlation,
        stream: queue.into(),
        agent,
        function: function.0,
        flows,
        target: Launch::QUEUE,
    }
}

unsafe extern "C-unwind" fn thunk<const INDEX: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    rest: StackWords,
) -> u64 {
    // SAFETY: a thunk is in a slot only once the slot's function is in `NEXT`. None of ROCr's
    // functions takes a float or more than 16 words.
    unsafe {
        let next: AnyFunction = mem::transmute(NEXT[INDEX].load(Relaxed));
        match session::is_recording() {
            true => record(INDEX, next, &[a, b, c, d, e, f], &rest),
            false => next(a, b, c, d, e, f, rest),
        }
    }
}

/// # Safety
/// `next` is the function at `index`, and these are a caller's arguments for it.
#[inline(never)]
unsafe fn record(index: usize, next: AnyFunction, first: &[u64; 6], rest: &StackWords) -> u64 {
    let (recorder, (function, role)) = (Recorder::current(), &FUNCTIONS[index]);
    let argument = |place: usize| *first.get(place).unwrap_or_else(|| &rest.0[place - 6]);
    let submits = match *role {
        Role::Plain | Role::HasText => false,
        Role::Stores => queues::may_be_doorbell(first[0]),
        Role::Copies(signal) => copies::is_timed(argument(signal)),
    };
    let tag = CallTag {
        function: Api::Hsa.function(index),
        flows: submits.into(),
    };
    let correlation = recorder.next_correlation();
    if *role == Role::HasText {
        // SAFETY: as the caller promises.
        unsafe { begin_with_texts(tag, correlation, &function.parameters, first) };
    } else {
        recorder.begin(tag, correlation, function.parameters.len(), |words| {
            for (place, word) in words.iter_mut().enumerate() {
                *word = argument(place);
            }
        });
    }
    if submits {
        SUBMITTING.set(Some(correlation));
    }
    let [a, b, c, d, e, f] = *first;
    // SAFETY: as the caller promises.
    let result = unsafe { next(a, b, c, d, e, f, *rest) };
    if submits {
        SUBMITTING.set(None);
    }
    match function.results.is_empty() {
        true => recorder.end(&[]),
        false => recorder.end(&[result]),
    }
    result
}

/// # Safety
/// Each word that is a text parameter is null or a C string.
#[cold]
unsafe fn begin_with_texts(
    tag: CallTag,
    correlation: u64,
    parameters: &[Parameter],
    words: &[u64; 6],
) {
    let (mut texts, mut count) = ([(0, &[][..]); 6], 0);
    for (place, (parameter, &word)) in parameters.iter().zip(words).enumerate() {
        if parameter.kind == WordKind::Text && word != 0 {
            // SAFETY: as the caller promises.
            texts[count] = (
                place,
                unsafe { CStr::from_ptr(word as *const c_char) }.to_bytes(),
            );
            count += 1;
        }
    }
    let words = &words[..parameters.len()];
    Recorder::current().begin_with_texts(tag, correlation, words, &texts[..count]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_fits_a_thunk() {
        assert!(FUNCTIONS.len() <= NEXT.len());
        for ((function, role), words) in FUNCTIONS[1..].iter().zip(table::signatures()) {
            let most = if *role == Role::HasText { 6 } else { 16 };
            assert!(function.parameters.len() <= most, "{}", function.name);
            assert_eq!(function.parameters.len(), words.count() - 2);
        }
    }
}
