use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A file of sysfs or procfs, whose text the kernel makes anew for each read from its start.
pub struct LiveFile {
    file: File,
    buffer: Vec<u8>,
}

impl LiveFile {
    pub fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        Some(Self {
            file,
            buffer: vec![0; 64],
        })
    }

    /// Opens a file that holds one number. amdgpu has files that open but fail every read.
    pub fn open_number(path: &Path) -> Option<Self> {
        let mut file = Self::open(path)?;
        file.number().map(|_| file)
    }

    /// The whole file, from a single read so that its parts agree.
    pub fn text(&mut self) -> Option<&str> {
        loop {
            let length = self.file.read_at(&mut self.buffer, 0).ok()?;
            if length < self.buffer.len() {
                // A process's name, in its status, need not be UTF-8.
                let text = &mut self.buffer[..length];
                text.iter_mut()
                    .filter(|b| !b.is_ascii())
                    .for_each(|b| *b = b'?');
                return str::from_utf8(text).ok();
            }
            self.buffer.resize(length * 4, 0);
        }
    }

    pub fn number(&mut self) -> Option<f64> {
        self.text()?.trim().parse::<i64>().ok().map(|n| n as f64)
    }
}
