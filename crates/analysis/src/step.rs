//! An instruction, summed up for the rules.

use std::ops::Range;

use smallvec::SmallVec;
use wavesmith_isa::{
    Access, Field, Instruction, Operand, OperandType, Register, RegisterFile, Role, Special,
};

use crate::register_set::{self, bits_of};
use crate::waits::Wait;
use crate::{Class, Statement, Timing};

/// Registers, numbered densely across all files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    start: u16,
    end: u16,
}

impl Span {
    /// How many numbers there are.
    pub const LIMIT: usize = register_set::END;
    /// Every register.
    pub const ALL: Self = Self { start: 0, end: Self::LIMIT as u16 };

    /// The numbers of `register`. Constants such as `null` have none.
    pub fn of(register: Register) -> Self {
        let bits = bits_of(register);
        Self { start: bits.start as u16, end: bits.end.max(bits.start) as u16 }
    }

    /// The numbers of both dwords of a named register.
    pub fn special(special: Special) -> Self {
        Self::of(Register::special(special, 2))
    }

    /// Its numbers.
    #[inline]
    pub fn numbers(self) -> Range<usize> {
        self.start.into()..self.end.into()
    }

    /// Whether the two share a register.
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// Whether these are VGPRs or AGPRs.
    #[inline]
    pub fn is_vector(self) -> bool {
        usize::from(self.start) >= register_set::FIRST_VGPR
    }

    /// A hash that has a bit in common with that of any span that it overlaps.
    #[inline]
    pub(crate) fn signature(self) -> u64 {
        let (first, last) = (u32::from(self.start) / 2, u32::from(self.end.max(1) - 1) / 2);
        (u64::MAX >> (63 - last.saturating_sub(first).min(63))).rotate_left(first)
    }
}

/// One use of some registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    /// The registers.
    pub span: Span,
    /// Their file.
    pub file: RegisterFile,
    /// The operand that names them, unless they are implicit.
    pub role: Option<Role>,
    /// Whether they are read. A destination of which a part survives is.
    pub reads: bool,
    /// Whether they are written.
    pub writes: bool,
    /// Whether they hold a bit for each lane.
    pub is_mask: bool,
}

/// The regions of LDS that an access or a barrier concerns. Disjoint sets are independent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tokens(u64);

impl Tokens {
    /// No annotation, which stands for all of LDS.
    pub const NONE: Self = Self(0);

    /// Whether both may concern the same bytes.
    pub fn overlap(self, other: Self) -> bool {
        self == Self::NONE || other == Self::NONE || self.0 & other.0 != 0
    }

    /// The numbers below 64 that it overlaps.
    pub fn regions(self) -> impl Iterator<Item = usize> {
        (0..64).filter(move |&region| self.overlap(Self(1 << region)))
    }
}

/// Numbers that are equal modulo 64 count as one region.
impl FromIterator<u32> for Tokens {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        Self(numbers.into_iter().fold(0, |bits, number| bits | 1 << (number % 64)))
    }
}

/// An instruction with its classes and the registers that it uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// The instruction, unless it is opaque.
    pub instruction: Option<Instruction>,
    /// Its kinds.
    pub class: Class,
    /// Its registers, implicit ones included.
    pub uses: SmallVec<[Use; 6]>,
    /// The regions of LDS that it concerns.
    pub tokens: Tokens,
    /// What it costs.
    pub timing: Timing,
    /// What it is sure to wait for.
    pub wait: Wait,
    /// The signatures of all its registers, and of those that it writes.
    pub(crate) signature: u64,
    pub(crate) written: u64,
    pub(crate) hazards: crate::hazards::Parts,
}

impl Step {
    /// Sums up an instruction. On gfx1250, give it its VGPR banks first.
    pub fn new(instruction: Instruction) -> Self {
        match instruction.halves() {
            Some([x, y]) => Self::with_operands(instruction, x.operands().chain(y.operands())),
            None => Self::with_operands(instruction, instruction.operands()),
        }
    }

    /// Sums up an instruction as if it had these operands, which need not fit its encoding.
    pub fn with_operands(
        instruction: Instruction,
        operands: impl IntoIterator<Item = Operand>,
    ) -> Self {
        let mut class = Class::of(&instruction);
        let keeps_rest = instruction.keeps_part_of_result();
        let mut uses = SmallVec::<[Use; 6]>::new();
        for Operand { role, value, ty, access, .. } in operands {
            let wavesmith_isa::Value::Register(register) = value else { continue };
            let (file, span) = (register.file, Span::of(register));
            if file == RegisterFile::Special(Special::FlatScratchBase) {
                class |= Class::SCRATCH_BASE;
            }
            let is_partial = span.is_vector() && (keeps_rest || register.half.is_some());
            let (reads, writes) = (access != Access::Write || is_partial, access != Access::Read);
            let is_mask = ty == OperandType::Mask;
            if !span.numbers().is_empty() {
                uses.push(Use { span, file, role: Some(role), reads, writes, is_mask });
            }
        }
        let effects = instruction.effects();
        for (registers, writes) in [(&effects.reads[..], false), (&effects.writes[..], true)] {
            for &register in registers {
                let (file, span) = (register.file, Span::of(register));
                let is_listed =
                    |it: &Use| it.span == span && if writes { it.writes } else { it.reads };
                if matches!(file, RegisterFile::Special(_))
                    && !span.numbers().is_empty()
                    && !uses.iter().any(is_listed)
                {
                    let is_mask = file == RegisterFile::Special(Special::Vcc);
                    uses.push(Use { span, file, role: None, reads: !writes, writes, is_mask });
                }
            }
        }
        let signature = |it: &Use| it.span.signature();
        let may_wait = class.intersects(Class::WAIT | Class::WAIT_ALU)
            || class.contains(Class::VALU | Class::PINNED);
        Self {
            instruction: Some(instruction),
            class,
            signature: uses.iter().fold(0, |bits, it| bits | signature(it)),
            written: uses.iter().filter(|it| it.writes).fold(0, |bits, it| bits | signature(it)),
            hazards: crate::hazards::Parts::of(instruction.target(), class, &uses),
            uses,
            tokens: Tokens::NONE,
            timing: Timing::of(&instruction, class),
            wait: if may_wait { Wait::of(&instruction) } else { Wait::NONE },
        }
    }

    /// Text that is not understood.
    pub fn opaque() -> Self {
        Self {
            instruction: None,
            class: Class::OPAQUE | Class::PINNED,
            uses: SmallVec::new(),
            tokens: Tokens::NONE,
            timing: Timing::default(),
            wait: Wait::NONE,
            signature: u64::MAX,
            written: u64::MAX,
            hazards: Default::default(),
        }
    }

    /// Whether it has any of the classes.
    #[inline]
    pub fn is(&self, class: Class) -> bool {
        self.class.intersects(class)
    }

    /// The name of its operation, or nothing if it is opaque.
    pub fn name(&self) -> &'static str {
        self.instruction.as_ref().map_or("", |instruction| instruction.operation().name())
    }

    /// Its 16-bit immediate, or zero.
    pub fn immediate(&self) -> u16 {
        self.instruction.as_ref().and_then(|it| it.field(Field::Simm16)).unwrap_or(0) as u16
    }

    /// The registers of the operand in `role`.
    pub fn span(&self, role: Role) -> Option<Span> {
        self.uses.iter().find(|it| it.role == Some(role)).map(|it| it.span)
    }

    /// Whether it reads any of the registers.
    pub fn reads(&self, span: Span) -> bool {
        self.uses.iter().any(|it| it.reads && it.span.overlaps(span))
    }

    /// Whether it writes any of the registers.
    pub fn writes(&self, span: Span) -> bool {
        self.uses.iter().any(|it| it.writes && it.span.overlaps(span))
    }

    /// False only if neither writes a register of the other.
    #[inline]
    pub(crate) fn may_clash(&self, other: &Self) -> bool {
        self.written & other.signature | self.signature & other.written != 0
    }

    /// Whether it changes which lanes are active.
    pub fn writes_exec(&self) -> bool {
        self.uses.iter().any(|it| it.writes && it.file == RegisterFile::Special(Special::Exec))
    }

    /// How many wait states it provides.
    #[inline]
    pub fn wait_states(&self) -> u8 {
        if self.is(Class::S_NOP) { (self.immediate() & 15) as u8 + 1 } else { 1 }
    }

    /// Whether it writes the field that turns expert scheduling on and off, and perhaps more.
    pub fn writes_scheduling_mode(&self) -> bool {
        self.is(Class::SETREG) && self.immediate() & 0x7bf == SCHEDULING_MODE & 63
    }

    /// Whether it is an `s_setreg` to just the field that turns expert scheduling on and off.
    pub fn sets_scheduling_mode(&self) -> bool {
        self.is(Class::SETREG) && self.immediate() == SCHEDULING_MODE
    }
}

/// `hwreg(26,0,2)`
pub const SCHEDULING_MODE: u16 = 26 | 1 << 11;

impl Statement for &Step {
    #[inline]
    fn instruction(&self) -> Option<&Instruction> {
        self.instruction.as_ref()
    }
}
