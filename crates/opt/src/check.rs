//! What is wrong with a function, found without running it.

use wavesmith_analysis::{Class, Problem, Span};
use wavesmith_isa::{Feature, Generation, Register, RegisterFile};
use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor::{ACCUM_OFFSET, GRANULATED_SGPR_COUNT};

use crate::text::plain;
use crate::{Flow, Function};

/// One fault. Nodes are named by their index in the function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Complaint {
    /// The rule's name: `missing-wait`, `descriptor`, `unknown-instruction` or that of a hazard.
    pub rule: &'static str,
    /// What is wrong.
    pub message: String,
    /// The instruction that is at fault.
    pub node: usize,
    /// The earlier instruction that it depends on.
    pub cause: Option<usize>,
    /// The instructions that would put it right, if they stood in front of it.
    pub repair: Vec<String>,
}

impl Function {
    /// Finds missing waits, hazards, registers beyond the descriptor's, and code that is not
    /// understood, which can therefore not be checked.
    pub fn check(&self) -> Vec<Complaint> {
        let flow = self.flow();
        let found = flow.routine().check().into_iter().map(|finding| {
            let (rule, message) = match finding.problem {
                Problem::Wait(_) => (
                    "missing-wait",
                    "a register is used while an earlier instruction may not be done with it",
                ),
                Problem::Hazard(hazard) => (hazard.name, hazard.description),
            };
            let (node, cause) = (flow.nodes[finding.at], finding.cause.map(|at| flow.nodes[at]));
            Complaint {
                rule,
                message: message.into(),
                node,
                cause,
                repair: finding.repair.iter().map(plain).collect(),
            }
        });
        let mut complaints: Vec<Complaint> = found.collect();
        let mut add = |rule, at: usize, message| {
            complaints.push(Complaint {
                rule,
                message,
                node: flow.nodes[at],
                cause: None,
                repair: Vec::new(),
            })
        };
        if let Some(at) = (0..flow.steps.len())
            .find(|&at| flow.steps[at].is(Class::OPAQUE) && flow.graph.is_reachable(at))
        {
            add(
                "unknown-instruction",
                at,
                "this is not an instruction that we know, so the code around it is unchecked"
                    .into(),
            );
        }
        for (at, message) in
            self.descriptor.iter().flat_map(|descriptor| self.overruns(&flow, descriptor))
        {
            add("descriptor", at, message);
        }
        complaints.sort_by_key(|complaint| complaint.node);
        complaints
    }

    /// The first use of the highest register of each file, where the descriptor gives too few.
    fn overruns(&self, flow: &Flow, descriptor: &KernelDescriptor) -> Vec<(usize, String)> {
        let target = self.platform.target;
        let total = descriptor.vgprs(target);
        let (vgprs, agprs) = match (descriptor.get(ACCUM_OFFSET) + 1) * 4 {
            first if target.has(Feature::UnifiedAccumulators) => {
                (first.min(total), total.saturating_sub(first))
            }
            _ => (total, total),
        };
        let sgprs = match target.generation() {
            Generation::Gfx9 => (descriptor.get(GRANULATED_SGPR_COUNT) + 1) * 8,
            _ => target.addressable_sgprs(),
        };
        let files = [
            (RegisterFile::Vgpr, 'v', "VGPRs", vgprs),
            (RegisterFile::Agpr, 'a', "AGPRs", agprs),
            (RegisterFile::Sgpr, 's', "SGPRs", sgprs),
        ];
        let overrun = |(file, letter, name, declared): (RegisterFile, char, &str, u32)| {
            let first = Span::of(Register::new(file, 0, 1)).numbers().start;
            let uses = flow
                .steps
                .iter()
                .enumerate()
                .flat_map(|(at, step)| step.uses.iter().map(move |it| (at, it)));
            let beyond = uses.filter(|(at, it)| {
                it.file == file
                    && it.span.numbers().end - first > declared as usize
                    && flow.graph.is_reachable(*at)
            });
            let (at, highest) =
                beyond.min_by_key(|(_, it)| std::cmp::Reverse(it.span.numbers().end))?;
            let index = highest.span.numbers().end - first - 1;
            Some((
                at,
                format!(
                    "{letter}{index} is used, but the descriptor declares only {declared} {name}"
                ),
            ))
        };
        files.into_iter().filter_map(overrun).collect()
    }
}
