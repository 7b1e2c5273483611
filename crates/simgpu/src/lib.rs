//! A simulated amdgpu kernel driver, preloaded under an unmodified ROCm stack.
//!
//! The libc hooks lead sysfs paths into the tree that the `rocsys-simgpu` launcher wrote, and answer
//! the ioctls of `/dev/kfd` and the render nodes. One thread plays the GPUs: it works through the
//! runtime's queues, moves the bytes of copies, lets time pass for kernels, and logs what it ran.

mod clock;
mod device;
mod driver;
mod hooks;
mod settings;
mod sysfs;
