//! Choosing a GPU that suits the program.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, anyhow};
use object::read::elf::{ElfFile64, ProgramHeader};
use rustix::fs::{Access, access};
use wavesmith_driver::Gpus;
use wavesmith_isa::{Feature, Target};
use wavesmith_machine::Device;
use wavesmith_object::{TargetId, map_file, targets_in_file};
use wavesmith_preload::{RUNTIME_LIBRARY, disguised_targets, session, targets_known_to};

use crate::terminal::say;

/// The default comes first. The others are in order of how widely software supports them.
const PREFERRED: [&str; 9] =
    ["gfx942", "gfx90a", "gfx1100", "gfx1201", "gfx1030", "gfx950", "gfx1151", "gfx908", "gfx1010"];

pub fn choose(requested: Option<Device>, count: u32, program: &OsStr) -> anyhow::Result<Gpus> {
    // Starting the program will say what is wrong if there is none.
    let program = find_in_path(program);
    let own_code = program.as_deref().map(code_in).transpose()?.unwrap_or_default();
    let requested = requested.or_else(|| session::overriding_target().map(Device::for_target));
    let (mut device, code) = match (requested, program) {
        (Some(device), _) => (device, own_code),
        (None, Some(program)) if !own_code.is_empty() => {
            (device_for(&program, &own_code)?, own_code)
        }
        (None, program) => {
            from_libraries(&program.as_deref().and_then(libraries).unwrap_or_default())
        }
    };

    // Take the usual modes unless all of the code needs the other.
    let usable: Vec<_> = code.iter().filter(|id| runs(device.target, id)).collect();
    let usual = |id: &&TargetId| (id.xnack == Some(true), id.sramecc == Some(false));
    let (xnack, without_ecc) = usable.iter().map(usual).min().unwrap_or_default();
    let wants_xnack = std::env::var_os("HSA_XNACK").is_some_and(|value| value == "1");
    device.xnack |= (xnack || wants_xnack) && device.target.has(Feature::Xnack);
    Ok(Gpus { sramecc: !without_ecc, ..Gpus::new(device, count) })
}

/// What these GPUs can pass for under a runtime that does not know them.
pub fn disguise(gpus: &Gpus) -> Option<Gpus> {
    let [real, shown] = disguised_targets();
    (gpus.device.target == real).then(|| Gpus {
        device: Device {
            stepping: gpus.device.stepping,
            gpu_id: gpus.device.gpu_id,
            ..Device::for_target(shown)
        },
        ..gpus.clone()
    })
}

/// Every GPU that we can present, best first.
fn candidates() -> impl Iterator<Item = Device> {
    let preferred = PREFERRED.into_iter().filter_map(|name| name.parse().ok());
    preferred.chain(Target::all()).map(Device::for_target)
}

fn runs(gpu: Target, code: &TargetId) -> bool {
    code.processor == "amdgcnspirv" || code.target().is_some_and(|code| gpu.runs(code))
}

fn device_for(program: &Path, code: &[TargetId]) -> anyhow::Result<Device> {
    candidates().find(|device| code.iter().any(|id| runs(device.target, id))).ok_or_else(|| {
        let names: Vec<_> = code.iter().map(TargetId::to_string).collect();
        anyhow!(
            "{} holds code only for {}, which wavesmith cannot run.\nRebuild it with, for example, --offload-arch=gfx90a.",
            program.display(),
            names.join(", ")
        )
    })
}

/// The GPU that the most libraries have code for, of those that the runtime knows.
fn from_libraries(libraries: &[PathBuf]) -> (Device, Vec<TargetId>) {
    let known = known_to_runtime(libraries);
    let code: Vec<_> = libraries.iter().filter_map(|path| code_in(path).ok()).collect();
    let drawbacks = |device: &Device| {
        let lacking = code.iter().filter(|held| !held.iter().any(|id| runs(device.target, id)));
        (!known.contains(&device.target), lacking.count())
    };
    let device = candidates().min_by_key(drawbacks).expect("there are presets");
    if code.iter().all(Vec::is_empty) && device.target.name() != PREFERRED[0] {
        say(&format!(
            "this ROCm runtime does not know {}, so the GPU is a {}; --gpu chooses another",
            PREFERRED[0], device.target
        ));
    }
    (device, code.concat())
}

/// Empty if none of the libraries is ROCr.
fn known_to_runtime(libraries: &[PathBuf]) -> Vec<Target> {
    let is_runtime = |path: &&PathBuf| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(RUNTIME_LIBRARY.as_bytes()))
    };
    libraries
        .iter()
        .find(is_runtime)
        .and_then(|path| targets_known_to(path).ok())
        .unwrap_or_default()
}

/// Scripts and 32-bit programs hold no code, and what we may not read we cannot judge.
fn code_in(path: &Path) -> anyhow::Result<Vec<TargetId>> {
    match map_file(path) {
        Ok(bytes) if bytes.starts_with(b"\x7fELF\x02") => {
            targets_in_file(path).with_context(|| path.display().to_string())
        }
        _ => Ok(Vec::new()),
    }
}

fn find_in_path(program: &OsStr) -> Option<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    let folders = std::env::var_os("PATH")?;
    let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(program));
    paths.find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok())
}

/// Asks the program's own loader which libraries it would load.
fn libraries(program: &Path) -> Option<Vec<PathBuf>> {
    let bytes = map_file(program).ok()?;
    let elf = ElfFile64::<object::LittleEndian>::parse(&*bytes).ok()?;
    let loader = elf
        .elf_program_headers()
        .iter()
        .find_map(|header| header.interpreter(elf.endian(), &*bytes).ok()?)?;
    // `$ORIGIN` is where the file really lies.
    let mut command = Command::new(OsStr::from_bytes(loader));
    let listing = command
        .arg("--list")
        .arg(program.canonicalize().ok()?)
        .stderr(Stdio::null())
        .output()
        .ok()?;
    let listing = String::from_utf8_lossy(&listing.stdout);
    // Each line is `NAME => PATH (ADDRESS)` or `PATH (ADDRESS)`.
    let paths =
        listing.lines().filter_map(|line| line.rsplit_once(" (0x")?.0.rsplit(" => ").next());
    Some(paths.map(|path| path.trim_start().into()).collect())
}
