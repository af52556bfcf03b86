//! Runs gfx1250 code under a runtime that does not know that GPU.
//!
//! The runtime is shown a gfx1201, and a copy of the code that is labelled as such. A mark in the
//! copy's ELF header, which loading keeps, tells it from the runtime's own gfx1201 kernels.

use std::sync::OnceLock;

use wavesmith_isa::Target;
use wavesmith_memory::AddressSpace;
use wavesmith_object::{Entry, LoadedImage, TargetId, code_objects, code_objects_in_bundle};

use crate::{code_check, hooks, loaded, process, report, session};

/// The target that gets disguised, and the one that it passes for.
pub fn targets() -> [Target; 2] {
    ["gfx1250", "gfx1201"].map(|name| name.parse().expect("both are known targets"))
}

/// Whether this process's runtime needs the disguise. Each process decides for itself, since the
/// program may be a shell or a test runner, and Python loads its runtime late.
pub fn is_needed() -> bool {
    static DECISION: OnceLock<bool> = OnceLock::new();
    if let Some(&decision) = DECISION.get() {
        return decision;
    }
    let Some(runtime) = code_check::loaded_runtime() else { return false };
    *DECISION.get_or_init(|| {
        let ([real, shown], known) = (targets(), code_check::targets_known_to(&runtime));
        let can_help = known.is_ok_and(|known| !known.contains(&real) && known.contains(&shown));
        // A driver that has started cannot change its GPU.
        let is_needed = can_help && process::driver().is_none();
        if is_needed {
            report::warn(format!(
                "this ROCm runtime does not know {real}, so it is shown a {shown}. The program's {real} kernels, embedded \
                 or from hipModuleLoad, run as such, with up to 64 KiB of LDS and no clusters. hipRTC compiles for {shown} \
                 unless it is told otherwise."
            ));
        } else if can_help {
            report::warn(format!(
                "this ROCm runtime does not know {real}, so it will find no GPU. It can be shown a {shown} only if it is \
                 loaded before the process opens the device."
            ));
        }
        is_needed
    })
}

/// The last byte of `e_ident`, which is padding.
const MARK: usize = 15;
/// The bytes of `e_flags` that hold the processor and its modes.
const FLAGS: std::ops::Range<usize> = 48..50;
const OBJECT_OFFSET: usize = 4096;

fn copy_of(found: wavesmith_object::Result<Vec<Entry>>) -> Option<Vec<u8>> {
    Some(found.ok()?.pop()?.bytes.into_owned())
}

/// The code under the label that the runtime knows.
fn relabel(code: Vec<u8>) -> Option<Vec<u8>> {
    let [real, shown] = targets();
    let mut object = if session::config()?.rewrite { hooks::rewrite(&code) } else { code };
    object.get_mut(FLAGS)?.copy_from_slice(&[shown.elf_machine(), 0]);
    object[MARK] = real.elf_machine();
    Some(object)
}

fn is_real(id: &TargetId) -> bool {
    id.target() == Some(targets()[0])
}

/// A code object to load in place of this one or of this bundle, if that has code to disguise.
pub fn relabel_module(image: &[u8]) -> Option<Vec<u8>> {
    relabel(copy_of(code_objects(image, is_real))?)
}

/// A bundle to register in place of the one at this address, if that has code to disguise.
pub fn relabel_embedded(address: usize) -> Option<Vec<u8>> {
    let [_, shown] = targets();
    let code = loaded::find_segment(|segment| {
        copy_of(code_objects_in_bundle(segment.from(address)?, is_real))
    })?;
    // Not during the search, which holds the loader's lock: the rewriter starts threads.
    let mut object = relabel(code)?;
    let name = format!("hipv4-amdgcn-amd-amdhsa--{shown}");
    let directory = [1, OBJECT_OFFSET, object.len(), name.len()].map(usize::to_le_bytes);
    let mut bundle =
        [b"__CLANG_OFFLOAD_BUNDLE__", directory.as_flattened(), name.as_bytes()].concat();
    bundle.resize(OBJECT_OFFSET, 0);
    bundle.append(&mut object);
    Some(bundle)
}

/// The true target of the loaded kernel with this descriptor, if it is in disguise.
pub fn true_target(space: &AddressSpace, descriptor: u64) -> Option<Target> {
    let image = LoadedImage::find(descriptor, |address, bytes| space.read(address, bytes).is_ok())?;
    let [mark] = space.read_array(image.range().start + MARK as u64).ok()?;
    Target::from_elf_machine(mark).filter(|_| image.range().contains(&descriptor))
}
