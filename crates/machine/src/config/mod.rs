//! Machines described in rocjitsu's JSON. docs/gpus.md says which fields take effect.

mod expression;
mod schema;
mod topology;

use std::num::{NonZeroU16, NonZeroUsize};
use std::str::FromStr;

use schema::{DeviceFields, File, Vm};
pub use schema::{Program, ProgramDispatch};
use topology::Census;
use wavesmith_isa::Target;

use crate::Device;

/// The most GPUs that a program can be given.
pub const MAX_GPUS: u32 = 32;
const MAX_FILE_BYTES: usize = 16 << 20;

/// What a configuration file asks for. Parse the file's text to get one.
#[derive(Clone, Debug)]
pub struct MachineConfig {
    /// The model of its GPUs.
    pub device: Device,
    /// How many there are.
    pub gpus: u32,
    /// Its budget of host threads, if it has one.
    pub threads: Option<NonZeroUsize>,
    /// The most steps that a run may take, or 0 for any number.
    pub max_steps: u64,
    /// Whether a step should be a single instruction.
    pub is_clocked: bool,
    /// What it loads and launches by itself.
    pub programs: Vec<Program>,
    /// What it asks for that does not happen here, to tell the user.
    pub warnings: Vec<String>,
}

/// What is wrong with a configuration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("at {path}: {cause}")]
pub struct ConfigError {
    /// Where in the JSON, such as `topology.links[2]`.
    pub path: String,
    /// What.
    pub cause: String,
}

impl ConfigError {
    fn new(path: impl ToString, cause: impl ToString) -> Self {
        Self { path: path.to_string(), cause: cause.to_string() }
    }
}

impl FromStr for MachineConfig {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        if text.len() > MAX_FILE_BYTES {
            return Err(ConfigError::new(".", format!("it has over {MAX_FILE_BYTES} bytes")));
        }
        let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let file: File = serde_path_to_error::deserialize(&mut json)
            .map_err(|error| ConfigError::new(error.path(), error.inner()))?;
        json.end().map_err(|error| ConfigError::new(".", error))?;
        if file.dbt_guest.enabled {
            let cause =
                "running on another GPU is not supported; `wavesmith rewrite` converts code";
            return Err(ConfigError::new("dbt_guest.enabled", cause));
        }
        let unloadable = |name| format!("the plugin {name:?} is rocjitsu's own, and is not loaded");
        let mut warnings: Vec<_> = file.plugins.keys().map(unloadable).collect();
        if let Some(cause) = warnings.first().filter(|_| file.require_all_plugins) {
            return Err(ConfigError::new("require_all_plugins", cause));
        }
        if file.wait_checking.is_some_and(|mode| mode != "off") {
            warnings.push("wait_checking has no effect; `wavesmith check` checks waits".into());
        }

        let gpus = file.vm.gpu.num_gpus.map_or(1, widen);
        if gpus > MAX_GPUS {
            let cause = format!("{gpus} GPUs are above the limit of {MAX_GPUS}");
            return Err(ConfigError::new("vm.gpu.num_gpus", &cause));
        }
        let mut device = base_device(&file.vm)?;
        let census = file.topology.as_ref().map(topology::survey).transpose()?;
        describe(&mut device, &file.vm.gpu.device, census.as_ref())?;
        Ok(Self {
            device,
            gpus,
            threads: NonZeroUsize::new(file.cpu_thread_budget),
            max_steps: file.max_ticks,
            is_clocked: file.exec_mode == "clocked",
            programs: file.vm.programs,
            warnings,
        })
    }
}

fn widen(number: NonZeroU16) -> u32 {
    number.get().into()
}

/// The preset that the other fields amend.
fn base_device(vm: &Vm) -> Result<Device, ConfigError> {
    let parse =
        |path, name: &str| name.parse::<Device>().map_err(|error| ConfigError::new(path, error));
    let arch = vm.arch.as_deref().ok_or(ConfigError::new("vm.arch", "it is missing"))?;
    let family = parse("vm.arch", arch)?;
    let (path, device) = match (&vm.target, vm.gpu.device.gfx_target_version) {
        (Some(target), _) => ("vm.target", parse("vm.target", target)?),
        (None, Some(version @ 1..)) => {
            let path = "vm.gpu.device.gfx_target_version";
            let mut devices = Target::all().map(Device::for_target);
            let device = devices.find(|device| device.gfx_target_version() == version);
            (path, device.ok_or(ConfigError::new(path, format!("no target is {version}")))?)
        }
        (None, _) => return Ok(family),
    };
    if device.family != family.family {
        return Err(ConfigError::new(path, format!("{} is not of {arch}", device.target)));
    }
    Ok(device)
}

fn describe(
    device: &mut Device,
    fields: &DeviceFields,
    census: Option<&Census>,
) -> Result<(), ConfigError> {
    let at = |field| format!("vm.gpu.device.{field}");
    let set = |to: &mut u32, from: Option<NonZeroU16>| *to = from.map_or(*to, widen);
    let limits = census.and_then(|census| census.limits).unwrap_or_default();
    if let Some(census) = census {
        device.xccs = census.dies.max(1);
        device.engines_per_xcc = (census.engines / device.xccs).max(1);
        (device.arrays_per_engine, device.compute_units) = (1, census.compute_units);
    } else {
        set(&mut device.engines_per_xcc, fields.num_shader_engines);
    }
    set(&mut device.arrays_per_engine, fields.num_shader_arrays_per_engine);
    set(&mut device.simds_per_cu, fields.simd_per_cu);
    if device.simds_per_cu > 64 || device.arrays_per_engine > 64 || device.engines_per_xcc > 1024 {
        return Err(ConfigError::new("vm.gpu.device", "its geometry is larger than any GPU's"));
    }
    // A topology lists the units that were built, and this counts those that are enabled.
    if let Some(simds) = fields.simd_count {
        device.compute_units = widen(simds).div_ceil(device.simds_per_cu);
    }
    let waves_per_simd =
        fields.max_waves_per_simd.map_or(device.target.max_waves_per_simd(), widen);
    device.waves_per_cu = limits.wave_slots.map_or(waves_per_simd * device.simds_per_cu, widen);
    device.vgprs_per_wave = limits.vgprs_per_wave.map(widen);
    device.lds_bytes =
        limits.lds_kib.or(fields.lds_size_kb).map_or(device.lds_bytes, |kib| widen(kib) << 10);

    for (field, bytes, kib) in [
        ("l1_size_kb", &mut device.l1_bytes, fields.l1_size_kb),
        ("l2_size_kb", &mut device.l2_bytes, fields.l2_size_kb),
    ] {
        let size = kib.map_or(Some(*bytes), |kib| kib.checked_mul(1024));
        *bytes = size.ok_or_else(|| ConfigError::new(at(field), "it is 4 GiB or more"))?;
    }
    device.vram_bytes = fields.local_mem_size.map_or(device.vram_bytes, u64::from);
    device.clock_mhz = fields.max_engine_clk_fcompute.unwrap_or(device.clock_mhz);
    device.gpu_id = fields.gpu_id.filter(|&id| id != 0).map(u32::from);
    device.pci_device = fields.device_id.unwrap_or(device.pci_device);
    device.pci_revision = fields.pci_revision_id.unwrap_or(device.pci_revision);
    if let Some(name) = &fields.marketing_name {
        device.product.clone_from(name);
    }
    Ok(())
}
