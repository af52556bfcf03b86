//! The addresses and bank conflicts of a kernel's LDS instructions.

use std::fmt;

use serde::Serialize;
use wavesmith_analysis::{LdsBanks, LdsCost};
use wavesmith_isa::Instruction;

use crate::index::Index;

/// A part of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    /// What comes before the main loop.
    Prologue,
    /// The loop over whole tiles along K.
    MainLoop,
    /// The loop over the rest of K.
    Tail,
    /// The stores of D.
    Epilogue,
}

/// The model of one LDS instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LdsInstruction {
    /// Its name.
    pub mnemonic: &'static str,
    /// `A`, `B` or `D`.
    pub operand: &'static str,
    /// Where it is in the kernel.
    pub section: Section,
    /// Its distance from the kernel's first instruction, in bytes.
    pub offset: u32,
    /// The smallest address of any work-item.
    pub base: u32,
    /// Each work-item's address, less `base`.
    pub addresses: Vec<u32>,
    /// The cycles that the banks take for the slowest wave.
    pub cycles: u32,
    /// How many of those are due to conflicts.
    pub conflict_cycles: u32,
}

/// The cost of an LDS instruction in the workgroup's slowest wave.
pub fn slowest_wave(instruction: &Instruction, addresses: &Index) -> LdsCost {
    let banks = LdsBanks::of(instruction).expect("it reads or writes LDS");
    let (addresses, lanes): (Vec<_>, _) =
        (addresses.values().collect(), instruction.wave_size().lanes());
    addresses
        .chunks(lanes as usize)
        .map(|wave| banks.cost(wave, u64::MAX))
        .max()
        .unwrap_or_default()
}

impl LdsInstruction {
    pub(crate) fn new(
        instruction: &Instruction,
        matrix: &str,
        addresses: &Index,
        section: Section,
        offset: u32,
    ) -> Self {
        let base = addresses.values().min().unwrap_or(0);
        let LdsCost { cycles, conflict_cycles } = slowest_wave(instruction, addresses);
        Self {
            mnemonic: instruction.mnemonic(),
            operand: ["A", "B", "D"]
                .into_iter()
                .find(|it| it.eq_ignore_ascii_case(matrix))
                .unwrap_or("?"),
            section,
            offset,
            base,
            addresses: addresses.values().map(|address| address - base).collect(),
            cycles,
            conflict_cycles,
        }
    }
}

/// Every LDS instruction of a kernel, in order. It prints as a short table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LdsReport {
    /// The instructions.
    pub instructions: Vec<LdsInstruction>,
}

impl fmt::Display for LdsReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows: Vec<(_, [u32; 3])> = Vec::new();
        for it in &self.instructions {
            let key = (it.section, it.operand, it.mnemonic);
            let at = rows.iter().position(|row| row.0 == key).unwrap_or(rows.len());
            rows.extend((at == rows.len()).then_some((key, [0; 3])));
            let [count, cycles, conflicts] = rows[at].1;
            rows[at].1 = [count + 1, cycles + it.cycles, conflicts + it.conflict_cycles];
        }
        rows.sort_by_key(|((section, operand, _), _)| (*section as u8, *operand));
        writeln!(f, "section    operand  instruction         count  cycles  conflict cycles")?;
        for ((section, operand, mnemonic), [count, cycles, conflicts]) in rows {
            let section = ["prologue", "main loop", "tail", "epilogue"][section as usize];
            writeln!(
                f,
                "{section:10} {operand:8} {mnemonic:19} {count:5} {cycles:7} {conflicts:16}"
            )?;
        }
        Ok(())
    }
}
