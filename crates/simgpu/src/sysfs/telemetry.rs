//! Sensor files whose values follow what this process has the GPU do.
//!
//! A sensor's file in the tree holds its idle value and is dated 1970. Whoever opens it gets a
//! private file with the present value, renewed on each return to its start, as in sysfs. Editing
//! the file in the tree changes its date, and from then on it is served as it is.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::paths;
use crate::device::Activity;
use crate::driver::{self, Driver};

/// Spares the programs that read no sensor a look at each descriptor that they rewind.
static ANY_OPENED: AtomicBool = AtomicBool::new(false);

struct Sensor<'a> {
    path: &'a str,
    render_minor: u32,
    above_idle: fn(Activity) -> u64,
}

impl<'a> Sensor<'a> {
    fn at(path: &'a str) -> Option<Self> {
        let (minor, file) = path
            .strip_prefix("/sys/class/drm/renderD")?
            .split_once('/')?;
        let above_idle: fn(Activity) -> u64 = match file.rsplit('/').next()? {
            "gpu_busy_percent" => |now| now.compute_percent,
            "mem_busy_percent" => |now| now.copy_percent.max(now.compute_percent / 4),
            "mem_info_vram_used" => |now| now.vram_bytes,
            "temp1_input" | "temp2_input" | "temp3_input" => |now| now.compute_percent * 300,
            "power1_average" | "power1_input" => |now| now.compute_percent * 2_000_000,
            "freq1_input" => |now| now.compute_percent * 9_000_000,
            _ => return None,
        };
        Some(Self {
            path,
            render_minor: minor.parse().ok()?,
            above_idle,
        })
    }

    fn text(&self) -> io::Result<Vec<u8>> {
        let stored = paths::redirect(Path::new(self.path)).ok_or(io::ErrorKind::NotFound)?;
        let text = fs::read(&stored)?;
        let idle = str::from_utf8(&text)
            .ok()
            .and_then(|text| text.trim().parse::<u64>().ok());
        let activity = Driver::running().and_then(|driver| driver.activity(self.render_minor));
        Ok(match idle.zip(activity) {
            Some((idle, activity)) if is_unedited(&stored) => {
                format!("{}\n", idle + (self.above_idle)(activity)).into_bytes()
            }
            _ => text,
        })
    }

    fn write_to(&self, file: &File) -> io::Result<()> {
        let text = self.text()?;
        file.write_all_at(&text, 0)?;
        file.set_len(text.len() as u64)
    }
}

fn is_unedited(stored: &Path) -> bool {
    fs::metadata(stored).is_ok_and(|metadata| metadata.mtime() == 0)
}

/// Opens `path` if it is a live sensor, which the tree holds at `stored`.
pub fn open(path: &Path, stored: &Path) -> Option<io::Result<File>> {
    let sensor = Sensor::at(path.to_str()?).filter(|_| is_unedited(stored))?;
    ANY_OPENED.store(true, Ordering::Relaxed);
    // The name is all the state there is, so it holds across `dup`, `fork` and descriptor tables.
    let file = driver::anonymous_file(&CString::new(sensor.path).ok()?);
    Some(file.and_then(|file| sensor.write_to(&file).map(|()| file)))
}

/// Renews the value behind `fd`, if it came from [`open`].
pub fn renew(fd: RawFd) -> io::Result<()> {
    if !ANY_OPENED.load(Ordering::Relaxed) {
        return Ok(());
    }
    let link = format!("/proc/thread-self/fd/{fd}");
    let target = fs::read_link(&link).unwrap_or_default();
    let name = target
        .to_str()
        .and_then(|name| name.strip_prefix("/memfd:")?.strip_suffix(" (deleted)"));
    match name.and_then(Sensor::at) {
        Some(sensor) => sensor.write_to(&File::options().write(true).open(link)?),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sensors_are_known_by_gpu_and_file_name() {
        let sensor =
            Sensor::at("/sys/class/drm/renderD130/device/hwmon/hwmon2/power1_input").unwrap();
        let half_busy = Activity {
            compute_percent: 50,
            copy_percent: 0,
            vram_bytes: 0,
        };
        assert_eq!(
            (sensor.render_minor, (sensor.above_idle)(half_busy)),
            (130, 100_000_000)
        );
        assert!(Sensor::at("/sys/class/drm/renderD130/device/mem_info_vram_total").is_none());
    }
}
