//! The record of what the GPUs ran, one JSON object a line.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process;

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Kernel,
    Copy,
    Fill,
}

#[derive(Serialize)]
pub struct Work<'a> {
    pub kind: Kind,
    pub begin: u64,
    pub end: u64,
    #[serde(flatten)]
    pub launch: Option<Launch<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct Launch<'a> {
    pub name: &'a str,
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub lds: u32,
    pub scratch: u32,
}

#[derive(Serialize)]
struct Line<'a> {
    pid: u32,
    gpu: usize,
    node: u32,
    queue: u32,
    #[serde(flatten)]
    work: Work<'a>,
}

pub struct Log {
    file: Option<File>,
    pid: u32,
    unwritten: Vec<u8>,
}

impl Log {
    pub fn open(path: Option<&Path>) -> io::Result<Self> {
        let file = path.map(|path| File::options().create(true).append(true).open(path));
        Ok(Self {
            file: file.transpose()?,
            pid: process::id(),
            unwritten: Vec::new(),
        })
    }

    pub fn add(&mut self, gpu: usize, node: u32, queue: u32, work: Work) {
        if self.file.is_some() {
            let line = Line {
                pid: self.pid,
                gpu,
                node,
                queue,
                work,
            };
            serde_json::to_writer(&mut self.unwritten, &line).expect("a line is plain data");
            self.unwritten.push(b'\n');
        }
    }

    /// Queues call this before they report work as done, so the log is whole however the process
    /// then ends. It is one append, so the lines of several processes do not mix.
    pub fn flush(&mut self) {
        if let Some(Err(error)) = self
            .file
            .as_mut()
            .map(|file| file.write_all(&self.unwritten))
        {
            super::fatal(format_args!("cannot write the log: {error}"));
        }
        self.unwritten.clear();
    }
}
