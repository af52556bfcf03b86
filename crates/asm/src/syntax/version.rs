//! Immediates that are sets of named bits: those of `s_version` and `s_set_gpr_idx_on`.

use crate::cursor::{Parsed, fault};
use crate::expression::Reader;
use crate::text::Text;

const VERSIONS: [(&str, u32); 4] = [
    ("UC_VERSION_GFX7", 0),
    ("UC_VERSION_GFX10", 4),
    ("UC_VERSION_GFX11", 6),
    ("UC_VERSION_GFX12", 9),
];
const VERSION_FLAGS: [(&str, u32); 3] = [
    ("UC_VERSION_W64_BIT", 0x2000),
    ("UC_VERSION_W32_BIT", 0x4000),
    ("UC_VERSION_MDP_BIT", 0x8000),
];

/// The value of one of the symbols that are predefined for `s_version`.
pub fn constant(name: &str) -> Option<u32> {
    VERSIONS.iter().chain(&VERSION_FLAGS).find(|entry| entry.0 == name).map(|entry| entry.1)
}

pub fn print(out: &mut Text, immediate: u32) {
    if immediate & 0x1f00 != 0 {
        out.hex(immediate);
        return;
    }
    let flags: Vec<_> = VERSION_FLAGS.iter().filter(|flag| immediate & flag.1 != 0).collect();
    out.put(&"(".repeat(flags.len().saturating_sub(1)));
    match VERSIONS.iter().find(|version| version.1 == immediate & 0xff) {
        Some(version) => out.put(version.0),
        None => out.decimal(immediate & 0xff),
    };
    for (index, flag) in flags.iter().enumerate() {
        out.put(if index == 0 { "|" } else { ")|" }).put(flag.0);
    }
}

const INDEXED: [&str; 4] = ["SRC0", "SRC1", "SRC2", "DST"];

pub fn print_index_mode(out: &mut Text, immediate: u32) {
    if immediate > 15 {
        out.hex(immediate);
        return;
    }
    let names: Vec<_> =
        (0..4).filter(|bit| immediate >> bit & 1 != 0).map(|bit| INDEXED[bit]).collect();
    out.put("gpr_idx(").put(&names.join(",")).put(")");
}

pub fn parse_index_mode(reader: &mut Reader) -> Parsed<u32> {
    if !reader.eat_call("gpr_idx") {
        return Ok(reader.number_in(0..=15)? as u32);
    }
    let mut mode = 0;
    while !reader.eat(b')') {
        if mode != 0 {
            reader.expect(b',')?;
        }
        let at = reader.at;
        match reader.eat_one_of("", &INDEXED) {
            Some(bit) if mode >> bit & 1 == 0 => mode |= 1 << bit,
            _ => return fault(at, "expected SRC0, SRC1, SRC2 or DST, each at most once"),
        }
    }
    Ok(mode)
}
