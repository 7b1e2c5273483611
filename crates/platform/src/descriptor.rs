//! Decodes the 64-byte kernel descriptor, laid out as in LLVM's `AMDHSAKernelDescriptor.h`.

const LDS_SIZE: usize = 0;
const SCRATCH_SIZE: usize = 4;
const RSRC3: usize = 44;
const RSRC1: usize = 48;
const CODE_PROPERTIES: usize = 56;
const WAVE32: u32 = 1 << 10;

/// What a kernel is allocated. Registers come in blocks, so it may use fewer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelResources {
    /// Bytes per workgroup, without what a launch adds.
    pub lds: u32,
    /// Bytes per work-item, without a dynamic stack.
    pub scratch: u32,
    pub arch_vgpr: u32,
    pub accum_vgpr: u32,
    pub sgpr: u32,
}

impl KernelResources {
    /// `arch` is the GPU's, such as `gfx90a` or `gfx942:xnack-`. One that is not known gives no
    /// registers, rather than wrong ones.
    pub fn decode(descriptor: &[u8; 64], arch: &str) -> Self {
        let word = |offset: usize| u32::from_le_bytes(descriptor.as_chunks().0[offset / 4]);
        let vgpr_blocks = (word(RSRC1) & 0x3f) + 1;
        // Encoded in eights, allocated in sixteens.
        let sgpr = (8 * ((word(RSRC1) >> 6 & 0xf) + 1)).next_multiple_of(16);
        let per_wave64 = if word(CODE_PROPERTIES) & WAVE32 == 0 {
            1
        } else {
            2
        };

        let (arch_vgpr, accum_vgpr, sgpr) = match version(arch) {
            // Two files of registers, both allocated at the larger need.
            Some((9, "08")) => (4 * vgpr_blocks, 4 * vgpr_blocks, sgpr),
            // One file, whose accumulation registers start at an offset.
            Some((9, "0a" | "40" | "41" | "42" | "50")) => {
                let offset = 4 * ((word(RSRC3) & 0x3f) + 1);
                (offset, (8 * vgpr_blocks).saturating_sub(offset), sgpr)
            }
            Some((8 | 9, _)) => (4 * vgpr_blocks, 0, sgpr),
            // Every wave gets all the scalar registers.
            Some((10 | 11, _) | (12, "00" | "01")) => (4 * per_wave64 * vgpr_blocks, 0, 128),
            _ => (0, 0, 0),
        };
        Self {
            lds: word(LDS_SIZE),
            scratch: word(SCRATCH_SIZE),
            arch_vgpr,
            accum_vgpr,
            sgpr,
        }
    }
}

/// The generation, and the two digits of the model within it.
fn version(arch: &str) -> Option<(u32, &str)> {
    let digits = arch.strip_prefix("gfx")?.split(':').next()?;
    let (generation, model) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    Some((generation.parse().ok()?, model))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn registers(arch: &str, vgpr: u8, sgpr: u16, accum: u8, wave32: bool) -> [u32; 3] {
        let mut descriptor = [0; 64];
        descriptor[48..50].copy_from_slice(&(u16::from(vgpr) | sgpr << 6).to_le_bytes());
        descriptor[44] = accum;
        descriptor[57] = u8::from(wave32) << 2;
        let resources = KernelResources::decode(&descriptor, arch);
        [resources.arch_vgpr, resources.accum_vgpr, resources.sgpr]
    }

    #[test]
    fn each_family_has_its_own_encoding() {
        assert_eq!(registers("gfx906", 5, 2, 9, false), [24, 0, 32]);
        assert_eq!(registers("gfx908", 7, 1, 0, false), [32, 32, 16]);
        assert_eq!(registers("gfx90a", 5, 0, 2, false), [12, 36, 16]);
        assert_eq!(registers("gfx942:xnack-", 6, 12, 9, false), [40, 16, 112]);
        assert_eq!(registers("gfx950", 63, 0, 63, false), [256, 256, 16]);
        assert_eq!(registers("gfx1030", 5, 0, 9, true), [48, 0, 128]);
        assert_eq!(registers("gfx1201", 5, 0, 9, false), [24, 0, 128]);
    }

    #[test]
    fn an_unknown_architecture_gives_sizes_alone() {
        let mut descriptor = [0xff; 64];
        descriptor[..8].copy_from_slice(&[0, 1, 0, 0, 24, 0, 0, 0]);
        let expected = KernelResources {
            lds: 256,
            scratch: 24,
            ..Default::default()
        };
        for arch in ["gfx1300", "unknown", "gfx", "gfx€"] {
            assert_eq!(KernelResources::decode(&descriptor, arch), expected);
        }
    }
}
