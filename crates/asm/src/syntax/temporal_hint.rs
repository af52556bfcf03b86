//! The temporal hints of gfx12: `th:TH_LOAD_NT`. One number has a name for each kind of access.

use wavesmith_isa::{Field, Instruction, Traits};

use crate::cursor::Parsed;
use crate::expression::Reader;
use crate::text::Text;

const SCOPE_DEVICE: i32 = 2;
const SCOPE_SYSTEM: i32 = 3;

/// The hints' names by their number, then the other spellings. 3 is `BYPASS` at system scope.
const KINDS: [(&str, [&str; 10]); 3] = [
    ("TH_LOAD_", ["RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "", "BYPASS", ""]),
    ("TH_STORE_", ["RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB", "BYPASS", ""]),
    (
        "TH_ATOMIC_",
        ["RT", "RETURN", "NT", "NT_RETURN", "CASCADE_RT", "", "CASCADE_NT", "", "", "RT_RETURN"],
    ),
];
const ATOMIC: usize = 2;
const BYPASS: usize = 8;
const RT_RETURN: usize = 9;

fn kind(instruction: &Instruction) -> usize {
    let template = instruction.template();
    if template.is(Traits::ATOMIC) { ATOMIC } else { template.is(Traits::STORE).into() }
}

/// Prints a hint, and tells whether it has a name.
pub fn print(out: &mut Text, hint: usize, instruction: &Instruction) -> bool {
    let (kind, scope) = (kind(instruction), instruction.field(Field::Scope).unwrap_or(0));
    let (prefix, names) = &KINDS[kind];
    let name = match (kind, hint) {
        (ATOMIC, 4..) if scope < SCOPE_DEVICE => "",
        (ATOMIC, 4..) => names[hint & !1],
        (..ATOMIC, 3) if scope == SCOPE_SYSTEM => names[BYPASS],
        _ => names[hint],
    };
    match name {
        "" => out.put(if kind == ATOMIC { prefix } else { "" }).hex(hint as u64),
        _ => out.put(prefix).put(name),
    };
    !name.is_empty() && !names[hint].is_empty()
}

/// Gives the hint's number, and its spelling for [`suits`].
pub fn parse(reader: &mut Reader) -> Parsed<(i64, u8)> {
    if reader.eat_word("TH_DEFAULT") {
        return Ok((0, 0));
    }
    let found = KINDS
        .iter()
        .enumerate()
        .find_map(|(kind, (prefix, names))| Some((kind, reader.eat_one_of(prefix, names)?)));
    let Some((kind, name)) = found else {
        return reader.fail("expected a temporal hint such as TH_LOAD_NT");
    };
    let hint = match name {
        BYPASS => 3,
        RT_RETURN => 1,
        _ => name as i64,
    };
    Ok((hint, kind as u8 * 2 + u8::from(name == BYPASS)))
}

/// Whether a hint's spelling is right for the instruction's kind of access and scope.
pub fn suits(hint: i64, spelling: u8, instruction: &Instruction) -> bool {
    let kind = kind(instruction);
    let bypasses =
        kind != ATOMIC && hint == 3 && instruction.field(Field::Scope) == Some(SCOPE_SYSTEM);
    hint == 0 || spelling == kind as u8 * 2 + u8::from(bypasses)
}
