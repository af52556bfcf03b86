//! The hardware that a driver presents.

use std::path::Path;

use serde::{Deserialize, Serialize};
use wavesmith_isa::Feature;
use wavesmith_machine::Device;
use wavesmith_object::TargetId;

/// Some number of identical GPUs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gpus {
    /// Their model.
    pub device: Device,
    /// How many there are, from 1 to [`MAX_GPUS`](wavesmith_machine::config::MAX_GPUS).
    pub count: u32,
    /// The ECC mode that they report, if they have one.
    pub sramecc: bool,
    /// The minor number of the first one's render node.
    pub first_render_minor: u32,
}

impl Gpus {
    /// GPUs whose cards and render nodes are not the host's, so that those stay usable.
    pub fn new(device: Device, count: u32) -> Self {
        let is_free = |minor| {
            let card = format!("/sys/class/drm/card{}", Self::card_of(minor));
            !Path::new(&format!("/dev/dri/renderD{minor}")).exists() && !Path::new(&card).exists()
        };
        let first_free = (128..=256 - count).find(|&first| (first..first + count).all(is_free));
        Self { device, count, sramecc: true, first_render_minor: first_free.unwrap_or(128) }
    }

    /// Their target, with their modes.
    pub fn target_id(&self) -> TargetId {
        let target = self.device.target;
        TargetId {
            processor: target.name().into(),
            sramecc: target.has(Feature::SramEcc).then_some(self.sramecc),
            xnack: target.has(Feature::Xnack).then_some(self.device.xnack),
        }
    }

    /// Whether a runtime would load code that was built for `code` onto them.
    pub fn runs(&self, code: &TargetId) -> bool {
        let is_portable = code.processor == "amdgcnspirv";
        (is_portable || code.target().is_some_and(|code| self.device.target.runs(code)))
            && code.sramecc.is_none_or(|on| on == self.sramecc)
            && code.xnack.is_none_or(|on| on == self.device.xnack)
    }

    /// KFD's id for the GPU with this index.
    pub fn gpu_id(&self, index: u32) -> u32 {
        self.device.gpu_id.unwrap_or(1001) + index
    }

    /// The minor number of the render node of the GPU with this index.
    pub fn render_minor(&self, index: u32) -> u32 {
        self.first_render_minor + index
    }

    /// The number of the card that goes with a render node.
    pub(crate) fn card_of(render_minor: u32) -> u32 {
        render_minor % 128
    }

    pub(crate) fn unique_id(&self, index: u32) -> u64 {
        u64::from_be_bytes(*b"wavesmi\0") + u64::from(index)
    }

    pub(crate) fn with_id(&self, gpu_id: u32) -> Option<u32> {
        (0..self.count).find(|&index| self.gpu_id(index) == gpu_id)
    }

    pub(crate) fn with_render_minor(&self, minor: u32) -> Option<u32> {
        (0..self.count).find(|&index| self.render_minor(index) == minor)
    }
}
