//! Export targets and interpolation attributes: `mrt0`, `attr3.x`, `p10`.

use wavesmith_isa::Target;

use super::On;
use super::Version::*;
use crate::cursor::{Parsed, strip_prefix};
use crate::expression::Reader;
use crate::text::Text;

/// A name, its first id, the least and greatest number that may follow it, and where it exists.
type Export = (&'static str, u32, Option<(u32, u32)>, On);

const EXPORTS: [Export; 8] = [
    ("mrt", 0, Some((0, 7)), On::ALL),
    ("mrtz", 8, None, On::ALL),
    ("null", 9, None, On(Gfx9, Gfx103)),
    ("pos", 12, Some((0, 3)), On::ALL),
    ("pos", 16, Some((4, 4)), On(Gfx101, Gfx125)),
    ("prim", 20, None, On(Gfx101, Gfx125)),
    ("dual_src_blend", 21, Some((0, 1)), On(Gfx11, Gfx125)),
    ("param", 32, Some((0, 31)), On(Gfx9, Gfx103)),
];

fn export_name(id: u32, target: Target) -> Option<String> {
    EXPORTS.iter().filter(|export| export.3.includes(target)).find_map(
        |&(name, first, numbers, _)| match numbers {
            None => (id == first).then(|| name.to_owned()),
            Some((least, most)) => (id.wrapping_sub(first) <= most - least)
                .then(|| format!("{name}{}", id - first + least)),
        },
    )
}

pub fn print_export_target(out: &mut Text, id: u32, target: Target) {
    out.put(&export_name(id, target).unwrap_or_else(|| format!("invalid_target_{id}")));
}

pub fn parse_export_target(reader: &mut Reader, target: Target) -> Parsed<u32> {
    let id = (0..64).find(|&id| export_name(id, target).is_some_and(|name| reader.eat_word(&name)));
    id.map_or_else(|| reader.fail(format!("expected an export target of {target}")), Ok)
}

const PARAMETERS: [&str; 3] = ["p10", "p20", "p0"];

pub fn print_parameter(out: &mut Text, parameter: u32) {
    match PARAMETERS.get(parameter as usize) {
        Some(name) => out.put(name),
        None => out.put("invalid_param_").decimal(parameter),
    };
}

pub fn parse_parameter(reader: &mut Reader) -> Parsed<u32> {
    reader
        .eat_one_of("", &PARAMETERS)
        .map_or_else(|| reader.fail("expected p10, p20 or p0"), |index| Ok(index as u32))
}

const CHANNELS: [&str; 4] = ["x", "y", "z", "w"];

pub fn print_attribute(out: &mut Text, attribute: u32, channel: usize) {
    out.put("attr").decimal(attribute).put(".").put(CHANNELS[channel]);
}

/// Gives four times the attribute's number, plus its channel.
pub fn parse_attribute(reader: &mut Reader) -> Parsed<u32> {
    let word = reader.word();
    let parsed = strip_prefix(word, "attr").and_then(|rest| {
        let (number, channel) = rest.split_once('.')?;
        let channel = CHANNELS.iter().position(|name| name.eq_ignore_ascii_case(channel))?;
        Some(number.parse::<u32>().ok().filter(|&number| number <= 32)? * 4 + channel as u32)
    });
    let attribute =
        parsed.map_or_else(|| reader.fail("expected an attribute from attr0.x to attr32.w"), Ok)?;
    reader.advance(word.len());
    Ok(attribute)
}
