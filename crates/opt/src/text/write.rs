//! Writes assembly with everything that no pass has changed as it was.

use std::borrow::Cow;
use std::fmt::Write;

use wavesmith_analysis::Tokens;
use wavesmith_isa::{Instruction, Value};

use super::slice;
use crate::addresses::is_hidden;
use crate::{Error, Format, Function, Item, Module, Node, Op, Result};

/// An instruction as the assembler takes it, with the low bytes of its VGPR numbers.
pub(crate) fn plain(instruction: &Instruction) -> String {
    wavesmith_asm::print(&instruction.with_vgpr_banks(0))
}

/// The printer shows a VGPR of a higher bank as `v1 /*v257*/`.
fn with_full_numbers(mut text: &str) -> String {
    let mut out = String::new();
    while let Some((before, rest)) = text.split_once(" /*")
        && let Some((full, after)) = rest.split_once("*/")
    {
        out.extend([&before[..before.rfind('v').unwrap_or(before.len())], full]);
        text = after;
    }
    out + text
}

/// An instruction with its label, and with full VGPR numbers.
pub(crate) fn spell(op: &Op) -> Option<String> {
    let instruction = op.instruction()?;
    let text = with_full_numbers(&wavesmith_asm::print(instruction));
    let label = op
        .destination
        .as_deref()
        .filter(|label| !is_hidden(label) && instruction.branch_offset().is_some());
    let literal = op.address().and_then(|_| {
        op.operands().into_iter().find_map(|it| match it.value {
            Value::Literal(bits)
                if (-16..=64).contains(&(bits as i32)) && !text.contains("lit(") =>
            {
                Some(bits)
            }
            _ => None,
        })
    });
    Some(match (label, literal, text.rsplit_once(' ')) {
        (Some(label), _, Some((start, _))) => format!("{start} {label}"),
        // A distance must keep its length, however small it has become.
        (_, Some(bits), _) => text.replacen(&format!(" {bits:#x}"), &format!(" lit({bits:#x})"), 1),
        _ => text,
    })
}

/// The statement of a node that has no usable source.
pub(super) fn fresh(node: &Node, is_raised: bool, source: &str) -> Result<Option<String>> {
    let expanded = node.origin.as_ref().and_then(|it| it.expanded_text.as_deref());
    if let Some(text) = expanded.filter(|_| !node.is_edited) {
        return Ok((!text.is_empty()).then(|| text.to_owned() + &correction(node)));
    }
    Ok(match &node.item {
        Item::Op(op) => {
            let text = spell(op)
                .ok_or_else(|| Error::at(node, "no encoding has these operands and modifiers"))?;
            Some(if is_raised { text } else { super::upstream::with_bank_offsets(&text) })
        }
        Item::Label(name) if !is_hidden(name) => Some(format!("{name}:")),
        Item::Directive(_) => {
            node.origin.as_ref().map(|it| crate::ir::directive(slice(source, &it.statement)))
        }
        Item::Comment => node.note.as_ref().map(|_| String::new()),
        Item::Label(_) => None,
    })
}

/// What must be added to a node's source, whose expression depends on where it stands.
pub(super) fn correction(node: &Node) -> String {
    match node.as_op().and_then(Op::address).map_or(0, |it| it.correction) {
        0 => String::new(),
        change => format!("{change:+}"),
    }
}

/// What follows a node's statement on its line, with the tokens that it has now.
pub(super) fn tail<'a>(node: &Node, source: &'a str) -> Cow<'a, str> {
    let text =
        node.origin.as_ref().map_or("", |it| slice(source, &(it.statement.end..it.whole.end)));
    let tokens = node.step().map_or(Tokens::NONE, |step| step.tokens);
    match text
        .split_once("st.token:")
        .filter(|_| node.is_edited && tokens != super::read::tokens(text))
    {
        Some((start, list)) => {
            let numbers: Vec<String> = tokens.regions().map(|it| it.to_string()).collect();
            let rest = list.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
            format!("{start}st.token:{}{rest}", numbers.join(",")).into()
        }
        None => text.into(),
    }
}

/// For each node that starts what a macro call gave, how many it gave, if the call can stay.
pub(super) fn kept_calls(nodes: &[&Node], source: &str) -> Vec<Option<usize>> {
    let expansion = |node: &Node| node.origin.as_ref().and_then(|it| it.expansion);
    let whole = |at: usize| {
        let (_, count) = expansion(nodes[at])?;
        let is_next = |index: u32| {
            let node = nodes.get(at + index as usize);
            node.is_some_and(|it| !it.is_edited && expansion(it) == Some((index, count)))
        };
        (0..count).all(is_next).then_some(count as usize)
    };
    let mut kept: Vec<Option<usize>> = (0..nodes.len()).map(whole).collect();
    // `\@` numbers the calls, so those that stay would get labels that are written out by now.
    let is_opened =
        |at: usize| kept[at].is_none() && expansion(nodes[at]).is_some_and(|it| it.0 == 0);
    if (0..nodes.len()).any(is_opened) && source.contains("\\@") {
        let is_named = |node: &&Node| {
            node.as_op().is_none()
                && node.origin.as_ref().is_some_and(|it| it.expanded_text.is_some())
        };
        for (at, call) in kept.iter_mut().enumerate() {
            call.take_if(|count| nodes[at..at + *count].iter().any(is_named));
        }
    }
    kept
}

/// The nodes that text shows, and for each whether its function is raised.
pub(super) fn visible(functions: &[Function]) -> (Vec<&Node>, Vec<bool>) {
    let nodes = functions.iter().flat_map(|it| it.nodes.iter().map(|node| (node, it.is_raised)));
    nodes.filter(|it| !it.0.as_label().is_some_and(is_hidden)).unzip()
}

fn write_fresh(out: &mut String, node: &Node, statement: &str, indent: &str, line_end: &str) {
    if !out.is_empty() && !out.ends_with(['\n', '\r']) {
        out.push_str(line_end);
    }
    let indent = if node.as_label().is_some() { "" } else { indent };
    let note = node.note.as_ref().map(|note| format!("// {}", note.replace(['\n', '\r'], " ")));
    let gap = if note.is_some() && !statement.is_empty() { " " } else { "" };
    let _ = write!(out, "{indent}{statement}{gap}{}{line_end}", note.unwrap_or_default());
}

impl Function {
    /// Its labels, instructions and comments as assembly.
    pub fn to_assembly(&self) -> Result<String> {
        let mut out = String::new();
        for node in self.nodes.iter().filter(|node| !matches!(node.item, Item::Directive(_))) {
            if let Some(statement) = fresh(node, self.is_raised, "")? {
                write_fresh(&mut out, node, &statement, "\t", "\n");
            }
        }
        Ok(out)
    }
}

impl Module {
    /// A node's statement: its source if that is still true.
    pub fn text_of(&self, node: &Node) -> String {
        match node.origin.as_ref().filter(|it| !node.is_edited && it.expansion.is_none()) {
            Some(origin) => {
                slice(&self.source, &origin.statement).lines().next().unwrap_or_default().to_owned()
            }
            None => node.as_op().and_then(spell).unwrap_or_default(),
        }
    }

    /// The file as assembly.
    pub fn to_assembly(&self) -> Result<String> {
        if self.format == Format::Ir {
            return self.to_upstream_assembly(crate::Style::default());
        }
        let source = &*self.source;
        let line_end = if source.split_once('\n').is_some_and(|it| it.0.ends_with('\r')) {
            "\r\n"
        } else {
            "\n"
        };
        let (nodes, is_raised) = visible(&self.functions);
        let calls = kept_calls(&nodes, source);
        let mut out = String::with_capacity(source.len() + source.len() / 8);
        let (mut at, mut written_to) = (0, Some(0));
        while let Some(node) = nodes.get(at) {
            let expansion = node.origin.as_ref().and_then(|it| it.expansion);
            let is_whole = expansion.is_none() || calls[at].is_some();
            if let Some(origin) = node.origin.as_ref().filter(|_| is_whole) {
                if written_to != Some(origin.whole.start)
                    && !out.is_empty()
                    && !out.ends_with(['\n', '\r'])
                {
                    out.push_str(line_end);
                }
                out.push_str(slice(source, &(origin.whole.start..origin.statement.start)));
                match node.is_edited {
                    true => out.extend(fresh(node, is_raised[at], source)?),
                    false if expansion.is_some() => out.push_str(slice(source, &origin.statement)),
                    false => out.extend([slice(source, &origin.statement), &correction(node)]),
                }
                out.push_str(&tail(node, source));
                written_to = Some(origin.whole.end);
                at += expansion.map_or(1, |it| it.1 as usize);
                continue;
            }
            let has_text = node.origin.as_ref().is_some_and(|it| it.expanded_text.is_some());
            if expansion.is_some()
                && !has_text
                && node.as_op().is_none_or(|op| op.address().is_some())
            {
                return Err(Error::at(
                    node,
                    "a macro that has directives other than assignments and data would have to change",
                ));
            }
            let model = nodes[at..]
                .iter()
                .take(64)
                .filter(|it| it.as_op().is_some())
                .find_map(|it| it.origin.as_ref());
            let indent =
                model.map_or("\t", |it| slice(source, &(it.whole.start..it.statement.start)));
            if let Some(statement) = fresh(node, is_raised[at], source)? {
                write_fresh(&mut out, node, &statement, indent, line_end);
                written_to = None;
            }
            at += 1;
        }
        Ok(out)
    }
}
