//! Writes words into an object's pages, read-only ones included.

use crate::loader::Object;
use libc::{PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE};
use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;

const PAGE: usize = 4096;

/// Makes pages writable on demand, and protects them again when dropped.
pub struct Pages<'a> {
    object: &'a Object<'a>,
    opened: Vec<(usize, c_int)>,
}

impl<'a> Pages<'a> {
    pub fn of(object: &'a Object<'a>) -> Self {
        let opened = Vec::new();
        Self { object, opened }
    }

    /// The word at `address`, unless it cannot be written in one step or at all.
    pub fn word(&mut self, address: usize) -> Option<&AtomicUsize> {
        if !address.is_multiple_of(align_of::<AtomicUsize>()) {
            return None;
        }
        let page = address - address % PAGE;
        let protection = self.protection(address)?;
        if protection & PROT_WRITE == 0 && !self.opened.contains(&(page, protection)) {
            protect(page, protection | PROT_WRITE).then_some(())?;
            self.opened.push((page, protection));
        }
        // SAFETY: the word is aligned, and stays mapped and writable while `self` is borrowed.
        Some(unsafe { AtomicUsize::from_ptr(address as *mut usize) })
    }

    fn protection(&self, address: usize) -> Option<c_int> {
        let mut segments = self.object.segments(libc::PT_LOAD);
        let (_, flags) = segments.find(|(range, _)| range.contains(&address))?;
        // The loader rounds both ends of RELRO down to a page.
        let mut relro = self.object.segments(libc::PT_GNU_RELRO);
        if relro
            .any(|(range, _)| (range.start / PAGE..range.end / PAGE).contains(&(address / PAGE)))
        {
            return Some(PROT_READ);
        }
        let given = |flag, protection| if flags & flag == 0 { 0 } else { protection };
        Some(PROT_READ | given(PF_W, PROT_WRITE) | given(PF_X, PROT_EXEC))
    }
}

impl Drop for Pages<'_> {
    fn drop(&mut self) {
        for &(page, protection) in &self.opened {
            protect(page, protection);
        }
    }
}

fn protect(page: usize, protection: c_int) -> bool {
    // SAFETY: the page belongs to a loaded object, and keeps every right that the loader gave it.
    unsafe { libc::mprotect(page as *mut _, PAGE, protection) == 0 }
}
