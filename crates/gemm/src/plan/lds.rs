//! Where a tile's bytes lie in LDS, and the accesses that follow from that.

use std::collections::BTreeMap;
use std::fmt;

use crate::index::{Index, Number};

/// The bytes of 16 six-bit elements, and the room that transposing loads want them to have.
pub const SIX_BIT_CHUNK: u32 = 12;
const SIX_BIT_ROOM: u32 = 16;

/// After every `every` bytes come `bytes` unused ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gaps {
    pub every: u32,
    pub bytes: u32,
}

/// A map from the offsets of a dense tile to those in its LDS buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LdsLayout {
    /// Whether each [`SIX_BIT_CHUNK`] starts on a multiple of 16.
    pub spreads: bool,
    /// Each entry shifts the offset right, masks it, and flips those bits. The bits that are read
    /// lie above all that are flipped, so the swizzle is its own inverse.
    pub swizzle: BTreeMap<u32, u32>,
    pub gaps: Option<Gaps>,
}

impl LdsLayout {
    pub fn place<T: Number>(&self, offset: T) -> T {
        let spread = if self.spreads { offset / SIX_BIT_CHUNK * SIX_BIT_ROOM } else { offset };
        self.pad(self.swizzled(spread))
    }

    pub fn swizzled<T: Number>(&self, offset: T) -> T {
        let flips = self.swizzle.iter().map(|(&shift, &mask)| offset.clone() >> shift & mask);
        flips.fold(offset.clone(), |result, flip| result ^ flip)
    }

    pub fn pad<T: Number>(&self, offset: T) -> T {
        match self.gaps {
            Some(Gaps { every, bytes }) => offset.clone() + offset / every * bytes,
            None => offset,
        }
    }

    /// The size of a buffer for a dense tile of `bytes`. The next buffer starts on the first bank.
    pub fn size(&self, bytes: u32) -> u32 {
        const ALL_BANKS: u32 = 256;
        let spread = if self.spreads { bytes / SIX_BIT_CHUNK * SIX_BIT_ROOM } else { bytes };
        (self.pad(spread.next_multiple_of(ALL_BANKS) - 1) + 1).next_multiple_of(ALL_BANKS)
    }

    /// The size of the pieces that gaps leave whole and aligned.
    pub fn alignment(&self) -> u32 {
        lowest_bit(self.gaps.map_or(0, |gaps| gaps.every | gaps.bytes))
    }

    /// Cuts an access to the dense tile into the widest aligned instructions.
    pub fn split(&self, access: &LdsAccess) -> Vec<LdsAccess> {
        if self.spreads || access.transposing.is_some() {
            return vec![access.clone()];
        }
        // A run of registers has to start at an even one.
        let in_registers = if access.at.is_multiple_of(8) { 0 } else { 4 };
        let alignment = lowest_bit(access.offset.used_bits() | access.bytes | in_registers);
        let bytes = alignment.min(self.alignment());
        let piece = |start| LdsAccess {
            offset: &access.offset + start,
            bytes,
            at: access.at + start,
            transposing: None,
        };
        (0..access.bytes).step_by(bytes as usize).map(piece).collect()
    }

    /// The instructions for some accesses to the dense tile, with their offsets in the buffer.
    pub fn apply(&self, accesses: &[LdsAccess]) -> Vec<LdsAccess> {
        let pieces = accesses.iter().flat_map(|access| self.split(access));
        pieces.map(|piece| LdsAccess { offset: self.place(piece.offset), ..piece }).collect()
    }
}

/// Up to the 16 bytes of the widest instruction.
fn lowest_bit(bits: u32) -> u32 {
    1 << (bits | 16).trailing_zeros()
}

/// Prints the steps that lead from `x`, an offset in the dense tile, to that in LDS.
impl fmt::Display for LdsLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flips = self.swizzle.iter().map(|(shift, mask)| format!("(x >> {shift} & {mask:#x})"));
        let steps = [
            self.spreads.then(|| format!("x = x / {SIX_BIT_CHUNK} * {SIX_BIT_ROOM}")),
            flips.reduce(|all, flip| format!("{all} ^ {flip}")).map(|all| format!("x ^= {all}")),
            self.gaps.map(|Gaps { every, bytes }| format!("x += x / {every} * {bytes}")),
        ];
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        if steps.is_empty() { f.write_str("dense") } else { f.write_str(&steps.join("; ")) }
    }
}

/// Bytes that each work-item moves between LDS and registers.
#[derive(Clone)]
pub struct LdsAccess {
    pub offset: Index,
    pub bytes: u32,
    /// The place of the first, in bytes from the start of some registers.
    pub at: u32,
    /// The operation, for a read that transposes.
    pub transposing: Option<&'static str>,
}

impl LdsAccess {
    /// The same access, to another place in the registers.
    pub fn placed_at(&self, at: u32) -> Self {
        Self { at, ..self.clone() }
    }
}
