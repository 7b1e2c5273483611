//! Source `att`: thread traces of chosen kernels, saved under the names that rocprofv3 gives them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process, slice,
    sync::{Arc, Mutex},
};

use rocsys_settings::ProcessFacts;

use super::{code_objects, gpus, kernels, lock, measured, settings};
use crate::{
    os::{self, notice, shielded},
    record::Measurement,
    sources::rocprofiler::{
        client::sdk,
        sdk::{Sdk, Version, call},
    },
};

const SKIP: u32 = 0;
const START_AND_STOP: u32 = 3;

#[repr(C)]
struct Correlation([u64; 2]);

#[derive(Default)]
struct Captures {
    /// How many dispatches of each symbol were taken.
    taken: BTreeMap<Arc<str>, u64>,
    /// The code object of each dispatch under way.
    code: BTreeMap<u64, u64>,
}

#[derive(Default)]
struct Folder {
    /// The name that the settings give the trace.
    trace: PathBuf,
    path: Option<PathBuf>,
    code_objects: BTreeSet<u64>,
    has_failed: bool,
}

static CAPTURES: Mutex<Option<Captures>> = Mutex::new(None);
static FOLDER: Mutex<Option<Folder>> = Mutex::new(None);

pub fn configure(sdk: &Sdk) -> Result<(), String> {
    if sdk.version < Version(1, 0, 0) {
        return Err(format!(
            "it needs rocprofiler-sdk 1.0, and this is {}",
            sdk.version
        ));
    }
    lock(&FOLDER).get_or_insert_default().trace =
        settings().output.expand(&ProcessFacts::current());
    code_objects::follow(sdk)?;
    let context = sdk.context()?;
    measured::follow(sdk, context)?;
    let on_data = match sdk.version < Version(1, 2, 3) {
        true => on_data as *const (),
        false => on_flagged_data as *const (),
    };
    let (function, before) = (
        c"rocprofiler_configure_dispatch_thread_trace_service",
        before as *const (),
    );
    for gpu in gpus(sdk) {
        // SAFETY: it takes a list of parameters, here empty, and two callbacks with their data.
        unsafe {
            call!(
                sdk, function, context, gpu.handle, 0_usize, 0_usize, before, on_data, 0_usize
            )
        }?;
    }
    sdk.start(context)
}

extern "C" fn before(
    _agent: u64,
    _queue: u64,
    _: Correlation,
    kernel: u64,
    dispatch: u64,
    _: usize,
    user_data: &mut u64,
) -> u32 {
    let take = || {
        let kernel = kernels::chosen(kernel)?;
        let mut captures = lock(&CAPTURES);
        let captures = captures.get_or_insert_default();
        let taken = captures.taken.entry(kernel.symbol).or_default();
        (*taken < settings().att_dispatches).then(|| *taken += 1)?;
        captures.code.insert(dispatch, kernel.code_object);
        measured::expect(dispatch);
        *user_data = dispatch;
        Some(START_AND_STOP)
    };
    shielded(take).flatten().unwrap_or(SKIP)
}

unsafe extern "C" fn on_flagged_data(
    device: u64,
    engine: i64,
    data: *const u8,
    bytes: usize,
    _flags: u32,
    dispatch: u64,
) {
    // SAFETY: these are the SDK's arguments.
    unsafe { on_data(device, engine, data, bytes, dispatch) }
}

unsafe extern "C" fn on_data(
    device: u64,
    engine: i64,
    data: *const u8,
    bytes: usize,
    dispatch: u64,
) {
    let data = match bytes {
        0 => &[],
        // SAFETY: the SDK passes that many bytes.
        _ => unsafe { slice::from_raw_parts(data, bytes) },
    };
    shielded(|| {
        let code = lock(&CAPTURES).as_mut()?.code.remove(&dispatch);
        let arch = &sdk().agent(device)?.gpu()?.arch;
        let mut folder = lock(&FOLDER);
        let folder = folder.as_mut()?;
        let name = format!("{device}_shader_engine_{engine}_{dispatch}.att");
        let saved = (code.map_or(Ok(()), |id| folder.save_code(arch, id)))
            .and_then(|()| folder.save(&name, data));
        let measurement = match saved {
            Ok(path) => Measurement::ThreadTrace(path.to_string_lossy().into()),
            Err(error) => folder.fail(&error),
        };
        measured::deliver(dispatch, measurement);
        Some(())
    });
}

impl Folder {
    fn save_code(&mut self, arch: &str, id: u64) -> io::Result<()> {
        if !self.code_objects.contains(&id) {
            let elf = code_objects::elf(id).ok_or(io::Error::other("its code object is gone"))?;
            self.save(&format!("{arch}_code_object_id_{id}.out"), &elf)?;
            self.code_objects.insert(id);
        }
        Ok(())
    }

    fn save(&mut self, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        os::check_file_size(bytes.len())?;
        let folder = match &self.path {
            Some(folder) => folder,
            None => self.path.insert(create_beside(&self.trace)?),
        };
        let path = folder.join(format!("{}_{name}", process::id()));
        let written = File::create_new(&path)?.write_all(bytes);
        // The viewer would take a part for the whole.
        written.inspect_err(|_| _ = fs::remove_file(&path))?;
        Ok(path)
    }

    fn fail(&mut self, error: &io::Error) -> Measurement {
        if !std::mem::replace(&mut self.has_failed, true) {
            let trace = self.trace.display();
            notice::say(format_args!(
                "cannot save a thread trace beside {trace}: {error}"
            ));
        }
        Measurement::Failed
    }
}

/// A new folder: the viewer reads all that one holds, and ids mean nothing to another process.
fn create_beside(trace: &Path) -> io::Result<PathBuf> {
    trace.parent().map_or(Ok(()), fs::create_dir_all)?;
    for attempt in 1.. {
        let mut path = trace.with_extension("").into_os_string();
        path.push(match attempt {
            1 => "-att".into(),
            _ => format!("-att-{attempt}"),
        });
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| path.into()),
        }
    }
    Err(io::ErrorKind::AlreadyExists.into())
}
