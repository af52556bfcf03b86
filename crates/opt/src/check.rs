//! What is wrong with a function, found without running it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use wavesmith_analysis::{Class, Platform, Problem, Repair, Routine, Span, hazards};
use wavesmith_isa::{Feature, Register, RegisterFile, Target};
use wavesmith_object::KernelDescriptor;

use crate::Function;
use crate::text::plain;

const MISSING_WAIT: &str = "missing-wait";
const DESCRIPTOR: &str = "descriptor";
const UNKNOWN_INSTRUCTION: &str = "unknown-instruction";

/// The names of all rules, on any target.
pub fn rule_names() -> BTreeSet<&'static str> {
    hazards::names().chain([MISSING_WAIT, DESCRIPTOR, UNKNOWN_INSTRUCTION]).collect()
}

/// One fault. It names instructions by their index: among the nodes of a [`Function`], or among the
/// steps of a [`Routine`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Complaint {
    /// One of the [`rule_names`].
    pub rule: &'static str,
    /// What is wrong.
    pub message: Cow<'static, str>,
    /// The instruction that is at fault.
    pub node: usize,
    /// The earlier instruction that it depends on.
    pub cause: Option<usize>,
    /// What would put it right, if it stood in front of it.
    pub repair: Option<Repair>,
}

impl Complaint {
    /// The repair, as assembly.
    pub fn needs(&self, platform: Platform) -> Vec<String> {
        self.repair.iter().flat_map(|it| it.instructions(platform)).map(|it| plain(&it)).collect()
    }
}

impl Function {
    /// Its [`complaints`].
    pub fn check(&self) -> Vec<Complaint> {
        let flow = self.flow();
        let mut found = complaints(&flow.routine(), self.descriptor.as_ref());
        for it in &mut found {
            (it.node, it.cause) = (flow.nodes[it.node], it.cause.map(|at| flow.nodes[at]));
        }
        found
    }
}

/// Finds missing waits, hazards, registers beyond the descriptor's, and code that is not
/// understood, which can therefore not be checked.
pub fn complaints(routine: &Routine, descriptor: Option<&KernelDescriptor>) -> Vec<Complaint> {
    let found = routine.check().into_iter().map(|finding| {
        let (rule, message) = match finding.problem {
            Problem::Wait(_) => (
                MISSING_WAIT,
                "a register is used while an earlier instruction may not be done with it",
            ),
            Problem::Hazard(hazard) => (hazard.name, hazard.description),
        };
        let (node, cause, repair) = (finding.at, finding.cause, Some(finding.repair));
        Complaint { rule, message: message.into(), node, cause, repair }
    });
    let mut complaints: Vec<Complaint> = found.collect();
    let mut add = |rule, node, message| {
        complaints.push(Complaint { rule, message, node, cause: None, repair: None })
    };
    let mut allowances = descriptor.map(|it| Allowance::all(routine.platform.target, it));
    let mut unknown = None;
    let reachable = routine.graph.blocks().iter().filter(|block| block.is_reachable);
    for at in reachable.flat_map(|block| block.statements.clone()) {
        unknown = unknown.or(routine.steps[at].is(Class::OPAQUE).then_some(at));
        let Some([vgprs, agprs, sgprs]) = &mut allowances else { continue };
        for it in &routine.steps[at].uses {
            match it.file {
                RegisterFile::Vgpr => vgprs.note(at, it.span),
                RegisterFile::Agpr => agprs.note(at, it.span),
                RegisterFile::Sgpr => sgprs.note(at, it.span),
                _ => {}
            }
        }
    }
    if let Some(at) = unknown {
        let why = "this is not an instruction that we know, so the code around it is unchecked";
        add(UNKNOWN_INSTRUCTION, at, why.into());
    }
    for (at, message) in allowances.iter().flatten().filter_map(Allowance::overrun) {
        add(DESCRIPTOR, at, message.into());
    }
    complaints.sort_by_key(|complaint| complaint.node);
    complaints
}

/// How many registers of a file a descriptor gives, and how far the code goes beyond them.
struct Allowance {
    name: &'static str,
    declared: usize,
    /// The numbers of the file's registers, up to the highest that is declared or used.
    numbers: std::ops::Range<usize>,
    /// The first use of that one, if it is not declared.
    culprit: Option<usize>,
}

impl Allowance {
    fn all(target: Target, descriptor: &KernelDescriptor) -> [Self; 3] {
        let total = descriptor.vgprs(target);
        let (vgprs, agprs) = match descriptor.first_accumulator() {
            first if target.has(Feature::UnifiedAccumulators) => {
                (first.min(total), total.saturating_sub(first))
            }
            _ => (total, total),
        };
        let sgprs = descriptor.sgprs(target).unwrap_or(target.addressable_sgprs());
        let files = [
            (RegisterFile::Vgpr, "VGPRs", vgprs),
            (RegisterFile::Agpr, "AGPRs", agprs),
            (RegisterFile::Sgpr, "SGPRs", sgprs),
        ];
        files.map(|(file, name, declared)| {
            let (first, declared) =
                (Span::of(Register::new(file, 0, 1)).numbers().start, declared as usize);
            Self { name, declared, numbers: first..first + declared, culprit: None }
        })
    }

    fn note(&mut self, at: usize, span: Span) {
        if span.numbers().end > self.numbers.end {
            (self.numbers.end, self.culprit) = (span.numbers().end, Some(at));
        }
    }

    fn overrun(&self) -> Option<(usize, String)> {
        let (at, Self { name, declared, .. }) = (self.culprit?, self);
        let register = format!("{}{}", name[..1].to_ascii_lowercase(), self.numbers.len() - 1);
        Some((
            at,
            format!("{register} is used, but the descriptor declares only {declared} {name}"),
        ))
    }
}
