//! A dispatch or a copy, and what is known to come before it.

use std::sync::Arc;

use wavesmith_isa::Instruction;
use wavesmith_machine::{Namer, QueueId};

use super::Stack;
use crate::check::memory::shadow::Stamp;
use crate::check::report::Side;

/// A queue's slot, and above it the operation's number in that queue, from 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OperationId(pub u64);

impl OperationId {
    pub const BITS: u32 = 36;
    /// Queues that share a slot count as one, which errs towards order.
    pub const SLOTS: usize = 256;

    pub fn new(slot: usize, number: u32) -> Self {
        Self((u64::from(number) * Self::SLOTS as u64 + slot as u64) % (1 << Self::BITS))
    }

    #[inline]
    pub fn slot(self) -> usize {
        self.0 as usize % Self::SLOTS
    }

    #[inline]
    pub fn number(self) -> u32 {
        (self.0 / Self::SLOTS as u64) as u32
    }
}

/// For each slot, how many of its operations are known to have finished.
#[derive(Clone, Default)]
pub struct Clock(Vec<u32>);

impl Clock {
    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(ours, &theirs)| *ours = theirs.max(*ours));
    }

    pub fn add(&mut self, id: OperationId) {
        self.0.resize(self.0.len().max(id.slot() + 1), 0);
        self.0[id.slot()] = self.0[id.slot()].max(id.number());
    }
}

/// What a dispatch runs.
pub struct Kernel {
    pub namer: Arc<Namer>,
    pub workgroups: [u32; 3],
    pub kernarg: u64,
}

pub struct Operation {
    pub id: OperationId,
    pub queue: QueueId,
    pub kernel: Option<Kernel>,
    /// The address of the kernel's code, or 0.
    pub entry: u64,
    /// The heap's time when it was submitted.
    pub tick: u64,
    /// The calls that submitted it, if they were seen.
    pub stack: Option<Stack>,
    pub clock: Clock,
}

impl Operation {
    /// Whether another is this one, or comes before it.
    #[inline]
    pub fn follows(&self, other: OperationId) -> bool {
        self.clock.0.get(other.slot()).is_some_and(|&count| other.number() <= count)
    }

    /// A workgroup's place in the grid.
    pub fn index_of(&self, [x, y, z]: [u32; 3]) -> u32 {
        let [width, height, _] =
            self.kernel.as_ref().map_or([1; 3], |it| it.workgroups.map(u64::from));
        (((u64::from(z) * height + u64::from(y)) * width + u64::from(x)) % Stamp::WORKGROUPS) as u32
    }

    /// The kernel's arguments that may be pointers, while it runs.
    pub fn pointers(&self) -> Vec<(String, u64)> {
        self.kernel.as_ref().map_or_else(Vec::new, |it| it.namer.pointers(it.kernarg))
    }

    pub fn instruction(&self, pc: u64) -> Option<Instruction> {
        self.kernel.as_ref()?.namer.instruction(pc)
    }

    /// One of its instructions, for a finding.
    pub fn side(&self, pc: u64) -> Side {
        Side {
            kernel: self.kernel.as_ref().map(|it| it.namer.kernel()),
            place: self.kernel.as_ref().map(|it| it.namer.locate(pc)),
            queue: Some(self.queue),
            submitted: self.stack.as_ref().map(Stack::frames).unwrap_or_default(),
            ..Side::default()
        }
    }

    pub fn side_of(&self, stamp: &Stamp) -> Side {
        let side = self.side(self.entry.wrapping_add_signed(stamp.offset().into()));
        let Some(Kernel { workgroups: [width, height, _], .. }) = self.kernel else { return side };
        let index = stamp.workgroup();
        let workgroup = Some([index % width, index / width % height, index / width / height]);
        Side { workgroup, wave: Some(stamp.wave()), ..side }
    }
}
