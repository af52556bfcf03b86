//! A finished kernel.

use wavesmith_analysis::waits::Scope;
use wavesmith_analysis::{Class, Platform};
use wavesmith_isa::{Feature, Generation, Resources};
use wavesmith_opt::{Completion, Function, Node, Op};

use crate::emit::builder::{Label, LdsNote, Line};
use crate::emit::{Emitted, main_loop, tail};
use crate::plan::Plan;
use crate::{Argument, LdsInstruction, LdsReport, Options, Section, arguments};

/// A GEMM kernel, for any sizes.
pub struct Kernel {
    pub(crate) plan: Plan,
    arguments: Vec<Argument>,
    /// The tag of an LDS instruction is one more than its place in `notes`.
    pub(crate) function: Function,
    notes: Vec<LdsNote>,
    /// The SGPRs that a wave uses.
    pub sgprs: u32,
    /// Its VGPRs.
    pub vgprs: u32,
    /// Its accumulator registers, on CDNA.
    pub agprs: u32,
}

/// What one tile along K costs a wave that has its SIMD to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MainLoop {
    /// The instructions that it issues.
    pub instructions: u32,
    /// How many of them multiply matrices.
    pub matrix_instructions: u32,
    /// The cycles of the optimiser's estimate. On CDNA, such a cycle is four clocks.
    pub cycles: u64,
    /// The cycles that the LDS banks lose to conflicts.
    pub conflict_cycles: u32,
}

/// A label's name, which is numbered unless it is the only one.
fn label_name(labels: &[&str], Label(number): Label) -> String {
    let name = labels[number];
    match labels.iter().filter(|&&other| other == name).count() {
        1 => format!(".L{name}"),
        _ => format!(".L{name}_{number}"),
    }
}

impl Kernel {
    pub(crate) fn new(plan: Plan, Emitted { lines, labels, sgprs, vgprs, agprs }: Emitted) -> Self {
        let mut function = Function::kernel(&plan.options.name, Platform::new(plan.options.target));
        let mut notes = Vec::new();
        function.nodes.extend(lines.into_iter().map(|line| match line {
            Line::Label(label) => Node::label(&label_name(&labels, label)),
            Line::Comment(text) => Node::comment(&text),
            Line::Statement(statement) => {
                let mut op = match statement.destination {
                    Some(label) => Op::branch(statement.instruction, &label_name(&labels, label)),
                    None => Op::new(statement.instruction),
                };
                op.step.tokens = statement.buffer.into_iter().collect();
                let mut node = Node::op(op);
                if let Some(note) = statement.lds {
                    node.note = Some(note.matrix.to_uppercase().into());
                    notes.push(note);
                    node.tag = notes.len() as u64;
                }
                node
            }
        }));
        // Nothing in memory is shared within a workgroup, so loads may cross barriers.
        let scope = Scope::EVERYTHING - Scope::GLOBAL;
        function.complete(Completion { scope, schedule: false }).expect("the code is whole");
        Self { arguments: arguments::list(&plan), plan, function, notes, sgprs, vgprs, agprs }
    }

    /// Its options, with the choices that the generator has made.
    pub fn options(&self) -> &Options {
        &self.plan.options
    }

    /// Its arguments, in order.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// The name of its matrix instruction.
    pub fn matrix_instruction(&self) -> &'static str {
        self.plan.instruction.mnemonic
    }

    /// The LDS of a workgroup.
    pub fn lds_bytes(&self) -> u32 {
        self.plan.lds_bytes
    }

    /// The length of its instructions.
    pub fn code_bytes(&self) -> u32 {
        self.function.ops().map(|op| op.size() as u32).sum()
    }

    /// The VGPRs and AGPRs as the descriptor counts them.
    pub(crate) fn all_vgprs(&self) -> u32 {
        match self.options().target.has(Feature::UnifiedAccumulators) {
            true => self.vgprs.next_multiple_of(4) + self.agprs,
            false => self.vgprs.max(self.agprs),
        }
    }

    /// How many of its waves a SIMD can hold.
    pub fn waves_per_simd(&self) -> u32 {
        let target = self.options().target;
        let resources = Resources {
            wave_size: target.default_wave_size(),
            vgprs: self.all_vgprs(),
            sgprs: self.sgprs,
            lds_bytes: self.lds_bytes(),
            workgroup_size: self.plan.shape.work_items(),
            uses_wgp: true,
        };
        target.occupancy(&resources).waves_per_simd
    }

    /// The dword that fills the space after the code.
    pub(crate) fn filler(&self) -> u32 {
        let is_gfx9 = self.options().target.generation() == Generation::Gfx9;
        let name = if is_gfx9 { "s_nop" } else { "s_code_end" };
        self.function.platform.control(name, 0).words()[0]
    }

    /// What the optimiser's static check finds: missing waits and hazards. There should be none.
    pub fn complaints(&self) -> Vec<String> {
        self.function.check().into_iter().map(|it| format!("{}: {}", it.rule, it.message)).collect()
    }

    /// Each instruction, with its offset, its section and its model.
    fn instructions(&self) -> impl Iterator<Item = (&Op, u32, Section, Option<&LdsNote>)> {
        let starts = [
            (main_loop::LABELS[0], Section::MainLoop),
            (main_loop::LABELS[1], Section::Tail),
            (tail::LABELS[1], Section::Epilogue),
        ];
        let (mut end, mut section) = (0, Section::Prologue);
        self.function.nodes.iter().filter_map(move |node| {
            let label = node.as_label().and_then(|label| label.strip_prefix(".L"));
            section = starts.iter().find(|it| Some(it.0) == label).map_or(section, |it| it.1);
            let (op, offset) = (node.as_op()?, end);
            end += op.size() as u32;
            Some((op, offset, section, node.tag.checked_sub(1).map(|at| &self.notes[at as usize])))
        })
    }

    /// The addresses and conflicts of every LDS instruction.
    pub fn lds_report(&self) -> LdsReport {
        let instructions = self.instructions().filter_map(|(op, offset, section, note)| {
            let LdsNote { matrix, addresses } = note?;
            Some(LdsInstruction::new(op.instruction()?, matrix, addresses, section, offset))
        });
        LdsReport { instructions: instructions.collect() }
    }

    /// The cost of the main loop.
    pub fn main_loop(&self) -> MainLoop {
        let body = self.instructions().enumerate().filter(|(_, it)| it.2 == Section::MainLoop);
        let (places, body): (Vec<_>, Vec<_>) = body.unzip();
        let estimate = self.function.estimate();
        let trip = estimate.loops.iter().find(|it| it.steps.start == places[0]);
        let conflicts = body.iter().filter_map(|(op, .., note)| {
            Some(
                crate::report::slowest_wave(op.instruction()?, &(*note)?.addresses).conflict_cycles,
            )
        });
        let plan = &self.plan;
        let matrix_instructions =
            plan.groups * plan.steps * plan.shape.repeats[0] * plan.shape.repeats[1];
        let tiles = body.iter().filter(|it| it.0.step.is(Class::MATRIX)).count() as u32
            / matrix_instructions;
        MainLoop {
            instructions: (body.len() as u32).div_ceil(tiles),
            matrix_instructions,
            cycles: trip.expect("it is a loop").cycles.div_ceil(tiles.into()),
            conflict_cycles: conflicts.sum::<u32>().div_ceil(tiles),
        }
    }
}
