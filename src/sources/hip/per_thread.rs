//! Code built with `-fgpu-default-stream=per-thread` calls the `_spt` functions, for which a null
//! stream is the thread's own. HIP reports them as the plain ones, so they are wrapped to tell.

use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rocsys_rebind::{Hook, Real};

use crate::{
    record::{NULL_STREAM, PER_THREAD_STREAM},
    sources::wrap::{AnyFunction, StackWords},
};

static IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IN_SUCH_A_CALL: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
pub fn is_in_use() -> bool {
    IN_USE.load(Relaxed)
}

/// The stream that the present call means by `handle`.
#[inline(always)]
pub fn resolve(handle: u64) -> u64 {
    match handle {
        NULL_STREAM if is_in_use() && IN_SUCH_A_CALL.get() => PER_THREAD_STREAM,
        _ => handle,
    }
}

fn with_own_stream(call: impl FnOnce() -> u64) -> u64 {
    if !is_in_use() {
        IN_USE.store(true, Relaxed);
    }
    let before = IN_SUCH_A_CALL.replace(true);
    let result = call();
    IN_SUCH_A_CALL.set(before);
    result
}

macro_rules! hooks {
    ($($name:literal)*) => {
        &[$({
            static REAL: Real<AnyFunction> = Real::new();
            unsafe extern "C-unwind" fn call(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, rest: StackWords) -> u64 {
                // SAFETY: this replacement is running, and passes on its caller's arguments.
                with_own_stream(|| unsafe { REAL.get(0)(a, b, c, d, e, f, rest) })
            }
            // SAFETY: none of these functions takes a float or more than 16 words.
            unsafe { Hook::new($name, &REAL, &[call]) }
        }),*]
    };
}

static HOOKS: &[Hook] = hooks! {
    c"hipEventRecord_spt" c"hipGraphLaunch_spt" c"hipLaunchCooperativeKernel_spt"
    c"hipLaunchHostFunc_spt" c"hipLaunchKernel_spt" c"hipMemcpy_spt" c"hipMemcpyAsync_spt"
    c"hipMemcpy2D_spt" c"hipMemcpy2DAsync_spt" c"hipMemcpy2DFromArray_spt"
    c"hipMemcpy2DFromArrayAsync_spt" c"hipMemcpy2DToArray_spt" c"hipMemcpy2DToArrayAsync_spt"
    c"hipMemcpy3D_spt" c"hipMemcpy3DAsync_spt" c"hipMemcpyFromArray_spt" c"hipMemcpyFromSymbol_spt"
    c"hipMemcpyFromSymbolAsync_spt" c"hipMemcpyToSymbol_spt" c"hipMemcpyToSymbolAsync_spt"
    c"hipMemset_spt" c"hipMemsetAsync_spt" c"hipMemset2D_spt" c"hipMemset2DAsync_spt"
    c"hipMemset3D_spt" c"hipMemset3DAsync_spt" c"hipStreamAddCallback_spt"
    c"hipStreamBeginCapture_spt" c"hipStreamEndCapture_spt" c"hipStreamGetCaptureInfo_spt"
    c"hipStreamGetCaptureInfo_v2_spt" c"hipStreamGetFlags_spt" c"hipStreamGetPriority_spt"
    c"hipStreamIsCapturing_spt" c"hipStreamQuery_spt" c"hipStreamSynchronize_spt"
    c"hipStreamWaitEvent_spt"
};

pub fn install() {
    rocsys_rebind::add(HOOKS);
}
