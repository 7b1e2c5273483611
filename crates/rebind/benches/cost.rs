//! Measures what hooks add to a shell's start, to loading the libraries named as arguments, and to
//! a call. Each figure is the least of several fresh processes, taken in turns with its baseline.

#[path = "../examples/hooks/mod.rs"]
mod hooks;

use rocsys_rebind::{Hook, Real, install};
use std::env;
use std::ffi::CString;
use std::hint::black_box;
use std::process::Command;
use std::time::Instant;

const CALLS: usize = 20_000_000;

#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    rocsys_rebind::refresh();
}

/// As many names as MPI has, in C and Fortran; no library defines them.
fn large_table() -> &'static [Hook] {
    let hook = |number| {
        let name = CString::new(format!("MPI_Function_{number}")).unwrap();
        let real: &Real<extern "C" fn()> = Box::leak(Box::default());
        // SAFETY: the name has no definition to disagree with.
        unsafe { Hook::new(Box::leak(name.into_boxed_c_str()), real, &[]) }
    };
    Vec::from_iter((0..1000).map(hook)).leak()
}

fn libraries() -> impl Iterator<Item = String> {
    env::args().skip(1).filter(|argument| argument != "--bench")
}

fn load() {
    for path in libraries() {
        let name = CString::new(path).unwrap();
        // SAFETY: the name is a C string.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null(), "cannot load {name:?}");
    }
}

fn call() {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"pthread_cond_signal".as_ptr()) };
    // SAFETY: that is its type.
    let signal: extern "C" fn(&mut libc::pthread_cond_t) = unsafe { std::mem::transmute(address) };
    let mut condition = libc::PTHREAD_COND_INITIALIZER;
    (0..CALLS).for_each(|_| black_box(signal)(&mut condition));
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

/// Takes the steps in order, and times the last.
fn take_steps(steps: &str) -> f64 {
    let table = large_table();
    let take = |step| match step {
        "install" => [&hooks::HOOKS, table].into_iter().for_each(install),
        "load" => load(),
        _ => call(),
    };
    let timed = |step| milliseconds(|| take(step));
    steps.split(' ').map(timed).fold(0.0, |_, last| last)
}

fn least<C: Copy, const N: usize>(
    rounds: usize,
    cases: [C; N],
    run: impl Fn(C) -> f64,
) -> [f64; N] {
    (0..rounds).fold([f64::INFINITY; N], |best, _| {
        std::array::from_fn(|index| best[index].min(run(cases[index])))
    })
}

fn main() {
    if let Ok(steps) = env::var("STEPS") {
        return print!("{}", take_steps(&steps));
    }
    let this = env::current_exe().unwrap();
    let folder = this.parent().unwrap().with_file_name("examples");
    let library = folder.join("libpreloaded.so");
    assert!(library.exists(), "build the examples with --release first");
    let settings = ["LD_PRELOAD", "HOOK_AT_START"];
    let [plain, off, on] = least(300, [0, 1, 2], |count| {
        let mut shell = Command::new("/bin/bash");
        shell.args(["-c", ":"]);
        shell.envs(settings[..count].iter().map(|name| (name, &library)));
        milliseconds(|| assert!(shell.status().unwrap().success()))
    });
    println!("shell: {plain:.2} ms plain, {off:.2} ms preloaded, {on:.2} ms hooked");

    let cases = [
        "install",
        "load",
        "install load",
        "load install",
        "call",
        "install call",
    ];
    let [early, plain, hooked, late, call, hooked_call] = least(7, cases, |steps| {
        let mut child = Command::new(&this);
        let output = child
            .args(libraries())
            .env("STEPS", steps)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().parse().unwrap()
    });
    println!("installing: {early:.2} ms before loading, {late:.2} ms after");
    println!("loading: {plain:.1} ms plain, {hooked:.1} ms hooked");
    let [call, hooked_call] = [call, hooked_call].map(|time| time * 1e6 / CALLS as f64);
    println!("call: {call:.2} ns plain, {hooked_call:.2} ns hooked");
}
