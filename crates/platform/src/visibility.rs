//! Which GPUs the runtimes show, and in what order. ROCr filters first and HIP filters ROCr's
//! list; the two read their lists by slightly different rules.

/// The variables that hide and reorder GPUs. `None` is unset; an empty list hides every GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Visibility {
    /// `ROCR_VISIBLE_DEVICES`.
    pub rocr: Option<String>,
    /// `HIP_VISIBLE_DEVICES`, or `CUDA_VISIBLE_DEVICES` where that is unset.
    pub hip: Option<String>,
}

impl Visibility {
    pub fn from_environment() -> Self {
        let variable = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        Self {
            rocr: variable("ROCR_VISIBLE_DEVICES"),
            hip: variable("HIP_VISIBLE_DEVICES").or_else(|| variable("CUDA_VISIBLE_DEVICES")),
        }
    }

    /// HSA's list of GPUs and HIP's, each as indices into `uuids`.
    pub(crate) fn orders(&self, uuids: &[&str]) -> (Vec<usize>, Vec<usize>) {
        let hsa = match &self.rocr {
            Some(list) => rocr_order(list, uuids),
            None => (0..uuids.len()).collect(),
        };
        let hip = match &self.hip {
            Some(list) => hip_order(list, uuids, &hsa),
            None => hsa.clone(),
        };
        (hsa, hip)
    }
}

/// ROCr ignores case and spaces, and stops at the first bad or repeated entry.
fn rocr_order(list: &str, uuids: &[&str]) -> Vec<usize> {
    let mut order = Vec::new();
    for entry in list.to_ascii_lowercase().split(',').map(str::trim) {
        let gpu = match entry.strip_prefix("gpu-") {
            Some(digits) => only_uuid_starting(digits, uuids),
            None => c_integer(entry),
        };
        match gpu {
            Some(gpu) if gpu < uuids.len() && !order.contains(&gpu) => order.push(gpu),
            _ => break,
        }
    }
    order
}

fn only_uuid_starting(digits: &str, uuids: &[&str]) -> Option<usize> {
    let start = format!("GPU-{digits}");
    let mut matches = (0..uuids.len()).filter(|gpu| uuids[*gpu].starts_with(&start));
    let first = matches.next().filter(|_| !digits.is_empty());
    first.filter(|_| matches.next().is_none())
}

/// A number as `strtol` reads it in base 0.
fn c_integer(text: &str) -> Option<usize> {
    match text.strip_prefix("0x") {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None if text.starts_with('0') => usize::from_str_radix(text, 8).ok(),
        None => text.parse().ok(),
    }
}

/// HIP takes an entry exactly as written, stops at the first bad one, and passes over repeats.
fn hip_order(list: &str, uuids: &[&str], hsa: &[usize]) -> Vec<usize> {
    let named = |entry: &str| {
        if entry.starts_with("GPU-") {
            return hsa.iter().find(|gpu| uuids[**gpu].starts_with(entry));
        }
        let index = entry.parse::<usize>().ok();
        hsa.get(index.filter(|index| index.to_string() == entry)?)
    };
    let mut order = Vec::new();
    for gpu in list.split(',').map_while(named) {
        if !order.contains(gpu) {
            order.push(*gpu);
        }
    }
    order
}
