//! Threads of our own, which the program's signals and descriptors do not reach.

use std::{fs, io, mem::MaybeUninit, ptr, thread};

/// Demangling recurses deeply. Only the pages that it touches become resident.
const STACK_BYTES: usize = 8 << 20;

/// A thread's name in the kernel.
#[derive(Clone, Copy, Default)]
pub struct Name([u8; 16]);

impl Name {
    /// It does not allocate, so a signal handler may ask.
    pub fn own() -> Self {
        let mut name = Self::default();
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { libc::prctl(libc::PR_GET_NAME, name.0.as_mut_ptr()) };
        name
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// Starts a thread with every signal blocked.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name(name.into());
    with_signals_blocked(|| builder.stack_size(STACK_BYTES).spawn(work)).map(drop)
}

pub(super) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled by the call before the one that reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = work();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}

/// Starts a thread that has a descriptor table of its own. The program can then neither close
/// nor inherit our files, and its own get the numbers that they would get untraced.
pub fn spawn_isolated(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn(name, || {
        leave_descriptor_table();
        work();
    })
}

fn leave_descriptor_table() {
    let unshare = libc::CLOSE_RANGE_UNSHARE;
    // SAFETY: this thread owns no descriptor yet, and closes only those of its own new table.
    let left = unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, unshare) == 0 }
        || leave_descriptor_table_before_linux_5_9();
    if left {
        // A stray write to stdout or stderr, such as a panic's, must not land in a file of ours.
        for _ in 0..3 {
            std::mem::forget(fs::File::open("/dev/null"));
        }
    }
}

fn leave_descriptor_table_before_linux_5_9() -> bool {
    // SAFETY: this thread owns no descriptor yet.
    if unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return false;
    }
    let entries = fs::read_dir("/proc/thread-self/fd").into_iter().flatten();
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for descriptor in numbers.collect::<Vec<_>>() {
        // SAFETY: it is a copy, in a table that only this thread uses.
        unsafe { libc::close(descriptor) };
    }
    true
}

/// Whether the program has ended its main thread and all its others, without calling `exit`.
/// Untraced, the process would be gone.
pub fn only_ours_are_left() -> bool {
    let has_ended = |stat: &str| {
        stat.rsplit_once(") ")
            .is_some_and(|(_, s)| s.starts_with('Z'))
    };
    let is_ours_or_ended = |task: fs::DirEntry| {
        let stat = fs::read_to_string(task.path().join("stat"));
        stat.is_ok_and(|stat| stat.contains(" (rocsys-") || has_ended(&stat))
    };
    // The link goes with the main thread, and reading it takes none of the program's descriptors.
    fs::read_link("/proc/self/exe").is_err()
        && fs::read_to_string("/proc/self/stat").is_ok_and(|stat| has_ended(&stat))
        && fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.flatten().all(is_ours_or_ended))
}
