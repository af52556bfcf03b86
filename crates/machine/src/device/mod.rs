//! What a GPU is made of.

mod presets;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use presets::{PRESETS, Preset};
use serde::{Deserialize, Serialize};
use wavesmith_isa::{Feature, Generation, Target};
use wavesmith_object::TargetId;
use wavesmith_semantics::Stepping;

/// A GPU's identity and geometry. Parse a target, a product or a family to get one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// The short name that `--gpu` takes, such as `mi300x`.
    pub name: String,
    /// The marketing name.
    pub product: String,
    /// The architecture, such as `cdna3`.
    pub family: String,
    /// Its instruction set. Never a generic target.
    #[serde(with = "crate::as_text")]
    pub target: Target,
    /// The PCI device id, by which libraries choose kernels.
    pub pci_device: u16,
    /// The PCI revision.
    pub pci_revision: u8,
    /// Compute dies.
    pub xccs: u32,
    /// Shader engines in each die.
    pub engines_per_xcc: u32,
    /// Shader arrays in each engine.
    pub arrays_per_engine: u32,
    /// Enabled compute units in the whole GPU.
    pub compute_units: u32,
    /// SIMDs in each compute unit.
    pub simds_per_cu: u32,
    /// The most waves that one compute unit holds.
    pub waves_per_cu: u32,
    /// A limit on a wave's VGPRs, besides the target's own.
    pub vgprs_per_wave: Option<u32>,
    /// LDS in each compute unit, in bytes.
    pub lds_bytes: u32,
    /// Each compute unit's vector cache, in bytes.
    pub l1_bytes: u32,
    /// Each die's L2 cache, in bytes.
    pub l2_bytes: u32,
    /// Device memory, in bytes.
    pub vram_bytes: u64,
    /// Its nominal bandwidth.
    pub memory_gb_per_second: u32,
    /// The peak engine clock.
    pub clock_mhz: u32,
    /// Whether it shares a package and its memory with the CPU.
    pub integrated: bool,
    /// Whether it runs in `xnack+` mode.
    pub xnack: bool,
    /// The id that KFD should give it, if that matters.
    pub gpu_id: Option<u32>,
    /// Its silicon: a gfx1250's name may end in `-a0` or `-b0`.
    #[serde(with = "SteppingName")]
    pub stepping: Stepping,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stepping")]
enum SteppingName {
    A0,
    B0,
}

impl Preset {
    fn target(&self) -> Target {
        self.target.parse().expect("presets name known targets")
    }

    fn device(&self, target: Target) -> Device {
        let simds_per_cu = if has_workgroup_processors(target) { 2 } else { 4 };
        Device {
            name: if target == self.target() { self.name } else { target.name() }.into(),
            product: self.product.to_owned(),
            family: self.family.into(),
            target,
            pci_device: self.pci.0,
            pci_revision: self.pci.1,
            xccs: self.shape.0,
            engines_per_xcc: self.shape.1,
            arrays_per_engine: self.shape.2,
            compute_units: self.compute_units,
            simds_per_cu,
            waves_per_cu: simds_per_cu * target.max_waves_per_simd(),
            vgprs_per_wave: None,
            lds_bytes: target.lds_bytes(),
            l1_bytes: self.caches.0 << 10,
            l2_bytes: self.caches.1 << 20,
            vram_bytes: self.vram_gib << 30,
            memory_gb_per_second: self.memory_gb_per_second,
            clock_mhz: self.clock_mhz,
            integrated: self.integrated,
            xnack: false,
            gpu_id: None,
            stepping: Stepping::B0,
        }
    }
}

/// Whether compute units come in pairs that a workgroup can span.
pub(crate) fn has_workgroup_processors(target: Target) -> bool {
    !matches!(target.generation(), Generation::Gfx9 | Generation::Gfx1250)
}

/// A file has nothing that a GPU runs.
#[derive(Debug, thiserror::Error)]
#[error("it has no code for {gpu}; it holds {}", Vec::from_iter(held.iter().map(TargetId::to_string)).join(", "))]
pub struct NoCode {
    /// The GPU's target.
    pub gpu: Target,
    /// The file's.
    pub held: Vec<TargetId>,
}

impl Device {
    /// Every product that we can present.
    pub fn presets() -> impl Iterator<Item = Self> {
        PRESETS.iter().map(|preset| preset.device(preset.target()))
    }

    /// The default GPU for `target`'s code. A target with no product of its own borrows the
    /// geometry and PCI id of its nearest sibling.
    pub fn for_target(target: Target) -> Self {
        if let Some(preset) = PRESETS.iter().find(|preset| preset.target().runs(target)) {
            return preset.device(preset.target());
        }
        let distance = |preset: &&Preset| {
            let (ours, theirs) = (target.version(), preset.target().version());
            (ours.0.abs_diff(theirs.0), ours.1.abs_diff(theirs.1), preset.compute_units)
        };
        PRESETS.iter().min_by_key(distance).expect("there are presets").device(target)
    }

    /// The GPU that code for `target` really runs on. This one may only stand in for it.
    pub fn for_code(&self, target: Target) -> Cow<'_, Self> {
        match target == self.target {
            true => Cow::Borrowed(self),
            false => Cow::Owned(Self { stepping: self.stepping, ..Self::for_target(target) }),
        }
    }

    /// The target as KFD numbers it: 90402 for gfx942.
    pub fn gfx_target_version(&self) -> u32 {
        let (major, minor, stepping) = self.target.version();
        major * 10000 + minor * 100 + stepping
    }

    /// Shader arrays in the whole GPU.
    pub fn shader_arrays(&self) -> u32 {
        self.xccs * self.engines_per_xcc * self.arrays_per_engine
    }

    /// Compute units in the fullest shader array.
    pub fn cus_per_array(&self) -> u32 {
        self.compute_units.div_ceil(self.shader_arrays())
    }

    /// Which of a file's targets suits it best, if any runs on it.
    pub fn best_code<'a>(&self, held: &'a [TargetId]) -> Result<&'a TargetId, NoCode> {
        let usable =
            held.iter().filter(|id| id.target().is_some_and(|code| self.target.runs(code)));
        usable
            .min_by_key(|id| (id.target() != Some(self.target), id.xnack == Some(!self.xnack)))
            .ok_or_else(|| NoCode { gpu: self.target, held: held.into() })
    }

    fn named(name: &str) -> Option<Self> {
        for (suffix, stepping) in [("-a0", Stepping::A0), ("-b0", Stepping::B0)] {
            if let Some(name) = name.to_ascii_lowercase().strip_suffix(suffix) {
                let has_steppings = |it: &Self| it.target.generation() == Generation::Gfx1250;
                let device = Self::named_without_stepping(name).filter(has_steppings)?;
                return Some(Self { stepping, ..device });
            }
        }
        Self::named_without_stepping(name)
    }

    fn named_without_stepping(name: &str) -> Option<Self> {
        if let Ok(target) = name.parse() {
            return Some(Self::for_target(target));
        }
        let plain = |text: &str| text.replace([' ', '-', '_', '.'], "").to_ascii_lowercase();
        let name = plain(name);
        let is_meant = |p: &&Preset| [p.name, p.family, p.product].map(plain).contains(&name);
        PRESETS.iter().find(is_meant).map(|preset| preset.device(preset.target()))
    }
}

/// Text that names no [`Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UnknownDevice {
    /// No target, product or family has this name.
    #[error(
        "unknown GPU {0:?}; give a target (gfx942), a family (cdna3) or one of {names}",
        names = PRESETS.iter().map(|preset| preset.name).collect::<Vec<_>>().join(", ")
    )]
    Name(String),
    /// The target has no such mode.
    #[error("{0} has no setting {1:?}")]
    Setting(Target, String),
}

impl FromStr for Device {
    type Err = UnknownDevice;

    /// Takes any letter case, and settings as in a target id: `gfx90a:xnack+`.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.trim().split(':');
        let name = parts.next().unwrap_or_default();
        let mut device = Self::named(name).ok_or_else(|| UnknownDevice::Name(name.to_owned()))?;
        for setting in parts {
            match setting.to_ascii_lowercase().as_str() {
                "xnack+" if device.target.has(Feature::Xnack) => device.xnack = true,
                "xnack-" => device.xnack = false,
                // Products that have ECC always run with it on.
                "sramecc+" if device.target.has(Feature::SramEcc) => {}
                _ => return Err(UnknownDevice::Setting(device.target, setting.to_owned())),
            }
        }
        Ok(device)
    }
}

/// Prints text that parses back to the same preset.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stepping = if self.stepping == Stepping::A0 { "-a0" } else { "" };
        write!(f, "{}{stepping}{}", self.name, if self.xnack { ":xnack+" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_people_type_them() {
        for name in ["gfx942", "GFX942", "MI300X", "cdna3", "AMD Instinct MI300X", "gfx9-4-generic"]
        {
            let device: Device = name.parse().unwrap();
            assert_eq!((device.pci_device, device.compute_units), (0x74a1, 304), "{name}");
        }
        assert_eq!("RX 7900 XTX".parse::<Device>().unwrap().gfx_target_version(), 110000);
        assert_eq!("rdna3_5".parse::<Device>().unwrap().target.name(), "gfx1151");
        assert!("gfx90a:sramecc+:xnack+".parse::<Device>().unwrap().xnack);
        assert!("gfx1100:xnack+".parse::<Device>().is_err());
        let a0: Device = "GFX1250-A0".parse().unwrap();
        assert_eq!((a0.stepping, a0.to_string().parse()), (Stepping::A0, Ok(a0)));
        assert!("gfx942-a0".parse::<Device>().is_err());
        assert!("h100".parse::<Device>().is_err());
    }

    #[test]
    fn every_target_has_a_device_that_runs_it_and_prints_its_name() {
        for target in Target::all() {
            let device = Device::for_target(target);
            assert!(device.target.runs(target) && !device.target.has(Feature::Generic));
            assert_eq!(device.to_string().parse(), Ok(device));
        }
    }
}
