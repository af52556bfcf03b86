//! What a queue remembers of the kernels that it has run.

use rustc_hash::FxHashMap;
use wavesmith_isa::Target;
use wavesmith_memory::View;
use wavesmith_object::LoadedImage;

pub(super) struct Known {
    pub target: Target,
    /// How long a workgroup took last time.
    pub workgroup_nanos: Option<u64>,
}

/// Kernels by the address of their descriptor, which another may have once code is unloaded.
#[derive(Default)]
pub(super) struct Kernels {
    code_epoch: u64,
    known: FxHashMap<u64, Known>,
    images: Vec<LoadedImage>,
}

impl Kernels {
    pub fn forget_unloaded(&mut self, code_epoch: u64) {
        if self.code_epoch != code_epoch {
            *self = Self { code_epoch, ..Self::default() };
        }
    }

    pub fn get(&mut self, descriptor: u64, target: impl FnOnce() -> Target) -> &mut Known {
        let new = || Known { target: target(), workgroup_nanos: None };
        self.known.entry(descriptor).or_insert_with(new)
    }

    /// The kernel's symbol. A runtime's built-in kernels have none, and go by their address.
    pub fn name(&mut self, view: &mut View, descriptor: u64) -> String {
        if !self.images.iter().any(|image| image.range().contains(&descriptor)) {
            let image = crate::report::image_at(view.space(), descriptor);
            self.images.extend(image.filter(|image| image.range().contains(&descriptor)));
        }
        let name = self.images.iter().find_map(|image| image.kernel(descriptor));
        name.map_or_else(|| format!("{descriptor:#x}"), str::to_owned)
    }
}
