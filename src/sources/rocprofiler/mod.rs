//! Route `rocprofiler`: the tracer as a client of rocprofiler-sdk.
//!
//! Each runtime offers its table of functions to rocprofiler-register, and that call is wrapped.
//! Exporting `rocprofiler_configure` instead would abort every process that has no SDK.

mod client;
mod environment;
pub mod route;
mod sdk;
mod services;
pub mod tickets;
mod work;

use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_void},
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use rocsys_rebind::{Hook, Real};

use super::{hip, hsa, libraries};
use crate::{
    os::{notice, shielded},
    session,
};
use route::{Hip, Situation};
use sdk::Sdk;
pub use work::{submit_copy, wants_own_copy};

/// What register answers when it has not called the SDK: no client, or another thread is in it.
const NOT_PASSED_ON: [u32; 2] = [1, 2];

type Offer =
    unsafe extern "C-unwind" fn(*const c_char, usize, u32, *mut *mut c_void, u64, usize) -> u32;

static OFFER: Real<Offer> = Real::new();
// SAFETY: that is the function's type.
static HOOKS: [Hook; 1] = [unsafe {
    Hook::new(
        c"rocprofiler_register_library_api_table",
        &OFFER,
        &[offer::<0>, offer::<1>],
    )
}];

/// The SDK, if the route is `rocprofiler`. A process keeps its route.
static JOINED: OnceLock<Option<&Sdk>> = OnceLock::new();
/// The ROCr that is starting has offered its table, which has been wrapped.
static ROCR_OFFERED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The SDK runs its other clients while we join, and they may start a runtime.
    static IS_JOINING: Cell<bool> = const { Cell::new(false) };
}

pub fn install() {
    rocsys_rebind::add(&HOOKS);
}

fn joined() -> Option<&'static Sdk> {
    JOINED.get().copied().flatten()
}

pub fn is_taken() -> bool {
    joined().is_some()
}

fn settle(hip: Hip) {
    JOINED.get_or_init(|| {
        let has_roctracer = !libraries::loaded(&[libraries::ROCTRACER]).is_empty();
        let situation = Situation::new(session::settings()?, hip, has_roctracer);
        IS_JOINING.set(true);
        let joined = environment::preserved(|| situation.sdk()?.map(client::join).transpose());
        IS_JOINING.set(false);
        joined.unwrap_or_else(|cause| {
            if situation.insists() {
                notice::say(format_args!(
                    "route rocprofiler is not available: {cause}; taking route direct"
                ));
            }
            None
        })
    });
}

/// Settles the route for a runtime other than HIP, which has the say if it is loaded.
fn settle_without_hips_table() {
    if JOINED.get().is_none() {
        settle(match hip::make_table() {
            true => Hip::KeepsItsTable,
            false => Hip::Absent,
        });
    }
}

unsafe extern "C-unwind" fn offer<const COPY: usize>(
    name: *const c_char,
    importer: usize,
    version: u32,
    tables: *mut *mut c_void,
    count: u64,
    id: usize,
) -> u32 {
    // SAFETY: this replacement is running, and these are its caller's arguments.
    let register = || unsafe { OFFER.get(COPY)(name, importer, version, tables, count, id) };
    if !session::is_live() || IS_JOINING.get() || count == 0 {
        return register();
    }
    // SAFETY: a runtime gives its name and at least one table, which nothing uses yet.
    unsafe {
        let (name, table) = (CStr::from_ptr(name), *tables);
        let share = || {
            let status = register();
            if NOT_PASSED_ON.contains(&status) {
                shielded(|| pass_on(name, version, table));
            }
            status
        };
        match name.to_bytes() {
            b"hip" => offer_hips(table, share),
            b"hsa" => {
                ROCR_OFFERED.store(true, SeqCst);
                offer_rocrs(table, share)
            }
            _ => {
                // Joining locks later clients out, so it waits unless the SDK is about to start.
                if environment::starts_the_sdk() {
                    shielded(settle_without_hips_table);
                }
                register()
            }
        }
    }
}

/// # Safety
/// `table` is HIP's `HipDispatchTable`, which nothing uses yet.
unsafe fn offer_hips(table: *mut c_void, share: impl FnOnce() -> u32) -> u32 {
    // SAFETY: as the caller promises.
    let table = shielded(|| unsafe { hip::Table::new(table) });
    let is_known = table.as_ref().is_some_and(hip::Table::is_of_known_release);
    shielded(|| settle(if is_known { Hip::Known } else { Hip::Unknown }));
    let status = share();
    if is_taken() {
        shielded(|| table.map(hip::Table::wrap));
    }
    status
}

/// ROCr calls no `OnLoad` once an SDK has its table, so the table is wrapped here on either route.
///
/// # Safety
/// `table` is ROCr's `HsaApiTable`, and ROCr is starting.
unsafe fn offer_rocrs<T>(table: *mut c_void, share: impl FnOnce() -> T) -> T {
    shielded(settle_without_hips_table);
    // SAFETY: as the caller promises.
    let status = unsafe { hsa::wrap_after(table, share) };
    if is_taken() {
        shielded(client::start_flushing);
    }
    status
}

/// Gives the SDK a table that register kept, because it knows of no client.
///
/// # Safety
/// The table is that of the runtime with this name, `hip` or `hsa`.
unsafe fn pass_on(name: &CStr, version: u32, table: *mut c_void) {
    static INSTANCES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    if let Some(sdk) = joined() {
        let instance = INSTANCES[usize::from(name == c"hip")].fetch_add(1, SeqCst);
        // SAFETY: as the caller promises.
        let pass = || unsafe { sdk.take_table(name, version.into(), instance, table) };
        if let Err(cause) = environment::preserved(pass) {
            session::tell_refusal(format_args!("no GPU work is traced: {cause}"));
        }
    }
}

/// ROCr's call to its tools. Only one that was built without register has not been seen yet.
///
/// # Safety
/// `table` is ROCr's `HsaApiTable`, and ROCr is starting.
pub unsafe fn on_load(table: *mut c_void) {
    if session::is_live() && !ROCR_OFFERED.swap(false, SeqCst) {
        // SAFETY: as the caller promises.
        unsafe { offer_rocrs(table, || shielded(|| pass_on(c"hsa", 0, table))) };
    }
}
