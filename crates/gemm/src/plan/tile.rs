//! A factor's tile as it lies in memory.

use super::lds::LdsAccess;
use crate::index::Index;

/// A tile of A, B or their scales. A *row* is a row of A or a column of B; a *line* is contiguous.
#[derive(Clone, Copy)]
pub struct Tile {
    pub bits: u32,
    pub rows: u32,
    /// The elements along K.
    pub depth: u32,
    pub is_k_contiguous: bool,
}

impl Tile {
    pub fn lines(self) -> u32 {
        if self.is_k_contiguous { self.rows } else { self.depth }
    }

    pub fn line_bytes(self) -> u32 {
        (if self.is_k_contiguous { self.depth } else { self.rows }) * self.bits / 8
    }

    pub fn bytes(self) -> u32 {
        self.lines() * self.line_bytes()
    }

    /// The transfer of `count` consecutive elements, from `row` and `k` on, to the `slot`th element
    /// of some registers.
    pub fn transfer(self, row: Index, k: Index, count: u32, slot: u32) -> Transfer {
        let (line, element) = if self.is_k_contiguous { (row, k) } else { (k, row) };
        let byte = match self.bits {
            4 => element / 2,
            6 => element / 4 * 3,
            bits => element * (bits / 8),
        };
        Transfer { line, byte, bytes: count * self.bits / 8, at: slot * self.bits / 8 }
    }

    /// A transfer, moved on by some rows and elements along K.
    pub fn moved(self, transfer: &Transfer, rows: u32, k: u32) -> Transfer {
        let (lines, elements) = if self.is_k_contiguous { (rows, k) } else { (k, rows) };
        let (line, byte) = (&transfer.line + lines, &transfer.byte + elements * self.bits / 8);
        Transfer { line, byte, ..*transfer }
    }

    /// A transfer as an access to a dense copy of the tile.
    pub fn dense(self, transfer: &Transfer) -> LdsAccess {
        let offset = &transfer.line * self.line_bytes() + transfer.byte.clone();
        LdsAccess { offset, bytes: transfer.bytes, at: transfer.at, transposing: None }
    }
}

/// Bytes of one line that each work-item moves between a tile and registers.
#[derive(Clone)]
pub struct Transfer {
    pub line: Index,
    pub byte: Index,
    pub bytes: u32,
    /// The place of the first, in bytes from the start of some registers.
    pub at: u32,
}

impl Transfer {
    /// Its pieces of at most `limit` bytes.
    pub fn pieces(&self, limit: u32) -> impl Iterator<Item = Self> {
        (0..self.bytes).step_by(limit as usize).map(move |start| Self {
            line: self.line.clone(),
            byte: &self.byte + start,
            bytes: limit.min(self.bytes - start),
            at: self.at + start,
        })
    }
}
