//! The render nodes' ioctls: enough for libdrm_amdgpu to start and to name the GPU.

use std::ffi::c_void;
use std::path::Path;
use std::{io, slice};

use super::abi::{AmdgpuInfo, DrmClient, DrmVersion};
use crate::clock;
use crate::sysfs::topology::{self, Gpu};

const VERSION: u8 = 0x00;
const GET_CLIENT: u8 = 0x05;
const AMDGPU_INFO: u8 = 0x45;

const QUERY_ACCEL_WORKING: u32 = 0x00;
const QUERY_DEVICE: u32 = 0x16;

/// The revision under which the launcher lists the product's name.
const PCI_REVISION: u32 = 0;
const FAMILY_GFX9: u32 = 141;
const FAMILY_GFX10: u32 = 143;

/// # Safety
/// `argument` is what the real driver requires for the request `number`.
pub unsafe fn ioctl(root: &Path, number: u8, argument: *mut c_void) -> io::Result<()> {
    // SAFETY: each arm reads the argument as the type of its request, and writes no more to a
    // buffer than the length that came with it.
    unsafe {
        match number {
            VERSION => {
                let request = &mut *argument.cast::<DrmVersion>();
                request.version = [3, 57, 0];
                for (field, text) in request.texts.iter_mut().zip(["amdgpu", "0", "simulated"]) {
                    if !field.text.is_null() {
                        field
                            .text
                            .copy_from(text.as_ptr(), text.len().min(field.length));
                    }
                    field.length = text.len();
                }
            }
            GET_CLIENT => (*argument.cast::<DrmClient>()).authenticated = 0,
            AMDGPU_INFO => {
                let request = &*argument.cast::<AmdgpuInfo>();
                let out = slice::from_raw_parts_mut(request.answer, request.answer_bytes as usize);
                let mut answer = info(root, request.query).into_iter();
                out.fill_with(|| answer.next().unwrap_or(0));
            }
            _ => return super::not_simulated("DRM", number),
        }
    }
    Ok(())
}

/// The start of the answer to a query; the rest is zeros.
fn info(root: &Path, query: u32) -> Vec<u8> {
    match query {
        QUERY_ACCEL_WORKING => vec![1],
        // The render nodes are one file, but the GPUs are all of one kind.
        QUERY_DEVICE => topology::gpus(root)
            .first()
            .map(device_info)
            .unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// A `drm_amdgpu_info_device`.
fn device_info(gpu: &Gpu) -> Vec<u8> {
    const ADDRESS_RANGE_AT: usize = 144;
    let family = if gpu.gfx_version < 100_000 {
        FAMILY_GFX9
    } else {
        FAMILY_GFX10
    };
    let identity = [
        gpu.device_id,
        0,
        0,
        PCI_REVISION,
        family,
        0,
        0,
        clock::TICKS_PER_MS,
    ];
    let (lowest, highest, alignment) = (1u64 << 21, 1 << 47, 4096);
    let mut info = identity.map(u32::to_le_bytes).concat();
    info.resize(ADDRESS_RANGE_AT, 0);
    info.extend([lowest, highest, alignment].map(u64::to_le_bytes).concat());
    info
}
