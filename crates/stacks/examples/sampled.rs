//! A library to preload, for the tests. `STACKS` is `cpu:HZ`, `wall:HZ` or
//! `EVENT:PERIOD`. It writes a line for each sample, notice and error to the file `STACKS_OUTPUT`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, OnceLock};
use std::{env, process, thread, time::Instant};

use rocsys_stacks::{Options, Sample, Sampler};

enum Request {
    Pause(bool),
    Finish,
}

struct Link {
    pid: u32,
    requests: SyncSender<Request>,
    done: Mutex<Receiver<()>>,
}

static LINK: OnceLock<Link> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    let Ok(setting) = env::var("STACKS") else {
        return;
    };
    let output = env::var("STACKS_OUTPUT").unwrap();
    let options = match setting.split_once(':').unwrap() {
        ("cpu", hz) => Options::CpuTime {
            frequency: hz.parse().unwrap(),
        },
        ("wall", hz) => Options::WallTime {
            frequency: hz.parse().unwrap(),
        },
        (event, period) => Options::Overflow {
            event: event.into(),
            period: period.parse().unwrap(),
        },
    };
    let ((requests, inbox), (answers, done)) = (sync_channel(1), sync_channel(1));
    let builder = thread::Builder::new()
        .name("rocsys-sample".into())
        .stack_size(8 << 20);
    let work = move || {
        // SAFETY: this thread owns no descriptor yet.
        unsafe { libc::unshare(libc::CLONE_FILES) };
        serve(
            options,
            BufWriter::new(File::create(output).unwrap()),
            &inbox,
            &answers,
        );
    };
    builder.spawn(work).unwrap();
    let _ = done.recv();
    LINK.get_or_init(|| Link {
        pid: process::id(),
        requests,
        done: done.into(),
    });
    // SAFETY: no other thread reads the environment yet, and this library is never unloaded.
    unsafe {
        env::remove_var("STACKS");
        libc::atexit(finish);
    }
}

fn ask(request: Request) {
    if let Some(link) = LINK.get().filter(|link| link.pid == process::id()) {
        let _ = link.requests.send(request);
        let _ = link.done.lock().unwrap().recv();
    }
}

extern "C" fn finish() {
    ask(Request::Finish);
}

#[unsafe(no_mangle)]
extern "C" fn stacks_pause(paused: bool) {
    ask(Request::Pause(paused));
}

fn serve(options: Options, mut out: impl Write, inbox: &Receiver<Request>, done: &SyncSender<()>) {
    let mut sampler = match Sampler::start(options) {
        Ok(sampler) => sampler,
        Err(error) => return writeln!(out, "message\t{error}").unwrap(),
    };
    done.send(()).unwrap();
    loop {
        let request = inbox.recv_timeout(sampler.interval());
        if let Some(notice) = sampler.take_notice() {
            writeln!(out, "message\t{notice}").unwrap();
        }
        match request {
            Ok(Request::Finish) => break,
            Ok(Request::Pause(paused)) => {
                sampler.set_paused(paused);
                done.send(()).unwrap();
            }
            Err(_) => sampler.poll(|sample| write(&mut out, sample)),
        }
    }
    let began = Instant::now();
    let lost = sampler.finish(|sample| write(&mut out, sample));
    writeln!(out, "end\t{lost}\t{:?}", began.elapsed()).unwrap();
}

fn write(out: &mut impl Write, sample: &Sample) {
    for frame in sample.new_frames {
        let (name, build_id) = (
            frame.function.as_deref().unwrap_or("?"),
            String::from_iter(frame.build_id.iter().map(|byte| format!("{byte:02x}"))),
        );
        writeln!(
            out,
            "frame\t{}\t{name}\t{}\t{:#x}\t{build_id}",
            frame.id, frame.module, frame.address
        )
        .unwrap();
    }
    let Sample {
        tid,
        thread_name,
        time,
        weight,
        blocked,
        whole,
        stack,
        ..
    } = sample;
    let usage = sample.usage.unwrap_or_default();
    let usage = [
        usage.cpu_time_ns,
        usage.page_faults,
        usage.context_switches,
        usage.peak_memory_bytes,
    ];
    writeln!(
        out,
        "sample\t{tid}\t{thread_name}\t{time}\t{weight}\t{blocked}\t{whole}\t{usage:?}\t{stack:?}"
    )
    .unwrap();
}
