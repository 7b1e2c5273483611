//! A simulated amdgpu kernel driver.
