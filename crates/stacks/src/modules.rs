//! Which file each code address belongs to, and the ids of frames.
//!
//! It goes by /proc and never by the loader, whose lock a sampled thread may hold.

use std::time::Instant;
use std::{fs, ops::Range};

use framehop::Unwinder;
use framehop::x86_64::UnwinderX86_64;
use rustc_hash::FxHashMap;

use crate::image::{Bytes, Image};
use crate::{Frame, os};

/// The start of a file, with its program headers and its build id.
const FINGERPRINT_BYTES: usize = 1024;
/// `mov $SYS_rt_sigreturn, %rax; syscall`
const SIGRETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";

#[derive(Clone, Copy)]
pub struct Place {
    pub frame: u32,
    /// A signal handler returns to here.
    pub ends_handler: bool,
}

/// An executable line of /proc/self/maps.
#[derive(PartialEq)]
struct Mapping {
    range: Range<u64>,
    offset: u64,
    inode: u64,
    path: String,
}

impl Mapping {
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = fields.next()?.split_once('-')?;
        fields
            .next()
            .filter(|permissions| permissions.contains('x'))?;
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        let path = fields
            .next()
            .unwrap_or("")
            .trim_start()
            .trim_end_matches(" (deleted)")
            .into();
        Some(Self {
            range: hex(start)?..hex(end)?,
            offset,
            inode,
            path,
        })
    }

    fn load(&self) -> Option<Loaded> {
        let Range { start, end } = self.range;
        if self.path == "[vdso]" {
            let copy = os::read_memory(start, &mut vec![0; (end - start) as usize])
                .ok()?
                .to_vec();
            return self.load_from(Bytes::new(copy));
        }
        // The others still reach a file that has been deleted or replaced.
        let paths = [
            &self.path,
            &format!("/proc/self/map_files/{start:x}-{end:x}"),
            "/proc/thread-self/exe",
        ];
        paths
            .into_iter()
            .find_map(|path| self.load_from(Bytes::map(path)?))
    }

    fn load_from(&self, bytes: Bytes) -> Option<Loaded> {
        let image = Image::parse(bytes)?;
        let (header, code) = image.addresses_of_header_and(self.offset)?;
        let bias = self.range.start.wrapping_sub(code);
        let fingerprint = image.bytes[..FINGERPRINT_BYTES.min(image.bytes.len())].to_vec();
        Some(Loaded {
            image,
            bias,
            header: bias.wrapping_add(header),
            fingerprint,
        })
        .filter(Loaded::is_in_memory)
    }
}

struct Loaded {
    image: Image,
    /// What the loader added to the file's addresses.
    bias: u64,
    header: u64,
    fingerprint: Vec<u8>,
}

impl Loaded {
    fn is_in_memory(&self) -> bool {
        let mut buffer = [0; FINGERPRINT_BYTES];
        os::read_memory(self.header, &mut buffer)
            .is_ok_and(|bytes| bytes.starts_with(&self.fingerprint))
    }
}

struct Module {
    mapping: Mapping,
    /// Tried when a sample first lands in the module.
    loaded: Option<Loaded>,
    checked_in_poll: Option<u64>,
    places: FxHashMap<u64, Place>,
}

#[derive(Default)]
pub struct Modules {
    /// By address.
    modules: Vec<Module>,
    pub unwinder: UnwinderX86_64<Bytes>,
    poll: u64,
    listed_in_poll: Option<u64>,
    /// Outlives the modules, so a library that is loaded again keeps its ids.
    ids: FxHashMap<(String, Vec<u8>), FxHashMap<u64, u32>>,
    next_id: u32,
    pub new_frames: Vec<Frame>,
    /// After this, no further symbol table is read.
    pub deadline: Option<Instant>,
}

impl Modules {
    pub fn begin_poll(&mut self) {
        self.poll += 1;
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let index = self
            .modules
            .partition_point(|module| module.mapping.range.end <= address);
        self.modules
            .get(index)?
            .mapping
            .range
            .contains(&address)
            .then_some(index)
    }

    fn list_again(&mut self) {
        if self.listed_in_poll.replace(self.poll) == Some(self.poll) {
            return;
        }
        let Ok(maps) = fs::read("/proc/thread-self/maps") else {
            return;
        };
        let mut old: FxHashMap<_, _> = self
            .modules
            .drain(..)
            .map(|module| (module.mapping.range.start, module))
            .collect();
        for mapping in String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(Mapping::parse)
        {
            let start = mapping.range.start;
            let unchanged = old
                .get(&start)
                .is_some_and(|module| module.mapping == mapping);
            let kept = unchanged.then(|| old.remove(&start)).flatten();
            self.modules.push(kept.unwrap_or(Module {
                mapping,
                loaded: None,
                checked_in_poll: None,
                places: FxHashMap::default(),
            }));
        }
        old.into_keys()
            .for_each(|start| self.unwinder.remove_module(start));
    }

    /// The module that is at `address` now, with its tables handed to the unwinder.
    fn find(&mut self, address: u64) -> Option<usize> {
        if let Some(index) = self.index_of(address) {
            let module = &mut self.modules[index];
            if module.checked_in_poll == Some(self.poll)
                || module.loaded.as_ref().is_some_and(Loaded::is_in_memory)
            {
                module.checked_in_poll = Some(self.poll);
                return Some(index);
            }
            // Another library may have taken its place.
            if module.loaded.is_some() {
                self.unwinder
                    .remove_module(self.modules.remove(index).mapping.range.start);
                self.listed_in_poll = None;
            }
        }
        self.list_again();
        let index = self.index_of(address)?;
        let module = &mut self.modules[index];
        if module.checked_in_poll.replace(self.poll).is_none() {
            module.loaded = module.mapping.load();
            if let Some(Loaded { image, bias, .. }) = &module.loaded {
                let range = module.mapping.range.clone();
                self.unwinder.add_module(framehop::Module::new(
                    String::new(),
                    range,
                    *bias,
                    image.unwind_tables(),
                ));
            }
        }
        Some(index)
    }

    pub fn is_code(&mut self, address: u64) -> bool {
        self.find(address).is_some()
    }

    pub fn function_start(&mut self, address: u64) -> Option<u64> {
        let index = self.find(address)?;
        let Loaded { image, bias, .. } = self.modules[index].loaded.as_ref()?;
        Some(
            image
                .function_start(address.wrapping_sub(*bias))?
                .wrapping_add(*bias),
        )
    }

    /// `None` if there is no code at `address`. A frame not seen before goes to `new_frames`.
    pub fn place(&mut self, address: u64) -> Option<Place> {
        let index = self.find(address)?;
        let module = &self.modules[index];
        if let Some(&place) = module.places.get(&address) {
            return Some(place);
        }
        let Mapping {
            range,
            offset,
            path,
            ..
        } = &module.mapping;
        if path.is_empty() {
            return Some(self.nowhere());
        }
        let mut frame = Frame {
            module: path.clone(),
            address: address - range.start + offset,
            ..Frame::default()
        };
        if let Some(Loaded { image, bias, .. }) = &module.loaded {
            frame.address = address.wrapping_sub(*bias);
            frame.build_id = image.build_id.clone();
            if image.symbols_are_read() || self.deadline.is_none_or(|end| Instant::now() < end) {
                frame.function = image.function_name(frame.address);
            }
        }
        let ends_handler = os::read_memory(address + 1, &mut [0; SIGRETURN.len()])
            .is_ok_and(|code| code == SIGRETURN);
        let place = Place {
            frame: self.id_of(frame),
            ends_handler,
        };
        self.modules[index].places.insert(address, place);
        Some(place)
    }

    /// Stands for generated code, and for code that is gone.
    pub fn nowhere(&mut self) -> Place {
        Place {
            frame: self.id_of(Frame::default()),
            ends_handler: false,
        }
    }

    fn id_of(&mut self, frame: Frame) -> u32 {
        let ids = self
            .ids
            .entry((frame.module.clone(), frame.build_id.clone()))
            .or_default();
        *ids.entry(frame.address).or_insert_with(|| {
            let id = self.next_id;
            self.next_id += 1;
            self.new_frames.push(Frame { id, ..frame });
            id
        })
    }
}
