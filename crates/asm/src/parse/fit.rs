//! Tries the arguments of a statement on one form.

use wavesmith_isa::{
    EncodeError, Encoding, Feature, Field, Generation, Instruction, Kind, Register, RegisterFile,
    Role, Slot, Syntax, Takes, Target, Value, Violation, WaveSize,
};

use super::arguments::{Argument, Arguments, Term};
use super::catalogue::Candidate;
use super::{Deferred, Hole};
use crate::syntax::constant::{self, Number};
use crate::syntax::modifier::{self, Modifier, Style};
use crate::syntax::temporal_hint;

/// Why a form does not fit. Most are dropped unread, so the words come later.
#[derive(Clone, Copy, Debug)]
pub enum Reason {
    Said(&'static str),
    Encoding(EncodeError),
    /// The operand is none of what the slot takes.
    Expected(Takes),
    Missing(Field),
    Misnamed(&'static str),
    Range(&'static Slot),
}

#[derive(Clone, Copy, Debug)]
pub struct Misfit {
    /// How well the form fitted until then. The best attempt gives the message.
    pub progress: u8,
    pub at: usize,
    pub reason: Reason,
}

const AFTER_MODIFIERS: u8 = 4;
const AFTER_OPERANDS: u8 = 40;

impl Misfit {
    /// A misfit of a statement whose every operand and modifier has found its place.
    pub fn at_last(at: usize, reason: Reason) -> Self {
        Self { progress: AFTER_OPERANDS, at, reason }
    }

    pub fn message(&self) -> String {
        match self.reason {
            Reason::Said(message) => message.into(),
            Reason::Encoding(error) => error.to_string(),
            Reason::Missing(Field::Th) => {
                "an atomic that returns a value needs th:TH_ATOMIC_RETURN".into()
            }
            Reason::Missing(Field::Glc) => {
                "an atomic that returns a value needs glc (sc0 on gfx942 and gfx950)".into()
            }
            Reason::Missing(Field::DppCtrl) => {
                "DPP needs a lane pattern such as quad_perm or row_shr".into()
            }
            Reason::Missing(field) => {
                format!("these operands need the modifier `{}`", modifier::spelling(field).name)
            }
            Reason::Misnamed(name) => format!("this modifier is called `{name}` here"),
            Reason::Range(slot) => {
                let sign = if slot.is_signed() { "signed" } else { "unsigned" };
                format!("the value does not fit in {} {sign} bits", slot.bit_count())
            }
            Reason::Expected(takes) => {
                let kinds = [
                    (Takes::VGPR, "a VGPR"),
                    (Takes::AGPR, "an AGPR"),
                    (Takes::SGPR, "an SGPR"),
                    (Takes::INLINE, "an inline constant"),
                    (Takes::LITERAL, "a literal"),
                ];
                let names: Vec<_> =
                    kinds.iter().filter(|kind| takes.contains(kind.0)).map(|kind| kind.1).collect();
                match names.is_empty() {
                    true => EncodeError::Kind.to_string(),
                    false => format!("expected {}", names.join(" or ")),
                }
            }
        }
    }
}

impl Candidate {
    /// A quick test that most forms which do not fit fail.
    #[inline]
    pub fn has_modifiers_of(&self, arguments: &Arguments) -> bool {
        arguments.fields & !self.fields == 0 && self.required & !arguments.fields == 0
    }

    /// Builds the instruction, which is yet to be checked against the rules that span operands.
    #[inline]
    pub fn fit(
        &self,
        arguments: &Arguments,
        target: Target,
        wave_size: WaveSize,
        deferred: &mut Option<Deferred>,
    ) -> Result<Instruction, Misfit> {
        let mut instruction = Instruction::new(self.template, target, wave_size);
        if !self.template.supports(wave_size) {
            return Err(Misfit {
                progress: 0,
                at: 0,
                reason: Reason::Said("this form does not exist in this wave size"),
            });
        }
        for modifier in &arguments.modifiers {
            self.set_modifier(&mut instruction, modifier)?;
        }
        if self.template.encoding() == Encoding::Export {
            self.enable_exports(&mut instruction, arguments)?;
        }
        self.set_positional(&mut instruction, arguments, deferred)?;
        if self.required & !arguments.fields != 0 {
            let missing = self
                .named
                .iter()
                .find(|(field, _)| (self.required & !arguments.fields) >> *field as u8 & 1 != 0);
            return Err(Misfit {
                progress: AFTER_OPERANDS - 1,
                at: arguments.end,
                reason: Reason::Missing(missing.expect("a required field is named").0),
            });
        }
        for modifier in &arguments.modifiers {
            self.check_modifier(&instruction, modifier)?;
        }
        Ok(instruction)
    }

    #[inline]
    fn slot(&self, field: Field) -> Option<&'static Slot> {
        self.named.iter().find(|named| named.0 == field).map(|named| named.1)
    }

    /// A list's last bit is the result's, whatever the number of sources.
    #[inline]
    fn field_value(modifier: &Modifier, slot: &Slot) -> i64 {
        let sources = |count: u8| modifier.value & ((1 << count) - 1);
        match slot.syntax {
            Syntax::Bits(_) if modifier.spelling.field == Field::OpSelHi => {
                sources(slot.bit_count() as u8)
            }
            // Compilers also show the half of an addend that is the destination, and so has no bit.
            Syntax::BitsAndResult(count) => {
                sources(count) & i64::from(slot.value_mask()) | modifier.value >> count << 3
            }
            _ => modifier.value,
        }
    }

    #[inline]
    fn set_modifier(
        &self,
        instruction: &mut Instruction,
        modifier: &Modifier,
    ) -> Result<(), Misfit> {
        let misfit = |progress, reason| Err(Misfit { progress, at: modifier.at, reason });
        let spelling = modifier.spelling;
        let Some(slot) = self.slot(spelling.field) else {
            return if modifier.is_idle() {
                Ok(())
            } else {
                misfit(
                    1,
                    Reason::Said(
                        "the instruction has no such modifier, at least with these operands",
                    ),
                )
            };
        };
        if let Some(name) = modifier::local_name(spelling.field, slot, instruction)
            .filter(|&name| name != spelling.name)
        {
            return misfit(AFTER_OPERANDS, Reason::Misnamed(name));
        }
        if spelling.field == Field::Offset && modifier.detail != 0 && slot.syntax != Syntax::Swizzle
        {
            return misfit(2, Reason::Said("only ds_swizzle_b32 takes a swizzle pattern"));
        }
        instruction.set_field(slot, Self::field_value(modifier, slot)).or_else(|_| {
            match spelling.style {
                Style::Bits => misfit(
                    AFTER_MODIFIERS,
                    Reason::Said("the list sets a bit that the instruction does not have"),
                ),
                _ if spelling.field == Field::Th => misfit(
                    2,
                    Reason::Said("the hint must say RETURN exactly if the atomic returns a value"),
                ),
                _ => misfit(AFTER_OPERANDS, Reason::Range(slot)),
            }
        })
    }

    /// Checks a modifier that depends on the rest of the instruction.
    #[inline]
    fn check_modifier(&self, instruction: &Instruction, modifier: &Modifier) -> Result<(), Misfit> {
        let rule = match (modifier.spelling.field, modifier.value) {
            (Field::Th, hint) if !temporal_hint::suits(hint, modifier.detail, instruction) => {
                "this hint does not suit the kind of access or its scope"
            }
            (Field::OpSel, 1..)
                if self.slot(Field::OpSel).is_some_and(|slot| {
                    i64::from(instruction.field_in(slot)) != Self::field_value(modifier, slot)
                }) =>
            {
                "op_sel contradicts a register's .l or .h"
            }
            _ => return Ok(()),
        };
        Err(Misfit::at_last(modifier.at, Reason::Said(rule)))
    }

    /// Enables the sources of an export that are not `off`.
    fn enable_exports(
        &self,
        instruction: &mut Instruction,
        arguments: &Arguments,
    ) -> Result<(), Misfit> {
        let sources = arguments.positional.iter().skip(1).take(4);
        let mut enabled: i64 = (0..)
            .zip(sources)
            .map(|(bit, source)| i64::from(!matches!(source.term, Term::Off)) << bit)
            .sum();
        if instruction.flag(Field::Compr) {
            enabled = (enabled & 0b0101) * 3;
        }
        let slot = self
            .template
            .slot(Kind::Field(Field::ExportEnable))
            .expect("exports have an enable mask");
        instruction
            .set_field(slot, enabled)
            .map_err(|error| Misfit::at_last(0, Reason::Encoding(error)))
    }

    #[inline]
    fn set_positional(
        &self,
        instruction: &mut Instruction,
        arguments: &Arguments,
        deferred: &mut Option<Deferred>,
    ) -> Result<(), Misfit> {
        let given = &arguments.positional[..];
        let omits_vcc = self.implied != 0 && given.len() + self.implied == self.positional.len();
        // A form with as many operands as were given is the likelier one to be meant.
        let start = AFTER_MODIFIERS
            + if omits_vcc || given.len() == self.positional.len() { 16 } else { 0 };
        let mut next = 0;
        for &slot in &self.positional {
            let is_absent = match slot.syntax {
                Syntax::Implied => omits_vcc,
                Syntax::ListedAddress => instruction.dwords_in(slot) == 0,
                Syntax::Endpgm => given.is_empty(),
                Syntax::Hex => next == given.len() && self.template.encoding() == Encoding::Smem,
                _ => false,
            };
            if is_absent {
                continue;
            }
            let misfit = |at, reason| Misfit { progress: start + next as u8, at, reason };
            let argument = given
                .get(next)
                .ok_or_else(|| misfit(arguments.end, Reason::Said("too few operands")))?;
            match slot.kind {
                Kind::Operand(_) if slot.syntax == Syntax::ExportSource => {
                    self.set_export(instruction, next - 1, argument)
                }
                Kind::Operand(_) => set_operand(instruction, slot, argument, deferred),
                Kind::Field(_) => set_immediate(instruction, slot, argument, deferred),
                Kind::Absent if matches!(argument.term, Term::Off) => Ok(()),
                Kind::Absent => Err(Reason::Said(
                    "expected `off`, or a modifier such as `offen` that makes use of this operand",
                )),
            }
            .map_err(|reason| misfit(argument.at, reason))?;
            next += 1;
        }
        match given.get(next) {
            Some(extra) => Err(Misfit {
                progress: start + next as u8,
                at: extra.at,
                reason: Reason::Said("too many operands"),
            }),
            None => Ok(()),
        }
    }

    /// A compressed export takes its two registers from the first and third source.
    fn set_export(
        &self,
        instruction: &mut Instruction,
        index: usize,
        argument: &Argument,
    ) -> Result<(), Reason> {
        let is_compressed = instruction.flag(Field::Compr);
        match argument.term {
            Term::Off => Ok(()),
            Term::Register(_) if is_compressed && index % 2 == 1 => Ok(()),
            _ => set_operand(
                instruction,
                self.positional[1 + (index >> u8::from(is_compressed))],
                argument,
                &mut None,
            ),
        }
    }
}

#[inline]
fn set_operand(
    instruction: &mut Instruction,
    slot: &'static Slot,
    argument: &Argument,
    deferred: &mut Option<Deferred>,
) -> Result<(), Reason> {
    let (value, modifiers) = match argument.term {
        Term::Register(register) if instruction.encoding() == Encoding::Image => (
            Value::Register(image_register(instruction, slot, register, argument.is_listed)?),
            argument.modifiers,
        ),
        Term::Register(register) => (Value::Register(register), argument.modifiers),
        Term::Number(_) | Term::Later(..)
            if !slot.takes.intersects(Takes::INLINE | Takes::LITERAL) =>
        {
            return Err(Reason::Expected(slot.takes));
        }
        Term::Number(number) => {
            constant::encode(instruction, slot, number, argument.modifiers, argument.forced)
                .map_err(Reason::Said)?
        }
        Term::Later(..) if !slot.takes.contains(Takes::LITERAL) => {
            return Err(Reason::Said("the value must be known here, as it cannot be a literal"));
        }
        Term::Later(..)
            if deferred.is_some() || instruction.size() > instruction.template().size() =>
        {
            return Err(Reason::Encoding(EncodeError::SecondLiteral));
        }
        Term::Later(expr, specifier) => {
            let is_long = instruction.target().generation() == Generation::Gfx1250
                && instruction.dwords_in(slot) == 2
                && instruction.template().size() == 4;
            let hole = Hole::Literal {
                offset: instruction.template().size() as u8,
                bytes: if is_long { 8 } else { 4 },
                is_widened: instruction.dwords_in(slot) == 2 && !is_long,
            };
            *deferred = Some(Deferred { expr, specifier, hole, at: argument.at });
            (if is_long { Value::Literal64(0) } else { Value::Literal(0) }, argument.modifiers)
        }
        Term::Off => return Err(Reason::Expected(slot.takes)),
    };
    if deferred.is_some()
        && value.needs() == Takes::LITERAL
        && !matches!(argument.term, Term::Later(..))
    {
        return Err(Reason::Encoding(EncodeError::SecondLiteral));
    }
    instruction.set_operand(slot, value, modifiers).map_err(|error| match error {
        EncodeError::Kind => Reason::Expected(slot.takes),
        _ => Reason::Encoding(error),
    })
}

fn image_register(
    instruction: &Instruction,
    slot: &Slot,
    register: Register,
    is_listed: bool,
) -> Result<Register, Reason> {
    let slots =
        || instruction.template().slots().filter(|slot| slot.syntax == Syntax::ListedAddress);
    let wants_list = slot.syntax == Syntax::ListedAddress
        && slots().filter(|slot| instruction.dwords_in(slot) != 0).count() > 1;
    let is_gfx10 = instruction.target().generation() == Generation::Gfx10;
    if is_listed != wants_list || is_listed && is_gfx10 && register.dwords > 1 {
        return Err(Reason::Said("the number of addresses does not match dim and a16"));
    }
    if register.file == RegisterFile::Vgpr
        && register.dwords > 1
        && register.index % 2 == 1
        && instruction.target().has(Feature::AlignedVgprs)
    {
        return Err(Reason::Said("vector register tuples must start at an even register"));
    }
    // Tuples of five to seven registers came later than the instructions that use them.
    let dwords = instruction.dwords_in(slot);
    let is_padded = slot.kind == Kind::Operand(Role::Vaddr)
        && !is_listed
        && register.dwords == 8
        && (5..8).contains(&dwords);
    Ok(if is_padded { Register { dwords, ..register } } else { register })
}

fn set_immediate(
    instruction: &mut Instruction,
    slot: &'static Slot,
    argument: &Argument,
    deferred: &mut Option<Deferred>,
) -> Result<(), Reason> {
    let value = match argument.term {
        Term::Number(Number::Integer(value)) if argument.modifiers == Default::default() => value,
        Term::Later(expr, specifier @ None)
            if slot.bit_count() == 16 && instruction.template().size() == 4 =>
        {
            let hole = if slot.syntax == Syntax::Branch { Hole::Branch } else { Hole::Immediate };
            *deferred = Some(Deferred { expr, specifier, hole, at: argument.at });
            0
        }
        Term::Later(..) => return Err(Reason::Said("the value must be known here")),
        _ => return Err(Reason::Said("expected an integer")),
    };
    let value = match slot.syntax {
        Syntax::Attribute => {
            let channel = instruction
                .template()
                .slot(Kind::Field(Field::AttrChan))
                .expect("attributes have a channel");
            instruction.set_field(channel, value & 3).map_err(Reason::Encoding)?;
            value >> 2
        }
        Syntax::Endpgm => value,
        // A 16-bit immediate may be written with either sign, unless the operation is unsigned.
        _ if (-0x8000..0).contains(&value)
            && slot.bit_count() == 16
            && !instruction.mnemonic().ends_with("_u32") =>
        {
            value & 0xffff
        }
        _ => value,
    };
    instruction.set_field(slot, value).map_err(|_| Reason::Range(slot))
}

/// Finds the argument that a broken rule blames.
pub fn blame(violation: Violation, candidate: &Candidate, arguments: &Arguments) -> Misfit {
    let modifier = arguments
        .modifiers
        .iter()
        .find(|modifier| Kind::Field(modifier.spelling.field) == violation.culprit);
    let operand = candidate
        .positional
        .iter()
        .position(|slot| slot.kind == violation.culprit)
        .and_then(|place| arguments.positional.get(place));
    let at =
        modifier.map(|modifier| modifier.at).or(operand.map(|operand| operand.at)).unwrap_or(0);
    Misfit { progress: AFTER_OPERANDS + 1, at, reason: Reason::Said(violation.rule) }
}
