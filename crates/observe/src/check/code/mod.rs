//! What the checker adds to each block of code.

mod path;
mod sites;
mod twins;

use std::sync::Arc;

pub use path::{Automata, State};
pub use twins::give_garbage;
use wavesmith_analysis::waits::Backlog;
use wavesmith_analysis::{Class, Step};
use wavesmith_isa::{Field, Role};
use wavesmith_semantics::ir::{Builder, Expr, Hook, HookCall, Op};
use wavesmith_semantics::region::{Ending, GuestBlock, Lifted};

use self::path::Block;
use self::sites::Sites;
use self::twins::Twins;
use super::group::Group;
use super::memory::model::{Scope, scope_of};
use super::undefined::Use;

/// A guest instruction, as the rules see it.
struct Summary {
    step: Arc<Step>,
    /// What its block has issued and waited for in front of it, and then with it.
    before: Backlog,
    after: Backlog,
    receipts: [wavesmith_analysis::waits::Receipt; 2],
}

pub fn instrument(block: &mut GuestBlock<'_>, automata: &Automata) {
    let (b, context, ending) = (block.builder, block.entry.context, block.ending);
    let mut backlog = Backlog::UNKNOWN;
    let mut placed = Vec::new();
    let summarise = |lifted: &Lifted| {
        let (step, before) = (Arc::new(Step::new(lifted.instruction)), backlog);
        // A tensor instruction is issued once, and then branches to itself for each piece.
        let is_piece = step.is(Class::TENSOR)
            && lifted.body.iter().any(|&value| matches!(b.function()[value].op, Op::Load(_)));
        let receipts = if is_piece {
            before.latest(&step, context.target)
        } else {
            placed.push((lifted.pc, step.clone()));
            backlog.pass(&step, context.target)
        };
        Summary { step, before, after: backlog, receipts: receipts.unwrap_or_default() }
    };
    let summaries: Vec<_> = block.instructions.iter().map(summarise).collect();
    let last = block.instructions.len() - 1;
    let barrier =
        Some(block.instructions[last].pc).filter(|_| is_barrier_wait(&summaries[last].step));
    let mut start = Some(Block::new(automata.of(&context), placed, backlog, barrier));

    let mut twins = Twins::new(b, &context);
    let mut sites = Sites::plan(block, &summaries);
    block.rewrite(|index, lifted| {
        start.take().into_iter().for_each(|start| _ = b.hook(b.bool(true), start, &[], &[], 0));
        if let Some(fence) = Fence::of(&summaries[index]) {
            b.hook(b.bool(true), fence, &[], &[], 0);
        }
        for &value in &lifted.body {
            sites.watch(value, lifted, &mut twins);
            b.keep(value);
            twins.follow(value, &summaries[index].step);
        }
        let lanes = twins.commit(lifted);
        Use::Branch.forbid(b, lifted.pc, lanes);
        if index == last {
            if let Ending::Branch(value) | Ending::Leave(_, value) = ending {
                Use::Branch.forbid(b, lifted.pc, twins.is_undefined(value));
            }
            twins.finish();
        }
    });
}

/// The barrier that an instruction names, if that is a constant. The workgroup's is -1.
fn barrier_of(step: &Step) -> Option<i16> {
    let instruction = step.instruction.as_ref()?;
    match instruction.operand(Role::Src0) {
        Some(operand) => operand.constant_bits().map(|number| number as i16),
        None if step.name() == "s_barrier" => Some(WORKGROUP),
        None => instruction.field(Field::Simm16).map(|number| number as i16),
    }
}

const WORKGROUP: i16 = -1;

fn is_barrier_wait(step: &Step) -> bool {
    matches!(step.name(), "s_barrier" | "s_barrier_wait") && barrier_of(step) == Some(WORKGROUP)
}

/// An instruction that orders accesses and is none itself.
enum Fence {
    /// A signal of the workgroup's barrier, apart from its wait.
    Signal(Backlog),
    /// A signal of a barrier among some waves, or some workgroups.
    Meet(Backlog),
    WriteBack(Backlog, wavesmith_analysis::waits::Receipt),
    Invalidate,
}

impl Fence {
    fn of(Summary { step, before, receipts, .. }: &Summary) -> Option<Self> {
        if step.is(Class::SIGNAL) && step.name() != "s_barrier" {
            let is_workgroups = barrier_of(step) == Some(WORKGROUP);
            return Some(if is_workgroups { Self::Signal(*before) } else { Self::Meet(*before) });
        }
        if !step.is(Class::WRITE_BACK | Class::INVALIDATE) || scope_of(step) != Scope::Device {
            return None;
        }
        Some(if step.is(Class::INVALIDATE) {
            Self::Invalidate
        } else {
            Self::WriteBack(*before, receipts[1])
        })
    }
}

impl Hook for Fence {
    fn run(&self, call: HookCall<'_>) {
        let (group, wave) = (call.attachments.get::<Group>(), call.wave);
        match self {
            Self::Signal(stretch) => group.signal(wave, stretch),
            Self::Meet(stretch) => group.meet(wave, stretch),
            Self::WriteBack(stretch, receipt) => group.write_back(wave, stretch, *receipt),
            Self::Invalidate => group.waves[wave].order.invalidate(),
        }
    }
}

/// The lanes of a mask as 64 bits.
fn bits(mask: Expr<'_>) -> Expr<'_> {
    mask.to_bits().zero_extend()
}

impl Use {
    /// Reports the instruction at `pc` if `condition`, a mask or a uniform one, holds anywhere.
    fn forbid(self, b: &Builder, pc: u64, condition: Expr<'_>) {
        if condition.constant() != Some(0) {
            let lanes = if condition.is_varying() { bits(condition) } else { b.u64(0) };
            b.hook(condition.any(), Misuse(self, pc), &[lanes], &[], 0);
        }
    }
}

struct Misuse(Use, u64);

impl Hook for Misuse {
    fn run(&self, call: HookCall<'_>) {
        call.attachments.get::<Group>().report_undefined(
            self.0,
            self.1,
            call.wave,
            call.scalars[0],
        );
    }
}
