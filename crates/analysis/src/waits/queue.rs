//! The queues that operations pass through.

use wavesmith_isa::{Generation, Target};

use super::Counter;
use crate::{Class, Step};

/// Operations that share a counter and, mostly, finish in the order of their issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Queue {
    Load,
    Store,
    Sample,
    Bvh,
    Lds,
    /// gfx9's generic accesses overtake others on both of their counters.
    FlatMemory,
    FlatLds,
    Gds,
    Scalar,
    Export,
    Tensor,
    AsyncLoad,
    AsyncStore,
    VectorTranslation,
    ScalarTranslation,
    CorePipe,
    DoublePipe,
    TransPipe,
    MatrixPipe,
    LdsSources,
    TextureSources,
}

/// How a queue's counter relates to its operations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    /// They finish in order, and a full counter stalls issue.
    Stalling,
    /// They finish in order, and the counter saturates.
    Saturating,
    /// Only a count of zero says anything.
    None,
}

impl Queue {
    pub const COUNT: usize = Self::TextureSources as usize + 1;

    /// The queues in which memory instructions finish, which are the first.
    pub const OF_MEMORY: [Self; Self::AsyncStore as usize + 1] = {
        use Queue::*;
        [
            Load, Store, Sample, Bvh, Lds, FlatMemory, FlatLds, Gds, Scalar, Export, Tensor,
            AsyncLoad, AsyncStore,
        ]
    };

    /// The queues that an instruction of unknown kind may enter.
    pub const OF_UNKNOWN: [Self; 5] =
        [Self::Load, Self::Sample, Self::Bvh, Self::Lds, Self::Scalar];

    fn row(self) -> (Counter, Order) {
        use Queue::*;
        match self {
            Load => (Counter::Load, Order::Stalling),
            Store => (Counter::Store, Order::Stalling),
            Sample => (Counter::Sample, Order::Stalling),
            Bvh => (Counter::Bvh, Order::Stalling),
            Lds => (Counter::Ds, Order::Stalling),
            FlatMemory => (Counter::Load, Order::None),
            FlatLds | Gds => (Counter::Ds, Order::None),
            Scalar => (Counter::Km, Order::None),
            Export => (Counter::Export, Order::Stalling),
            Tensor => (Counter::Tensor, Order::Stalling),
            AsyncLoad | AsyncStore => (Counter::Async, Order::Stalling),
            VectorTranslation => (Counter::X, Order::Saturating),
            ScalarTranslation => (Counter::X, Order::None),
            CorePipe | DoublePipe | TransPipe | MatrixPipe => (Counter::VaVdst, Order::Saturating),
            LdsSources | TextureSources => (Counter::VmVsrc, Order::Saturating),
        }
    }

    pub fn counter(self, target: Target) -> Counter {
        self.row().0.on(target)
    }

    pub fn order(self) -> Order {
        self.row().1
    }

    /// The queues that say when a memory instruction has finished.
    pub fn of(step: &Step, target: Target) -> [Option<Self>; 2] {
        let generation = target.generation();
        let returns = || step.uses.iter().any(|it| it.writes);
        let only = |queue| [Some(queue), None];
        if step.is(Class::PREFETCH) {
            [None, None]
        } else if step.is(Class::TENSOR) {
            only(Self::Tensor)
        } else if step.is(Class::ASYNC) {
            only(if step.is(Class::LOAD) { Self::AsyncLoad } else { Self::AsyncStore })
        } else if step.is(Class::LDS) {
            only(if step.is(Class::GDS) { Self::Gds } else { Self::Lds })
        } else if step.is(Class::SMEM | Class::MESSAGE) || step.is(Class::BARRIER) && returns() {
            only(Self::Scalar)
        } else if step.is(Class::EXPORT) {
            only(Self::Export)
        } else if !step.is(Class::VMEM) || step.is(Class::INVALIDATE) && step.is(Class::BUFFER) {
            [None, None]
        } else if generation == Generation::Gfx9 && step.is(Class::FLAT) {
            [Some(Self::FlatMemory), Some(Self::FlatLds)]
        } else {
            let is_store = step.is(Class::STORE | Class::WRITE_BACK) && !returns();
            let queue = match generation {
                Generation::Gfx9 => Self::Load,
                _ if is_store => Self::Store,
                Generation::Gfx10 | Generation::Gfx11 => Self::Load,
                _ if step.is(Class::SAMPLE) => Self::Sample,
                _ if step.is(Class::BVH) => Self::Bvh,
                _ => Self::Load,
            };
            [Some(queue), step.is(Class::FLAT).then_some(Self::Lds)]
        }
    }

    /// The pipe of a vector ALU instruction.
    pub fn pipe(step: &Step) -> Self {
        if step.is(Class::XDL | Class::DOT) {
            Self::MatrixPipe
        } else if step.is(Class::TRANS) {
            Self::TransPipe
        } else if step.is(Class::DOUBLE) {
            Self::DoublePipe
        } else {
            Self::CorePipe
        }
    }
}
