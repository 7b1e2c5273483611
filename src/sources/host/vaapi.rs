//! libva. Its objects are 32-bit ids.

use crate::{
    record::ABSENT,
    sources::wrap::{self, Call},
};

const SUCCESS: u32 = 0;

wrap::library! {
    api: Vaapi, copies: 2;
    pub static HOOKS(stack_words: 5) = {
        vaGetDisplayDRM(fd: i32) -> ptr;
        vaDisplayIsValid(dpy: ptr) -> i32;
        vaInitialize(dpy: ptr) -> i32;
        vaTerminate(dpy: ptr) -> i32;

        vaQueryConfigProfiles(dpy: ptr) -> i32 [num_profiles: opt] => |c| with_output(c, 2);
        vaQueryConfigEntrypoints(dpy: ptr, profile: i32) -> i32 [num_entrypoints: opt] => |c| with_output(c, 3);
        vaGetConfigAttributes(dpy: ptr, profile: i32, entrypoint: i32, attrib_list: ptr, num_attribs: i32) -> i32;
        vaCreateConfig(dpy: ptr, profile: i32, entrypoint: i32, attrib_list: ptr, num_attribs: i32)
            -> i32 [config_id: opt] => |c| with_output(c, 5);
        vaDestroyConfig(dpy: ptr, config_id: u32) -> i32;
        vaCreateContext(dpy: ptr, config_id: u32, picture_width: i32, picture_height: i32, flag: i32,
            render_targets: ptr, num_render_targets: i32) -> i32 [context: opt] => |c| with_output(c, 7);
        vaDestroyContext(dpy: ptr, context: u32) -> i32;

        vaQuerySurfaceAttributes(dpy: ptr, config_id: u32, attrib_list: ptr) -> i32;
        vaCreateSurfaces(dpy: ptr, format: u32, width: u32, height: u32, surfaces: ptr, num_surfaces: u32,
            attrib_list: ptr, num_attribs: u32) -> i32;
        vaDestroySurfaces(dpy: ptr, surfaces: ptr, num_surfaces: i32) -> i32;
        vaSyncSurface(dpy: ptr, render_target: u32) -> i32;
        vaSyncSurface2(dpy: ptr, surface: u32, timeout_ns: u64) -> i32;
        vaQuerySurfaceStatus(dpy: ptr, render_target: u32) -> i32 [status: opt] => |c| with_output(c, 2);
        vaExportSurfaceHandle(dpy: ptr, surface_id: u32, mem_type: u32, flags: u32, descriptor: ptr) -> i32;

        vaCreateBuffer(dpy: ptr, context: u32, type: i32, size: u32, num_elements: u32, data: ptr)
            -> i32 [buf_id: opt] => |c| with_output(c, 6);
        vaDestroyBuffer(dpy: ptr, buf_id: u32) -> i32;
        vaMapBuffer(dpy: ptr, buf_id: u32) -> i32;
        vaMapBuffer2(dpy: ptr, buf_id: u32, _, flags: u32) -> i32;
        vaUnmapBuffer(dpy: ptr, buf_id: u32) -> i32;
        vaSyncBuffer(dpy: ptr, buf_id: u32, timeout_ns: u64) -> i32;
        vaAcquireBufferHandle(dpy: ptr, buf_id: u32, buf_info: ptr) -> i32;
        vaReleaseBufferHandle(dpy: ptr, buf_id: u32) -> i32;

        vaBeginPicture(dpy: ptr, context: u32, render_target: u32) -> i32;
        vaRenderPicture(dpy: ptr, context: u32, buffers: ptr, num_buffers: i32) -> i32;
        vaEndPicture(dpy: ptr, context: u32) -> i32;

        vaQueryImageFormats(dpy: ptr, format_list: ptr) -> i32 [num_formats: opt] => |c| with_output(c, 2);
        vaCreateImage(dpy: ptr, format: ptr, width: i32, height: i32) -> i32 [image: opt] => |c| with_output(c, 4);
        vaDeriveImage(dpy: ptr, surface: u32) -> i32 [image: opt] => |c| with_output(c, 2);
        vaDestroyImage(dpy: ptr, image: u32) -> i32;
        vaGetImage(dpy: ptr, surface: u32, x: i32, y: i32, width: u32, height: u32, image: u32) -> i32;
        vaPutImage(dpy: ptr, surface: u32, image: u32, src_x: i32, src_y: i32, src_width: u32, src_height: u32,
            dest_x: i32, dest_y: i32, dest_width: u32, dest_height: u32) -> i32;
    }
}

/// Records the 32 bits that a successful call stores through the argument at `index`.
#[inline(always)]
fn with_output(call: &mut Call, index: usize) -> u64 {
    call.begin(&[]);
    let result = call.forward();
    // SAFETY: the call has just written there.
    let stored =
        (result as u32 == SUCCESS).then(|| unsafe { (call[index] as *const u32).as_ref() });
    call.end(&[stored.flatten().map_or(ABSENT, |&value| value.into())]);
    result
}
