//! Instructions as text, in LLVM's spelling.

use wavesmith_isa::{
    Encoding, Field, Instruction, Kind, Operand, Slot, Syntax, Traits, Value, Variant,
};

use crate::syntax::{constant, counters, graphics, hwreg, message, modifier, register, version};
use crate::text::Text;

/// The instruction in LLVM's spelling. A branch shows its distance in dwords.
pub fn print(instruction: &Instruction) -> String {
    let mut out = Text::default();
    write(&mut out, instruction, None);
    out.as_str().to_owned()
}

/// Appends the instruction, with `label` for the destination of a branch or for the literal.
///
/// Tells whether the text is of the everyday kind that surely assembles to the same operands and
/// fields. Where it is not, the spelling may have dropped something.
#[inline]
pub fn write(out: &mut Text, instruction: &Instruction, label: Option<&str>) -> bool {
    match instruction.halves() {
        Some([x, y]) => {
            let is_x_plain = write_single(out, &x, None);
            out.put(" :: ");
            // The long form is chosen only where the short one will not do.
            is_x_plain & write_single(out, &y, None) & (x.template().size() == 8)
        }
        None => write_single(out, instruction, label),
    }
}

fn write_single(out: &mut Text, instruction: &Instruction, label: Option<&str>) -> bool {
    let template = instruction.template();
    let encoding = template.encoding();
    out.put(template.mnemonic());
    if template.is(Traits::SHOWS_SUFFIX) {
        out.put(template.variant().suffix());
    }
    // An SDWA compare has several ways to say VCC.
    let mut is_plain = !template.is(Traits::DECODE_ONLY | Traits::AMBIGUOUS)
        && (encoding, template.variant()) != (Encoding::Vopc, Variant::Sdwa)
        && !matches!(
            encoding,
            Encoding::Image | Encoding::Export | Encoding::Interp | Encoding::LdsDirect
        );
    let mut is_first = true;
    let mut is_in_list = false;
    for slot in template.slots() {
        if !slot.syntax.is_positional() {
            if let Kind::Field(field) = slot.kind {
                let value = instruction.field_in(slot);
                if slot.syntax == Syntax::Hidden {
                    is_plain &= value == 0;
                } else if value != template.default(slot)
                    || modifier::is_always_shown(field, slot, encoding)
                {
                    is_plain &= modifier::print(out.put(" "), field, value, slot, instruction);
                }
            }
            continue;
        }
        let is_listed = slot.syntax == Syntax::ListedAddress;
        if is_listed && instruction.dwords_in(slot) == 0
            || slot.syntax == Syntax::Endpgm && instruction.field_in(slot) == 0
        {
            continue;
        }
        if is_in_list && !is_listed {
            out.put("]");
            is_in_list = false;
        }
        if is_first {
            out.put(" ")
        } else {
            out.put(", ")
        };
        is_first = slot.syntax == Syntax::ExportTarget;
        if is_listed && !is_in_list && listed_addresses(instruction) > 1 {
            out.put("[");
            is_in_list = true;
        }
        is_plain &= match slot.kind {
            Kind::Field(_) => write_immediate(out, instruction, slot, label),
            _ if slot.syntax == Syntax::ExportSource => write_export_source(out, instruction, slot),
            _ => match (instruction.operand_in(slot), label) {
                (
                    Some(Operand { value: Value::Literal(_) | Value::Literal64(_), .. }),
                    Some(label),
                ) => {
                    out.put(label);
                    true
                }
                (operand, _) => write_operand(out, operand, slot),
            },
        };
    }
    is_plain
}

fn listed_addresses(instruction: &Instruction) -> usize {
    let slots = instruction.template().slots();
    slots
        .filter(|slot| slot.syntax == Syntax::ListedAddress && instruction.dwords_in(slot) != 0)
        .count()
}

#[inline(always)]
fn write_operand(out: &mut Text, operand: Option<Operand>, slot: &Slot) -> bool {
    let Some(Operand { value, neg, abs, sext, .. }) = operand else {
        out.put("off");
        return true;
    };
    let write_value = |out: &mut Text| match value {
        Value::Register(register) => {
            register::print(out, register);
            true
        }
        _ => constant::print(out, value, slot),
    };
    if !(neg | abs | sext) {
        return write_value(out);
    }
    let is_number = !matches!(value, Value::Register(_)) && !constant::is_forced(value, slot);
    let (before, after) = match (neg, abs) {
        // `-1` would be another constant.
        (true, false) if is_number => ("neg(", ")"),
        (true, false) => ("-", ""),
        (true, true) => ("-|", "|"),
        (false, true) => ("|", "|"),
        (false, false) => ("sext(", ")"),
    };
    let is_plain = write_value(out.put(before));
    out.put(after);
    is_plain && matches!(value, Value::Register(_))
}

/// Compressed exports show each of their two registers twice.
fn write_export_source(out: &mut Text, instruction: &Instruction, slot: &Slot) -> bool {
    let mut sources =
        instruction.template().slots().filter(|slot| slot.syntax == Syntax::ExportSource);
    let index = sources.clone().position(|source| source == slot).unwrap_or(0);
    let is_enabled = instruction.field(Field::ExportEnable).unwrap_or(0) >> index & 1 != 0;
    let source =
        sources.nth(index >> u8::from(instruction.flag(Field::Compr))).filter(|_| is_enabled);
    write_operand(out, source.and_then(|source| instruction.operand_in(source)), slot)
}

fn write_immediate(
    out: &mut Text,
    instruction: &Instruction,
    slot: &Slot,
    label: Option<&str>,
) -> bool {
    let (value, target) = (instruction.field_in(slot), instruction.target());
    let bits = value as u32;
    match slot.syntax {
        Syntax::Hex => _ = out.signed_hex(value),
        Syntax::Immediate => constant::print_immediate(out, bits),
        Syntax::Branch if let Some(label) = label => _ = out.put(label),
        Syntax::Waitcnt => {
            counters::print(out, bits, counters::waits(target));
            return bits & !counters::no_wait(counters::waits(target)) == 0;
        }
        Syntax::Depctr => match counters::dependencies(target) {
            known if bits & !counters::no_wait(known) == 0 => counters::print(out, bits, known),
            _ => _ = out.hex(bits),
        },
        Syntax::DelayAlu => return counters::print_delay(out, bits),
        Syntax::Hwreg => hwreg::print(out, bits, target),
        Syntax::Sendmsg => {
            message::print(out, bits, target);
            return false;
        }
        Syntax::GprIdx => {
            version::print_index_mode(out, bits);
            return false;
        }
        Syntax::Version => version::print(out, bits),
        Syntax::InterpSlot => {
            graphics::print_parameter(out, bits);
            return false;
        }
        Syntax::Attribute => {
            graphics::print_attribute(
                out,
                bits,
                instruction.field(Field::AttrChan).unwrap_or(0) as usize,
            );
            return false;
        }
        Syntax::ExportTarget => graphics::print_export_target(out, bits, target),
        _ => _ = out.decimal(value),
    }
    true
}
