//! A whole profile, as its JSON has it. `docs/profile.md` describes the fields.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::Serialize;

use super::notes::Note;
use super::record::{Facts, Launch};
use super::traffic::Traffic;
use super::work::{Arithmetic, Unit};

/// Rises when a field changes its meaning or goes away.
pub const VERSION: u32 = 1;

pub fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// What the selected dispatches of a run did.
#[derive(Serialize)]
pub struct Profile {
    pub(super) version: u32,
    pub(super) command: String,
    /// The busiest first.
    pub(super) kernels: Vec<Kernel>,
    #[serde(skip)]
    pub(super) dispatches: Vec<Dispatch>,
    pub(super) files: Vec<File>,
}

/// The work of an instruction, a line, a dispatch or a kernel.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub wave_instructions: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub vector_instructions: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub active_lanes: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub flops: u64,
    #[serde(flatten)]
    pub traffic: Traffic,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.wave_instructions += other.wave_instructions;
        self.vector_instructions += other.vector_instructions;
        self.active_lanes += other.active_lanes;
        self.flops += other.flops;
        self.traffic += other.traffic;
    }
}

pub fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

#[derive(Serialize)]
pub struct Kernel {
    #[serde(flatten)]
    pub facts: Facts,
    pub dispatches: u64,
    /// Its dispatch with the most instructions.
    pub largest_dispatch: Dispatch,
    pub waves: u64,
    #[serde(flatten)]
    pub counts: Counts,
    pub by_unit: BTreeMap<Unit, u64>,
    pub flops_by_kind: BTreeMap<Arithmetic, u64>,
    pub notes: Vec<Note>,
    pub lines: Vec<Line>,
    pub instructions: Vec<Instruction>,
}

#[derive(Clone, Default, Serialize)]
pub struct Dispatch {
    pub kernel: usize,
    #[serde(flatten)]
    pub launch: Launch,
    pub waves: u64,
    #[serde(flatten)]
    pub counts: Counts,
}

/// A place in [`Profile::files`], and a line there.
pub type Place = (usize, u32);

#[derive(Clone, Serialize)]
pub struct Instruction {
    pub offset: i64,
    pub text: String,
    pub unit: Unit,
    #[serde(skip)]
    pub arithmetic: Option<(Arithmetic, u32)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source: Vec<Place>,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Instruction {
    /// Whether it ever had an effect. A wave goes through short branches even if no lane takes them.
    pub fn was_executed(&self) -> bool {
        0 < if self.unit.is_vector() {
            self.counts.active_lanes
        } else {
            self.counts.wave_instructions
        }
    }
}

/// A source line that has code, with what is inlined there.
#[derive(Default, Serialize)]
pub struct Line {
    pub file: usize,
    pub line: u32,
    /// Of its busiest instruction.
    pub executions: u64,
    pub executed: bool,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Serialize)]
pub struct File {
    pub path: String,
    /// The first and last of each run of lines that have code in some kernel, and ran in none.
    pub never_executed: Vec<[u32; 2]>,
    pub text: Option<String>,
}
