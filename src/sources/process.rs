//! Calls that start, replace and end processes.
//!
//! They may come from a signal handler or a child of `vfork`, so nothing here allocates or waits
//! for a lock, and nothing starts a session.

use std::{
    arch::naked_asm,
    ffi::{CStr, c_char, c_int, c_void},
    io::Write,
    ptr,
};

use libc::{AT_FDCWD, pid_t};
use rocsys_rebind::{Hook, Real};
use rocsys_settings::Source;
use rustix::fs::{Access, AtFlags, CWD, FileType, accessat, stat};

use super::{functions, is_on};
use crate::{
    record::{ABSENT, Api, Function, Parameter, WordKind},
    session::{self, Recorder},
};

type Text = *const c_char;
type Texts = *const Text;

/// In the order of their ids.
const EXITS: [&str; 4] = ["exit", "_exit", "_Exit", "quick_exit"];
const STARTS: [&str; 11] = [
    "posix_spawn",
    "posix_spawnp",
    "execve",
    "execv",
    "execvp",
    "execvpe",
    "execl",
    "execle",
    "execlp",
    "fexecve",
    "execveat",
];
const FORK: usize = EXITS.len() + STARTS.len();

fn declared() -> Vec<Function> {
    let function = |name: &str, parameter: Option<Parameter>, results: &[Parameter]| Function {
        name: name.into(),
        parameters: parameter.into_iter().collect(),
        results: results.into(),
    };
    let status = Parameter::new("status", WordKind::Signed(32));
    let path = Parameter::new("path", WordKind::Text);
    let outcome = [
        Parameter::new("result", WordKind::Signed(32)),
        Parameter::new("child_pid", WordKind::Optional),
        Parameter::new("errno", WordKind::Optional),
    ];
    let exits = EXITS.map(|name| function(name, Some(status.clone()), &[]));
    let starts = STARTS.map(|name| function(name, Some(path.clone()), &outcome));
    let all = exits.into_iter().chain(starts);
    all.chain([function("fork", None, &outcome)]).collect()
}

fn index_of(name: &str) -> usize {
    let mut names = EXITS.iter().chain(&STARTS);
    names.position(|known| *known == name).unwrap_or(FORK)
}

pub fn install() {
    // libc calls `exit` itself when `main` returns, which no hook sees.
    extern "C" fn at_exit(status: c_int, _: *mut c_void) {
        record_exit("exit", status);
    }
    functions::declare(Api::Process, declared);
    rocsys_rebind::add(HOOKS);
    // SAFETY: the handler takes what `exit` passes, and the library is never unloaded.
    unsafe { session::on_exit(at_exit, ptr::null_mut()) };
}

/// A library may define a function in two versions, and another tool may define it too.
macro_rules! hooks {
    (
        $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = |$real:ident| $body:expr;)*
        $(variadic $listed:ident = $with_array:ident;)*
    ) => {
        // SAFETY: the types are those of the C functions, and each has a `Real` of its own.
        static HOOKS: &[Hook] = unsafe { &[
            $({
                type Signature = unsafe extern "C-unwind" fn($($type),*) -> $result;
                static REAL: Real<Signature> = Real::new();
                unsafe extern "C-unwind" fn hook<const COPY: usize>($($argument: $type),*) -> $result {
                    // SAFETY: this replacement is running, with the arguments of its C function.
                    unsafe {
                        let $real = || REAL.get(COPY)($($argument),*);
                        $body
                    }
                }
                Hook::new(c_name!($name), &REAL, &[hook::<0>, hook::<1>, hook::<2>, hook::<3>])
            },)*
            $({
                static REAL: Real<unsafe extern "C" fn()> = Real::new();
                /// Pushes the arguments that came in registers in front of those on the stack,
                /// which makes one array of them all.
                #[unsafe(naked)]
                unsafe extern "C" fn hook() {
                    naked_asm!(
                        "pop r11", "push r9", "push r8", "push rcx", "push rdx", "push rsi",
                        "mov rsi, rsp", "push r11",
                        "call {}",
                        "pop r11", "add rsp, 40", "push r11", "ret",
                        sym $with_array,
                    )
                }
                Hook::new(c_name!($listed), &REAL, &[hook])
            },)*
        ] };
    };
}

macro_rules! c_name {
    ($name:ident) => {
        CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes())
    };
}

hooks! {
    fn fork() -> pid_t = |real| fork(real);
    fn posix_spawn(child: *mut pid_t, path: Text, actions: usize, attributes: usize, argv: Texts, envp: Texts)
        -> c_int = |real| spawn("posix_spawn", child, path, real);
    fn posix_spawnp(child: *mut pid_t, file: Text, actions: usize, attributes: usize, argv: Texts, envp: Texts)
        -> c_int = |real| spawn("posix_spawnp", child, file, real);

    fn execve(path: Text, argv: Texts, envp: Texts) -> c_int = |real| exec("execve", path, is_program, real);
    fn execv(path: Text, argv: Texts) -> c_int = |real| exec("execv", path, is_program, real);
    fn execvp(file: Text, argv: Texts) -> c_int = |real| exec("execvp", file, is_on_path, real);
    fn execvpe(file: Text, argv: Texts, envp: Texts) -> c_int = |real| exec("execvpe", file, is_on_path, real);
    fn fexecve(file: c_int, argv: Texts, envp: Texts) -> c_int = |real| exec("fexecve", ptr::null(), |_| file >= 0, real);
    fn execveat(folder: c_int, path: Text, argv: Texts, envp: Texts, flags: c_int)
        -> c_int = |real| exec("execveat", path, |path| folder != AT_FDCWD || is_program(path), real);

    fn _exit(status: c_int) -> () = |real| exit_at_once("_exit", status, real);
    fn _Exit(status: c_int) -> () = |real| exit_at_once("_Exit", status, real);
    // The session's own handler completes the trace, after the program's.
    fn quick_exit(status: c_int) -> () = |real| { record_exit("quick_exit", status); real() };

    variadic execl = execl;
    variadic execlp = execlp;
    variadic execle = execle;
}

/// # Safety
/// The arguments are those of `execl`, as an array.
unsafe extern "C" fn execl(path: Text, argv: Texts) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { exec("execl", path, is_program, || libc::execv(path, argv)) }
}

/// # Safety
/// The arguments are those of `execlp`, as an array.
unsafe extern "C" fn execlp(file: Text, argv: Texts) -> c_int {
    // SAFETY: as the caller promises.
    unsafe { exec("execlp", file, is_on_path, || libc::execvp(file, argv)) }
}

/// # Safety
/// The arguments are those of `execle`, as an array.
unsafe extern "C" fn execle(path: Text, argv: Texts) -> c_int {
    // SAFETY: the environment follows the null pointer that ends the arguments.
    unsafe {
        let count = (0..)
            .take_while(|&at| !argv.add(at).read().is_null())
            .count();
        let envp = argv.add(count + 1).read().cast();
        exec("execle", path, is_program, || {
            libc::execve(path, argv, envp)
        })
    }
}

/// Gives `work` the recorder on which the call has begun, if it is recorded.
fn with_call<T>(
    name: &str,
    words: &[u64],
    texts: &[(usize, &[u8])],
    work: impl FnOnce(Option<&Recorder>) -> T,
) -> T {
    if !(is_on(Source::Process) && session::is_started() && session::is_recording()) {
        return work(None);
    }
    session::with_ready_recorder(|recorder| {
        if let Some(recorder) = recorder {
            let tag = Api::Process.function(index_of(name)).into();
            recorder.begin_with_texts(tag, recorder.next_correlation(), words, texts);
        }
        work(recorder)
    })
}

fn end_call(recorder: Option<&Recorder>, result: c_int, child: Option<pid_t>) {
    let errno = std::io::Error::last_os_error().raw_os_error();
    let optional = |value: Option<c_int>| value.map_or(ABSENT, |value| value as u64);
    let errno = optional(errno.filter(|_| result == -1));
    if let Some(recorder) = recorder {
        recorder.end(&[result as u64, optional(child), errno]);
    }
}

/// It gets no length, so that a slice without an end always means a death or an `exec`.
fn record_exit(name: &str, status: c_int) {
    with_call(name, &[status as u64], &[], |recorder| {
        recorder.inspect(|recorder| recorder.end(&[]));
    });
}

fn exit_at_once(name: &str, status: c_int, real: impl FnOnce()) {
    record_exit(name, status);
    session::end();
    real();
}

fn fork(real: impl FnOnce() -> pid_t) -> pid_t {
    with_call("fork", &[], &[], |recorder| {
        let result = real();
        if result != 0 {
            end_call(recorder, result, (result > 0).then_some(result));
        }
        result
    })
}

/// # Safety
/// `text` is null or a C string that outlives the result.
unsafe fn text_or_empty<'a>(text: Text) -> &'a CStr {
    match text.is_null() {
        true => c"",
        // SAFETY: as the caller promises.
        false => unsafe { CStr::from_ptr(text) },
    }
}

/// # Safety
/// `child` and `path` are the arguments of the call that `real` makes.
unsafe fn spawn(name: &str, child: *mut pid_t, path: Text, real: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: as the caller promises.
    let path = unsafe { text_or_empty(path) };
    with_call(name, &[0], &[(0, path.to_bytes())], |recorder| {
        let result = real();
        // SAFETY: a successful call has stored the child's id there, unless it is null.
        let child = (result == 0 && !child.is_null()).then(|| unsafe { child.read() });
        end_call(recorder, result, child);
        result
    })
}

/// Sealing gives up the recovery data, so it is done only if the call `may_succeed`.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn exec(
    name: &str,
    path: Text,
    may_succeed: impl FnOnce(&CStr) -> bool,
    real: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: as the caller promises.
    let path = unsafe { text_or_empty(path) };
    with_call(name, &[0], &[(0, path.to_bytes())], |recorder| {
        let result = match session::is_started() && may_succeed(path) {
            true => session::sealed(real),
            false => real(),
        };
        end_call(recorder, result, None);
        result
    })
}

fn is_program(path: &CStr) -> bool {
    stat(path).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_file())
        && accessat(CWD, path, Access::EXEC_OK, AtFlags::EACCESS) != Err(rustix::io::Errno::ACCESS)
}

/// Whether `execvp` would find a program.
#[inline(never)]
fn is_on_path(file: &CStr) -> bool {
    if file.to_bytes().contains(&b'/') {
        return is_program(file);
    }
    // SAFETY: the call that follows reads the same variable.
    let folders = unsafe { text_or_empty(libc::getenv(c"PATH".as_ptr())) }.to_bytes();
    let holds_it = |folder: &[u8]| {
        let mut path = [0; libc::PATH_MAX as usize];
        let mut rest = &mut path[..];
        let folder = if folder.is_empty() { b"." } else { folder };
        let fits = [folder, b"/", file.to_bytes()]
            .iter()
            .all(|part| rest.write_all(part).is_ok());
        fits && CStr::from_bytes_until_nul(&path).is_ok_and(is_program)
    };
    // Without the variable, libc has a list of its own.
    folders.is_empty() || folders.split(|&byte| byte == b':').any(holds_it)
}
