//! Writes assembly as StinkyTofu does: unindented, without comments, in TensileLite's spelling.

use std::fmt::Write;

use wavesmith_analysis::{Class, Step};
use wavesmith_isa::Field;

use super::slice;
use super::write::{correction, fresh, kept_calls, visible};
use crate::{Format, Item, Module, Node, Op, Result};

/// What StinkyTofu's form keeps of the source.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// Registers keep their symbols instead of becoming numbers.
    pub symbolic_registers: bool,
    /// Comments at the ends of lines stay.
    pub comments: bool,
}

/// Replaces each register `v7` or `v[...]` of a file's letter by what `map` makes of its letter
/// and its number or the text in its brackets.
pub(crate) fn map_registers(
    text: &str,
    mut map: impl FnMut(&str, &str) -> Option<String>,
) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut out, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(is_word) {
        let length = rest[start..].find(|c| !is_word(c)).unwrap_or(rest.len() - start);
        let (word, after) = rest[start..].split_at(length);
        let (file, number) =
            word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let bracket =
            after.strip_prefix('[').and_then(|it| it.split_once(']')).filter(|_| number.is_empty());
        let (inside, past) = bracket.unwrap_or((number, after));
        out.push_str(&rest[..start]);
        let is_register = matches!(file, "v" | "s" | "a" | "acc") && !inside.is_empty();
        rest = match is_register.then(|| map(file, inside)).flatten() {
            Some(new) => {
                out.push_str(&new);
                past
            }
            None => {
                out.push_str(word);
                after
            }
        };
    }
    out + rest
}

/// Writes v300 as `v[300-256]`, which assembles under the right banks.
pub(super) fn with_bank_offsets(text: &str) -> String {
    map_registers(text, |file, inside| {
        let numbers: Vec<u16> =
            inside.split(':').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let bank = numbers[0] & !255;
        let parts: Vec<String> = numbers.iter().map(|number| format!("{number}-{bank}")).collect();
        (file == "v" && bank != 0).then(|| format!("v[{}]", parts.join(":")))
    })
}

/// Drops encoding suffixes that go without saying, writes hardware registers and offsets as
/// numbers, and puts the temporal hint before the scope.
pub(crate) fn tensile_spelling(text: &str, step: &Step) -> String {
    let (mnemonic, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let mut operands = operands.trim().to_owned();
    let immediate = step.immediate();
    if step.is(Class::SETREG | Class::GETREG)
        && let Some(start) = operands.find("hwreg(")
    {
        let end = operands[start..].find(')').map_or(operands.len(), |at| start + at + 1);
        let register = match (immediate & 63, immediate >> 6 & 31, (immediate >> 11) + 1) {
            (id, 0, 32) => format!("hwreg({id})"),
            (id, offset, 32) => format!("hwreg({id},{offset})"),
            (id, offset, size) => format!("hwreg({id},{offset},{size})"),
        };
        operands.replace_range(start..end, &register);
    } else if step.is(Class::WAIT_ALU) && operands.contains("depctr") {
        operands = operands.replace('|', " ").split_whitespace().collect::<Vec<_>>().join(" ");
    } else if step.is(Class::MEMORY) {
        let mut words: Vec<String> = operands.split(' ').map(str::to_owned).collect();
        let find = |key| words.iter().position(|word| word.starts_with(key));
        let (offset, hint, scope) = (find("offset:"), find("th:"), find("scope:"));
        if let Some((scope, hint)) = scope.zip(hint).filter(|(scope, hint)| scope < hint) {
            words.swap(scope, hint);
        }
        // An expression with spaces in it stays as it is.
        let is_whole = |at: usize| {
            words[at].ends_with(char::is_alphanumeric)
                && !words[at].contains('(')
                && words.get(at + 1).is_none_or(|next| next.starts_with(char::is_alphabetic))
        };
        let is_sum = |&at: &usize| words[at].contains(['*', '+', '/']) && is_whole(at);
        let value = step.instruction.and_then(|it| it.field(Field::Offset));
        if let Some((at, value)) = offset.filter(is_sum).zip(value) {
            words[at] = format!("offset:{value}");
        }
        operands = words.join(" ");
    }
    format!("{mnemonic} {operands}").trim_end().to_owned()
}

/// Puts numbers in the place of symbols between a register's brackets.
fn with_numeric_registers(text: &str, op: &Op) -> Option<String> {
    let (mut symbolic, mut count) = (false, 0);
    map_registers(text, |_, inside| {
        (symbolic, count) = (symbolic || inside.contains(|c: char| c.is_alphabetic()), count + 1);
        None
    });
    if !symbolic {
        return Some(text.into());
    }
    // The printer lists the same registers in the same order, without the hidden ones.
    let mut registers = Vec::new();
    map_registers(&super::spell(op)?, |file, inside| {
        registers.push(if inside.contains(':') {
            format!("{file}[{inside}]")
        } else {
            format!("{file}{inside}")
        });
        None
    });
    let mut numbers = registers.iter().map(|it| with_bank_offsets(it));
    (registers.len() == count).then(|| map_registers(text, |_, _| numbers.next()))
}

impl Module {
    fn upstream_statement(
        &self,
        node: &Node,
        is_raised: bool,
        style: Style,
    ) -> Result<Option<String>> {
        let origin = node.origin.as_ref().filter(|it| !node.is_edited && it.expansion.is_none());
        let source = origin
            .filter(|_| self.format == Format::Assembly)
            .map(|it| slice(&self.source, &it.statement));
        let Some(op) = node.as_op().filter(|op| !op.step.is(Class::OPAQUE)) else {
            return match (source, &node.item) {
                (Some(text), Item::Comment) => {
                    Ok(Some(block_comments(text)).filter(|it| !it.is_empty()))
                }
                (Some(text), _) => Ok(Some(text.trim().into())),
                (None, Item::Comment) if node.origin.is_some() => Ok(None),
                (None, _) => fresh(node, is_raised, &self.source),
            };
        };
        let kept = source.filter(|_| !op.step.is(Class::DELAY)).and_then(|text| {
            match style.symbolic_registers || op.address().is_some() {
                true => Some(text.to_owned() + &correction(node)),
                false => with_numeric_registers(text, op),
            }
        });
        let text = match kept {
            Some(text) => text,
            None if op.step.is(Class::SET_BANKS) => {
                format!("s_set_vgpr_msb {}", op.step.immediate())
            }
            None if op.step.is(Class::WAIT)
                && !op.step.name().contains("cnt_")
                && op.step.name().starts_with("s_wait_")
                && op.step.name().ends_with("cnt") =>
            {
                format!("{} {}", op.step.name(), op.step.immediate())
            }
            None => fresh(node, is_raised, &self.source)?
                .unwrap_or_default()
                .replacen("_e32", "", 1)
                .replacen("_imm32", "_IMM32", 1),
        };
        Ok(Some(tensile_spelling(&text, &op.step)))
    }

    /// The file as assembly in StinkyTofu's form.
    pub fn to_upstream_assembly(&self, style: Style) -> Result<String> {
        let mut out = String::new();
        let groups: Vec<_> = match self.format {
            Format::Assembly => vec![&self.functions[..]],
            Format::Ir => self.functions.chunks(1).collect(),
        };
        for functions in groups {
            let (nodes, is_raised) = visible(functions);
            let calls = kept_calls(&nodes, &self.source);
            // The blocks of several functions may have the same names.
            let is_needed = |label: &str| {
                self.functions.len() == 1
                    || functions[0].ops().any(|op| op.destination.as_deref() == Some(label))
            };
            if self.format == Format::Ir && !functions[0].name.is_empty() {
                let _ = writeln!(out, "{}:", functions[0].name);
            }
            let mut at = 0;
            while let Some(node) = nodes.get(at) {
                let origin = node.origin.as_ref();
                let whole = calls[at];
                let statement = match (whole, origin) {
                    (Some(_), Some(origin)) => {
                        Some(slice(&self.source, &origin.statement).to_owned())
                    }
                    _ if self.format == Format::Ir
                        && node.as_label().is_some_and(|it| !is_needed(it)) =>
                    {
                        None
                    }
                    _ => self.upstream_statement(node, is_raised[at], style)?,
                };
                at += whole.unwrap_or(1);
                let Some(statement) = statement else { continue };
                let tail = super::write::tail(node, &self.source);
                // Tokens are part of the program, whatever becomes of comments.
                let tail =
                    if style.comments || tail.contains("st.token:") { tail.trim() } else { "" };
                let _ =
                    writeln!(out, "{statement}{}{tail}", if tail.is_empty() { "" } else { " " });
            }
        }
        Ok(out)
    }
}

/// The `/* */` comments and debug directives in the text between statements.
fn block_comments(text: &str) -> String {
    let mut is_inside = false;
    let kept = text.lines().map(str::trim).filter(|line| {
        let is_kept = is_inside || line.starts_with("/*") || line.starts_with(".loc");
        is_inside =
            is_kept && (is_inside && !line.contains("*/") || line.rfind("/*") > line.rfind("*/"));
        is_kept
    });
    kept.collect::<Vec<_>>().join("\n")
}
