//! Lets observers add IR to each basic block, before its registers are promoted.
//!
//! What they add is optimised with the guest's own code. Besides [hooks](crate::ir::Hook), they may
//! compute anything, and keep values in [shadow registers](Reg::shadow).

use wavesmith_isa::Instruction;

use super::Entry;
use super::discover::{End, Node};
use crate::Reg;
use crate::ir::{Builder, Draft, Stop, Value};

/// Adds an observer's IR to code as it is translated.
pub trait Instrument: Send + Sync {
    /// Sees each block of each region whose [`Entry::hooks`] are not zero, after the instruments
    /// before it. Some blocks lie past the region's exits, and never run in this form.
    fn instrument(&self, _block: &mut GuestBlock<'_>) {}
}

/// One guest instruction and its IR.
#[derive(Clone)]
pub struct Lifted {
    /// Its address.
    pub pc: u64,
    /// The instruction, with its register banks applied.
    pub instruction: Instruction,
    /// The active lanes in front of it, as a mask.
    pub exec: Value,
    /// The active lanes after it.
    pub exec_after: Value,
    /// Its IR, with what earlier instruments have added.
    pub body: Vec<Value>,
    /// The registers that it writes, each with its new contents in all lanes.
    pub writes: Vec<(Reg, Value)>,
}

/// How a block ends.
#[derive(Clone, Copy)]
pub enum Ending {
    /// It goes on at a known place.
    Goto,
    /// It branches on this uniform condition.
    Branch(Value),
    /// It leaves the translation, for this address.
    Leave(Stop, Value),
}

/// Straight-line guest code. Its `Get`s read the registers as they are when it starts.
///
/// The same instruction can be part of different blocks, in different regions.
pub struct GuestBlock<'a> {
    /// The builder that holds its values.
    pub builder: &'a Builder,
    /// Its region.
    pub entry: &'a Entry,
    /// Its instructions, without a last one that can only fault.
    pub instructions: Vec<Lifted>,
    /// How it ends.
    pub ending: Ending,
}

impl GuestBlock<'_> {
    /// Gives each instruction, with its index, a new body: what `each` makes with the builder. That
    /// must include the old body, in order, through [`Builder::keep`].
    ///
    /// [`Builder::get`] and [`Builder::set`] are for shadow registers only.
    pub fn rewrite(&mut self, mut each: impl FnMut(usize, &Lifted)) {
        for (index, lifted) in self.instructions.iter_mut().enumerate() {
            self.builder.set_pc(lifted.pc);
            each(index, lifted);
            lifted.body = std::mem::take(&mut self.builder.draft.borrow_mut().body);
        }
        let registers = self.builder.draft.take().registers;
        self.builder.draft.replace(Draft::with_registers(registers));
    }
}

pub(super) fn apply(
    builder: &Builder,
    entry: &Entry,
    node: &mut Node,
    instruments: &[&dyn Instrument],
) {
    let (lifted, body) = (std::mem::take(&mut node.lifted), std::mem::take(&mut node.body));
    node.body = rewrite(builder, (entry, node), lifted, body, instruments);
    node.sets.extend(builder.draft.take().registers);
    node.sets.sort_unstable();
}

/// What the instruments make of a node's `body`, which starts with those of its `instructions`.
pub(super) fn rewrite(
    builder: &Builder,
    (entry, node): (&Entry, &Node),
    instructions: Vec<Lifted>,
    mut body: Vec<Value>,
    instruments: &[&dyn Instrument],
) -> Vec<Value> {
    let rest = body.split_off(instructions.iter().map(|it| it.body.len()).sum());
    let ending = match node.end {
        End::Goto => Ending::Goto,
        End::Branch(condition) => Ending::Branch(condition),
        End::Leave { stop, pc, .. } => Ending::Leave(stop, pc),
    };
    let mut block = GuestBlock { builder, entry, instructions, ending };
    if !block.instructions.is_empty() {
        instruments.iter().for_each(|it| it.instrument(&mut block));
    }
    block.instructions.into_iter().flat_map(|it| it.body).chain(rest).collect()
}
