//! What code runs on, as far as rules care.

use wavesmith_isa::{
    Feature, Field, Generation, Instruction, Kind, SourceModifiers, Target, Template, Value,
    WaveSize,
};

bitflags::bitflags! {
    /// Targets that share their rules and timing.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Family: u16 {
        const VEGA = 1;
        const CDNA1 = 1 << 1;
        const CDNA2 = 1 << 2;
        const CDNA3 = 1 << 3;
        const CDNA4 = 1 << 4;
        const RDNA1 = 1 << 5;
        const RDNA2 = 1 << 6;
        const RDNA3 = 1 << 7;
        const RDNA35 = 1 << 8;
        const RDNA4 = 1 << 9;
        const GFX1250 = 1 << 10;
    }
}

impl Family {
    /// The families from `self` to `last`.
    pub const fn through(self, last: Self) -> Self {
        Self::from_bits_retain(2 * last.bits() - self.bits())
    }

    pub fn of(target: Target) -> Self {
        match (target.generation(), target.version().1) {
            (Generation::Gfx9, 5) => Self::CDNA4,
            (Generation::Gfx9, 4) => Self::CDNA3,
            (Generation::Gfx9, _) if target.has(Feature::UnifiedAccumulators) => Self::CDNA2,
            (Generation::Gfx9, _) if target.has(Feature::Accumulators) => Self::CDNA1,
            (Generation::Gfx9, _) => Self::VEGA,
            (Generation::Gfx10, 1) => Self::RDNA1,
            (Generation::Gfx10, _) => Self::RDNA2,
            (Generation::Gfx11, 0) => Self::RDNA3,
            (Generation::Gfx11, _) => Self::RDNA35,
            (Generation::Gfx12, _) => Self::RDNA4,
            (Generation::Gfx1250, _) => Self::GFX1250,
        }
    }
}

/// A target, and the settings that change its rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    /// The instruction set.
    pub target: Target,
    /// The number of lanes.
    pub wave_size: WaveSize,
    /// Whether memory instructions may be replayed after a page fault.
    pub xnack: bool,
}

impl Platform {
    /// A target with its usual wave size, for code that runs with XNACK on or off.
    pub fn new(target: Target) -> Self {
        Self { target, wave_size: target.default_wave_size(), xnack: target.has(Feature::Xnack) }
    }

    /// The first form of `mnemonic` that takes these operands. `immediate` is its
    /// [`Field::Simm16`], if it has one.
    pub fn build(self, mnemonic: &str, operands: &[Value], immediate: u16) -> Option<Instruction> {
        Template::named(self.target, mnemonic).find_map(|template| {
            let mut instruction = Instruction::new(template, self.target, self.wave_size);
            let mut operands = operands.iter();
            for slot in template.slots() {
                match slot.kind {
                    Kind::Field(Field::Simm16) => instruction.set_field(slot, immediate.into()),
                    Kind::Operand(_) if slot.syntax.is_positional() => {
                        instruction.set_operand(slot, *operands.next()?, SourceModifiers::default())
                    }
                    _ => Ok(()),
                }
                .ok()?;
            }
            operands.next().is_none().then_some(instruction)
        })
    }

    /// An instruction whose only operand, if any, is an immediate.
    ///
    /// # Panics
    ///
    /// If the target has no such instruction.
    pub fn control(self, mnemonic: &str, immediate: u16) -> Instruction {
        self.build(mnemonic, &[], immediate)
            .unwrap_or_else(|| panic!("{} has no {mnemonic}", self.target))
    }
}
