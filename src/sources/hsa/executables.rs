//! Reads each kernel's descriptor when its code object is loaded.

use std::{
    cell::Cell,
    ffi::{c_char, c_void},
    ptr,
};

use rocsys_platform::descriptor::KernelResources;

use super::{
    runtime::{self, SUCCESS, Status, attribute},
    table::{Tables, originals},
    tracker,
};
use crate::{os::shielded, session, sources::kernels};

const SYMBOL_INFO_TYPE: i32 = 0;
const SYMBOL_INFO_NAME_LENGTH: i32 = 1;
const SYMBOL_INFO_NAME: i32 = 2;
const SYMBOL_INFO_AGENT: i32 = 20;
const SYMBOL_INFO_KERNEL_OBJECT: i32 = 22;
const SYMBOL_KIND_KERNEL: u32 = 1;
const EXTENSION_AMD_LOADER: u16 = 0x201;

type SymbolVisitor = unsafe extern "C" fn(u64, u64, *mut c_void) -> Status;
/// The first function of the loader extension.
type QueryHostAddress = unsafe extern "C" fn(u64, *mut *const [u8; 64]) -> Status;

originals! {
    FREEZE = hsa_executable_freeze(u64, *const c_char);
    DESTROY = hsa_executable_destroy(u64);
    ITERATE_SYMBOLS = hsa_executable_iterate_symbols(u64, SymbolVisitor, *mut c_void);
    SYMBOL_INFO = hsa_executable_symbol_get_info(u64, i32, *mut c_void);
    EXTENSION_TABLE = hsa_system_get_major_extension_table(u16, u16, usize, *mut Option<QueryHostAddress>);
}

thread_local! {
    static LAST_LOADED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The executable that this thread loaded last, since it last asked.
pub fn take_last_loaded() -> Option<u64> {
    LAST_LOADED.take()
}

pub fn wrap(tables: &mut Tables) {
    let found = [
        ITERATE_SYMBOLS.find(tables),
        SYMBOL_INFO.find(tables),
        EXTENSION_TABLE.find(tables),
    ];
    if !found.contains(&None) {
        FREEZE.replace(tables, freeze);
        DESTROY.replace(tables, destroy);
    }
}

unsafe extern "C-unwind" fn freeze(executable: u64, options: *const c_char) -> Status {
    // SAFETY: these are the caller's arguments.
    let status = unsafe { FREEZE.get()(executable, options) };
    if status == SUCCESS && session::is_live() {
        LAST_LOADED.set(Some(executable));
        // SAFETY: the executable is valid, and the visitor needs no data.
        unsafe { ITERATE_SYMBOLS.get()(executable, visit, ptr::null_mut()) };
    }
    status
}

unsafe extern "C-unwind" fn destroy(executable: u64) -> Status {
    if tracker::is_own_runtime() {
        shielded(|| kernels::lock().unload(executable));
    }
    // SAFETY: this is the caller's argument.
    unsafe { DESTROY.get()(executable) }
}

unsafe extern "C" fn visit(executable: u64, symbol: u64, _: *mut c_void) -> Status {
    // SAFETY: ROCr passes a symbol of the executable that was just frozen.
    shielded(|| unsafe { load_kernel(executable, symbol) });
    SUCCESS
}

/// # Safety
/// `symbol` belongs to a frozen executable.
unsafe fn load_kernel(executable: u64, symbol: u64) -> Option<()> {
    let info = SYMBOL_INFO.get();
    // SAFETY: each attribute is read as its own type, and the name into a buffer of its length.
    let (name, agent, object) = unsafe {
        attribute(info, symbol, SYMBOL_INFO_TYPE)
            .filter(|kind: &u32| *kind == SYMBOL_KIND_KERNEL)?;
        let mut name =
            vec![0_u8; attribute::<u32>(info, symbol, SYMBOL_INFO_NAME_LENGTH)? as usize];
        info(symbol, SYMBOL_INFO_NAME, name.as_mut_ptr().cast());
        let agent = runtime::agent_of(attribute(info, symbol, SYMBOL_INFO_AGENT)?)?;
        (
            name,
            agent,
            attribute(info, symbol, SYMBOL_INFO_KERNEL_OBJECT)?,
        )
    };
    // SAFETY: the object is a loaded kernel's. Its descriptor is in device memory, but the loader
    // keeps a copy on the host for as long as the executable lives.
    let descriptor = unsafe {
        let (mut query, mut copy) = (None, ptr::null());
        EXTENSION_TABLE.get()(EXTENSION_AMD_LOADER, 1, size_of_val(&query), &mut query);
        query?(object, &mut copy);
        copy.as_ref()?
    };
    let resources = KernelResources::decode(descriptor, &agent.gpu()?.arch);
    kernels::lock().load(executable, object, agent.number, &name, resources);
    Some(())
}
