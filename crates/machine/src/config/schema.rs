//! The fields of rocjitsu's JSON that mean something here. Others are skipped.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct File {
    pub max_ticks: u64,
    pub exec_mode: String,
    pub cpu_thread_budget: usize,
    pub vm: Vm,
    pub topology: Option<Topology>,
    pub plugins: BTreeMap<String, IgnoredAny>,
    pub require_all_plugins: bool,
    pub wait_checking: Option<String>,
    pub dbt_guest: DbtGuest,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DbtGuest {
    pub enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Vm {
    pub arch: Option<String>,
    pub target: Option<String>,
    pub gpu: Gpu,
    pub programs: Vec<Program>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Gpu {
    pub num_gpus: Option<NonZeroU16>,
    pub device: DeviceFields,
}

#[derive(Default, Deserialize)]
pub(super) struct DeviceFields {
    pub gpu_id: Option<u16>,
    pub gfx_target_version: Option<u32>,
    pub device_id: Option<u16>,
    pub pci_revision_id: Option<u8>,
    pub marketing_name: Option<String>,
    pub simd_count: Option<NonZeroU16>,
    pub simd_per_cu: Option<NonZeroU16>,
    pub max_waves_per_simd: Option<NonZeroU16>,
    pub num_shader_engines: Option<NonZeroU16>,
    pub num_shader_arrays_per_engine: Option<NonZeroU16>,
    pub local_mem_size: Option<NonZeroU64>,
    pub lds_size_kb: Option<NonZeroU16>,
    pub l1_size_kb: Option<u32>,
    pub l2_size_kb: Option<u32>,
    pub max_engine_clk_fcompute: Option<u32>,
}

/// Machine code, with no ELF around it, that a configuration loads and runs.
#[derive(Clone, Debug, Deserialize)]
pub struct Program {
    /// The file that holds it.
    pub binary_path: PathBuf,
    /// Where it is loaded.
    #[serde(default)]
    pub base_addr: u64,
    /// Its launches, in order.
    #[serde(default)]
    pub dispatches: Vec<ProgramDispatch>,
}

/// One launch of a [`Program`].
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ProgramDispatch {
    /// The address of its first instruction.
    pub kernel_entry_pc: u64,
    /// Workgroups in the grid.
    pub workgroup_count: u32,
    /// Waves in each.
    pub wfs_per_workgroup: u8,
    /// VGPRs of each wave.
    pub vgprs_per_wf: u16,
}

#[derive(Deserialize)]
pub(super) struct Topology {
    pub root: Component,
    #[serde(default)]
    pub links: Vec<Link>,
}

#[derive(Deserialize)]
pub(super) struct Component {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub config: Vec<Setting>,
    #[serde(default)]
    pub children: Vec<Component>,
}

#[derive(Deserialize)]
pub(super) struct Setting {
    pub key: String,
    pub value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Link {
    pub src: String,
    pub dst: String,
    pub pattern: String,
    pub for_ranges: Vec<ForRange>,
    pub where_expr: String,
}

#[derive(Deserialize)]
pub(super) struct ForRange {
    pub var_name: String,
    #[serde(default)]
    pub start: u32,
    pub end: u32,
}
