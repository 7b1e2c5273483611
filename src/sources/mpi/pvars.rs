//! Reads MPI's performance variables into gauges. It does so on the program's threads as they
//! call MPI, because few programs ask for a thread level that would let another thread in.

use std::{
    ffi::{CStr, CString},
    mem,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rustix::time::ClockId;

use super::{
    abi::Abi,
    variables::{self, Variable},
};
use crate::{
    os::{clock, notice, shielded},
    record::{Definition, Gauge, Kind},
    session::{self, Recorder},
    sources::new_gauge_id,
};

const NEVER: u64 = u64::MAX;
const MAX_OBJECT_NAME: usize = 256;

static DUE_NS: AtomicU64 = AtomicU64::new(NEVER);
static READER: Mutex<Option<Reader>> = Mutex::new(None);

type Decode = fn(&[u8]) -> Option<f64>;

struct Reader {
    abi: &'static Abi,
    session: u64,
    read: unsafe extern "C" fn(u64, u64, *mut u64) -> i32,
    period_ns: u64,
    watched: Vec<Watched>,
}

struct Watched {
    gauge: u32,
    handle: u64,
    /// A word for each element, of which a narrow one uses less.
    buffer: Vec<u64>,
    element_bytes: usize,
    decode: Decode,
    /// Makes one value of the elements, which are usually one for each peer.
    combine: fn(f64, f64) -> f64,
}

/// Call it after `MPI_Init`, which adds and removes variables.
pub fn open(abi: &'static Abi, rank: u32) {
    let say = |message: &str| {
        if rank == 0 {
            notice::say(format_args!(
                "{message}; `rocsys-perfetto doctor` lists those on offer"
            ));
        }
    };
    let Some(settings) = session::settings() else {
        return;
    };
    let patterns = &settings.mpi_pvars;
    if patterns.is_empty() {
        return say("source mpi-pvar needs the names of variables in the setting mpi_pvars");
    }
    let Some((mut reader, offered)) = Reader::new(abi, settings.telemetry_period.as_nanos() as u64)
    else {
        return say("this MPI gives no access to performance variables");
    };
    let is_chosen =
        |variable: &&Variable| patterns.iter().any(|pattern| matches(pattern, variable));
    let chosen = offered.iter().filter(is_chosen);
    let watched: Vec<_> = chosen
        .filter(|one| reader.watch(one, &offered).is_some())
        .collect();
    for pattern in patterns {
        if !watched.iter().any(|variable| matches(pattern, variable)) {
            say(&format!(
                "no MPI performance variable that can be read matches \"{pattern}\""
            ));
        }
    }
    if let Ok(mut slot) = READER.lock() {
        slot.insert(reader).sample();
    }
}

fn matches(pattern: &str, variable: &Variable) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(&*variable.name)) else {
        return false;
    };
    // SAFETY: both are C strings.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_CASEFOLD) == 0 }
}

#[inline(always)]
pub fn sample_if_due() {
    #[cold]
    fn sample(due_ns: u64) {
        if clock::now_ns(ClockId::Monotonic) >= due_ns
            && let Ok(mut reader) = READER.try_lock()
        {
            shielded(|| reader.as_mut().map(Reader::sample));
        }
    }
    match DUE_NS.load(Relaxed) {
        NEVER => {}
        due_ns => sample(due_ns),
    }
}

/// Call it before `MPI_Finalize`, which frees what the variables read.
pub fn close() {
    let Some(mut reader) = READER.lock().ok().and_then(|mut reader| reader.take()) else {
        return;
    };
    reader.sample();
    DUE_NS.store(NEVER, Relaxed);
    // SAFETY: the session and its handles are ours, and are not used again.
    unsafe {
        for watched in &mut reader.watched {
            let arguments = [reader.session, (&raw mut watched.handle) as u64];
            reader.abi.call(c"PMPI_T_pvar_handle_free", &arguments);
        }
        reader.abi.call(
            c"PMPI_T_pvar_session_free",
            &[(&raw mut reader.session) as u64],
        );
    }
}

impl Reader {
    fn new(abi: &'static Abi, period_ns: u64) -> Option<(Self, Vec<Variable>)> {
        // SAFETY: MPI is initialised, and these are the standard's signatures.
        unsafe {
            // Open MPI would take another level as the program's own.
            let level = abi.thread_level()?;
            let offered = variables::offered(|name| abi.library.symbol(name), level)?;
            let read = abi.library.symbol(c"PMPI_T_pvar_read")?;
            let read: unsafe extern "C" fn(u64, u64, *mut u64) -> i32 = mem::transmute(read);
            let session = abi.ask(c"PMPI_T_pvar_session_create", &[])?;
            let watched = Vec::new();
            Some((
                Self {
                    abi,
                    session,
                    read,
                    period_ns,
                    watched,
                },
                offered,
            ))
        }
    }

    fn watch(&mut self, variable: &Variable, all: &[Variable]) -> Option<()> {
        let (abi, mut handle) = (self.abi, 0_u64);
        let (element_bytes, decode) = self.element(variable.datatype)?;
        // A variable of the process ignores the communicator.
        let (index, world) = (variable.index as u64, (&raw const abi.world) as u64);
        // SAFETY: the session and the variable exist, and `handle` has room for one.
        let count = unsafe {
            let arguments = [self.session, index, world, (&raw mut handle) as u64];
            let count = abi.ask(c"PMPI_T_pvar_handle_alloc", &arguments)? as i32;
            if !variable.is_continuous {
                abi.call(c"PMPI_T_pvar_start", &[self.session, handle])?;
            }
            usize::try_from(count).ok()?
        };
        let (combine, combined): (fn(f64, f64) -> f64, _) = match variable.class {
            "high watermark" | "percentage" | "state" => (f64::max, "largest"),
            "low watermark" => (f64::min, "smallest"),
            _ => (|sum, more| sum + more, "sum"),
        };
        let Variable {
            name,
            class,
            description,
            ..
        } = variable;
        let has_namesake = all.iter().filter(|other| other.name == *name).count() > 1;
        let elements = (count > 1).then(|| format!("; the {combined} of {count} values"));
        let gauge = new_gauge_id();
        let definition = Gauge {
            agent: None,
            name: if has_namesake {
                format!("{name} ({class})")
            } else {
                name.clone()
            },
            unit: if *class == "percentage" {
                "fraction"
            } else {
                ""
            }
            .into(),
            description: format!(
                "{description} (MPI {class}{})",
                elements.unwrap_or_default()
            ),
        };
        session::define(&Definition::Gauge(gauge, definition));
        let buffer = vec![0; count];
        self.watched.push(Watched {
            gauge,
            handle,
            buffer,
            element_bytes,
            decode,
            combine,
        });
        Some(())
    }

    /// The size of an element and how to read it. `None` for text.
    fn element(&self, datatype: u64) -> Option<(usize, Decode)> {
        macro_rules! number {
            ($type:ty) => {
                Some((size_of::<$type>(), |bytes| {
                    Some(<$type>::from_ne_bytes(*bytes.first_chunk()?) as f64)
                }))
            };
        }
        let mut name = [0_u8; MAX_OBJECT_NAME];
        // SAFETY: MPI gave the type, and the buffer has room for any name.
        unsafe {
            self.abi
                .ask(c"PMPI_Type_get_name", &[datatype, name.as_mut_ptr() as u64])?
        };
        match CStr::from_bytes_until_nul(&name).ok()?.to_str().ok()? {
            "MPI_INT" | "MPI_INT32_T" => number!(i32),
            "MPI_UNSIGNED" | "MPI_UINT32_T" => number!(u32),
            "MPI_COUNT" | "MPI_LONG" | "MPI_INT64_T" => number!(i64),
            "MPI_UNSIGNED_LONG" | "MPI_UNSIGNED_LONG_LONG" | "MPI_UINT64_T" => number!(u64),
            "MPI_DOUBLE" => Some((8, |bytes| Some(f64::from_ne_bytes(*bytes.first_chunk()?)))),
            _ => None,
        }
    }

    fn sample(&mut self) {
        DUE_NS.store(clock::now_ns(ClockId::Monotonic) + self.period_ns, Relaxed);
        if !session::is_recording() {
            return;
        }
        for watched in &mut self.watched {
            // SAFETY: the handle is of this session, and the buffer has room for its elements.
            if unsafe { (self.read)(self.session, watched.handle, watched.buffer.as_mut_ptr()) }
                != 0
            {
                continue;
            }
            let elements =
                zerocopy::IntoBytes::as_bytes(&watched.buffer[..]).chunks(watched.element_bytes);
            let values = elements
                .take(watched.buffer.len())
                .filter_map(watched.decode);
            if let Some(value) = values.reduce(watched.combine) {
                Recorder::current().write_words(Kind::Gauge, watched.gauge, &[value.to_bits()]);
            }
        }
    }
}
