//! What each target's cache policies say about an access.
//!
//! See "Memory Model" in LLVM's AMDGPUUsage, which gives the code for each atomic and fence.

use wavesmith_analysis::{Class, Step};
use wavesmith_isa::{Field, Generation, Target};
use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor::WGP_MODE;

/// What an access does to its bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    /// An atomic that computes with the old contents.
    Update,
    /// An exchange, or a compare-and-swap. Compilers start their loops with a plain load.
    Swap,
    /// A write that reads may meet at any time: of a flag, or of what another wave has written.
    Echo,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Read, Self::Write, Self::Update, Self::Swap, Self::Echo];

    pub fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::Echo)
    }

    /// Whether the order of the two could matter, if neither is meant to communicate.
    #[inline]
    pub fn clashes_with(self, other: Self) -> bool {
        use Kind::*;
        !matches!((self, other), (Read, Read | Swap | Echo) | (Swap | Echo, Read))
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write | Self::Echo => "write",
            Self::Update | Self::Swap => "atomic update",
        }
    }
}

/// The waves with which an access is atomic, or for which a cache is maintained.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Wave,
    Workgroup,
    Device,
}

/// CDNA 3 and 4, whose dies each have an L2.
fn has_several_l2s(target: Target) -> bool {
    target.generation() == Generation::Gfx9 && target.version() >= (9, 4, 0)
}

pub fn scope_of(step: &Step) -> Scope {
    let Some(instruction) = &step.instruction else { return Scope::Wave };
    let (target, is_atomic) = (instruction.target(), step.is(Class::ATOMIC));
    let maintains = step.is(Class::INVALIDATE | Class::WRITE_BACK);
    let at_least = |scope: Scope| if is_atomic { scope.max(Scope::Workgroup) } else { scope };
    let device_if = |holds| if holds { Scope::Device } else { Scope::Wave };
    if step.is(Class::LDS) {
        at_least(device_if(step.is(Class::GDS)))
    } else if let Some(scope) = instruction.field(Field::Scope) {
        at_least(
            [Scope::Wave, Scope::Workgroup].get(scope as usize).copied().unwrap_or(Scope::Device),
        )
    } else if is_atomic {
        Scope::Device
    } else if has_several_l2s(target) && step.is(Class::VMEM) {
        let near = if instruction.flag(Field::Glc) { Scope::Workgroup } else { Scope::Wave };
        near.max(device_if(instruction.flag(Field::Scc)))
    } else if maintains {
        device_if(step.name() != "buffer_gl0_inv")
    } else {
        device_if(step.is(Class::COHERENT))
    }
}

/// How one kernel's stores reach other waves.
#[derive(Clone, Copy)]
pub struct Model {
    /// Whether an atomic store can be told from a plain one. If not, any store may be a flag.
    pub marks_stores: bool,
    /// Whether plain stores stay in a cache until it is written back.
    pub needs_write_back: bool,
    /// Whether a workgroup spans two caches, so that a barrier orders only finished stores.
    pub barriers_need_waits: bool,
}

impl Model {
    pub fn new(target: Target, descriptor: &KernelDescriptor) -> Self {
        let generation = target.generation();
        let is_rdna = (Generation::Gfx10..=Generation::Gfx12).contains(&generation);
        Self {
            marks_stores: has_several_l2s(target) || generation >= Generation::Gfx12,
            needs_write_back: has_several_l2s(target) || generation == Generation::Gfx1250,
            barriers_need_waits: is_rdna && descriptor.has(WGP_MODE),
        }
    }
}

/// Whether two accesses may both be atomic among the waves of `scope`.
#[inline]
pub fn are_atomic(pair: [(Kind, Scope); 2], scope: Scope, marks_stores: bool) -> bool {
    let [first, second] = pair.map(|it| it.1 >= scope);
    let [first_may, second_may] = pair.map(|it| it.0.is_write() && !marks_stores);
    first && (second || second_may) || second && first_may
}
