//! What a profiled process sends.

use serde::{Deserialize, Serialize};
use wavesmith_machine::DispatchInfo;
use wavesmith_object::SourceLine;

use super::peaks::Gpu;
use super::traffic::Traffic;
use super::work::{Arithmetic, Unit};

/// A piece of a profile. Addresses in it are distances from a kernel's entry point, and kernels go
/// by a hash of their code, so the pieces of different processes fit together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// A kernel, with those of its instructions that this process has not yet sent.
    Code(Box<CodeRecord>),
    /// A dispatch that has finished.
    Dispatch(Box<DispatchRecord>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CodeRecord {
    pub kernel: u64,
    pub facts: Facts,
    pub has_overflowed: bool,
    pub instructions: Vec<Listed>,
}

/// What holds for all dispatches of a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub name: String,
    pub symbol: String,
    pub target: String,
    pub gpu: Gpu,
    pub wave_size: u32,
    pub vgprs: u32,
    pub sgprs: Option<u32>,
    pub cache_line_bytes: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub offset: i64,
    pub text: String,
    pub unit: Unit,
    pub arithmetic: Option<(Arithmetic, u32)>,
    /// Where it branches to.
    pub destination: Option<i64>,
    /// The function that starts here, if that is not the kernel.
    pub function: Option<String>,
    pub source: Vec<(String, u32)>,
}

pub fn place(line: &SourceLine) -> (String, u32) {
    (line.file.clone(), line.line)
}

/// The first and last of some instructions, how often they ran, and the sum of their active lanes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Run(pub i64, pub i64, pub u64, pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DispatchRecord {
    pub kernel: u64,
    pub launch: Launch,
    pub runs: Vec<Run>,
    pub traffic: Vec<(i64, Traffic)>,
}

/// What is known of a dispatch before it runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub process: u32,
    /// What `--dispatch` calls it.
    pub number: u64,
    pub grid: [u32; 3],
    pub block: [u16; 3],
    pub lds_per_workgroup: u32,
    pub scratch_per_lane: u32,
    pub occupancy: Occupancy,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Occupancy {
    pub waves_per_simd: u32,
    pub max_waves_per_simd: u32,
    pub limited_by: String,
    /// How many of the workgroups the GPU holds at once.
    pub resident_workgroups: u64,
}

impl Launch {
    pub fn of(info: &DispatchInfo, number: u64, sgprs: Option<u32>) -> Self {
        let DispatchInfo { launch, shape, descriptor, .. } = info;
        let (target, size) = (shape.context.target, launch.workgroup.map(u32::from));
        let mut resources = descriptor.resources(target, sgprs, size.iter().product());
        resources.lds_bytes = resources.lds_bytes.max(launch.lds_bytes);
        let occupancy = target.occupancy(&resources);
        Self {
            process: std::process::id(),
            number,
            grid: launch.workgroups(),
            block: launch.workgroup,
            lds_per_workgroup: resources.lds_bytes,
            scratch_per_lane: shape.scratch_bytes,
            occupancy: Occupancy {
                waves_per_simd: occupancy.waves_per_simd,
                max_waves_per_simd: target.max_waves_per_simd(),
                limited_by: occupancy.limit.name().into(),
                resident_workgroups: info.residency,
            },
        }
    }
}
