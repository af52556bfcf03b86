//! Uninitialised data: what stands for it, and what it must not reach.

use super::group::Group;
use super::report::{Finding, Rule};
use wavesmith_semantics::ir::Space;

/// What sets a twin apart from a dword that is not initialised. On zero it makes a NaN in the
/// common float formats, and it varies with the place so that two such values do not cancel.
pub const fn garbage(place: u64) -> u32 {
    0x7fff_7f01 | (place.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u32
}

/// The part of [`garbage`] for those of a dword's bytes that are among the low four bits.
pub fn garbage_in(bytes: u64, place: u64) -> u32 {
    garbage(place) & ((((bytes as u32 & 15) * 0x20_4081) & 0x0101_0101) * 0xff)
}

/// A bit for each byte of a dword that is not zero.
pub fn nonzero_bytes(dword: u32) -> u64 {
    dword.to_le_bytes().iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(byte != 0))
}

/// What must not depend on uninitialised data.
#[derive(Clone, Copy)]
pub enum Use {
    Address,
    Branch,
    Store,
}

/// A load that brought uninitialised data into registers.
#[derive(Clone, Copy)]
pub struct Origin {
    pub pc: u64,
    pub space: Space,
    /// The lanes that got some.
    pub lanes: u64,
    /// Where the first of them read.
    pub address: u64,
}

/// A wave's latest such loads, oldest first.
#[derive(Default)]
pub struct Origins(Vec<Origin>);

impl Origins {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn add(&mut self, origin: Origin) {
        const KEPT: usize = 8;
        if self.0.len() == KEPT {
            self.0.remove(0);
        }
        self.0.push(origin);
    }
}

impl Group {
    /// Reports uninitialised data in some lanes, or with none in a scalar register.
    #[cold]
    pub fn report_undefined(&self, how: Use, pc: u64, wave: usize, lanes: u64) {
        self.run().report(Rule::Uninitialised, pc, None, || {
            let message = match how {
                Use::Address => "an address depends on uninitialised data",
                Use::Branch => "a branch depends on uninitialised data",
                Use::Store => "uninitialised data is stored to global memory",
            };
            let mut origins = self.waves[wave].origins.0.iter().rev();
            let origin = origins.find(|origin| lanes == 0 || origin.lanes & lanes != 0);
            let shared = origin.map_or(lanes, |origin| origin.lanes & lanes);
            let lane = (shared != 0).then_some(shared.trailing_zeros() as usize);
            let mut finding =
                Finding::new(Rule::Uninitialised, message.into(), self.side(pc, wave, lane));
            let Some(&Origin { pc, space, lanes, address }) = origin else {
                finding.notes.push("it comes from a register that was never written".into());
                return finding;
            };
            let memory = match space {
                Space::Lds => format!("LDS offset {address}"),
                Space::Scratch => format!("scratch offset {address}"),
                _ => {
                    finding.allocation = self.run().describe(address);
                    format!("address {address:#x}")
                }
            };
            let side = self.side(pc, wave, Some(lanes.trailing_zeros() as usize));
            finding.other =
                Some((format!("the latest read of uninitialised memory, at {memory},"), side));
            finding
        });
    }
}
