//! The kernel's side of `/dev/kfd` and the render nodes.
//!
//! All GPU memory is one sparse file and each device node is a descriptor of it, so the runtime's
//! `mmap` calls need no hook.

mod abi;
mod drm;
mod kfd;

use std::ffi::{CStr, c_ulong, c_void};
use std::fs::{self, File};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, process, ptr};

use crate::device::{Activity, Bus, Device, DeviceThread, Events, Hardware, Log, Memory};
use crate::settings::{self, Settings};
use crate::sysfs::topology::{self, Gpu};
use crate::{clock, device};

/// The odd size marks the file as ours, whoever has duplicated its descriptor.
const MEMORY_FILE_BYTES: u64 = (1 << 50) + 0x51b_000;

/// Null, or leaked. It is no lock, because a forked child could inherit a lock held.
static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(ptr::null_mut());

/// One process's GPUs.
pub struct Driver {
    pid: u32,
    gpus: Vec<Gpu>,
    memory_file: File,
    events: Arc<Events>,
    device: DeviceThread,
}

impl Driver {
    /// `None` until this process opens `/dev/kfd`. A forked child does not share its parent's.
    pub fn running() -> Option<&'static Self> {
        // SAFETY: the pointer is null or leaked.
        unsafe { DRIVER.load(Ordering::Acquire).as_ref() }
            .filter(|driver| driver.pid == process::id())
    }

    fn start(settings: &Settings) -> io::Result<&'static Self> {
        let previous = DRIVER.load(Ordering::Acquire);
        if let Some(driver) = Self::running() {
            return Ok(driver);
        }
        let gpus = topology::gpus(&settings.root);
        let memory_file = memory_file()?;
        let events = Arc::new(Events::default());
        // SAFETY: the device takes addresses only from the runtime's ioctls and packets.
        let bus = unsafe { Bus::new() };
        let hardware = Hardware::new(
            &gpus,
            Memory::new(memory_file.try_clone()?, bus),
            Arc::clone(&events),
            Log::open(settings.log.as_deref())?,
            settings.kernel_ns,
        );
        let doorbells = device::map_doorbells(&memory_file, gpus.len())?;
        let device = DeviceThread::spawn(Device::new(hardware, doorbells))?;
        let driver = Box::leak(Box::new(Self {
            pid: process::id(),
            gpus,
            memory_file,
            events,
            device,
        }));
        // If two threads get here at once, one's device never gets a queue, and sleeps for good.
        let _ = DRIVER.compare_exchange(previous, driver, Ordering::AcqRel, Ordering::Acquire);
        Self::running().ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn activity(&self, render_minor: u32) -> Option<Activity> {
        let gpu = self
            .gpus
            .iter()
            .position(|gpu| gpu.render_minor == render_minor)?;
        Some(self.device.lock().hardware.activity(gpu, clock::now()))
    }
}

pub fn anonymous_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}

fn memory_file() -> io::Result<File> {
    let file = anonymous_file(c"rocsys-simgpu")?;
    file.set_len(MEMORY_FILE_BYTES)?;
    Ok(file)
}

fn is_device_node(fd: RawFd) -> bool {
    let mut status = MaybeUninit::uninit();
    // SAFETY: `fstat` accepts any descriptor, and fills `status` when it succeeds.
    unsafe {
        libc::fstat(fd, status.as_mut_ptr()) == 0
            && status.assume_init().st_size as u64 == MEMORY_FILE_BYTES
    }
}

/// Opens `path` if it is a device node. `stored` is its file in the tree, which grants the access.
pub fn open(path: &Path, stored: &Path) -> Option<io::Result<File>> {
    let is_kfd = path == Path::new("/dev/kfd");
    if !is_kfd && !path.to_str()?.starts_with("/dev/dri/renderD") {
        return None;
    }
    let settings = settings::get()?;
    Some(fs::read(stored).and_then(|_| {
        let driver = if is_kfd {
            Some(Driver::start(settings)?)
        } else {
            Driver::running()
        };
        match driver.map(|driver| &driver.memory_file) {
            Some(file) if is_device_node(file.as_raw_fd()) => file.try_clone(),
            // Before ROCr starts, or in a thread with descriptors of its own, a node only has to
            // answer queries.
            _ => memory_file(),
        }
    }))
}

/// Answers the request if `fd` is a simulated device node.
///
/// # Safety
/// `argument` is what the real driver requires for `request`.
pub unsafe fn ioctl(fd: RawFd, request: c_ulong, argument: *mut c_void) -> Option<io::Result<()>> {
    // The size in the request is ignored, because the structures grow between releases.
    let [number, family, ..] = request.to_le_bytes();
    if !matches!(family, b'K' | b'd') || !is_device_node(fd) {
        return None;
    }
    let root = &settings::get()?.root;
    Some(match (family, Driver::running()) {
        // SAFETY: by this function's contract.
        (b'd', _) => unsafe { drm::ioctl(root, number, argument) },
        // SAFETY: by this function's contract.
        (_, Some(driver)) => unsafe { kfd::ioctl(driver, number, argument) },
        // KFD, too, refuses a descriptor that was inherited through `fork`.
        (_, None) => Err(io::Error::from_raw_os_error(libc::EBADF)),
    })
}

fn not_simulated(family: &str, number: u8) -> io::Result<()> {
    eprintln!("rocsys-simgpu: {family} ioctl {number:#x} is not simulated");
    Err(io::Error::from_raw_os_error(libc::EINVAL))
}
