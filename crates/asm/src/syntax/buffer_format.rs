//! The formats of typed buffers: `format:[BUF_FMT_32_FLOAT]`.
//!
//! gfx9 encodes a layout and a number type side by side. Later generations number the pairs that
//! exist.

use wavesmith_isa::{Generation, Target};

use crate::cursor::{Parsed, fault, strip_prefix};
use crate::expression::Reader;
use crate::text::Text;

const NUMBERS: [&str; 8] =
    ["UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "RESERVED_6", "FLOAT"];

/// Each layout, and the masks of the number types that gfx10 and gfx11 have for it.
const LAYOUTS: [(&str, u8, u8); 16] = [
    ("INVALID", 0x01, 0x01),
    ("8", 0x3f, 0x3f),
    ("16", 0xbf, 0xbf),
    ("8_8", 0x3f, 0x3f),
    ("32", 0xb0, 0xb0),
    ("16_16", 0xbf, 0xbf),
    ("10_11_11", 0xbf, 0x80),
    ("11_11_10", 0xbf, 0x80),
    ("10_10_10_2", 0x3f, 0x33),
    ("2_10_10_10", 0x3f, 0x3f),
    ("8_8_8_8", 0x3f, 0x3f),
    ("32_32", 0xb0, 0xb0),
    ("16_16_16_16", 0xbf, 0xbf),
    ("32_32_32", 0xb0, 0xb0),
    ("32_32_32_32", 0xb0, 0xb0),
    ("RESERVED_15", 0, 0),
];
pub const DEFAULT_LAYOUT: usize = 1;

/// The layout and number type of each unified format, in order.
fn unified(target: Target) -> impl Iterator<Item = (usize, usize)> {
    let pairs = (0..LAYOUTS.len())
        .flat_map(|layout| (0..NUMBERS.len()).map(move |number| (layout, number)));
    pairs.filter(move |&(layout, number)| {
        let (_, gfx10, gfx11) = LAYOUTS[layout];
        (if target.generation() == Generation::Gfx10 { gfx10 } else { gfx11 }) >> number & 1 != 0
    })
}

fn unified_name((layout, number): (usize, usize)) -> String {
    if layout == 0 {
        LAYOUTS[0].0.to_owned()
    } else {
        format!("{}_{}", LAYOUTS[layout].0, NUMBERS[number])
    }
}

pub fn print(out: &mut Text, format: usize, target: Target) {
    if target.generation() == Generation::Gfx9 {
        let (layout, number) = (format & 15, format >> 4);
        let layout =
            (layout != DEFAULT_LAYOUT).then(|| format!("BUF_DATA_FORMAT_{}", LAYOUTS[layout].0));
        let number = (number != 0).then(|| format!("BUF_NUM_FORMAT_{}", NUMBERS[number]));
        return write!(out, "[{}]", layout.into_iter().chain(number).collect::<Vec<_>>().join(","));
    }
    match unified(target).nth(format) {
        Some(pair) => write!(out, "[BUF_FMT_{}]", unified_name(pair)),
        None => write!(out, "{format}"),
    }
}

/// The format with this layout and number type, if `target` has one.
pub fn combine(layout: usize, number: usize, target: Target) -> Option<i64> {
    match target.generation() {
        Generation::Gfx9 => Some(layout | number << 4),
        _ => unified(target).position(|pair| pair == (layout, number)),
    }
    .map(|format| format as i64)
}

pub fn parse(reader: &mut Reader, target: Target) -> Parsed<i64> {
    if !reader.eat(b'[') {
        return reader.number_in(0..=127);
    }
    let (at, word) = (reader.at, reader.word());
    let format = if let Some(name) = strip_prefix(word, "BUF_FMT_") {
        reader.advance(word.len());
        let format = unified(target).position(|pair| unified_name(pair).eq_ignore_ascii_case(name));
        format.filter(|_| target.generation() != Generation::Gfx9).map(|format| format as i64)
    } else {
        let (mut layout, mut number) = (None, None);
        loop {
            if layout.is_none()
                && let Some(found) =
                    reader.eat_one_of("BUF_DATA_FORMAT_", &LAYOUTS.map(|layout| layout.0))
            {
                layout = Some(found);
            } else if number.is_none()
                && let Some(found) = reader.eat_one_of("BUF_NUM_FORMAT_", &NUMBERS)
            {
                number = Some(found);
            } else {
                return reader.fail("expected a data format, a number format, or one of each");
            }
            if !reader.eat(b',') {
                break combine(layout.unwrap_or(DEFAULT_LAYOUT), number.unwrap_or(0), target);
            }
        }
    };
    reader.expect(b']')?;
    format.map_or_else(|| fault(at, format!("{target} has no such format")), Ok)
}
