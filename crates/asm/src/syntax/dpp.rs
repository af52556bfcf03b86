//! The lane patterns of DPP16: `quad_perm:[0,1,2,3]`, `row_shr:1`.

use wavesmith_isa::{Feature, Generation, Target};

use crate::cursor::{Parsed, fault};
use crate::expression::Reader;
use crate::text::Text;

/// A run of control values that share a name.
pub struct Pattern {
    pub name: &'static str,
    first_control: u32,
    /// The numbers after the colon, if it has one.
    arguments: Option<(u32, u32)>,
    exists: fn(Target) -> bool,
}

const fn pattern(
    name: &'static str,
    first_control: u32,
    arguments: Option<(u32, u32)>,
    exists: fn(Target) -> bool,
) -> Pattern {
    Pattern { name, first_control, arguments, exists }
}

fn is_gfx9(target: Target) -> bool {
    target.generation() == Generation::Gfx9
}

pub const PATTERNS: [Pattern; 14] = [
    pattern("row_shl", 0x101, Some((1, 15)), |_| true),
    pattern("row_shr", 0x111, Some((1, 15)), |_| true),
    pattern("row_ror", 0x121, Some((1, 15)), |_| true),
    pattern("wave_shl", 0x130, Some((1, 1)), is_gfx9),
    pattern("wave_rol", 0x134, Some((1, 1)), is_gfx9),
    pattern("wave_shr", 0x138, Some((1, 1)), is_gfx9),
    pattern("wave_ror", 0x13c, Some((1, 1)), is_gfx9),
    pattern("row_mirror", 0x140, None, |_| true),
    pattern("row_half_mirror", 0x141, None, |_| true),
    pattern("row_bcast", 0x142, Some((15, 15)), is_gfx9),
    pattern("row_bcast", 0x143, Some((31, 31)), is_gfx9),
    pattern("row_newbcast", 0x150, Some((0, 15)), |target| {
        target.has(Feature::UnifiedAccumulators)
    }),
    pattern("row_share", 0x150, Some((0, 15)), |target| !is_gfx9(target)),
    pattern("row_xmask", 0x160, Some((0, 15)), |target| !is_gfx9(target)),
];

/// Prints a control value, and tells whether the target has it.
pub fn print(out: &mut Text, control: u32, target: Target) -> bool {
    if control < 0x100 {
        out.put("quad_perm:").packed_list(control, 2, 4);
        return true;
    }
    let found = PATTERNS.iter().find(|pattern| {
        let (least, most) = pattern.arguments.unwrap_or_default();
        control.wrapping_sub(pattern.first_control) <= most - least && (pattern.exists)(target)
    });
    match found {
        Some(Pattern { name, arguments: Some((least, _)), first_control, .. }) => {
            out.put(name).put(":").decimal(control - first_control + least)
        }
        Some(pattern) => out.put(pattern.name),
        None => out.put("/* Invalid dpp_ctrl value */"),
    };
    found.is_some()
}

/// Parses what follows the pattern's `name`, which began at `at`.
pub fn parse(reader: &mut Reader, name: &str, at: usize, target: Target) -> Parsed<i64> {
    if name == "quad_perm" {
        reader.expect(b':')?;
        return Ok(reader.packed_list(2, 4..=4)?.0);
    }
    let mut patterns = PATTERNS
        .iter()
        .filter(|pattern| pattern.name == name && (pattern.exists)(target))
        .peekable();
    match patterns.peek() {
        None => fault(at, format!("{target} has no {name}")),
        Some(Pattern { arguments: None, first_control, .. }) => Ok((*first_control).into()),
        Some(_) => {
            reader.expect(b':')?;
            let (at, argument) = (reader.at, reader.number()?);
            let control = patterns.find_map(|pattern| {
                let (least, most) = pattern.arguments?;
                (i64::from(least)..=most.into())
                    .contains(&argument)
                    .then(|| argument + i64::from(pattern.first_control - least))
            });
            control.map_or_else(|| fault(at, format!("there is no {name}:{argument}")), Ok)
        }
    }
}
