//! What an operation's name says about its types.

use super::float::Format;

/// An integer type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Integer {
    pub bits: u32,
    pub signed: bool,
}

impl Integer {
    pub const U16: Integer = Integer { bits: 16, signed: false };
    pub const I16: Integer = Integer { bits: 16, signed: true };
    pub const U32: Integer = Integer { bits: 32, signed: false };
    pub const I32: Integer = Integer { bits: 32, signed: true };

    /// Parses `i32`, `u24`, `b64` and the like.
    pub fn parse(word: &str) -> Option<Integer> {
        let bits = word.strip_prefix(['b', 'i', 'u'])?.parse().ok()?;
        Some(Integer { bits, signed: word.starts_with('i') })
    }
}

/// The type of an operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer(Integer),
    Float(Format),
}

impl Kind {
    pub fn parse(word: &str) -> Option<Kind> {
        Format::parse(word).map(Kind::Float).or_else(|| Integer::parse(word).map(Kind::Integer))
    }
}

/// A name of the form `s_STEM_TYPE`, `v_STEM_TYPE` or `v_pk_STEM_TYPE`. With two types, the
/// result's comes first.
#[derive(Clone, Copy)]
pub struct Name<'n> {
    pub stem: &'n str,
    pub packed: bool,
    pub result: Kind,
    pub source: Kind,
}

impl Name<'_> {
    pub fn parse(name: &str) -> Option<Name<'_>> {
        let prefixes = ["v_pk_", "v_s_", "v_", "s_"];
        let rest = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))?;
        let (rest, source) = split_kind(rest)?;
        let (stem, result) = split_kind(rest).unwrap_or((rest, source));
        Some(Name { stem, packed: name.starts_with("v_pk_"), result, source })
    }
}

fn split_kind(name: &str) -> Option<(&str, Kind)> {
    let (rest, last) = name.rsplit_once('_')?;
    Some((rest, Kind::parse(last)?))
}
