//! Explains why a program cannot use the GPU. ROCm itself would crash, or find no device.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wavesmith_driver::Gpus;
use wavesmith_isa::{Feature, Target};
use wavesmith_object::{TargetId, map_file, targets_in_bundle, targets_in_file};

use crate::{loaded, lock, report};

/// How the file name of ROCr, the runtime under HIP and OpenCL, begins.
pub const RUNTIME_LIBRARY: &str = "libhsa-runtime64.so";

/// Checks the file that holds the offload bundle at this address, if it has not been checked.
/// A program with no code for the GPU is stopped. A library may never be called, so it only warns.
pub fn check_bundle(gpus: &Gpus, address: usize) {
    static CHECKED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    let doubtful = loaded::find_segment(|segment| {
        let bundle = segment.from(address)?;
        let is_fine = !lock(&CHECKED).insert(segment.bytes.as_ptr() as usize)
            || targets_in_bundle(bundle).is_ok_and(|held| held.iter().any(|id| gpus.runs(id)));
        Some((!is_fine).then(|| PathBuf::from(OsStr::from_bytes(segment.path.to_bytes()))))
    });
    let Some(path) = doubtful.flatten() else { return };
    let is_program = path.as_os_str().is_empty();
    let path = if is_program { std::env::current_exe().unwrap_or(path) } else { path };
    match complaint(gpus, &path) {
        Some(text) if is_program => report::fail(text),
        Some(text) => report::warn(text),
        None => {}
    }
}

/// Other bundles in the file may have the code that its first one lacks.
fn complaint(gpus: &Gpus, path: &Path) -> Option<String> {
    let held = match targets_in_file(path) {
        Ok(held) if held.is_empty() || held.iter().any(|id| gpus.runs(id)) => return None,
        Ok(held) => held,
        Err(error) => return Some(format!("{}: {error}", path.display())),
    };
    let names: Vec<_> = held.iter().map(TargetId::to_string).collect();
    Some(format!(
        "{} has no code for this GPU, {}. It holds code for {}.\nChoose one of those with --gpu, or rebuild it with --offload-arch={}.",
        path.display(),
        gpus.target_id(),
        names.join(", "),
        gpus.device.target,
    ))
}

/// The GPUs whose names appear in a build of ROCr, which drops any other.
pub fn targets_known_to(runtime: &Path) -> wavesmith_object::Result<Vec<Target>> {
    let bytes = map_file(runtime)?;
    let names: BTreeSet<_> = memchr::memmem::find_iter(&bytes, b"gfx")
        .filter_map(|start| bytes[start..].split(|byte| !byte.is_ascii_alphanumeric()).next())
        .collect();
    let is_known =
        |target: &Target| !target.has(Feature::Generic) && names.contains(target.name().as_bytes());
    Ok(Target::all().filter(is_known).collect())
}

/// The path of ROCr, if this process has loaded it.
pub fn loaded_runtime() -> Option<PathBuf> {
    loaded::library(RUNTIME_LIBRARY).map(|path| OsStr::from_bytes(path.to_bytes()).into())
}

/// Warns if the runtime in this process is too old for the GPU.
pub fn check_runtime(gpus: &Gpus) {
    let Some(path) = loaded_runtime() else { return };
    let (target, known) = (gpus.device.target, targets_known_to(&path).unwrap_or_default());
    if !known.is_empty() && !known.contains(&target) {
        let names: Vec<_> = known.into_iter().map(Target::name).collect();
        report::warn(format!(
            "the ROCm runtime {} does not know {target}, so it will find no GPU.\nWith --gpu, choose one that it knows: {}.",
            path.display(),
            names.join(", "),
        ));
    }
}
