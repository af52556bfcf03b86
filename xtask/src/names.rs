//! Mnemonics, and the names of operations.

use crate::records::Record;

/// Suffixes of pseudo-instructions that name a form or a generation, not what is computed.
const FORM_SUFFIXES: &str = "e32 e64 e96 dpp dpp8 sdwa t16 fake16 vop3 op_sel opsel nosdst pseudo \
    gfx9 gfx10 gfx11 gfx12 gfx1250 gfx90a gfx940 w32 w64 twoaddr agpr vgprcd f8_f8 saddr st svs \
    imm sgpr opt offset offen idxen bothen vbuffer tfe rtn done row d2 nortn a16 16bank m0 \
    _tfeoffset _tfeoffen _tfeidxen _tfebothen";

/// What may follow a mnemonic to choose an encoding.
const ENCODING_SUFFIXES: [&str; 5] = ["_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa"];

/// Splits an assembly string into its mnemonic, whether it spells an encoding suffix, and the rest.
pub fn split(syntax: &str) -> (&str, bool, &str) {
    let syntax = syntax.trim_start();
    let (word, rest) = syntax.split_at(syntax.find([' ', '$', '{']).unwrap_or(syntax.len()));
    if let Some((_, rest)) = rest.split_once('}') {
        return (word, true, rest);
    }
    match ENCODING_SUFFIXES.iter().find_map(|suffix| word.strip_suffix(suffix)) {
        Some(mnemonic) => (mnemonic, true, rest),
        None => (word, false, rest),
    }
}

pub fn mnemonic(record: &Record) -> &str {
    split(record["AsmString"].text()).0
}

/// The operation of an instruction spelled `mnemonic` that derives from `pseudo`.
pub fn operation(mnemonic: &str, pseudo: &str) -> String {
    // These clear the destination's high half, unlike their namesakes with a `_gfx9` pseudo.
    let is_legacy16 = mnemonic.contains("_legacy_") && mnemonic.ends_with("16");
    if is_legacy16 || mnemonic == "s_ttracedata_imm" || mnemonic.ends_with("_gs_reg_rtn") {
        return mnemonic.to_owned();
    }
    let pseudo = pseudo.to_lowercase();
    let mut name = split(&pseudo).0;
    let to_lds = name.starts_with("buffer_load").then_some("lds");
    while let Some(shorter) = FORM_SUFFIXES
        .split_whitespace()
        .chain(to_lds)
        .find_map(|suffix| name.strip_suffix(suffix)?.strip_suffix('_'))
    {
        name = shorter;
    }
    name.to_owned()
}
