//! The fields of [`Mode`].
//!
//! Relative register addressing needs M0 at translation time. The upper dword then *pins* it: bit
//! 63 is set, and bits 32 to 62 hold the low bits of M0. A wave that waits at a GWS barrier pins
//! the barrier's phase in the same way. During a tensor transfer, bit 62 alone is set above the low
//! bits of the instruction's address. With both bits clear, it follows a hazard of gfx1250's A0.

use wavesmith_isa::{Feature, Generation, Target};

use crate::Mode;
use crate::ir::Expr;

const PINNED: u64 = 1 << 63;
const IN_TRANSFER: u64 = 1 << 62;

impl Mode {
    pub(super) const DX10_CLAMP: u64 = 1 << 8;
    pub(super) const IEEE: u64 = 1 << 9;
    pub(super) const FP16_OVERFLOW: u64 = 1 << 23;
    /// On gfx9, vector instructions add M0 to their register numbers.
    pub(super) const GPR_INDEXING: u64 = 1 << 27;
    /// On gfx9, vector instructions are skipped.
    pub(super) const SKIP_VECTORS: u64 = 1 << 28;
    /// Where gfx1250 keeps the banks of the destination and three sources, two bits each.
    pub(super) const VGPR_BANKS_OFFSET: u32 = 12;
    /// Where gfx9 counts the forks that are still to be joined, in three bits.
    const FORK_DEPTH_OFFSET: u32 = 29;

    pub(super) fn has(self, bit: u64) -> bool {
        self.0 & bit != 0
    }

    /// The VGPR banks in the order of `s_set_vgpr_msb`, which has the destination last.
    pub(crate) fn vgpr_banks(self, target: Target) -> u8 {
        let banks = (self.0 >> Self::VGPR_BANKS_OFFSET) as u8;
        if target.has(Feature::VgprBanks) { banks.rotate_right(2) } else { 0 }
    }

    pub(super) fn indexes_vgprs(self, target: Target) -> bool {
        self.has(Self::GPR_INDEXING) && target.generation() == Generation::Gfx9
    }

    pub(super) fn skips_vectors(self, target: Target) -> bool {
        self.has(Self::SKIP_VECTORS) && target.generation() == Generation::Gfx9
    }

    pub(super) fn fork_depth(self) -> usize {
        (self.0 >> Self::FORK_DEPTH_OFFSET & 7) as usize
    }

    pub(super) fn with_fork_depth(self, depth: usize) -> Mode {
        Mode(self.0 ^ ((self.fork_depth() ^ depth & 7) as u64) << Self::FORK_DEPTH_OFFSET)
    }

    pub(super) fn pinned_m0(self) -> Option<i32> {
        self.has(PINNED).then_some((self.0 << 1) as i64 >> 33).map(|m0| m0 as i32)
    }

    pub(super) fn unpinned(self) -> Mode {
        Mode(u64::from(self.0 as u32))
    }

    /// This mode while the instruction at `pc` repeats itself.
    pub(super) fn in_transfer(self, pc: u64) -> Mode {
        Mode(self.unpinned().0 | IN_TRANSFER | pc << 34 >> 2)
    }

    pub(super) fn is_in_transfer_at(self, pc: u64) -> bool {
        self == self.in_transfer(pc)
    }

    /// The mode for the instruction at `pc`: a transfer ends when another instruction is reached.
    pub(super) fn at(self, pc: u64) -> Mode {
        let has_ended =
            self.0 & (PINNED | IN_TRANSFER) == IN_TRANSFER && !self.is_in_transfer_at(pc);
        if has_ended { self.unpinned() } else { self }
    }

    /// This mode with `m0` pinned.
    pub(super) fn pinning(self, m0: Expr<'_>) -> Expr<'_> {
        m0.like(self.0).pack(m0 | PINNED >> 32)
    }
}
