//! Whether it is HIP that calls ROCr. HIP times its own work, on any of its threads.
//!
//! Asking unwinds a few frames, so it is for the making of queues and signals, not for their use.

use std::{
    ffi::{CStr, c_int, c_void},
    ptr, slice,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use rustc_hash::FxHashMap;

use crate::sources::libraries;

/// Libraries whose wrappers may stand between a caller and the tracer.
const PASSING: [&str; 3] = ["libhsa-runtime64", "librocprofiler", "libroctracer"];
const GO_ON: c_int = 0;
const STOP: c_int = 4;

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Hip,
    Passing,
    Other,
}

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// The owners of the return addresses seen so far.
#[derive(Default)]
pub struct Callers(FxHashMap<usize, Owner>);

/// The return address in HIP that was seen last. No frame beyond it matters, and HIP makes a
/// thousand signals for each stream from one place.
static IN_HIP: AtomicUsize = AtomicUsize::new(0);

/// The innermost return addresses of this thread; 0 past the last that matters.
pub type Frames = [usize; 12];

pub fn frames() -> Frames {
    unsafe extern "C" fn visit(frame: *mut c_void, places: *mut c_void) -> c_int {
        // SAFETY: the data is the iterator below, and the frame is the unwinder's.
        unsafe {
            let place = (*places.cast::<slice::IterMut<usize>>()).next();
            place.map_or(STOP, |place| {
                *place = _Unwind_GetIP(frame);
                if *place == IN_HIP.load(Relaxed) {
                    STOP
                } else {
                    GO_ON
                }
            })
        }
    }
    let mut frames = Frames::default();
    // SAFETY: the visitor gets the data that it expects.
    unsafe { _Unwind_Backtrace(visit, ptr::from_mut(&mut frames.iter_mut()).cast()) };
    frames
}

impl Callers {
    pub fn is_hip(&mut self, frames: &Frames) -> bool {
        for &address in frames {
            match self.0.entry(address).or_insert_with(|| owner_of(address)) {
                Owner::Passing => {}
                Owner::Other => break,
                Owner::Hip => {
                    IN_HIP.store(address, Relaxed);
                    return true;
                }
            }
        }
        false
    }
}

/// Unlike `dladdr`, this does not wait for another thread's `dlopen` to run its constructors.
fn owner_of(address: usize) -> Owner {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, and the data is the pair below.
        let (bias, path, segments, (address, owner)) = unsafe {
            let info = &*info;
            (
                info.dlpi_addr,
                CStr::from_ptr(info.dlpi_name).to_bytes(),
                slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
                &mut *data.cast::<(usize, Owner)>(),
            )
        };
        let holds = |address: usize| {
            segments.iter().any(|segment| {
                let offset = (address as u64).wrapping_sub(bias.wrapping_add(segment.p_vaddr));
                segment.p_type == libc::PT_LOAD && offset < segment.p_memsz
            })
        };
        if !holds(*address) {
            return GO_ON;
        }
        let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let is = |name: &str| file.starts_with(name.as_bytes());
        if is(libraries::HIP) {
            *owner = Owner::Hip;
        } else if PASSING.into_iter().any(is) || holds(owner_of as *const () as usize) {
            *owner = Owner::Passing;
        }
        STOP
    }
    let mut search = (address, Owner::Other);
    // SAFETY: the visitor gets the data that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), ptr::from_mut(&mut search).cast()) };
    search.1
}
