//! Counters of a whole GPU, which a thread reads from the process's first kernel on it.

use std::{
    collections::BTreeMap,
    process,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use super::set::{Reading, Set};
use crate::{
    os::{self, Signal, notice, shielded},
    record::Kind,
    session::{self, Recorder},
    sources::rocprofiler::{
        client::sdk,
        sdk::{Buffer, Context, Event, Record, Sdk, Status, call},
        services::{
            gpus,
            kernels::{ENQUEUE, TimedDispatch},
            lock, settings, spelling,
        },
    },
};

/// How long an exit waits for the last readings.
const PATIENCE: Duration = Duration::from_secs(2);

struct Reader {
    device: u64,
    context: Context,
    buffer: Buffer,
}

/// These three are by the SDK's handle of the GPU.
static UNSTARTED: Mutex<BTreeMap<u64, Reader>> = Mutex::new(BTreeMap::new());
static CONFIGURATIONS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
static READINGS: Mutex<BTreeMap<u64, Vec<Reading>>> = Mutex::new(BTreeMap::new());

/// The process that has the threads, and how many they are.
static OWNER: AtomicU32 = AtomicU32::new(0);
static RUNNING: AtomicU32 = AtomicU32::new(0);
static EXITING: LazyLock<Signal> = LazyLock::new(Signal::default);
static STOPPED: LazyLock<Signal> = LazyLock::new(Signal::default);

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    type Choose = extern "C" fn(Context, u64, extern "C" fn(Context, u64) -> Status);
    extern "C" fn choose(
        context: Context,
        device: u64,
        set: extern "C" fn(Context, u64) -> Status,
    ) {
        if let Some(&configuration) = lock(&CONFIGURATIONS).get(&device) {
            set(context, configuration);
        }
    }
    let names = [
        c"rocprofiler_configure_device_counting_service",
        c"rocprofiler_configure_agent_profile_counting_service",
    ];
    for device in gpus(sdk).into_iter().map(|gpu| gpu.handle) {
        let context = sdk.context()?;
        let buffer = sdk.buffer(context, on_records)?;
        // SAFETY: it takes an agent, and a callback with its data.
        unsafe {
            call!(
                sdk,
                spelling(sdk, names),
                context,
                buffer,
                device,
                choose as Choose,
                0_usize
            )
        }?;
        lock(&UNSTARTED).insert(
            device,
            Reader {
                device,
                context,
                buffer,
            },
        );
    }
    let context = sdk.context()?;
    sdk.listen(context, c"KERNEL_DISPATCH", &[ENQUEUE], on_dispatch)?;
    sdk.start(context)
}

fn on_records(records: &[&Record]) {
    let mut readings = lock(&READINGS);
    for record in records {
        // SAFETY: the buffer gets nothing else.
        let reading: Reading = unsafe { record.payload.read() };
        readings.entry(reading.user_data).or_default().push(reading);
    }
}

fn on_dispatch(event: &Event) {
    // SAFETY: that is this kind's payload.
    let device = unsafe { event.payload.read::<TimedDispatch>() }
        .dispatch
        .agent;
    let Some(reader) = lock(&UNSTARTED).remove(&device) else {
        return;
    };
    let Some(set) = Set::new(device) else {
        return;
    };
    lock(&CONFIGURATIONS).insert(device, set.configuration);
    OWNER.store(process::id(), SeqCst);
    RUNNING.fetch_add(1, SeqCst);
    // Set this late, it runs before the handlers that end the SDK and ROCr.
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(stop_all) };
    let stop = |outcome: Result<(), String>| {
        if let Err(cause) = outcome {
            notice::say(format_args!("a GPU's counters cannot be read: {cause}"));
        }
        RUNNING.fetch_sub(1, SeqCst);
        STOPPED.notify();
    };
    if let Err(error) = os::thread::spawn("rocsys-counters", move || stop(reader.run(set))) {
        stop(Err(error.to_string()));
    }
}

extern "C" fn stop_all() {
    shielded(|| {
        let deadline = Instant::now() + PATIENCE;
        while OWNER.load(SeqCst) == process::id() {
            let stopped = STOPPED.count();
            EXITING.notify();
            let left = deadline.saturating_duration_since(Instant::now());
            if RUNNING.load(SeqCst) == 0 || !STOPPED.wait(stopped, left) {
                break;
            }
        }
    });
}

impl Reader {
    fn run(&self, mut set: Set) -> Result<(), String> {
        let wait = || EXITING.wait(0, settings().counter_period);
        while session::is_live() && EXITING.count() == 0 {
            if !session::is_recording() {
                wait();
                continue;
            }
            // Counting starts anew each time: a derived ratio cannot be split up afterwards.
            sdk().start(self.context)?;
            wait();
            for (gauge, value) in set.totals(self.read_and_stop()?) {
                Recorder::current().write_words(Kind::Gauge, gauge, &[value.to_bits()]);
            }
        }
        Ok(())
    }

    fn read_and_stop(&self) -> Result<Vec<Reading>, String> {
        let names = [
            c"rocprofiler_sample_device_counting_service",
            c"rocprofiler_sample_agent_profile_counting_service",
        ];
        let (sdk, context) = (sdk(), self.context);
        // SAFETY: it takes user data, flags and, from 0.6 on, an optional array with its length.
        // The other two take a handle.
        unsafe {
            let read = call!(
                sdk,
                spelling(sdk, names),
                context,
                self.device,
                0_u32,
                0_usize,
                0_usize
            );
            read.and(call!(sdk, c"rocprofiler_stop_context", context))?;
            call!(sdk, c"rocprofiler_flush_buffer", self.buffer)?;
        }
        Ok(lock(&READINGS).remove(&self.device).unwrap_or_default())
    }
}
