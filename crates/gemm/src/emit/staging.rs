//! Data on its way through registers: loads, transposition and writes to LDS.

use super::addresses::{Address, LdsAddresses, LdsBuffer, TileAddresses};
use super::builder::{Code, Regs, emit, scalar};
use super::window::Window;
use crate::plan::copy::Block;
use crate::plan::tile::Transfer;

/// Loads transfers into `to`, in units of at most `unit` bytes. Units of less than a dword are
/// loaded one by one and then packed, so the transfers that share a dword have to come in order.
pub fn load(
    code: &mut Code,
    window: Window,
    addresses: &TileAddresses,
    transfers: &[Transfer],
    to: Regs,
    unit: u32,
) {
    /// More of them overlap more latency.
    const MAX_TEMPORARIES: usize = 12;
    let units = transfers.iter().flat_map(|transfer| {
        let (Address { register, offset }, bytes) =
            (addresses.find(transfer), unit.min(transfer.bytes));
        let starts = (0..transfer.bytes).step_by(bytes as usize);
        starts.map(move |start| {
            (Address { register, offset: offset + start }, transfer.at + start, bytes)
        })
    });
    let room = (code.vgprs.free() as usize).clamp(3, MAX_TEMPORARIES);
    let mut units = units.peekable();
    while units.peek().is_some() {
        code.scope(|code| {
            let mut upper_parts = Vec::new();
            while let Some((address, at, bytes)) = units.next_if(|_| upper_parts.len() < room) {
                let (home, shift) = (to.bytes(at, bytes), at % 4 * 8);
                let register = if shift == 0 { home } else { code.vgprs(1) };
                window.load(code, register, address, bytes);
                upper_parts.extend((shift != 0).then_some((home, register, shift)));
            }
            for (home, register, shift) in upper_parts {
                emit!(code, "v_lshl_or_b32", home, register, shift, home);
            }
        });
    }
}

/// Writes blocks to LDS, and transposes those that have several lines.
pub struct Writer {
    bits: u32,
    /// Room for the rows that are made together, and then for two more registers.
    rows: Regs,
    /// Selectors for `v_perm_b32`: the low and the high halves of both sources, then their bytes
    /// interleaved.
    selectors: Vec<Regs>,
}

impl Writer {
    /// Prepares for blocks like `block`, of elements of so many bits.
    pub fn new(code: &mut Code, block: &Block, bits: u32) -> Self {
        const SELECTORS: [u32; 4] = [0x0504_0100, 0x0706_0302, 0x0501_0400, 0x0703_0602];
        let row_dwords = (block.loads.len() as u32 * bits / 32).next_power_of_two();
        let (selectors, dwords) = match bits {
            _ if block.loads.len() == 1 => (0, 0),
            16 => (2, 2 * row_dwords),
            8 => (4, 4 * row_dwords + 2),
            _ => (0, row_dwords + 1),
        };
        let selectors = SELECTORS[..selectors].iter().map(|&it| scalar!(code, "s_mov_b32", it));
        Self { bits, selectors: selectors.collect(), rows: code.vgprs(dwords) }
    }

    pub fn write(
        &self,
        code: &mut Code,
        addresses: &LdsAddresses,
        buffer: &LdsBuffer,
        block: &Block,
        loaded: Regs,
    ) {
        let lines: Vec<_> = block.loads.iter().map(|it| loaded.bytes(it.at, it.bytes)).collect();
        let together = if self.bits < 8 { 1 } else { 32 / self.bits.min(32) };
        let row_dwords = (lines.len() as u32 * self.bits / 32).next_power_of_two();
        let row = |row: u32| self.rows.slice(row % together * row_dwords, row_dwords);
        for (number, writes) in (0u32..).zip(&block.writes) {
            match self.bits {
                _ if lines.len() == 1 || !number.is_multiple_of(together) => {}
                8 | 16 => self.permute(code, &lines, number / together, &row),
                _ => self.gather(code, &lines, number, row(0)),
            }
            let from = if lines.len() == 1 { loaded } else { row(number) };
            writes.iter().for_each(|write| addresses.write(code, buffer, write, from));
        }
    }

    /// Makes the rows that one dword of each line holds.
    fn permute(&self, code: &mut Code, lines: &[Regs], dword: u32, row: &dyn Fn(u32) -> Regs) {
        let pick = |code: &mut Code, result: Regs, [low, high]: [Regs; 2], selector: u32| {
            emit!(code, "v_perm_b32", result, high, low, self.selectors[selector as usize])
        };
        for (at, lines) in (0..).zip(lines.chunks(32 / self.bits as usize)) {
            let pair = |first: usize| [lines[first].at(dword), lines[first + 1].at(dword)];
            for half in 0..2 {
                if self.bits == 16 {
                    pick(code, row(half).at(at), pair(0), half);
                    continue;
                }
                let spare = |index: usize| self.rows.at(self.rows.count - 1 - index as u32);
                let mixed = [0, 1].map(|index| pick(code, spare(index), pair(2 * index), 2 + half));
                for quarter in 0..2 {
                    pick(code, row(2 * half + quarter).at(at), mixed, quarter);
                }
            }
        }
    }

    /// Makes one row, field by field. Six-bit elements straddle registers.
    fn gather(&self, code: &mut Code, lines: &[Regs], number: u32, row: Regs) {
        let spare = self.rows.at(self.rows.count - 1);
        for (k, line) in (0..).zip(lines) {
            let mut done = 0;
            while done < self.bits {
                let (from, to) = (number * self.bits + done, k * self.bits + done);
                let width = (self.bits - done).min(32 - from % 32).min(32 - to % 32);
                let home = row.at(to / 32);
                let field = if to.is_multiple_of(32) { home } else { spare };
                emit!(code, "v_bfe_u32", field, line.at(from / 32), from % 32, width);
                if field != home {
                    emit!(code, "v_lshl_or_b32", home, field, to % 32, home);
                }
                done += width;
            }
        }
    }
}
