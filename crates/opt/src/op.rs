//! An instruction that passes can edit.

use wavesmith_analysis::{Class, Platform, Step};
use wavesmith_isa::{
    Access, Field, Instruction, Kind, Operand, Register, RegisterFile, SourceModifiers, Template,
    Value,
};

use crate::addresses::Address;
use crate::ir::Spelling;

/// An instruction, with full VGPR numbers and labels for addresses.
#[derive(Clone, Debug)]
pub struct Op {
    /// What it does.
    pub step: Step,
    /// The label that it jumps to or calls.
    pub destination: Option<Box<str>>,
    pub(crate) extra: Option<Box<Extra>>,
}

/// What few instructions have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extra {
    /// Operands that no encoding can hold, which StinkyTofu's IR allows.
    pub loose: Option<Vec<Operand>>,
    pub spelling: Option<Spelling>,
    pub address: Option<Address>,
    /// The bytes of something opaque.
    pub size: usize,
}

impl Op {
    /// An instruction. On gfx1250, it has the VGPR banks that it is to run under.
    pub fn new(instruction: Instruction) -> Self {
        Self { step: Step::new(instruction), destination: None, extra: None }
    }

    /// A branch to a label.
    pub fn branch(instruction: Instruction, label: &str) -> Self {
        Self { destination: Some(label.into()), ..Self::new(instruction) }
    }

    /// `instruction` with other operands, among which VGPRs may go up to 1023.
    pub fn with_operands(instruction: Instruction, operands: Vec<Operand>) -> Self {
        encode(&instruction, &operands)
            .map_or_else(|| Self::loose(instruction, operands), Self::new)
    }

    pub(crate) fn loose(instruction: Instruction, operands: Vec<Operand>) -> Self {
        let step = Step::with_operands(instruction, operands.iter().copied());
        let extra = Extra { loose: Some(operands), ..Extra::default() };
        Self { step, destination: None, extra: Some(extra.into()) }
    }

    pub(crate) fn opaque(size: usize) -> Self {
        let extra = Extra { size, ..Extra::default() };
        Self { step: Step::opaque(), destination: None, extra: Some(extra.into()) }
    }

    /// An instruction in LLVM's syntax, which must be valid.
    pub(crate) fn parse(platform: Platform, text: &str) -> crate::Result<Self> {
        let parsed = wavesmith_asm::Parser::new(platform.target).parse(text, platform.wave_size);
        parsed
            .map(Self::new)
            .map_err(|error| crate::Error::new(format!("{text}: {}", error.message)))
    }

    pub(crate) fn extra_mut(&mut self) -> &mut Extra {
        self.extra.get_or_insert_default()
    }

    pub(crate) fn address(&self) -> Option<&Address> {
        self.extra.as_ref()?.address.as_ref()
    }

    pub(crate) fn spelling(&self) -> Option<&Spelling> {
        self.extra.as_ref()?.spelling.as_ref()
    }

    /// The machine instruction, unless it is opaque or has operands that cannot be encoded.
    pub fn instruction(&self) -> Option<&Instruction> {
        self.step
            .instruction
            .as_ref()
            .filter(|_| self.extra.as_ref().is_none_or(|it| it.loose.is_none()))
    }

    /// Its length in bytes.
    pub fn size(&self) -> usize {
        match &self.step.instruction {
            Some(instruction) => instruction.size(),
            None => self.extra.as_ref().map_or(0, |extra| extra.size),
        }
    }

    /// Its operands; of a VOPD pair, those of both halves.
    pub fn operands(&self) -> Vec<Operand> {
        match (self.extra.as_ref().and_then(|it| it.loose.as_ref()), &self.step.instruction) {
            (Some(loose), _) => loose.clone(),
            (None, Some(instruction)) => operands_of(instruction),
            (None, None) => Vec::new(),
        }
    }

    /// Gives it other operands, if it can have them.
    pub(crate) fn set_operands(&mut self, operands: Vec<Operand>) -> bool {
        let Some(instruction) = self.step.instruction else { return false };
        if self.instruction().is_none() {
            self.set_step(Step::with_operands(instruction, operands.clone()));
            self.extra_mut().loose = Some(operands);
            return true;
        }
        encode(&instruction, &operands).map(|new| self.replace(new)).is_some()
    }

    /// Sets a field, if it has that and the value fits.
    pub(crate) fn set_field(&mut self, field: Field, value: i64) -> bool {
        let Some(mut instruction) = self.step.instruction else { return false };
        let slot = instruction.template().slot(Kind::Field(field));
        let fits = slot.is_some_and(|slot| instruction.set_field(slot, value).is_ok());
        if fits {
            self.step.instruction = Some(instruction);
        }
        fits
    }

    pub(crate) fn replace(&mut self, instruction: Instruction) {
        self.set_step(Step::new(instruction));
    }

    fn set_step(&mut self, step: Step) {
        self.step.tokens = std::mem::replace(&mut self.step, step).tokens;
    }

    /// The VGPR banks that it needs, and the bits of that selection that matter to it.
    pub(crate) fn banks(&self) -> (u8, u8) {
        let Some(instruction) = &self.step.instruction else { return (0, 0) };
        if !self.step.uses.iter().any(|it| it.file == RegisterFile::Vgpr) {
            return (0, 0);
        }
        banks_for(instruction, &self.operands())
    }

    /// The destination and the source of a plain 32-bit move.
    pub(crate) fn as_move(&self) -> Option<(Register, Value)> {
        let is_alu =
            self.step.is(Class::SALU | Class::VALU) && !self.step.is(Class::DPP | Class::INDEXED);
        if !is_alu
            || self.step.uses.len() > 3
            || !matches!(self.step.name(), "v_mov_b32" | "s_mov_b32")
        {
            return None;
        }
        let [result, source] = self.operands()[..] else { return None };
        let register = result
            .register()
            .filter(|it| matches!(it.file, RegisterFile::Vgpr | RegisterFile::Sgpr))?;
        (self.has_no_modifiers() && result.access == Access::Write)
            .then_some((register, source.value))
    }

    /// Whether it is a single operation on its operands as they are.
    pub(crate) fn has_no_modifiers(&self) -> bool {
        let Some(instruction) = &self.step.instruction else { return false };
        let is_default = |slot: &wavesmith_isa::Slot| match slot.kind {
            Kind::Field(field) => {
                field != Field::Src0Sel
                    && field != Field::DppCtrl
                    && instruction.field_in(slot) == 0
            }
            _ => true,
        };
        instruction.halves().is_none()
            && instruction.template().slots().all(is_default)
            && self.operands().iter().all(|it| !(it.neg || it.abs || it.sext))
    }
}

fn operands_of(instruction: &Instruction) -> Vec<Operand> {
    match instruction.halves() {
        Some([x, y]) => x.operands().chain(y.operands()).collect(),
        None => instruction.operands().collect(),
    }
}

fn vgpr(operand: &Operand) -> Option<u16> {
    operand.register().filter(|it| it.file == RegisterFile::Vgpr).map(|it| it.index)
}

/// The bank bits under which the VGPRs of `instruction` are those of `wanted`, and their mask.
fn banks_for(instruction: &Instruction, wanted: &[Operand]) -> (u8, u8) {
    // Under this selection, each VGPR is in the bank whose number is that of its pair of bits.
    let probed = operands_of(&instruction.with_vgpr_banks(0b11_10_01_00));
    let moved = operands_of(&instruction.with_vgpr_banks(0xff));
    let (mut bits, mut mask) = (0, 0);
    let mut wanted = wanted.to_vec();
    for (probe, moved) in probed.iter().zip(&moved) {
        let Some(at) = wanted.iter().position(|it| it.role == probe.role) else { continue };
        if let (Some(index), Some(pair), Some(768..)) =
            (vgpr(&wanted.remove(at)), vgpr(probe), vgpr(moved))
        {
            bits |= ((index >> 8) as u8 & 3) << (2 * (pair >> 8));
            mask |= 3 << (2 * (pair >> 8));
        }
    }
    (bits, mask)
}

/// `like` with other operands, in its own form or else in a longer one.
pub(crate) fn encode(like: &Instruction, operands: &[Operand]) -> Option<Instruction> {
    let unbanked = match like.halves() {
        Some([x, y]) => {
            let (first, second) = operands.split_at_checked(x.operands().count())?;
            Instruction::pair(fill(x.template(), &x, first)?, fill(y.template(), &y, second)?)
                .ok()?
        }
        None => {
            let others = Template::named(like.target(), like.mnemonic());
            let mut forms = std::iter::once(like.template()).chain(others);
            forms.find_map(|form| fill(form, like, operands).filter(|it| it.check().is_ok()))?
        }
    };
    let has_banks = operands.iter().any(|it| vgpr(it) >= Some(256));
    let instruction =
        unbanked.with_vgpr_banks(if has_banks { banks_for(&unbanked, operands).0 } else { 0 });
    // Tied operands, and those that share a bank, may have overruled each other.
    let registers =
        |operands: &[Operand]| operands.iter().filter_map(Operand::register).collect::<Vec<_>>();
    let (got, wanted) = (registers(&operands_of(&instruction)), registers(operands));
    let is_faithful = got.len() == wanted.len() && wanted.iter().all(|it| got.contains(it));
    (is_faithful && unbanked.check().is_ok()).then_some(instruction)
}

fn fill(template: Template, like: &Instruction, operands: &[Operand]) -> Option<Instruction> {
    let fields = |template: Template| {
        template.slots().filter_map(|slot| match slot.kind {
            Kind::Field(field) => Some((field, slot)),
            _ => None,
        })
    };
    let selects_form = |field| matches!(field, Field::DppCtrl | Field::Dpp8 | Field::Src0Sel);
    if fields(template).any(|(field, _)| selects_form(field) && like.field(field).is_none()) {
        return None;
    }
    let mut instruction = Instruction::new(template, like.target(), like.wave_size());
    for (field, old) in fields(like.template()) {
        let value = like.field_in(old);
        match template.slot(Kind::Field(field)) {
            Some(slot) => instruction.set_field(slot, value.into()).ok()?,
            None if value == 0 && !selects_form(field) => {}
            None => return None,
        }
    }
    let mut rest = operands.to_vec();
    for slot in template.slots() {
        let Kind::Operand(role) = slot.kind else { continue };
        let Some(at) = rest.iter().position(|it| it.role == role) else { continue };
        let Operand { mut value, neg, abs, sext, .. } = rest.remove(at);
        if let Value::Register(Register { file: RegisterFile::Vgpr, index, .. }) = &mut value {
            *index &= 255;
        }
        instruction.set_operand(slot, value, SourceModifiers { neg, abs, sext }).ok()?;
    }
    rest.is_empty().then_some(instruction)
}
