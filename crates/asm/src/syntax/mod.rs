//! The spelling of each kind of operand and field. Each file both prints and parses its own.

pub mod buffer_format;
pub mod constant;
pub mod counters;
pub mod dpp;
pub mod graphics;
pub mod hwreg;
pub mod message;
pub mod modifier;
pub mod register;
pub mod swizzle;
pub mod temporal_hint;
pub mod version;

use wavesmith_isa::{Feature, Generation, Target};

use crate::cursor::Parsed;
use crate::expression::Reader;

/// A set of instruction-set versions, on which a name has a meaning.
#[derive(Clone, Copy)]
pub struct On(Version, Version);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Gfx9,
    Gfx94,
    Gfx101,
    Gfx103,
    Gfx11,
    Gfx12,
    Gfx125,
}

impl On {
    pub const ALL: Self = Self(Version::Gfx9, Version::Gfx125);

    pub fn includes(self, target: Target) -> bool {
        let version = match target.generation() {
            Generation::Gfx9 if target.has(Feature::Cdna3) => Version::Gfx94,
            Generation::Gfx9 => Version::Gfx9,
            Generation::Gfx10 if target.has(Feature::Rdna2) => Version::Gfx103,
            Generation::Gfx10 => Version::Gfx101,
            Generation::Gfx11 => Version::Gfx11,
            Generation::Gfx12 => Version::Gfx12,
            Generation::Gfx1250 => Version::Gfx125,
        };
        (self.0..=self.1).contains(&version)
    }
}

/// Names for numbers, after a common prefix. The first name of a number is the one printed.
pub struct Names {
    pub prefix: &'static str,
    pub entries: &'static [(&'static str, u32, On)],
}

impl Names {
    pub fn name(&self, value: u32, target: Target) -> Option<&'static str> {
        self.entries
            .iter()
            .find(|entry| entry.1 == value && entry.2.includes(target))
            .map(|entry| entry.0)
    }

    /// Takes one of the names, if one is next.
    pub fn parse(&self, reader: &mut Reader, target: Target) -> Parsed<Option<u32>> {
        let word = reader.word();
        let Some(name) = crate::cursor::strip_prefix(word, self.prefix) else { return Ok(None) };
        let mut entries =
            self.entries.iter().filter(|entry| entry.0.eq_ignore_ascii_case(name)).peekable();
        if entries.peek().is_none() {
            return Ok(None);
        }
        let Some(entry) = entries.find(|entry| entry.2.includes(target)) else {
            return reader.fail(format!("{target} has no {word}"));
        };
        reader.advance(word.len());
        Ok(Some(entry.1))
    }
}

/// A 16-bit immediate written as a plain number, where it could be spelled out.
fn raw(reader: &mut Reader) -> Parsed<u32> {
    Ok(reader.number_in(0..=0xffff)? as u32)
}
