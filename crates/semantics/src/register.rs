//! A wave's registers, numbered the same way on every target.

use std::fmt;

use crate::ir::Type;

/// One 32-bit register: a scalar one, or one per lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u16);

impl Reg {
    /// How many scalar registers a wave has, the special ones and the shadows included.
    pub const SCALARS: usize = 2 * Self::OWN_SCALARS;
    /// How many of those are not shadows.
    pub const OWN_SCALARS: usize = 144;
    /// The most vector registers that a wave has on any target.
    pub const MAX_VECTORS: usize = 1024;

    /// The low half of VCC.
    pub const VCC: Reg = Reg(106);
    /// M0.
    pub const M0: Reg = Reg(124);
    /// The low half of EXEC.
    pub const EXEC: Reg = Reg(126);
    /// The scalar condition code, the only register of type [`Type::Bool`].
    pub const SCC: Reg = Reg(128);
    /// A workgroup's place in its cluster, and from bit 12 on the cluster's sizes. The last rank in
    /// the cluster starts at bit 24.
    pub const CLUSTER_INFO: Reg = Reg::ttmp(6);
    /// The low half of FLAT_SCRATCH.
    pub const FLAT_SCRATCH: Reg = Reg(130);
    /// The low half of XNACK_MASK.
    pub const XNACK_MASK: Reg = Reg(132);

    /// All ones from a wave's signal of its workgroup's barrier to its wait there, else zero.
    pub const SIGNALLED: Reg = Reg(134);
    /// Not zero in a workgroup's only wave, for which barriers do nothing.
    pub const ALONE: Reg = Reg(135);

    /// The first of seven registers that say how far a tensor transfer has come.
    pub const TRANSFER: Reg = Reg(136);

    /// The wave's last [`Request`](crate::Request).
    pub const REQUEST: Reg = Reg(143);

    /// SGPR `index`, below 106.
    #[inline]
    pub const fn sgpr(index: usize) -> Reg {
        assert!(index < Self::VCC.0 as usize);
        Reg(index as u16)
    }

    /// Trap temporary `index`, below 16.
    #[inline]
    pub const fn ttmp(index: usize) -> Reg {
        assert!(index < 16);
        Reg(108 + index as u16)
    }

    /// Vector register `index`. Accumulator registers follow the ordinary ones.
    #[inline]
    pub const fn vgpr(index: usize) -> Reg {
        assert!(index < Self::MAX_VECTORS);
        Reg((Self::SCALARS + index) as u16)
    }

    /// The register `count` places after this one.
    #[inline]
    pub const fn plus(self, count: usize) -> Reg {
        Reg(self.0 + count as u16)
    }

    /// An observer's register beside this one, in a wave that has `vectors` vector registers. It
    /// holds a dword, even for SCC. There are none for the last of more than 512 vector registers.
    #[inline]
    pub fn shadow(self, vectors: u16) -> Option<Reg> {
        let shadow = self.plus(if self.is_vector() { vectors.into() } else { Self::OWN_SCALARS });
        (shadow.index() < Self::SCALARS + Self::MAX_VECTORS).then_some(shadow)
    }

    /// The place of this register among all: scalars first, then vectors.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// The number of a vector register, or `None` for a scalar one.
    #[inline]
    pub const fn vector_index(self) -> Option<usize> {
        self.index().checked_sub(Self::SCALARS)
    }

    /// Whether the register has a value per lane.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.vector_index().is_some()
    }

    /// The type of its contents.
    pub fn ty(self) -> Type {
        if self == Self::SCC { Type::Bool } else { Type::I32 }
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vector_index() {
            Some(index) => write!(f, "v{index}"),
            None if *self == Self::SCC => f.write_str("scc"),
            None => write!(f, "s{}", self.0),
        }
    }
}

const WORDS: usize = (Reg::SCALARS + Reg::MAX_VECTORS).div_ceil(64);

/// A set of registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct RegSet([u64; WORDS]);

impl RegSet {
    pub const EMPTY: RegSet = RegSet([0; WORDS]);
    pub const ALL: RegSet = RegSet([u64::MAX; WORDS]);

    /// The registers that hold EXEC in a wave of so many lanes.
    pub fn exec(lanes: usize) -> RegSet {
        let mut set = RegSet::EMPTY;
        (0..lanes / 32).for_each(|half| set.set(Reg::EXEC.plus(half), true));
        set
    }

    pub fn contains(&self, reg: Reg) -> bool {
        self.0[reg.index() / 64] >> (reg.index() % 64) & 1 != 0
    }

    pub fn set(&mut self, reg: Reg, member: bool) {
        let (word, bit) = (&mut self.0[reg.index() / 64], reg.index() % 64);
        *word = *word & !(1 << bit) | u64::from(member) << bit;
    }

    pub fn union(mut self, other: &RegSet) -> RegSet {
        self.0.iter_mut().zip(other.0).for_each(|(mine, theirs)| *mine |= theirs);
        self
    }

    pub fn intersection(mut self, other: &RegSet) -> RegSet {
        self.0.iter_mut().zip(other.0).for_each(|(mine, theirs)| *mine &= theirs);
        self
    }

    /// The members, in ascending order.
    pub fn iter(self) -> impl Iterator<Item = Reg> {
        self.0.into_iter().enumerate().flat_map(|(word, bits)| {
            crate::set_bits(bits).map(move |bit| Reg((word * 64 + bit) as u16))
        })
    }
}
