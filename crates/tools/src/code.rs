//! Finding the kernel to launch and a GPU for it, and explaining its faults.

use std::borrow::Cow;

use anyhow::{Result, anyhow, bail};
use wavesmith_machine::{Device, Fault};
use wavesmith_object::metadata::KernelMetadata;
use wavesmith_object::{CodeObject, TargetId, code_objects, demangle, is_spelt, targets_in};
use wavesmith_observe::check::Heap;

/// The most kernels that a message lists.
const MAX_LISTED: usize = 12;

/// What a file holds for one GPU.
pub struct Code<'a> {
    /// That GPU.
    pub device: Device,
    /// The code objects.
    pub objects: Vec<Cow<'a, [u8]>>,
    /// Each kernel's symbol and the place of its code object, in order of symbol.
    pub kernels: Vec<(String, usize)>,
}

fn list<T: ToString>(items: &[T]) -> String {
    let mut names: Vec<_> = items.iter().take(MAX_LISTED).map(T::to_string).collect();
    if items.len() > MAX_LISTED {
        names.push(format!("and {} more", items.len() - MAX_LISTED));
    }
    names.join(", ")
}

/// Why a file that holds code for these targets, or for none, is of no use.
pub(crate) fn unusable(held: &[TargetId]) -> anyhow::Error {
    match held {
        [] => anyhow!("it holds no GPU code"),
        _ => anyhow!("it holds code only for {}, which wavesmith does not know", list(held)),
    }
}

/// The GPU, and which of the file's targets to use on it.
fn choose_target(file: &[u8], gpu: Option<Device>) -> Result<(Device, TargetId)> {
    let held = targets_in(file)?;
    let device = gpu.or_else(|| held.iter().find_map(TargetId::target).map(Device::for_target));
    let device = device.filter(|_| !held.is_empty()).ok_or_else(|| unusable(&held))?;
    let id = device.best_code(&held)?.clone();
    Ok((device, id))
}

impl<'a> Code<'a> {
    /// Takes the code for `gpu`, or else for the file's first target.
    pub fn of(file: &'a [u8], gpu: Option<Device>) -> Result<Self> {
        let (device, target) = choose_target(file, gpu)?;
        let entries = code_objects(file, |id| *id == target)?;
        let objects = Vec::from_iter(entries.into_iter().map(|entry| entry.bytes));
        let mut kernels = Vec::new();
        for (index, object) in objects.iter().enumerate() {
            kernels
                .extend(CodeObject::parse(object)?.kernels()?.into_iter().map(|k| (k.name, index)));
        }
        // A template is instantiated again in each source file that uses it.
        kernels.sort();
        kernels.dedup_by(|later, first| later.0 == first.0);
        Ok(Self { device, objects, kernels })
    }
}

/// The one of [`Code::kernels`] that `name` means, as a symbol or as the source spells it.
pub fn find_kernel<'a>(kernels: &'a [(String, usize)], name: &str) -> Result<&'a (String, usize)> {
    let name = name.strip_suffix(".kd").unwrap_or(name);
    let mut matches: Vec<_> = kernels.iter().filter(|(symbol, _)| symbol == name).collect();
    if matches.is_empty() {
        matches.extend(kernels.iter().filter(|(symbol, _)| is_spelt(symbol, name)));
    }
    let quoted = |(symbol, _): &(String, usize)| format!("{:?}", demangle(symbol));
    match matches[..] {
        [kernel] => Ok(kernel),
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

/// For the context of an error.
pub fn cannot_launch(symbol: &str) -> String {
    format!("cannot launch {}", demangle(symbol).escape_debug())
}

/// A fault's report, with the buffer that its address is near, or a hint if the kernel was given
/// null for a runtime's services.
pub fn explain(fault: &Fault, heap: &Heap, metadata: Option<&KernelMetadata>) -> String {
    const SERVICES: [&str; 3] =
        ["hidden_hostcall_buffer", "hidden_printf_buffer", "hidden_heap_v1"];
    const NEAR_NULL: u64 = 1 << 20;
    let mut arguments = metadata.iter().flat_map(|it| it.arguments.iter().flatten());
    let wants_service = arguments.any(|it| SERVICES.contains(&it.kind.as_str()));
    if wants_service && fault.address().is_some_and(|address| address < NEAR_NULL) {
        let hint =
            "printf, assert and malloc need a hostcall buffer, which only `wavesmith run` provides";
        return format!("{fault}\n  {hint}");
    }
    heap.explain(fault)
}
