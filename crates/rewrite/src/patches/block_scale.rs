//! Products that have a scale for every 16 elements along K. A0 has them only for every 32.
//!
//! One pass takes the first 16 elements of every 32, with the others zeroed and the even scales.
//! A second takes the rest, with the odd scales. Scales must be in the first bank of VGPRs, where
//! there is rarely room, so they are sorted in their own registers and put back afterwards.

use wavesmith_isa::{Register, RegisterFile, Value};

use super::draft::LONGEST_PRODUCT;
use super::matrix::{BF8, FP4, Product};
use super::{Draft, Outcome, Patch};
use crate::body::{Body, Registers, emit};

/// Selectors for `v_perm_b32` that give a pair's new low and high register.
const EVEN_THEN_ODD: [i32; 2] = [0x0604_0200, 0x0705_0301];
const INTERLEAVED: [i32; 2] = [0x0501_0400, 0x0703_0602];

/// The registers of a factor with 8-bit elements.
const WIDEST: u8 = 16;

fn shuffle(body: &mut Body, pair: Register, selectors: [i32; 2], spare: Register) {
    let [low, high] = [0, 1].map(|index| pair.part(index, 1));
    emit!(body, "v_perm_b32", spare, high, low, selectors[1]);
    emit!(body, "v_perm_b32", low, high, low, selectors[0]);
    emit!(body, "v_mov_b32", high, spare);
}

/// Copies the elements of one pass, and zeroes the others (CDNA 5 ISA, 7.12.6.1).
fn select(body: &mut Body, to: Register, from: Register, pass: u8, spare: Register) {
    let registers = (0..from.dwords).map(|index| (index, to.part(index, 1), from.part(index, 1)));
    if from.dwords == WIDEST {
        // Each half of the lanes holds one pass.
        emit!(body, "v_mbcnt_lo_u32_b32", spare, -1, 16 * i32::from(1 - pass));
        emit!(body, "v_bfe_i32", spare, spare, 4, 1);
        registers.for_each(|(_, to, from)| emit!(body, "v_and_b32", to, spare, from));
    } else {
        // Each quarter of the registers holds 16 elements.
        let quarter = from.dwords / 4;
        for (index, to, from) in registers {
            match index / quarter % 2 == pass {
                true => emit!(body, "v_mov_b32", to, from),
                false => emit!(body, "v_mov_b32", to, 0),
            }
        }
    }
}

pub fn split(d: &mut Draft) -> Outcome {
    let whole = Product::of(d)?;
    let scales = whole.scales.ok_or("it has no scales")?;
    let mut pairs: Vec<Register> = (scales.values.iter())
        .filter_map(|value| match value {
            Value::Register(pair) if pair.file == RegisterFile::Vgpr => Some(*pair),
            _ => None,
        })
        .collect();
    pairs.dedup();
    let others = [Value::Register(whole.a), Value::Register(whole.b), whole.c];
    let is_shared = |pair: &Register| others.iter().any(|it| it.overlaps(Value::Register(*pair)));
    if pairs.iter().any(is_shared) || matches!(pairs[..], [a, b] if a.overlaps(b)) {
        return Err("its scales overlap another operand");
    }
    let formats = whole.formats.unwrap_or([FP4; 2]);
    let parts = whole.by_rows()?;
    let a = d.vgprs(parts[0].a.dwords)?;
    // A zero in A would make a NaN of an infinity in B, which only this format has.
    let b = (formats[1] == BF8).then(|| d.vgprs(WIDEST)).transpose()?;
    let spare = d.vgprs(1)?;
    let has_8_bits = formats.iter().any(|&format| format <= BF8);
    let busy_slots = if has_8_bits { LONGEST_PRODUCT } else { LONGEST_PRODUCT / 2 };

    d.settle_operands();
    pairs.iter().for_each(|&pair| shuffle(d, pair, EVEN_THEN_ODD, spare));
    for pass in 0..2 {
        for part in &parts {
            select(d, a, part.a, pass, spare);
            if let Some(b) = b {
                select(d, b, part.b, pass, spare);
            }
            let mut product = Product { a, b: b.unwrap_or(part.b), ..*part };
            for value in product.scales.iter_mut().flat_map(|scales| &mut scales.values) {
                // A scalar scale is one byte, for all blocks.
                let is_pair = pairs.iter().any(|&pair| *value == Value::Register(pair));
                *value = value.part(if is_pair { pass } else { 0 }, 1);
            }
            if pass == 0 { product } else { product.accumulating() }.emit_f8f6f4(d);
            d.idle(busy_slots);
        }
    }
    pairs.iter().for_each(|&pair| shuffle(d, pair, INTERLEAVED, spare));
    Ok(Some(if parts.len() == 1 { Patch::Scale16 } else { Patch::Scale16SplitM }))
}
