//! Lists the performance variables of an MPI library. `doctor` compiles this file too.

use std::{
    ffi::{CStr, c_void},
    mem,
    ptr::{self, NonNull},
};

const CLASSES: [&str; 10] = [
    "state",
    "level",
    "size",
    "percentage",
    "high watermark",
    "low watermark",
    "counter",
    "aggregate",
    "timer",
    "generic",
];
/// Where MPICH's numbers start. Open MPI's start at 0.
const MPICH_FIRST_CLASS: i32 = 240;
const MPICH_FIRST_BINDING: i32 = 9700;

/// Open MPI lists these whether or not it uses Omni-Path, and crashes on reading one if it does not.
const UNSAFE_PREFIX: &[u8] = b"mtl_psm2_";

type Int = *mut i32;
type GetInfo = unsafe extern "C" fn(
    i32,
    *mut u8,
    Int,
    Int,
    Int,
    *mut u64,
    *mut u64,
    *mut u8,
    Int,
    Int,
    Int,
    Int,
    Int,
) -> i32;

pub struct Variable {
    pub index: i32,
    pub name: String,
    pub class: &'static str,
    pub description: String,
    pub datatype: u64,
    /// It counts without being started.
    pub is_continuous: bool,
}

/// Starts MPI's tool interface, and returns the variables of the process and of a communicator.
/// The interface is never ended: some releases of MPICH crash after that.
///
/// # Safety
/// `symbol` looks up the functions of an MPI library.
pub unsafe fn offered(
    symbol: impl Fn(&CStr) -> Option<NonNull<c_void>>,
    thread_level: i32,
) -> Option<Vec<Variable>> {
    let (mut provided, mut count) = (0, 0);
    // SAFETY: these are the standard's signatures.
    let get_info = unsafe {
        let init: unsafe extern "C" fn(i32, Int) -> i32 =
            mem::transmute(symbol(c"PMPI_T_init_thread")?);
        let get_count: unsafe extern "C" fn(Int) -> i32 =
            mem::transmute(symbol(c"PMPI_T_pvar_get_num")?);
        if init(thread_level, &mut provided) != 0 || get_count(&mut count) != 0 {
            return None;
        }
        mem::transmute::<NonNull<c_void>, GetInfo>(symbol(c"PMPI_T_pvar_get_info")?)
    };
    Some(
        (0..count)
            .filter_map(|index| describe(get_info, index))
            .collect(),
    )
}

/// Open MPI counts indices that have no variable.
fn describe(get_info: GetInfo, index: i32) -> Option<Variable> {
    let (mut name, mut description) = ([0_u8; 256], [0_u8; 2048]);
    let (mut name_room, mut description_room) = (name.len() as i32, description.len() as i32);
    let (mut class, mut binding, mut continuous, mut datatype) = (0, 0, 0, 0);
    let (mut unused, mut enumeration) = (0, 0);
    let unused = ptr::from_mut(&mut unused);
    // SAFETY: each pointer has the room that the function needs, or is told of.
    let result = unsafe {
        get_info(
            index,
            name.as_mut_ptr(),
            &mut name_room,
            unused,
            &mut class,
            &mut datatype,
            &mut enumeration,
            description.as_mut_ptr(),
            &mut description_room,
            &mut binding,
            unused,
            &mut continuous,
            unused,
        )
    };
    if result != 0 || binding % MPICH_FIRST_BINDING > 1 || name.starts_with(UNSAFE_PREFIX) {
        return None;
    }
    let text = |bytes| {
        let text = CStr::from_bytes_until_nul(bytes)
            .unwrap_or_default()
            .to_string_lossy();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    Some(Variable {
        index,
        name: text(&name),
        class: CLASSES.get((class % MPICH_FIRST_CLASS) as usize)?,
        description: text(&description),
        datatype,
        is_continuous: continuous != 0,
    })
}
