//! The effect of the kernels with which HIP and ROCr copy and fill memory.

use super::Memory;

/// The releases of HIP differ in their kernels' arguments.
#[derive(Clone, Copy)]
pub enum HipLayout {
    UpTo6_0,
    Of6_1,
    Later,
}

impl HipLayout {
    pub fn of_fill_kernel(kernarg_bytes: usize) -> Self {
        match kernarg_bytes {
            320 => Self::UpTo6_0,
            336 => Self::Of6_1,
            _ => Self::Later,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Blit {
    HipCopy(HipLayout),
    HipFill(HipLayout),
    /// One of ROCr's three shaders, which only their arguments tell apart.
    Rocr,
}

#[derive(Debug, PartialEq)]
enum Effect {
    Copy {
        from: u64,
        to: u64,
        bytes: u64,
    },
    Fill {
        to: u64,
        bytes: u64,
        pattern: u64,
        pattern_bytes: u64,
    },
}

impl Blit {
    /// Does the kernel's work, and returns how many bytes it wrote.
    pub fn run(self, arguments: u64, memory: &Memory) -> u64 {
        match self.effect(arguments, |index| memory.bus.u64(arguments + 8 * index)) {
            Effect::Copy { from, to, bytes } => {
                memory.copy(from, to, bytes);
                bytes
            }
            Effect::Fill {
                to,
                bytes,
                pattern,
                pattern_bytes,
            } => {
                memory.fill(
                    to,
                    bytes,
                    memory
                        .bus
                        .bytes(memory.host_address(pattern), pattern_bytes),
                );
                bytes
            }
        }
    }

    /// `word` reads the 64-bit words at `arguments`.
    fn effect(self, arguments: u64, word: impl Fn(u64) -> u64) -> Effect {
        let low = |index| word(index) & u64::from(u32::MAX);
        let copy_at_offsets = |bytes| Effect::Copy {
            from: word(0) + word(2),
            to: word(1) + word(3),
            bytes,
        };
        match self {
            // The size counts words, of which the last stands for the bytes that remain.
            Self::HipCopy(HipLayout::UpTo6_0) => copy_at_offsets((word(4) - 1) * 4 + low(5)),
            Self::HipCopy(HipLayout::Of6_1) => copy_at_offsets(word(4)),
            Self::HipCopy(HipLayout::Later) => Effect::Copy {
                from: word(0),
                to: word(1),
                bytes: word(2),
            },
            // Target, pattern, the pattern's elements and their width, end.
            Self::HipFill(HipLayout::Later) => Effect::Fill {
                to: word(0),
                bytes: word(3) - word(0),
                pattern: word(1),
                pattern_bytes: low(2) * (word(2) >> 32),
            },
            // A target for each width of element, all null but one. Then the pattern, its
            // elements, an offset in elements, and the end (6.1) or the number of patterns.
            Self::HipFill(layout) => {
                let has_end = matches!(layout, HipLayout::Of6_1);
                let targets = if has_end { 5 } else { 4 };
                let log_width = (0..targets).find(|&index| word(index) != 0).unwrap_or(0);
                let to = word(log_width) + (word(targets + 2) << log_width);
                let pattern_bytes = low(targets + 1) << log_width;
                let extent = word(targets + 3);
                let bytes = if has_end {
                    extent - to
                } else {
                    extent * pattern_bytes
                };
                Effect::Fill {
                    to,
                    bytes,
                    pattern: word(targets),
                    pattern_bytes,
                }
            }
            // A copy lists source and target at the start of each phase, and at the end. It has
            // four phases if the two are aligned alike, else two.
            Self::Rocr if word(2).wrapping_sub(word(0)) == word(3).wrapping_sub(word(1)) => {
                let end = word(if word(0) % 4 == word(1) % 4 { 8 } else { 4 });
                Effect::Copy {
                    from: word(0),
                    to: word(1),
                    bytes: end - word(0),
                }
            }
            // A fill lists the starts of two phases, the end, and the value.
            Self::Rocr => Effect::Fill {
                to: word(0),
                bytes: word(2) - word(0),
                pattern: arguments + 24,
                pattern_bytes: 4,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(blit: Blit, words: &[u64]) -> Effect {
        blit.effect(0, |index| words[index as usize])
    }

    #[test]
    fn each_layout_of_a_copy() {
        let expected = Effect::Copy {
            from: 104,
            to: 208,
            bytes: 11,
        };
        assert_eq!(
            effect(Blit::HipCopy(HipLayout::UpTo6_0), &[100, 200, 4, 8, 3, 3]),
            expected
        );
        assert_eq!(
            effect(Blit::HipCopy(HipLayout::Of6_1), &[100, 200, 4, 8, 11]),
            expected
        );
        assert_eq!(
            effect(Blit::HipCopy(HipLayout::Later), &[104, 208, 11]),
            expected
        );
        assert_eq!(
            effect(
                Blit::Rocr,
                &[104, 208, 104, 208, 104, 208, 112, 216, 115, 219]
            ),
            expected
        );
        assert_eq!(
            effect(Blit::Rocr, &[104, 209, 104, 209, 115, 220]),
            Effect::Copy {
                from: 104,
                to: 209,
                bytes: 11
            }
        );
    }

    #[test]
    fn each_layout_of_a_fill() {
        let expected = Effect::Fill {
            to: 108,
            bytes: 40,
            pattern: 24,
            pattern_bytes: 4,
        };
        assert_eq!(
            effect(
                Blit::HipFill(HipLayout::UpTo6_0),
                &[0, 0, 100, 0, 24, 1, 2, 10]
            ),
            expected
        );
        assert_eq!(
            effect(
                Blit::HipFill(HipLayout::Of6_1),
                &[0, 0, 100, 0, 0, 24, 1, 2, 148]
            ),
            expected
        );
        assert_eq!(
            effect(
                Blit::HipFill(HipLayout::Later),
                &[108, 24, 4 << 32 | 1, 148]
            ),
            expected
        );
        assert_eq!(effect(Blit::Rocr, &[108, 108, 148, 64 << 32 | 7]), expected);
    }
}
