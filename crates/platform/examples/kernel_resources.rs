//! Decodes the kernel descriptor on standard input, for the architecture given, and prints JSON.

use std::error::Error;
use std::io::Read;

use rocsys_platform::descriptor::KernelResources;

fn main() -> Result<(), Box<dyn Error>> {
    let arch = std::env::args()
        .nth(1)
        .ok_or("name the architecture, such as gfx90a")?;
    let mut descriptor = [0; 64];
    std::io::stdin().read_exact(&mut descriptor)?;
    let KernelResources {
        lds,
        scratch,
        arch_vgpr,
        accum_vgpr,
        sgpr,
    } = KernelResources::decode(&descriptor, &arch);
    println!(
        r#"{{"lds": {lds}, "scratch": {scratch}, "arch_vgpr": {arch_vgpr}, "accum_vgpr": {accum_vgpr}, "sgpr": {sgpr}}}"#
    );
    Ok(())
}
