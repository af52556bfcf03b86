//! Where an instruction record keeps its bits.

use std::collections::BTreeMap;

use crate::records::{Init, Record};

/// Pairs of a bit of a value and its position in the instruction.
pub type Bits = Vec<(u8, u8)>;

#[derive(Clone, Default)]
pub struct Layout {
    /// The bits that identify the instruction.
    pub mask: u128,
    /// Their values, and the defaults of the others.
    pub bits: u128,
    variables: BTreeMap<String, Bits>,
}

impl Layout {
    pub fn of(record: &Record) -> Self {
        let mut layout = Self::default();
        let size = record["Size"].int() as usize * 8;
        for (position, bit) in (0..).zip(record["Inst"].items().iter().take(size)) {
            match bit {
                Init::Int(value) => layout.fix(position, *value != 0),
                Init::Bit(name, index) => layout.place(name, *index, position),
                _ => {}
            }
        }
        layout
    }

    pub fn fix(&mut self, position: u8, value: bool) {
        self.mask |= 1 << position;
        self.bits |= u128::from(value) << position;
    }

    pub fn place(&mut self, variable: &str, index: u8, position: u8) {
        self.variables.entry(variable.to_owned()).or_default().push((index, position));
    }

    pub fn variable(&self, name: &str) -> Bits {
        self.variables.get(name).cloned().unwrap_or_default()
    }

    pub fn position(&self, variable: &str, index: u8) -> Option<u8> {
        self.variable(variable).iter().find(|bit| bit.0 == index).map(|bit| bit.1)
    }

    /// `count` bits of `variable` from `first` on, as a value of their own.
    pub fn part(&self, variable: &str, first: u8, count: u8) -> Bits {
        (0..count).filter_map(|bit| Some((bit, self.position(variable, first + bit)?))).collect()
    }

    /// Makes `value` what the assembler encodes when told nothing.
    pub fn set_default(&mut self, bits: &Bits, value: u32) {
        for &(index, position) in bits {
            self.bits |= u128::from(value >> index & 1) << position;
        }
    }
}

/// Spells bits as runs of `position+width`, with `<<shift` where that is not zero.
pub fn spell(bits: &Bits) -> String {
    let mut sorted = bits.clone();
    sorted.sort_unstable();
    let runs = sorted.chunk_by(|a, b| (a.0 + 1, a.1 + 1) == *b && b.1 % 32 != 0);
    let runs = runs.map(|run| match run[0] {
        (0, position) => format!("{position}+{}", run.len()),
        (shift, position) => format!("{position}+{}<<{shift}", run.len()),
    });
    runs.collect::<Vec<_>>().join(",")
}
