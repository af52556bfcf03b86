//! Finding the kernel to launch, and a GPU for it.

use std::borrow::Cow;

use anyhow::{Result, bail};
use wavesmith_machine::Device;
use wavesmith_object::{CodeObject, TargetId, code_objects, demangle, is_spelt, targets_in};

/// The most kernels that a message lists.
const MAX_LISTED: usize = 12;

pub struct Code<'a> {
    pub device: Device,
    pub object: Cow<'a, [u8]>,
    /// The kernel's symbol.
    pub kernel: String,
}

fn list<T: ToString>(items: &[T]) -> String {
    let mut names: Vec<_> = items.iter().take(MAX_LISTED).map(T::to_string).collect();
    if items.len() > MAX_LISTED {
        names.push(format!("and {} more", items.len() - MAX_LISTED));
    }
    names.join(", ")
}

/// The GPU, and which of the file's targets to use on it.
fn choose_target(file: &[u8], gpu: Option<Device>) -> Result<(Device, TargetId)> {
    let held = targets_in(file)?;
    if held.is_empty() {
        bail!("it holds no GPU code");
    }
    let Some(device) =
        gpu.or_else(|| held.iter().find_map(TargetId::target).map(Device::for_target))
    else {
        bail!("it holds code only for {}, which wavesmith cannot run", list(&held));
    };
    match device.best_code(&held) {
        Some(id) => Ok((device, id.clone())),
        None => bail!("it has no code for {}; it holds {}", device.target, list(&held)),
    }
}

pub fn find<'a>(file: &'a [u8], name: &str, gpu: Option<Device>) -> Result<Code<'a>> {
    let (device, target) = choose_target(file, gpu)?;
    let mut objects = code_objects(file, |id| *id == target)?;
    let mut kernels = Vec::new();
    for (index, entry) in objects.iter().enumerate() {
        kernels.extend(
            CodeObject::parse(&entry.bytes)?.kernels()?.into_iter().map(|k| (k.name, index)),
        );
    }
    // A template is instantiated again in each source file that uses it.
    kernels.sort();
    kernels.dedup_by(|later, first| later.0 == first.0);

    let name = name.strip_suffix(".kd").unwrap_or(name);
    let mut matches: Vec<_> = kernels.iter().filter(|(symbol, _)| symbol == name).collect();
    if matches.is_empty() {
        matches.extend(kernels.iter().filter(|(symbol, _)| is_spelt(symbol, name)));
    }
    let quoted = |(symbol, _): &(String, usize)| format!("{:?}", demangle(symbol));
    match matches[..] {
        [(kernel, index)] => {
            Ok(Code { device, object: objects.swap_remove(*index).bytes, kernel: kernel.clone() })
        }
        [] if kernels.is_empty() => bail!("it has no kernels"),
        [] => {
            let names: Vec<_> = kernels.iter().map(quoted).collect();
            bail!("it has no kernel {name:?}; it has {}", list(&names))
        }
        _ => {
            let names: Vec<_> = matches.into_iter().map(quoted).collect();
            bail!("{name:?} could be any of {}", list(&names))
        }
    }
}
