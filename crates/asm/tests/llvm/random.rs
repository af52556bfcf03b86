//! Random operands in every row of the tables.

use wavesmith_asm::{Parser, print};
use wavesmith_isa::{Instruction, Kind, Syntax, Template, Traits, decode};

use crate::oracle::{Llvm, Verdict, bytes_of};

const SAMPLES_PER_ROW: usize = 2;

/// Fills each of `template`'s slots with something that it takes.
fn sample(template: Template, llvm: Llvm, random: &mut fastrand::Rng) -> Option<Instruction> {
    use wavesmith_isa::{
        Half, InlineFloat, Register, RegisterFile, SourceModifiers, Special, Value,
    };
    let mut instruction = Instruction::new(template, llvm.target, llvm.wave_size);
    for slot in template.slots().filter(|slot| matches!(slot.kind, Kind::Field(_))) {
        let bits = if random.bool() { slot.bit_count() } else { random.u32(..=slot.bit_count()) };
        let mut attempt = instruction;
        if attempt
            .set_field(slot, random.i64(if slot.is_signed() { -1 << bits } else { 0 }..1 << bits))
            .is_ok()
        {
            instruction = attempt;
        }
    }
    let literal = random.u64(..) >> random.choice([0, 32, 48, 58]).unwrap();
    for slot in template
        .slots()
        .filter(|slot| matches!(slot.kind, Kind::Operand(_)) && slot.syntax != Syntax::Hidden)
    {
        let dwords = instruction.dwords_in(slot);
        if dwords == 0 {
            continue;
        }
        instruction = (0..400).find_map(|_| {
            use Special::*;
            let special = random.choice([
                Vcc,
                Vcc,
                Exec,
                M0,
                Null,
                Scc,
                FlatScratch,
                Vccz,
                SharedBase,
                PrivateLimit,
                FlatScratchBase,
                LdsDirect,
            ]);
            let register = |file, index| Value::Register(Register::new(file, index, dwords));
            let value = match random.u8(..10) {
                0..3 => {
                    let half =
                        slot.has_halves().then(|| random.choice([Half::Low, Half::High]).unwrap());
                    Value::Register(Register {
                        half,
                        ..Register::new(
                            RegisterFile::Vgpr,
                            random.u16(..256) & !u16::from(dwords > 1),
                            dwords,
                        )
                    })
                }
                3 => register(RegisterFile::Agpr, random.u16(..128) * 2),
                4 => register(RegisterFile::Sgpr, random.u16(..106)),
                5 => register(RegisterFile::Ttmp, random.u16(..16)),
                6 => register(RegisterFile::Special(special.unwrap()), random.u16(..2)),
                7 => Value::Integer(random.i8(-16..=64)),
                // LLVM mistakes some 16-bit inline floats for literals, and must then have room for one.
                8 if slot.takes.contains(wavesmith_isa::Takes::LITERAL) => {
                    Value::Float(random.choice(InlineFloat::ALL).unwrap())
                }
                8 if slot.ty != wavesmith_isa::OperandType::B16 => {
                    Value::Float(random.choice(&InlineFloat::ALL[..8]).copied().unwrap())
                }
                _ if dwords == 2 && random.bool() => Value::Literal64(literal),
                _ => Value::Literal(literal as u32),
            };
            let modifiers = SourceModifiers {
                neg: random.u8(..4) == 0,
                abs: random.u8(..4) == 0,
                sext: random.u8(..8) == 0,
            };
            let mut attempt = instruction;
            attempt.set_operand(slot, value, modifiers).ok().map(|()| attempt)
        })?;
    }
    Some(instruction)
}

/// Legal instructions of `template`, as the decoder gives them.
fn samples(
    template: Template,
    partners: &[Template],
    llvm: Llvm,
    random: &mut fastrand::Rng,
) -> Vec<Instruction> {
    let attempts = (0..2000).filter_map(|_| {
        let mut instruction = sample(template, llvm, random)?;
        if template.is(Traits::DUAL_X | Traits::DUAL_Y) {
            let fits = |other: &&Template| {
                other.size() == template.size()
                    && other.is(Traits::DUAL_X) != template.is(Traits::DUAL_X)
            };
            let other = *random.choice(partners.iter().filter(fits).collect::<Vec<_>>())?;
            let other = sample(other, llvm, random)?;
            let [x, y] = if template.is(Traits::DUAL_X) {
                [instruction, other]
            } else {
                [other, instruction]
            };
            instruction = Instruction::pair(x, y).ok()?;
        }
        let decoded = decode(llvm.target, llvm.wave_size, &bytes_of(&instruction)).ok()?;
        // LLVM's disassembler crashes on, or misreads, selectors and formats that have no name.
        let text = print(&decoded);
        let is_named = !["_sel:7", "dst_unused:3", "_fmt:3", "_fmt:5", "_fmt:6", "_fmt:7"]
            .iter()
            .any(|number| text.contains(number));
        // It takes some lane patterns for the code of a constant, and shows that constant's value.
        let lanes = decoded
            .field(wavesmith_isa::Field::DppCtrl)
            .or(decoded.field(wavesmith_isa::Field::Dpp8));
        let is_shown = is_named && !matches!(lanes, Some(128..256));
        (decoded == instruction && decoded.check().is_ok() && is_shown).then_some(decoded)
    });
    attempts.take(SAMPLES_PER_ROW).collect()
}

/// Cases in which LLVM cannot be the judge.
fn has_known_llvm_fault(llvm: Llvm, text: &str, their_bytes: &Verdict, bytes: &[u8]) -> bool {
    // It has records for only some sizes of image operand, and shows the nearest instead.
    let lacks_image_form =
        text.starts_with("image_") && *their_bytes != Verdict::Bytes(bytes.to_vec());
    // It takes this hint for the loads' BYPASS, which has the same number.
    let confuses_hint = text.contains("TH_ATOMIC_NT_RETURN scope:SCOPE_SYS");
    // It cannot always read its own `lit(..)`, and drops or widens one in VOP3.
    let mangles_literal = text.contains("lit(")
        && (bytes.len() > 8 || *their_bytes == Verdict::Refused || text.starts_with("s_cmp"));
    // It misreads the tied source, so that constants and halves come out wrong.
    let mangles_fmac = text.starts_with("v_fmac_f16_e64")
        || text.starts_with("v_fmac") && text.contains("_e64_dpp");
    // It prints `sext` on these, but cannot read it.
    let lacks_sext =
        (text.contains("8_sdwa") || text.starts_with("v_ldexp_f16_sdwa")) && text.contains("sext(");
    // It prefers the long form of this pair, and then cannot read its modifiers.
    let mangles_pair = text.contains("v_dual_dot2acc")
        && llvm.target.generation() == wavesmith_isa::Generation::Gfx1250;
    // Unlike later versions, it does not let the halves of a gfx12 pair read one register.
    let refuses_sharing = llvm.target.generation() == wavesmith_isa::Generation::Gfx12
        && *their_bytes == Verdict::Refused
        && text.split_once(" :: ").is_some_and(|(x, y)| {
            x.split(", ").zip(y.split(", ")).any(|(a, b)| a == b && a.starts_with('v'))
        });
    // It prints VCC between the bars.
    let misplaces_vcc = text.starts_with("v_cndmask_b32_dpp") && text.contains("|, vcc");
    lacks_image_form
        || confuses_hint
        || mangles_literal
        || mangles_fmac
        || refuses_sharing
        || lacks_sext
        || mangles_pair
        || misplaces_vcc
}

#[test]
fn every_row_agrees_with_llvm() {
    let mut differences = Vec::new();

    let mut random = fastrand::Rng::with_seed(crate::seed());
    for llvm in crate::targets().flat_map(Llvm::modes) {
        let is_default = llvm.wave_size == llvm.target.default_wave_size();
        let has_masks =
            |row: &Template| row.slots().any(|slot| slot.ty == wavesmith_isa::OperandType::Mask);
        let rows = Template::all(llvm.target)
            .filter(|row| row.supports(llvm.wave_size) && !row.is(Traits::ASSEMBLE_ONLY));
        let rows: Vec<_> = rows
            .filter(|row| is_default || has_masks(row) || row.is(Traits::WAVE64_ONLY))
            .collect();
        let partners: Vec<_> =
            rows.iter().copied().filter(|row| row.is(Traits::DUAL_X | Traits::DUAL_Y)).collect();
        let mut instructions = Vec::new();
        for &row in &rows {
            let samples = samples(row, &partners, llvm, &mut random);
            if samples.is_empty() {
                differences.push(format!("{llvm:?}: no legal sample of {row:?}"));
            }
            instructions.extend(samples);
        }

        let encodings: Vec<_> = instructions.iter().map(bytes_of).collect();
        let texts: Vec<_> = instructions.iter().map(print).collect();
        let their_texts =
            llvm.disassemble(&encodings.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let their_bytes = llvm.assemble(&texts.iter().map(String::as_str).collect::<Vec<_>>());
        let mut parser = Parser::new(llvm.target);
        for (((text, bytes), their_text), their_bytes) in
            texts.iter().zip(&encodings).zip(their_texts).zip(their_bytes)
        {
            if has_known_llvm_fault(llvm, text, &their_bytes, bytes) {
                continue;
            }
            if their_text.as_ref().map_or(!text.contains("/*"), |theirs| theirs != text) {
                differences.push(format!(
                    "{llvm:?}: printed `{text}`, LLVM {their_text:?}, from {bytes:02x?}"
                ));
            }
            // Text may lose what the bits had, so it is judged by what LLVM makes of it.
            let parsed = parser.parse(text, llvm.wave_size);
            let ours =
                parsed.as_ref().map_or(Verdict::Refused, |parsed| Verdict::Bytes(bytes_of(parsed)));
            if ours != their_bytes {
                differences.push(format!(
                    "{llvm:?}: assembled `{text}` as {ours:02x?} {:?}, LLVM {their_bytes:02x?}",
                    parsed.err()
                ));
            }
        }
    }
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences.join("\n")
    );
}
