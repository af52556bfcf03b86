//! Registers: `v1`, `s[4:7]`, `a[base+1]`, `v2.h`, `[s0,s1]`, `vcc_lo`.

use wavesmith_isa::{Half, Register, RegisterFile, Special};

use crate::cursor::{Parsed, fault, is_name_byte, strip_prefix};
use crate::expression::Reader;
use crate::text::Text;

/// The name of a special register, and whether its dwords have `_lo` and `_hi` names.
fn special_name(special: Special) -> (&'static str, bool) {
    match special {
        Special::Vcc => ("vcc", true),
        Special::Exec => ("exec", true),
        Special::FlatScratch => ("flat_scratch", true),
        Special::XnackMask => ("xnack_mask", true),
        Special::FlatScratchBase => ("src_flat_scratch_base", true),
        Special::M0 => ("m0", false),
        Special::Null => ("null", false),
        Special::Scc => ("src_scc", false),
        Special::Vccz => ("src_vccz", false),
        Special::Execz => ("src_execz", false),
        Special::SharedBase => ("src_shared_base", false),
        Special::SharedLimit => ("src_shared_limit", false),
        Special::PrivateBase => ("src_private_base", false),
        Special::PrivateLimit => ("src_private_limit", false),
        Special::PopsExitingWaveId => ("src_pops_exiting_wave_id", false),
        Special::LdsDirect => ("src_lds_direct", false),
        Special::Mode => ("mode", false),
    }
}

/// The special register with this lower-case name.
#[inline]
pub fn special(name: &str) -> Option<Register> {
    use Special::*;
    let (base, index, dwords) = match name.split_at_checked(name.len().saturating_sub(3))? {
        (base, "_lo") => (base, 0, 1),
        (base, "_hi") => (base, 1, 1),
        _ => (name, 0, 2),
    };
    let pair = match base {
        "vcc" => Vcc,
        "exec" => Exec,
        "flat_scratch" => FlatScratch,
        "xnack_mask" => XnackMask,
        "src_flat_scratch_base" if dwords == 1 => FlatScratchBase,
        _ => {
            let single = match name.strip_prefix("src_").unwrap_or(name) {
                "m0" if name == "m0" => M0,
                "null" if name == "null" => Null,
                "scc" => Scc,
                "vccz" => Vccz,
                "execz" => Execz,
                "shared_base" => SharedBase,
                "shared_limit" => SharedLimit,
                "private_base" => PrivateBase,
                "private_limit" => PrivateLimit,
                "pops_exiting_wave_id" => PopsExitingWaveId,
                "lds_direct" => LdsDirect,
                _ => return None,
            };
            return Some(Register::special(single, 1));
        }
    };
    Some(Register::new(RegisterFile::Special(pair), index, dwords))
}

#[inline]
pub fn print(out: &mut Text, register: Register) {
    match register.file {
        RegisterFile::Vgpr if register.index > 255 => return print_banked(out, register),
        RegisterFile::Vgpr => out.put("v"),
        RegisterFile::Sgpr => out.put("s"),
        RegisterFile::Agpr => out.put("a"),
        RegisterFile::Ttmp => out.put("ttmp"),
        RegisterFile::Special(special) => {
            let (name, has_halves) = special_name(special);
            out.put(name);
            if has_halves && (register.dwords == 1 || special == Special::FlatScratchBase) {
                out.put(if register.index == 0 { "_lo" } else { "_hi" });
            }
            return;
        }
    };
    print_numbers(out, register);
}

#[inline]
fn print_numbers(out: &mut Text, Register { index, dwords, half, .. }: Register) {
    match (dwords, half) {
        (1, None) => out.decimal(index),
        (1, Some(Half::Low)) => out.decimal(index).put(".l"),
        (1, Some(Half::High)) => out.decimal(index).put(".h"),
        _ => out.put("[").decimal(index).put(":").decimal(index + u16::from(dwords) - 1).put("]"),
    };
}

/// The instruction holds only the low byte of the number, so the whole goes in a comment.
fn print_banked(out: &mut Text, register: Register) {
    print_numbers(out.put("v"), Register { index: register.index % 256, ..register });
    print_numbers(out.put(" /*v"), register);
    out.put("*/");
}

/// Takes a register such as `v1` or `s[2:3]`, if one is next.
#[inline]
pub fn numbered(reader: &mut Reader) -> Parsed<Option<Register>> {
    let (file, prefix) = match reader.peek() | 0x20 {
        b'v' => (RegisterFile::Vgpr, 1),
        b's' => (RegisterFile::Sgpr, 1),
        b'a' if strip_prefix(reader.rest(), "acc").is_some() => (RegisterFile::Agpr, 3),
        b'a' => (RegisterFile::Agpr, 1),
        b't' if strip_prefix(reader.rest(), "ttmp").is_some() => (RegisterFile::Ttmp, 4),
        _ => return Ok(None),
    };
    let (mut index, mut len) = (0u16, prefix);
    while reader.byte(len).is_ascii_digit() {
        index = index.saturating_mul(10).saturating_add((reader.byte(len) - b'0').into());
        len += 1;
    }
    if len == prefix {
        let mut after = reader.cursor;
        after.advance(prefix);
        return if after.eat(b'[') {
            reader.cursor = after;
            range(reader, file).map(Some)
        } else {
            Ok(None)
        };
    }
    let half = half(reader, len);
    len += if half.is_some() { 2 } else { 0 };
    // Symbols heed letter case, so `V1` may well be one.
    if is_name_byte(reader.byte(len))
        || reader.peek().is_ascii_uppercase() && reader.symbols.is_defined(reader.word())
    {
        return Ok(None);
    }
    reader.advance(len);
    Ok(Some(Register { file, index, dwords: 1, half }))
}

#[inline]
fn half(reader: &Reader, ahead: usize) -> Option<Half> {
    match (reader.byte(ahead), reader.byte(ahead + 1) | 0x20) {
        (b'.', b'l') => Some(Half::Low),
        (b'.', b'h') => Some(Half::High),
        _ => None,
    }
}

#[inline]
fn range(reader: &mut Reader, file: RegisterFile) -> Parsed<Register> {
    let at = reader.at;
    let first = reader.number_in(0..=1023)?;
    let last = if reader.eat(b':') { reader.number_in(0..=1023)? } else { first };
    reader.expect(b']')?;
    if !u8::try_from(last - first + 1).is_ok_and(|dwords| Register::WIDTHS.contains(&dwords)) {
        return fault(at, format!("there is no register tuple from {first} to {last}"));
    }
    let half = half(reader, 0).filter(|_| first == last);
    if half.is_some() {
        reader.advance(2);
    }
    Ok(Register { file, index: first as u16, dwords: (last - first + 1) as u8, half })
}

/// Takes a numbered or special register, or a list of them.
pub fn any(reader: &mut Reader) -> Parsed<Register> {
    if reader.peek() == b'[' {
        return list(reader);
    }
    single(reader)
}

fn single(reader: &mut Reader) -> Parsed<Register> {
    if let Some(register) = numbered(reader)? {
        return Ok(register);
    }
    let word = reader.word();
    let register = special(&word.to_ascii_lowercase())
        .map_or_else(|| reader.fail("expected a register"), Ok)?;
    reader.advance(word.len());
    Ok(register)
}

/// `[s0,s1]`, which is `s[0:1]`.
fn list(reader: &mut Reader) -> Parsed<Register> {
    // Redundant brackets are allowed.
    let mut depth = 0;
    while reader.eat(b'[') {
        depth += 1;
    }
    let mut tuple = single(reader)?;
    let mut next = (reader.at, tuple);
    loop {
        while depth > 1 && reader.eat(b']') {
            depth -= 1;
        }
        let is_special = matches!(tuple.file, RegisterFile::Special(_));
        if next.1.dwords != 1 && !is_special {
            return fault(next.0, "expected a single register");
        }
        if !reader.eat(b',') {
            return reader.expect(b']').map(|()| tuple);
        }
        while reader.eat(b'[') {
            depth += 1;
        }
        next = (reader.at, single(reader)?);
        if next.1.file != tuple.file
            || next.1.index != tuple.index.saturating_add(tuple.dwords.into())
            || tuple.dwords == 32
        {
            return fault(next.0, "the registers of a list must be consecutive");
        }
        tuple.dwords += 1;
    }
}
