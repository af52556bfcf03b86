//! The pattern of `ds_swizzle_b32`: `swizzle(SWAP,4)`.

use crate::cursor::{Parsed, fault};
use crate::expression::Reader;
use crate::text::Text;

const QUAD: u32 = 0x8000;
const ROTATE: u32 = 0xc000;
const FFT: u32 = 0xe000;
const LANE_BITS: u32 = 31;

/// The pattern in which a lane reads lane `(own & and | or) ^ xor`.
fn bitwise(and: u32, or: u32, xor: u32) -> u32 {
    and | or << 5 | xor << 10
}

pub fn print(out: &mut Text, pattern: u32) {
    let (and, or, xor) = (pattern & LANE_BITS, pattern >> 5 & LANE_BITS, pattern >> 10 & LANE_BITS);
    let group = 32 - and;
    let only_flips = (and, or) == (LANE_BITS, 0) && xor != 0;
    match pattern {
        FFT.. => write!(out, "swizzle(FFT,{and})"),
        ROTATE.. => write!(out, "swizzle(ROTATE,{},{or})", xor & 1),
        0x8100.. => write!(out, "{pattern}"),
        QUAD.. => {
            let [a, b, c, d] = [0, 2, 4, 6].map(|shift| pattern >> shift & 3);
            write!(out, "swizzle(QUAD_PERM,{a},{b},{c},{d})");
        }
        _ if only_flips && xor.is_power_of_two() => write!(out, "swizzle(SWAP,{xor})"),
        _ if only_flips && (xor + 1).is_power_of_two() => {
            write!(out, "swizzle(REVERSE,{})", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            write!(out, "swizzle(BROADCAST,{group},{or})")
        }
        _ => {
            // What each bit of the lane number becomes when it is 0 and when it is 1.
            let (from_zero, from_one) = (or ^ xor, (and | or) ^ xor);
            let letter = |bit: u32| {
                ["0", "p", "i", "1"][((from_zero >> bit & 1) * 2 + (from_one >> bit & 1)) as usize]
            };
            write!(
                out,
                "swizzle(BITMASK_PERM,\"{}\")",
                (0..5).rev().map(letter).collect::<String>()
            );
        }
    }
}

fn argument(reader: &mut Reader, most: u32) -> Parsed<u32> {
    reader.expect(b',')?;
    Ok(reader.number_in(0..=most.into())? as u32)
}

fn group_size(reader: &mut Reader, least: u32, most: u32) -> Parsed<u32> {
    let (at, size) = (reader.at, argument(reader, u32::MAX)?);
    match size.is_power_of_two() && (least..=most).contains(&size) {
        true => Ok(size),
        false => fault(at, format!("the group size must be a power of two from {least} to {most}")),
    }
}

/// Parses what follows `swizzle(`.
pub fn parse(reader: &mut Reader) -> Parsed<u32> {
    const MODES: [&str; 7] =
        ["QUAD_PERM", "BITMASK_PERM", "BROADCAST", "SWAP", "REVERSE", "FFT", "ROTATE"];
    let pattern = match reader.eat_one_of("", &MODES).map(|mode| MODES[mode]) {
        Some("QUAD_PERM") => (0..4).try_fold(QUAD, |pattern, lane| {
            argument(reader, 3).map(|from| pattern | from << (2 * lane))
        })?,
        Some("BITMASK_PERM") => {
            reader.expect(b',')?;
            let (at, letters) = (reader.at, reader.string()?);
            if letters.len() != 5 || !letters.iter().all(|letter| b"01pi".contains(letter)) {
                return fault(at, "expected five of the characters 0, 1, p and i");
            }
            let mask = |set: &[u8]| {
                letters.iter().fold(0, |mask, letter| mask << 1 | u32::from(set.contains(letter)))
            };
            bitwise(mask(b"pi"), mask(b"1"), mask(b"i"))
        }
        Some("BROADCAST") => {
            let size = group_size(reader, 2, 32)?;
            bitwise(32 - size, argument(reader, size - 1)?, 0)
        }
        Some("SWAP") => bitwise(LANE_BITS, 0, group_size(reader, 1, 16)?),
        Some("REVERSE") => bitwise(LANE_BITS, 0, group_size(reader, 2, 32)? - 1),
        Some("FFT") => FFT | argument(reader, LANE_BITS)?,
        Some(_) => ROTATE | argument(reader, 1)? << 10 | argument(reader, LANE_BITS)? << 5,
        None => return reader.fail(format!("expected one of {}", MODES.join(", "))),
    };
    reader.expect(b')').map(|()| pattern)
}
