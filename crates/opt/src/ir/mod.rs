//! StinkyTofu's IR.
//!
//! An instruction is turned into assembly and given to the assembler's parser. The IR also allows
//! operands that no encoding has, or too few; such an instruction keeps them as they are.

mod attributes;
mod read;
mod write;

pub(crate) use read::read;

use attributes::Attributes;

/// How an instruction was written.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spelling {
    mnemonic: String,
    results: Vec<String>,
    sources: Vec<String>,
    attributes: Attributes,
    /// Whether its tokens are also shown as registers, `LDS0` and so on.
    pub shows_tokens: bool,
}

/// Splits at the commas that no bracket or quotation encloses.
fn split_list(text: &str) -> Vec<String> {
    let (mut depth, mut is_quoted) = (0, false);
    let parts = text.split(|c| {
        is_quoted ^= c == '"';
        depth +=
            i32::from(!is_quoted && "([{".contains(c)) - i32::from(!is_quoted && ")]}".contains(c));
        c == ',' && depth == 0 && !is_quoted
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// The assembly of a line `"st.asm_directive"(".set", "name", "value")`.
pub(crate) fn directive(line: &str) -> String {
    let arguments = line.split_once('(').and_then(|it| it.1.rsplit_once(')')).map_or("", |it| it.0);
    let words: Vec<String> =
        split_list(arguments).iter().map(|it| it.trim_matches('"').replace('\'', "\"")).collect();
    words.split_first().map_or_else(String::new, |(name, rest)| {
        format!("{name} {}", rest.join(", ")).trim_end().to_owned()
    })
}
