//! What differs between Open MPI and MPICH's family, and the questions that we ask MPI.

use std::{ffi::CStr, mem, sync::OnceLock};

use rocsys_rebind::Library;

use crate::os::shielded;

/// Fits each function that we call: they take at most five integers and pointers.
type Query = unsafe extern "C" fn(u64, u64, u64, u64, u64) -> i32;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    OpenMpi,
    Mpich,
}

pub struct Abi {
    pub family: Family,
    pub library: Library,
    pub world: u64,
    pub own: u64,
    pub null_comm: u64,
    pub no_op: u64,
    pub in_place: u64,
    pub status_ignore: u64,
    pub any_source: i32,
    pub root: i32,
    pub cartesian: i32,
    null_type: u64,
    type_size: Query,
}

#[derive(Clone, Copy)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: u64,
    pub is_cancelled: bool,
}

impl Abi {
    /// `None` for an ABI that we do not know. Call it only from within a call of MPI: a program
    /// may load and unload several libraries before it uses one.
    #[inline(always)]
    pub fn get() -> Option<&'static Self> {
        static ABI: OnceLock<Option<Abi>> = OnceLock::new();
        ABI.get_or_init(|| shielded(Self::detect).flatten())
            .as_ref()
    }

    fn detect() -> Option<Self> {
        let loaded = rocsys_rebind::loaded();
        let library = loaded.iter().find(|one| super::is_mpi(one))?.clone();
        // Both families can be built with the standard ABI as well, under this name.
        if super::file_name_has(&library, b"mpi_abi") {
            return None;
        }
        let type_size = query(&library, c"PMPI_Type_size_x")?;
        if library.symbol(c"ompi_mpi_comm_world").is_some() {
            // The program comes first, and may hold the copy of a variable that everyone uses.
            let address =
                |name| Some(loaded.iter().find_map(|one| one.symbol(name))?.addr().get() as u64);
            return Some(Self {
                family: Family::OpenMpi,
                library,
                world: address(c"ompi_mpi_comm_world")?,
                own: address(c"ompi_mpi_comm_self")?,
                null_comm: address(c"ompi_mpi_comm_null")?,
                no_op: address(c"ompi_mpi_op_no_op")?,
                null_type: address(c"ompi_mpi_datatype_null")?,
                in_place: 1,
                status_ignore: 0,
                any_source: -1,
                root: -4,
                cartesian: 1,
                type_size,
            });
        }
        // MPICH's `mpi.h` names this function, so all who share its ABI export it.
        library.symbol(c"MPIR_Dup_fn")?;
        Some(Self {
            family: Family::Mpich,
            library,
            world: 0x4400_0000,
            own: 0x4400_0001,
            null_comm: 0x0400_0000,
            no_op: 0x5800_000e,
            null_type: 0x0c00_0000,
            in_place: u64::MAX,
            status_ignore: 1,
            any_source: -2,
            root: -3,
            cartesian: 2,
            type_size,
        })
    }

    #[inline(always)]
    pub fn has_narrow_handles(&self) -> bool {
        self.family == Family::Mpich
    }

    #[inline(always)]
    pub fn handle(&self, word: u64) -> u64 {
        if self.has_narrow_handles() {
            (word as u32).into()
        } else {
            word
        }
    }

    /// Asking for the size of a bad type would end the program, whatever its communicator's error
    /// handler. So those that can be told are left for the call itself to refuse.
    #[inline(always)]
    pub fn bytes(&self, count: i64, datatype: u64) -> u64 {
        let datatype = self.handle(datatype);
        if count <= 0 || datatype == 0 || datatype == self.null_type {
            return 0;
        }
        let mut size = 0_i64;
        // The top bits of MPICH's handles say what they are. A built-in type holds its size.
        match (self.family, datatype >> 26) {
            (Family::Mpich, 0x13) => size = (datatype >> 8 & 0xff) as i64,
            // SAFETY: the call that is under way uses this type.
            (Family::Mpich, 0x23 | 0x33) | (Family::OpenMpi, _) => unsafe {
                (self.type_size)(datatype, (&raw mut size) as u64, 0, 0, 0);
            },
            _ => {}
        }
        count.saturating_mul(size).max(0) as u64
    }

    /// A receive that fails in this way has still taken its message.
    #[inline(always)]
    pub fn is_truncation(&self, result: u64) -> bool {
        match self.family {
            Family::OpenMpi => result as u32 == 15,
            Family::Mpich => result & 0x7f == 14,
        }
    }

    /// # Safety
    /// `array` holds a status at `index`.
    #[inline(always)]
    pub unsafe fn status(&self, array: *const u32, index: usize) -> Status {
        // SAFETY: as the caller promises.
        let (source, tag, bytes, cancelled) = unsafe {
            match self.family {
                Family::OpenMpi => {
                    let [source, tag, _, cancelled, low, high] =
                        *array.cast::<[u32; 6]>().add(index);
                    (source, tag, [low, high], cancelled)
                }
                Family::Mpich => {
                    let [low, high, source, tag, _] = *array.cast::<[u32; 5]>().add(index);
                    (source, tag, [low, high >> 1], high & 1)
                }
            }
        };
        Status {
            source: source as i32,
            tag: tag as i32,
            bytes: u64::from(bytes[0]) | u64::from(bytes[1]) << 32,
            is_cancelled: cancelled != 0,
        }
    }

    /// Call it only once MPI is initialised.
    pub fn thread_level(&self) -> Option<i32> {
        // SAFETY: it has no other parameter.
        unsafe { self.ask(c"PMPI_Query_thread", &[]) }.map(|level| level as i32)
    }

    /// Calls one of MPI's functions, unwrapped. `None` if it is missing or fails. This is slow.
    ///
    /// # Safety
    /// The arguments are right for it.
    pub unsafe fn call(&self, name: &CStr, arguments: &[u64]) -> Option<()> {
        let [a, b, c, d, e] = std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0));
        // SAFETY: as the caller promises.
        (unsafe { query(&self.library, name)?(a, b, c, d, e) } == 0).then_some(())
    }

    /// As `call`, for a function whose last parameter takes an integer or a handle.
    ///
    /// # Safety
    /// The arguments are right for its other parameters.
    pub unsafe fn ask(&self, name: &CStr, arguments: &[u64]) -> Option<u64> {
        let mut answer = 0_u64;
        // SAFETY: as the caller promises.
        unsafe { self.call(name, &[arguments, &[(&raw mut answer) as u64]].concat())? };
        Some(answer)
    }
}

fn query(library: &Library, name: &CStr) -> Option<Query> {
    // SAFETY: it is a function, and `Query` fits it.
    library
        .symbol(name)
        .map(|address| unsafe { mem::transmute(address) })
}
