//! Memory accesses.

use super::ByAddress;

/// The memory that an address refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// The address space. An unmapped address is a fault.
    Global,
    /// The workgroup's LDS. Beyond its end, loads give zero and stores are dropped.
    Lds,
    /// The lane's own scratch. An address beyond its end is a fault.
    Scratch,
    /// Any of the three, chosen for each lane by the [apertures](crate::aperture).
    Flat,
}

/// The constant part of a memory access.
///
/// A lane's address is `base + ((high << 32 | low) << scale) + offset`, with a uniform 64-bit
/// `base`. In LDS and scratch, `high` and `scale` are zero and the sum wraps at 32 bits; so is
/// `base`, unless the code is specialised. Any alignment will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Where the addresses point.
    pub space: Space,
    /// Bytes per lane: 1, 2, 4, 8, 12 or 16; a scalar load may have any number of dwords up to 16.
    pub bytes: u8,
    /// How far each lane's index is shifted.
    pub scale: u8,
    /// Added to each address.
    pub offset: i32,
    /// Whether the access is the wave's, and no lane's.
    pub scalar: bool,
    /// The address of the guest instruction.
    pub pc: u64,
}

impl Access {
    /// How many dwords hold a lane's data.
    pub fn dwords(self) -> usize {
        usize::from(self.bytes).div_ceil(4)
    }
}

/// Gives the new contents of memory from the old contents and two operands.
pub type AtomicFn = fn(old: u64, first: u64, second: u64) -> u64;

/// How an atomic changes memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// Integer addition, which is common enough for code of its own.
    Add,
    /// Anything else.
    Apply(ByAddress<AtomicFn>),
}

impl Atomic {
    /// The new contents of memory. Bits beyond the access's width do not matter.
    #[inline]
    pub fn apply(self, old: u64, first: u64, second: u64) -> u64 {
        match self {
            Atomic::Add => old.wrapping_add(first),
            Atomic::Apply(function) => function.0(old, first, second),
        }
    }
}
