//! Where the elements of matrices lie in a wave's registers.
//!
//! A lane's registers hold *slots* of an element's width, packed from bit 0 of the first on. An
//! input's row of A or column of B picks a lane within a *group* of lanes. Along K, elements fill a
//! *run* of slots in each group in turn.

use wavesmith_isa::Generation;

use super::{Element, Matrix};

/// One of the two factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The left one.
    A,
    /// The right one.
    B,
}

impl Side {
    /// A, then B.
    pub const BOTH: [Side; 2] = [Side::A, Side::B];
}

/// Where something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The lane.
    pub lane: u32,
    /// The slot in that lane.
    pub slot: u32,
}

/// An element of C or D.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coordinates {
    /// The block.
    pub block: u32,
    /// The row.
    pub row: u32,
    /// The column.
    pub column: u32,
}

impl Matrix {
    /// How many elements along K a factor stores.
    pub fn depth(&self, side: Side) -> u32 {
        if self.is_sparse && side == Side::A { self.k / 2 } else { self.k }
    }

    fn groups(&self, side: Side) -> u32 {
        let available = self.lanes / (self.n * self.blocks);
        match self.generation {
            Generation::Gfx11 => 1,
            // A group takes at least a whole register.
            _ => available.min(self.depth(side) * self.inputs[side as usize].bits() / 32),
        }
    }

    fn run(&self, side: Side) -> u32 {
        let (bits, all) = (self.inputs[side as usize].bits(), self.depth(side) / self.groups(side));
        let dense_or_b = !self.is_sparse || side == Side::B;
        let sparse_b = u32::from(self.is_sparse && side == Side::B);
        all.min(match (self.generation, bits) {
            (Generation::Gfx9, 8 | 16) if dense_or_b => 128 / bits,
            (Generation::Gfx12, 16) => 4 << sparse_b,
            (Generation::Gfx1250, 8 | 16) => (128 / bits) << sparse_b,
            _ => 32,
        })
    }

    /// Where a factor has the element at `k` in its row of A or column of B, `line`. In a sparse A,
    /// `k` counts the stored elements. gfx11 wants the same again in each further 16 lanes.
    pub fn input(&self, side: Side, block: u32, line: u32, k: u32) -> Place {
        self.place(side, block, line, k, self.run(side))
    }

    /// How often a wave holds each factor. The rows of D take turns among the copies.
    pub fn copies(&self) -> u32 {
        if self.generation == Generation::Gfx11 { self.lanes / 16 } else { 1 }
    }

    /// As [`Matrix::input`], once A's copies have been merged: a register then holds as many of the
    /// original ones as there were copies.
    pub(super) fn merged_input(&self, side: Side, block: u32, line: u32, k: u32) -> Place {
        let place @ Place { lane, slot } = self.input(side, block, line, k);
        if side == Side::B || self.copies() == 1 {
            return place;
        }
        let per_register = 32 / self.inputs[0].bits();
        let (register, copies) = (slot / per_register, self.copies());
        Place {
            lane: lane + 16 * (register % copies),
            slot: register / copies * per_register + slot % per_register,
        }
    }

    fn place(&self, side: Side, block: u32, line: u32, k: u32, run: u32) -> Place {
        let (groups, span) = (self.groups(side), self.n);
        let mut group = k / run % groups;
        if self.generation == Generation::Gfx12 && groups == 4 && self.inputs[0].bits() < 16 {
            group = swap_low_bits(group);
        }
        // The rows that no lane is left for follow in further registers.
        let earlier_rows = line / span * self.depth(side) / groups;
        Place {
            lane: line % span + span * (block + self.blocks * group),
            slot: earlier_rows + k / (run * groups) * run + k % run,
        }
    }

    /// Where the two bits are that say which of four columns a stored element of a sparse A is in.
    pub fn sparse_index(&self, row: u32, stored: u32) -> Place {
        let run = match self.generation {
            Generation::Gfx1250 => self.indices_per_lane(),
            _ => self.run(Side::A),
        };
        self.place(Side::A, 0, row, stored, run)
    }

    /// How many slots one set of sparse indices has.
    pub fn indices_per_lane(&self) -> u32 {
        self.depth(Side::A) / self.groups(Side::A)
    }

    /// Where the byte is that scales the `index`th block along K of a row of A or column of B.
    /// The instruction can ask for other bytes (MFMA) or the other half of the wave (WMMA).
    pub fn scale(&self, line: u32, index: u32) -> Place {
        match self.generation {
            Generation::Gfx9 => Place { lane: line + self.n * index, slot: 0 },
            _ => Place { lane: line, slot: index },
        }
    }

    /// How many slots of C and D a lane has.
    pub fn output_slots(&self) -> u32 {
        self.blocks * self.m * self.n / self.lanes
    }

    /// The bits of a slot of C or D. gfx11 gives a 16-bit element a whole register.
    pub fn output_bits(&self, element: Element) -> u32 {
        if self.generation == Generation::Gfx11 { 32 } else { element.bits() }
    }

    /// The element of C or D at a place.
    pub fn output(&self, Place { lane, slot }: Place) -> Coordinates {
        let (group, groups) = (lane / self.n, self.lanes / self.n);
        // The rows of all blocks, one block after the other.
        let stacked = match self.generation {
            Generation::Gfx9 if self.result.bits() == 64 && self.blocks > 1 => {
                group % 4 * 4 + group / 4
            }
            Generation::Gfx9 if self.result.bits() != 64 => {
                (slot / 4 * groups + group) * 4 + slot % 4
            }
            Generation::Gfx12 if groups == 4 => swap_low_bits(group) * 4 + slot,
            Generation::Gfx12 | Generation::Gfx1250 => (slot / 8 * groups + group) * 8 + slot % 8,
            _ => slot * groups + group,
        };
        Coordinates { block: stacked / self.m, row: stacked % self.m, column: lane % self.n }
    }
}

fn swap_low_bits(group: u32) -> u32 {
    group >> 1 | (group & 1) << 1
}
