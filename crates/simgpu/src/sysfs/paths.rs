//! Which paths lead into the simulated tree.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::settings;

/// The tree replaces these whole: what it lacks is missing.
const REPLACED: [&str; 6] = [
    "/dev/dri",
    "/dev/kfd",
    "/sys/class/drm",
    "/sys/class/kfd",
    "/sys/devices/virtual/kfd",
    "/sys/module/amdgpu",
];

/// The list of nodes stays the real one, or ROCr would bind memory to nodes that do not exist.
const NUMA_NODE: &[u8] = b"/sys/devices/system/node/node";

/// libdrm's table of product names, wherever libdrm is installed.
const PRODUCT_NAMES: &[u8] = b"/amdgpu.ids";

#[derive(Debug, PartialEq)]
enum Place<'a> {
    Tree(&'a [u8]),
    TreeIfPresent(&'a [u8]),
}

fn place(path: &[u8]) -> Option<Place<'_>> {
    let is_under = |top: &&str| matches!(path.strip_prefix(top.as_bytes()), Some([] | [b'/', ..]));
    if REPLACED.iter().any(is_under) {
        Some(Place::Tree(&path[1..]))
    } else if path.starts_with(NUMA_NODE) {
        Some(Place::TreeIfPresent(&path[1..]))
    } else if path.ends_with(PRODUCT_NAMES) {
        Some(Place::Tree(&PRODUCT_NAMES[1..]))
    } else {
        None
    }
}

/// The file that stands in for `path`, if one does.
pub fn redirect(path: &Path) -> Option<PathBuf> {
    let in_tree = |rest| Some(settings::get()?.root.join(OsStr::from_bytes(rest)));
    match place(path.as_os_str().as_bytes())? {
        Place::Tree(rest) => in_tree(rest),
        Place::TreeIfPresent(rest) => in_tree(rest).filter(|file| file.exists()),
    }
}

/// The reverse of [`redirect`]: how many bytes of `path` the program should not see.
pub fn hidden_prefix(path: &Path) -> usize {
    settings::get()
        .filter(|settings| path.starts_with(&settings.root))
        .map_or(0, |settings| settings.root.as_os_str().len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_components_match() {
        assert_eq!(place(b"/dev/kfd"), Some(Place::Tree(b"dev/kfd")));
        assert_eq!(
            place(b"/dev/dri/renderD128"),
            Some(Place::Tree(b"dev/dri/renderD128"))
        );
        assert_eq!(place(b"/dev/drive"), None);
        assert_eq!(place(b"/tree/dev/kfd"), None);
    }

    #[test]
    fn numa_nodes_are_overlaid_but_their_list_is_real() {
        assert_eq!(place(b"/sys/devices/system/node"), None);
        assert_eq!(
            place(b"/sys/devices/system/node/node1/cpulist"),
            Some(Place::TreeIfPresent(
                b"sys/devices/system/node/node1/cpulist"
            ))
        );
    }

    #[test]
    fn product_names_are_replaced_in_any_prefix() {
        assert_eq!(
            place(b"/opt/share/libdrm/amdgpu.ids"),
            Some(Place::Tree(b"amdgpu.ids"))
        );
    }
}
