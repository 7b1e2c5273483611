//! The leading fields of the ioctls' arguments, laid out as in Linux's `kfd_ioctl.h`, `drm.h` and
//! `amdgpu_drm.h`.

#[repr(C)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

#[repr(C)]
pub struct CreateQueue {
    pub ring: u64,
    pub write_index: u64,
    pub read_index: u64,
    pub doorbell_offset: u64,
    pub ring_bytes: u32,
    pub gpu_id: u32,
    pub kind: u32,
    _percentage: u32,
    _priority: u32,
    pub queue_id: u32,
}

#[repr(C)]
pub struct ClockCounters {
    pub gpu: u64,
    pub cpu: u64,
    pub system: u64,
    pub system_hz: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct CreateEvent {
    pub page_offset: u64,
    pub trigger_data: u32,
    pub kind: u32,
    pub auto_reset: u32,
    _node: u32,
    pub event_id: u32,
    pub slot: u32,
}

#[repr(C)]
pub struct WaitEvents {
    pub events: *mut EventData,
    pub count: u32,
    pub wait_for_all: u32,
    pub timeout_ms: u32,
    pub result: u32,
}

#[repr(C)]
pub struct EventData {
    pub last_age: u64,
    _exception: [u64; 4],
    pub event_id: u32,
}

#[repr(C)]
pub struct GetApertures {
    pub apertures: *mut Apertures,
    pub count: u32,
}

#[repr(C)]
pub struct Apertures {
    pub lds: [u64; 2],
    pub scratch: [u64; 2],
    pub gpuvm: [u64; 2],
    pub gpu_id: u32,
}

#[repr(C)]
pub struct Allocate {
    pub address: u64,
    pub bytes: u64,
    pub handle: u64,
    pub offset: u64,
    pub gpu_id: u32,
    pub flags: u32,
}

#[repr(C)]
pub struct MapMemory {
    pub handle: u64,
    _gpu_ids: u64,
    pub gpu_count: u32,
    pub done_count: u32,
}

#[repr(C)]
pub struct AvailableMemory {
    pub bytes: u64,
    pub gpu_id: u32,
}

#[repr(C)]
pub struct DrmVersion {
    pub version: [i32; 3],
    pub texts: [DrmText; 3],
}

#[repr(C)]
pub struct DrmText {
    pub length: usize,
    pub text: *mut u8,
}

#[repr(C)]
pub struct DrmClient {
    _index: i32,
    pub authenticated: i32,
}

#[repr(C)]
pub struct AmdgpuInfo {
    pub answer: *mut u8,
    pub answer_bytes: u32,
    pub query: u32,
}

const _: () = assert!(size_of::<EventData>() == 48 && size_of::<Apertures>() == 56);
