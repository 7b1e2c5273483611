//! The loaded SDK. Functions and kinds are looked up by name, and layouts go by its version.

use std::{
    ffi::{CStr, c_char, c_void},
    fmt, ptr, slice,
    sync::OnceLock,
};

use rocsys_platform::Agent;
use rocsys_rebind::Library;
use zerocopy::FromBytes;

use crate::{
    os::shielded,
    sources::{agents, libraries},
};

pub type Status = u32;
pub const SUCCESS: Status = 0;
const LOSSLESS: u32 = 2;
/// The SDK keeps two buffers of this size, and 16 times as much for their headers.
const BUFFER_BYTES: usize = 128 << 10;
/// The kinds of a service are numbered from 1, and are far fewer than this.
const KIND_LIMIT: u32 = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Version(pub u32, pub u32, pub u32);

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Context(u64);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Buffer(u64);

/// A CPU or GPU as the SDK lists it, which includes hidden GPUs.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct Device {
    size: u64,
    pub handle: u64,
    properties: [u64; 22],
    /// The driver's own name for a GPU; 0 for a CPU.
    pub gpu_id: u64,
    limits_and_names: [u64; 10],
    pub node_id: u32,
}

/// A structure of the SDK's, for the length of a callback.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Payload(*const c_void);

impl Payload {
    /// # Safety
    /// The structure starts with a `T`. SDK 0.4 does not align it.
    pub unsafe fn read<T: FromBytes>(self) -> T {
        // SAFETY: as the caller promises.
        unsafe { self.0.cast::<T>().read_unaligned() }
    }
}

/// One record in a buffer.
#[repr(C)]
pub struct Record {
    pub category: u32,
    pub kind: u32,
    pub payload: Payload,
}

/// What a callback service reports.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Event {
    kind: u32,
    pub operation: u32,
    phase: u32,
    pub payload: Payload,
}

impl Event {
    /// Entering or loading, as opposed to leaving or unloading.
    pub fn is_start(&self) -> bool {
        self.phase == 1
    }
}

/// An event behind its context, thread and correlation id, which has a word more from 1.0 on.
#[repr(C)]
struct Callback<const WORDS: usize>([u64; WORDS], Event);

pub struct Sdk {
    library: Library,
    pub version: Version,
    devices: OnceLock<Vec<Device>>,
}

/// Calls a function that returns a status, and words any failure. It is `unsafe`: the arguments
/// must have the types that the function takes.
macro_rules! call {
    (@type $argument:expr) => { _ };
    ($sdk:expr, $name:expr $(, $argument:expr)* $(,)?) => {
        $sdk.function::<unsafe extern "C" fn($(call!(@type $argument)),*) -> u32>($name)
            .and_then(|function| $sdk.check($name, function($($argument),*)))
    };
}
pub(super) use call;

impl Sdk {
    /// It starts nothing.
    pub fn new(library: Library) -> Result<Self, String> {
        let mut sdk = Self {
            library,
            version: Version::default(),
            devices: OnceLock::new(),
        };
        let mut version = Version::default();
        let Version(major, minor, patch) = &mut version;
        // SAFETY: it writes three `uint32_t`.
        unsafe { call!(sdk, c"rocprofiler_get_version", major, minor, patch) }?;
        sdk.version = version;
        match (Version(0, 4, 0)..Version(2, 0, 0)).contains(&version) {
            true => Ok(sdk),
            false => Err(format!(
                "rocprofiler-sdk {version} is not known (known are 0.4 to 1.x)"
            )),
        }
    }

    /// # Safety
    /// `F` is the function pointer type of the function with that name.
    pub unsafe fn function<F>(&self, name: &CStr) -> Result<F, String> {
        // SAFETY: as the caller promises.
        unsafe { libraries::function(&self.library, name) }
            .map_err(|cause| format!("rocprofiler-sdk {cause}"))
    }

    pub fn check(&self, function: &CStr, status: Status) -> Result<(), String> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: that is its type, and it answers with a constant or null.
        let cause = unsafe {
            let describe: extern "C" fn(Status) -> *const c_char =
                self.function(c"rocprofiler_get_status_string")?;
            describe(status).as_ref().map(|text| CStr::from_ptr(text))
        };
        let cause = cause.map_or(status.to_string().into(), CStr::to_string_lossy);
        Err(format!("{} failed: {cause}", function.to_string_lossy()))
    }

    /// # Safety
    /// The table is that of the runtime with this name, and nothing uses it yet.
    pub unsafe fn take_table(
        &self,
        name: &CStr,
        version: u64,
        instance: u64,
        mut table: *mut c_void,
    ) -> Result<(), String> {
        let function = c"rocprofiler_set_api_table";
        // SAFETY: as the caller promises.
        unsafe {
            call!(
                self,
                function,
                name.as_ptr(),
                version,
                instance,
                &raw mut table,
                1_u64
            )
        }
    }

    pub fn devices(&self) -> &[Device] {
        type Visit = unsafe extern "C" fn(u32, *const Payload, usize, *mut Vec<Device>) -> Status;
        unsafe extern "C" fn visit(
            _: u32,
            list: *const Payload,
            count: usize,
            devices: *mut Vec<Device>,
        ) -> Status {
            // SAFETY: the SDK lists its agents, and the data is the vector below.
            unsafe { (*devices).extend((0..count).map(|at| (*list.add(at)).read::<Device>())) };
            SUCCESS
        }
        self.devices.get_or_init(|| {
            let (mut devices, size) = (Vec::<Device>::new(), size_of::<Device>());
            let function = c"rocprofiler_query_available_agents";
            // SAFETY: the first version of an agent starts with a `Device`.
            let _ = unsafe {
                call!(
                    self,
                    function,
                    1_u32,
                    visit as Visit,
                    size,
                    &raw mut devices
                )
            };
            devices
        })
    }

    /// The agent behind one of the SDK's handles. Ask only once ROCr is starting: until then the
    /// program may still choose its GPUs.
    pub fn agent(&self, handle: u64) -> Option<&'static Agent> {
        let device = self.devices().iter().find(|one| one.handle == handle)?;
        agents::of_kfd_node(device.node_id)
    }

    pub fn context(&self) -> Result<Context, String> {
        let mut context = Context(0);
        // SAFETY: it writes a handle.
        unsafe { call!(self, c"rocprofiler_create_context", &raw mut context) }.map(|()| context)
    }

    pub fn start(&self, context: Context) -> Result<(), String> {
        // SAFETY: it takes a handle.
        unsafe { call!(self, c"rocprofiler_start_context", context) }
    }

    /// A buffer that drops nothing. `take` runs on a thread of the SDK's.
    pub fn buffer(&self, context: Context, take: fn(&[&Record])) -> Result<Buffer, String> {
        type Deliver = unsafe extern "C" fn(u64, u64, *const &Record, usize, usize, u64);
        unsafe extern "C" fn deliver(
            _: u64,
            _: u64,
            records: *const &Record,
            count: usize,
            take: usize,
            _: u64,
        ) {
            if count > 0 {
                // SAFETY: the SDK passes that many records, and the data that it was given.
                shielded(|| unsafe {
                    std::mem::transmute::<usize, fn(&[&Record])>(take)(slice::from_raw_parts(
                        records, count,
                    ))
                });
            }
        }
        let mut buffer = Buffer(0);
        // SAFETY: it takes a size, a watermark, a policy, and a callback with its data.
        unsafe {
            call!(
                self,
                c"rocprofiler_create_buffer",
                context,
                BUFFER_BYTES,
                BUFFER_BYTES / 2,
                LOSSLESS,
                deliver as Deliver,
                take as usize,
                &raw mut buffer,
            )
        }
        .map(|()| buffer)
    }

    /// Kinds are numbered differently in each version.
    fn kind(&self, namer: &CStr, wanted: &CStr) -> Result<u32, String> {
        type Namer = extern "C" fn(u32, &mut *const c_char, &mut u64) -> Status;
        // SAFETY: both functions that name kinds have this type.
        let name_of: Namer = unsafe { self.function(namer) }?;
        let is_wanted = |&kind: &u32| {
            let mut name = ptr::null();
            // SAFETY: a call that succeeds gives a constant.
            name_of(kind, &mut name, &mut 0) == SUCCESS && unsafe { CStr::from_ptr(name) } == wanted
        };
        let lacks = || format!("rocprofiler-sdk lacks {}", wanted.to_string_lossy());
        (1..KIND_LIMIT).find(is_wanted).ok_or_else(lacks)
    }

    /// Sends all records of one kind to the buffer, and returns the kind's number.
    pub fn trace(&self, context: Context, kind: &CStr, buffer: Buffer) -> Result<u32, String> {
        let kind = self.kind(c"rocprofiler_query_buffer_tracing_kind_name", kind)?;
        let function = c"rocprofiler_configure_buffer_tracing_service";
        // SAFETY: an empty list of operations stands for all.
        unsafe {
            call!(
                self,
                function,
                context,
                kind,
                ptr::null::<u32>(),
                0_usize,
                buffer
            )
        }
        .map(|()| kind)
    }

    /// Calls `listener` on the thread that causes an event. No operations stand for all.
    pub fn listen(
        &self,
        context: Context,
        kind: &CStr,
        operations: &'static [u32],
        listener: fn(&Event),
    ) -> Result<(), String> {
        type Wish = (&'static [u32], fn(&Event));
        extern "C" fn tell<const WORDS: usize>(record: Callback<WORDS>, _: usize, wish: &Wish) {
            let (Callback(_, event), (operations, listener)) = (record, wish);
            // SDK 1.0 also sends host functions to those who ask for kernel symbols.
            if operations.is_empty() || operations.contains(&event.operation) {
                shielded(|| listener(&event));
            }
        }
        let wish: &Wish = Box::leak(Box::new((operations, listener)));
        let tell = match self.version.0 {
            0 => tell::<4> as *const (),
            _ => tell::<5> as *const (),
        };
        let kind = self.kind(c"rocprofiler_query_callback_tracing_kind_name", kind)?;
        // SAFETY: it takes a list of operations, and a callback with its data.
        unsafe {
            call!(
                self,
                c"rocprofiler_configure_callback_tracing_service",
                context,
                kind,
                operations.as_ptr(),
                operations.len(),
                tell,
                wish,
            )
        }
    }
}
