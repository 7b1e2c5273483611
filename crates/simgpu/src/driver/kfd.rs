//! The ioctls of `/dev/kfd`, interface version 1.14.

use std::ffi::c_void;
use std::time::Duration;
use std::{io, slice};

use super::{Driver, abi};
use crate::clock;
use crate::device::{Awaited, Backing, QueueKind, Ring};

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOCATE_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const ALLOCATE_QUEUE_GWS: u8 = 0x1e;
const SVM: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const RUNTIME_ENABLE: u8 = 0x25;
const EXPORT_IPC_HANDLE: u8 = 0x81;

const QUEUE_SDMA: u32 = 1;
const QUEUE_AQL: u32 = 2;
const QUEUE_SDMA_XGMI: u32 = 3;

const MEMORY_VRAM: u32 = 1;
const MEMORY_GTT: u32 = 2;
const MEMORY_USER: u32 = 4;

const EVENT_SIGNAL: u32 = 0;
const WAIT_COMPLETE: u32 = 0;
const WAIT_TIMEOUT: u32 = 1;

/// # Safety
/// `argument` is what the real driver requires for the request `number`.
pub unsafe fn ioctl(driver: &Driver, number: u8, argument: *mut c_void) -> io::Result<()> {
    // SAFETY: each arm reads the argument as the type of its request, and an array has the length
    // that came with it.
    unsafe {
        match number {
            GET_VERSION => {
                *argument.cast() = abi::Version {
                    major: 1,
                    minor: 14,
                }
            }
            SET_XNACK_MODE => refuse_xnack(&mut *argument.cast())?,
            GET_CLOCK_COUNTERS => driver.read_clocks(&mut *argument.cast()),
            GET_APERTURES => {
                let request = &mut *argument.cast::<abi::GetApertures>();
                driver.list_apertures(array(request.apertures, request.count));
                request.count = driver.gpus.len() as u32;
            }
            AVAILABLE_MEMORY => driver.available_memory(&mut *argument.cast())?,
            ALLOCATE_MEMORY => driver.allocate(&mut *argument.cast())?,
            FREE_MEMORY => driver.device.lock().hardware.free(*argument.cast())?,
            MAP_MEMORY | UNMAP_MEMORY => {
                let request = &mut *argument.cast::<abi::MapMemory>();
                if number == MAP_MEMORY {
                    driver.device.lock().hardware.memory.map(request.handle)?;
                }
                request.done_count = request.gpu_count;
            }
            CREATE_QUEUE => driver.create_queue(&mut *argument.cast())?,
            DESTROY_QUEUE => driver.device.lock().destroy_queue(*argument.cast()),
            CREATE_EVENT => driver.create_event(&mut *argument.cast())?,
            DESTROY_EVENT => driver.events.destroy(*argument.cast()),
            SET_EVENT => driver.events.fire(*argument.cast()),
            RESET_EVENT => driver.events.reset(*argument.cast()),
            WAIT_EVENTS => {
                let request = &mut *argument.cast::<abi::WaitEvents>();
                driver.wait(array(request.events, request.count), request);
            }
            ACQUIRE_VM | ALLOCATE_QUEUE_GWS | GET_TILE_CONFIG | RUNTIME_ENABLE | SET_CU_MASK => {}
            SET_MEMORY_POLICY | SET_SCRATCH_BACKING | SET_TRAP_HANDLER | SVM | UPDATE_QUEUE => {}
            // Only AMD's out-of-tree driver has this. RCCL asks for each buffer, and does without.
            EXPORT_IPC_HANDLE => return Err(io::Error::from_raw_os_error(libc::EINVAL)),
            _ => return super::not_simulated("KFD", number),
        }
    }
    Ok(())
}

/// # Safety
/// `first` points to `count` elements that nothing else uses, unless `count` is 0.
unsafe fn array<'a, T>(first: *mut T, count: u32) -> &'a mut [T] {
    match count {
        0 => &mut [],
        // SAFETY: by this function's contract.
        _ => unsafe { slice::from_raw_parts_mut(first, count as usize) },
    }
}

/// A negative mode asks for the present one.
fn refuse_xnack(mode: &mut i32) -> io::Result<()> {
    if *mode > 0 {
        return Err(io::Error::from_raw_os_error(libc::EPERM));
    }
    *mode = 0;
    Ok(())
}

impl Driver {
    fn gpu_index(&self, gpu_id: u32) -> io::Result<usize> {
        let index = self.gpus.iter().position(|gpu| gpu.id == gpu_id);
        index.ok_or(io::Error::from_raw_os_error(libc::EINVAL))
    }

    fn read_clocks(&self, request: &mut abi::ClockCounters) {
        request.cpu = clock::read(libc::CLOCK_MONOTONIC_RAW);
        request.system = clock::now();
        request.system_hz = 1_000_000_000;
        request.gpu = self
            .gpu_index(request.gpu_id)
            .map_or(0, |gpu| clock::ticks(gpu, request.system));
    }

    fn list_apertures(&self, out: &mut [abi::Apertures]) {
        let four_gib_at = |base: u64| [base, base + u64::from(u32::MAX)];
        for (out, gpu) in out.iter_mut().zip(&self.gpus) {
            *out = abi::Apertures {
                lds: four_gib_at(1 << 48),
                scratch: four_gib_at(2 << 48),
                gpuvm: [1 << 24, (1 << 47) - 1],
                gpu_id: gpu.id,
            };
        }
    }

    fn available_memory(&self, request: &mut abi::AvailableMemory) -> io::Result<()> {
        let gpu = self.gpu_index(request.gpu_id)?;
        request.bytes = self.device.lock().hardware.free_vram(gpu);
        Ok(())
    }

    fn allocate(&self, request: &mut abi::Allocate) -> io::Result<()> {
        let gpu = self.gpu_index(request.gpu_id)?;
        let backing = match request.flags & (MEMORY_VRAM | MEMORY_GTT | MEMORY_USER) {
            MEMORY_VRAM => Backing::Vram { gpu },
            MEMORY_GTT => Backing::System,
            MEMORY_USER => Backing::User {
                host_address: request.offset,
            },
            _ => Backing::Registers,
        };
        let hardware = &mut self.device.lock().hardware;
        if backing == (Backing::Vram { gpu }) && request.bytes > hardware.free_vram(gpu) {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        request.handle = hardware
            .memory
            .allocate(request.address, request.bytes, backing);
        if !matches!(backing, Backing::User { .. }) {
            request.offset = request.handle;
        }
        Ok(())
    }

    fn create_queue(&self, request: &mut abi::CreateQueue) -> io::Result<()> {
        let kind = match request.kind {
            QUEUE_AQL => QueueKind::Aql,
            QUEUE_SDMA | QUEUE_SDMA_XGMI => QueueKind::Sdma,
            _ => return Err(io::Error::from_raw_os_error(libc::EINVAL)),
        };
        let ring = Ring {
            base: request.ring,
            bytes: request.ring_bytes.into(),
            read_index: request.read_index,
            write_index: request.write_index,
        };
        let gpu = self.gpu_index(request.gpu_id)?;
        (request.queue_id, request.doorbell_offset) =
            self.device.lock().create_queue(gpu, kind, ring)?;
        self.device.wake();
        Ok(())
    }

    fn create_event(&self, request: &mut abi::CreateEvent) -> io::Result<()> {
        let id = self
            .events
            .create(request.kind == EVENT_SIGNAL, request.auto_reset != 0)?;
        (request.event_id, request.slot, request.trigger_data) = (id, id, id);
        // ROCr has allocated the page of mailboxes itself, but uses it only if this is not 0.
        request.page_offset = 1 << 20;
        Ok(())
    }

    fn wait(&self, events: &mut [abi::EventData], request: &mut abi::WaitEvents) {
        // Whoever waits has probably just rung a doorbell.
        self.device.wake();
        let awaited = events.iter().map(|event| Awaited {
            id: event.event_id,
            last_age: event.last_age,
        });
        let mut awaited: Vec<_> = awaited.collect();
        let timeout = Duration::from_millis(request.timeout_ms.into());
        let complete = self
            .events
            .wait(&mut awaited, request.wait_for_all != 0, timeout);
        for (event, awaited) in events.iter_mut().zip(awaited) {
            event.last_age = awaited.last_age;
        }
        request.result = if complete {
            WAIT_COMPLETE
        } else {
            WAIT_TIMEOUT
        };
    }
}
