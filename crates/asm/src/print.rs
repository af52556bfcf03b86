//! Instructions as text, in LLVM's spelling.

use wavesmith_isa::{
    Encoding, Field, Instruction, Kind, Operand, OperandType, Slot, Syntax, Template, Traits,
    Value, Variant,
};

use crate::syntax::{constant, counters, graphics, hwreg, message, modifier, register, version};
use crate::text::Text;

/// The instruction in LLVM's spelling. A branch shows its distance in dwords.
pub fn print(instruction: &Instruction) -> String {
    let mut out = Text::default();
    for (half, separator) in
        instruction.halves().map_or(vec![*instruction], Vec::from).iter().zip(["", " :: "])
    {
        Plan::new(half.template()).write(out.put(separator), half, None, &mut []);
    }
    out.as_str().to_owned()
}

/// Prints many instructions of one target, and remembers what it can use again.
pub struct Printer {
    /// By the index of the template.
    plans: Vec<Option<Box<Plan>>>,
    operands: Box<[CachedOperand]>,
}

/// The text of an operand that was printed before. Choosing among the kinds of operand each time
/// would take branches that no processor can predict.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct CachedOperand {
    text: [u8; 26],
    /// One more than the operand's key.
    tag: u32,
    len: u8,
    is_plain: bool,
}

const CACHE_BITS: u32 = 12;

impl Printer {
    pub fn new() -> Self {
        Self { plans: Vec::new(), operands: vec![CachedOperand::default(); 1 << CACHE_BITS].into() }
    }

    /// Appends the instruction, with `label` for the destination of a branch or for the literal.
    ///
    /// Tells whether the text is of the everyday kind that surely assembles to the same operands
    /// and fields. Where it is not, the spelling may have dropped something.
    #[inline]
    pub fn write(
        &mut self,
        out: &mut Text,
        instruction: &Instruction,
        label: Option<&str>,
    ) -> bool {
        let Some([x, y]) = instruction.halves() else {
            return self.write_single(out, instruction, label);
        };
        let is_x_plain = self.write_single(out, &x, None);
        is_x_plain & self.write_single(out.put(" :: "), &y, None) && !could_be_shorter([x, y])
    }

    #[inline]
    fn write_single(
        &mut self,
        out: &mut Text,
        instruction: &Instruction,
        label: Option<&str>,
    ) -> bool {
        let template = instruction.template();
        if self.plans.len() <= template.index() {
            self.plans.resize_with(template.index() + 1, || None);
        }
        let plan =
            self.plans[template.index()].get_or_insert_with(|| Box::new(Plan::new(template)));
        plan.write(out, instruction, label, &mut self.operands)
    }
}

/// Whether the text of a long VOPD might fit the short form, which the assembler would then choose.
fn could_be_shorter(halves: [Instruction; 2]) -> bool {
    let parity =
        |half: Instruction| half.operands().next()?.register().map(|result| result.index % 2);
    halves.iter().all(|half| half.template().is(Traits::AMBIGUOUS))
        && parity(halves[0]) != parity(halves[1])
        && !halves.iter().any(|half| half.operands().any(|operand| operand.neg))
}

/// A template, laid out for printing.
struct Plan {
    /// The mnemonic and its suffix.
    head: ([u8; 48], usize),
    is_plain: bool,
    positional: Vec<&'static Slot>,
    /// Each with the value at which it is left out, if it ever is.
    modifiers: Vec<(Field, &'static Slot, Option<i32>)>,
}

impl Plan {
    fn new(template: Template) -> Self {
        let encoding = template.encoding();
        let suffix =
            if template.is(Traits::SHOWS_SUFFIX) { template.variant().suffix() } else { "" };
        let name = [template.mnemonic(), suffix].concat();
        let mut head = [0; 48];
        head[..name.len()].copy_from_slice(name.as_bytes());
        let modifiers =
            template.slots().filter(|slot| !slot.syntax.is_positional()).filter_map(|slot| {
                let Kind::Field(field) = slot.kind else { return None };
                Some((
                    field,
                    slot,
                    (!modifier::is_always_shown(field, slot, encoding))
                        .then(|| template.default(slot)),
                ))
            });
        let is_rare = matches!(
            encoding,
            Encoding::Image | Encoding::Export | Encoding::Interp | Encoding::LdsDirect
        );
        Self {
            head: (head, name.len()),
            is_plain: !is_rare
                && !template.is(Traits::DECODE_ONLY)
                && (encoding == Encoding::Vopd || !template.is(Traits::AMBIGUOUS)),
            positional: template.slots().filter(|slot| slot.syntax.is_positional()).collect(),
            modifiers: modifiers.collect(),
        }
    }

    #[inline(always)]
    fn write(
        &self,
        out: &mut Text,
        instruction: &Instruction,
        label: Option<&str>,
        cache: &mut [CachedOperand],
    ) -> bool {
        out.put_prefix(&self.head.0, self.head.1);
        let mut is_plain = self.is_plain;
        let mut separator = (b"  ", 1);
        for &slot in &self.positional {
            if let Syntax::Operand | Syntax::Implied = slot.syntax
                && let Some(key) = instruction.operand_key(slot)
                && let Some(cached) =
                    cache.get_mut((key.wrapping_mul(0x9e37_79b1) >> (32 - CACHE_BITS)) as usize)
            {
                out.put_prefix(separator.0, separator.1);
                is_plain &= if cached.tag == key + 1 {
                    out.put_prefix(&cached.text, cached.len.into());
                    cached.is_plain
                } else {
                    write_and_remember(out, instruction, slot, key, cached)
                };
                separator = (b", ", 2);
            } else {
                is_plain &= write_uncommon(out, instruction, slot, label, &mut separator);
            }
        }
        for &(field, slot, unshown) in &self.modifiers {
            let value = instruction.field_in(slot);
            if Some(value) != unshown {
                is_plain &= slot.syntax != Syntax::Hidden
                    && modifier::print(out.put(" "), field, value, slot, instruction);
            }
        }
        // An SDWA compare has several ways to say VCC.
        let is_sdwa_compare = instruction.template().variant() == Variant::Sdwa
            && instruction.encoding() == Encoding::Vopc;
        is_plain
            && !(is_sdwa_compare && matches!(instruction.words()[1] >> 8 & 0xff, 1..0x80 | 0xea))
    }
}

#[inline(never)]
fn write_and_remember(
    out: &mut Text,
    instruction: &Instruction,
    slot: &Slot,
    key: u32,
    cached: &mut CachedOperand,
) -> bool {
    let start = out.0.len();
    let is_plain = write_operand(out, instruction.operand_in(slot), slot);
    let text = &out.0[start..];
    if let Some(room) = cached.text.get_mut(..text.len()) {
        room.copy_from_slice(text);
        (cached.tag, cached.len, cached.is_plain) = (key + 1, text.len() as u8, is_plain);
    }
    is_plain
}

/// Writes what stands among the operands, with the separator before it, and sets the next one.
#[inline(never)]
fn write_uncommon(
    out: &mut Text,
    instruction: &Instruction,
    slot: &Slot,
    label: Option<&str>,
    separator: &mut (&[u8; 2], usize),
) -> bool {
    let is_listed = slot.syntax == Syntax::ListedAddress;
    if is_listed && instruction.dwords_in(slot) == 0
        || slot.syntax == Syntax::Endpgm && instruction.field_in(slot) == 0
    {
        return true;
    }
    out.put_prefix(separator.0, separator.1);
    *separator = if slot.syntax == Syntax::ExportTarget { (b"  ", 1) } else { (b", ", 2) };
    match (slot.kind, slot.syntax) {
        (Kind::Field(_), _) => write_immediate(out, instruction, slot, label),
        (_, Syntax::ExportSource) => write_export_source(out, instruction, slot),
        (_, Syntax::ListedAddress) => write_address(out, instruction, slot),
        _ => match (instruction.operand_in(slot), label) {
            (Some(Operand { value: Value::Literal(_) | Value::Literal64(_), .. }), Some(label)) => {
                out.put(label);
                true
            }
            (operand, _) => write_operand(out, operand, slot),
        },
    }
}

/// Several addresses go in brackets.
fn write_address(out: &mut Text, instruction: &Instruction, slot: &Slot) -> bool {
    let slots = instruction.template().slots();
    let mut present = slots
        .filter(|slot| slot.syntax == Syntax::ListedAddress && instruction.dwords_in(slot) != 0);
    let (first, last) = (present.next(), present.last());
    let is_plain = write_operand(
        out.put(if first == Some(slot) && last.is_some() { "[" } else { "" }),
        instruction.operand_in(slot),
        slot,
    );
    out.put(if last == Some(slot) { "]" } else { "" });
    is_plain
}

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
    // Where a shorter form has no bits for them, modifiers on a number change the number.
    is_plain
        && (matches!(value, Value::Register(_))
            || !sext && !matches!(value, Value::Literal(_))
            || slot.ty == OperandType::F32)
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
