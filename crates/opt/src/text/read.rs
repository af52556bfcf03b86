//! From the assembler's statements to nodes that cover every byte of the source.

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_analysis::{Platform, Tokens};
use wavesmith_asm::{Options, Statement, StatementKind};
use wavesmith_isa::{Instruction, Target, WaveSize, decode};
use wavesmith_object::descriptor::KERNARG_PRELOAD_LENGTH;

use crate::addresses::Address;
use crate::node::Origin;
use crate::{Error, Function, FunctionKind, Hold, Item, Node, Op, Result};

/// Where a kernel starts when the hardware has preloaded its arguments.
const PRELOAD_ENTRY: i64 = 256;

pub(crate) fn read(
    source: &str,
    options: &Options,
    unknown: &mut Vec<Error>,
) -> Result<(Target, Vec<Function>)> {
    let program = wavesmith_asm::read(source, options);
    let errors = program.diagnostics.iter().filter(|it| it.is_error);
    let mut errors = errors.map(|it| Error { line: Some(it.line), message: it.message.clone() });
    let Some(target) = program.target else {
        return Err(errors.next().unwrap_or(Error::new(
            "no GPU is named: pass --gpu, or add an .amdgcn_target directive",
        )));
    };
    unknown.extend(errors);
    let text = |statement: &Statement| &source[statement.span.clone()];
    let directives = || {
        program.statements.iter().filter(|it| matches!(it.kind, StatementKind::Directive)).map(text)
    };
    let declared = directives()
        .filter_map(|it| it.strip_prefix(".type")?.strip_suffix("function")?.split_once(','));
    let symbols: FxHashSet<&str> = declared.map(|it| it.0.trim().trim_matches('"')).collect();
    let kernels: FxHashMap<&str, _> =
        program.kernels.iter().map(|(name, it)| (name.as_str(), *it)).collect();
    let is_replay_off =
        directives().any(|it| it.starts_with(".amdgcn_target") && it.contains("xnack-"));
    let mut platform = Platform::new(target);
    platform.xnack &= !is_replay_off;

    let mut functions = Vec::new();
    let mut function = Function::new("", platform, FunctionKind::Fragment);
    let mut numeric_labels = FxHashMap::default();
    let mut covered = 0;
    let mut groups = program
        .statements
        .chunk_by(|a, b| a.is_expanded && b.is_expanded && a.span == b.span)
        .peekable();
    while let Some(group) = groups.next() {
        let span = group[0].span.start.max(covered)..group[0].span.end.max(covered);
        let start = source[covered..span.start].trim_end_matches([' ', '\t']).len() + covered;
        function.nodes.extend(filler(source, covered..start));
        covered = line_end(
            source,
            span.end,
            groups.peek().map_or(source.len(), |next| next[0].span.start.max(span.end)),
        );
        let is_sealed = !group.iter().all(can_stand_alone);
        for (index, statement) in group.iter().enumerate() {
            let name =
                if let StatementKind::Label(name) = &statement.kind { name.as_str() } else { "" };
            if kernels.contains_key(name) || symbols.contains(name) {
                let descriptor = kernels.get(name).copied();
                let kind =
                    if descriptor.is_some() { FunctionKind::Kernel } else { FunctionKind::Callee };
                functions.push(std::mem::replace(
                    &mut function,
                    Function { descriptor, ..Function::new(name, platform, kind) },
                ));
            }
            let mut node = Node::new(item(statement, text(statement), &mut numeric_labels));
            if let Item::Op(op) = &mut node.item {
                op.step.tokens = tokens(&source[span.end..covered]);
                node.hold = if op.address().is_some() { Hold::Fixed } else { Hold::Free };
            }
            if statement.is_expanded {
                node.restrict(if is_sealed && index > 0 { Hold::Glued } else { Hold::Fixed });
            }
            node.origin = Some(Origin {
                whole: start as u32..covered as u32,
                statement: span.start as u32..span.end as u32,
                place: statement.line,
                expansion: statement.is_expanded.then_some((index as u32, group.len() as u32)),
                expanded_text: (statement.is_expanded && !is_sealed && !is_plain(statement)).then(
                    || if is_condition(statement) { "" } else { &statement.expanded_text }.into(),
                ),
            });
            function.nodes.push(node);
        }
    }
    function.nodes.extend(filler(source, covered..source.len()));
    functions.push(function);
    for function in &mut functions {
        settle_wave_size(function, options.wave_size);
        protect_preload_entry(function);
        function.interpret(|node| node.origin.as_ref().map_or("", |it| it.text(source)).to_owned());
    }
    Ok((target, functions))
}

fn is_plain(statement: &Statement) -> bool {
    matches!(
        statement.kind,
        StatementKind::Instruction { is_relocated: false, destination: None, .. }
    )
}

/// Whether it is a condition within a macro call, which has been decided and so can go.
fn is_condition(statement: &Statement) -> bool {
    let is_named = |start: &&str| statement.expanded_text.starts_with(start);
    matches!(statement.kind, StatementKind::Directive)
        && [".if", ".else", ".endif", ".exitm"].iter().any(is_named)
}

/// Whether a statement can be written in the place of the macro call that gave it.
fn can_stand_alone(statement: &Statement) -> bool {
    let text = &statement.expanded_text;
    match statement.kind {
        StatementKind::Label(_) | StatementKind::Instruction { .. } | StatementKind::Data(_) => {
            true
        }
        StatementKind::Directive => {
            let name = text.split_whitespace().next().unwrap_or_default();
            is_condition(statement)
                || !name.starts_with('.')
                || matches!(name, ".set" | ".equ" | ".loc")
        }
        StatementKind::Error(_) => false,
    }
}

fn item(statement: &Statement, text: &str, numeric_labels: &mut FxHashMap<String, u32>) -> Item {
    let text = if statement.is_expanded { &statement.expanded_text } else { text };
    let word = text.split_whitespace().next().unwrap_or_default();
    match &statement.kind {
        StatementKind::Label(name) => {
            if let Some((number, _)) = name.strip_prefix(".L").and_then(|rest| rest.split_once(':'))
            {
                *numeric_labels.entry(number.to_owned()).or_default() += 1;
            }
            Item::Label(name.as_str().into())
        }
        StatementKind::Instruction { instruction, destination, is_relocated } => {
            let mut op = Op::new(*instruction);
            op.destination = destination.as_deref().map(|name| {
                match name.split_at_checked(name.len().saturating_sub(1)) {
                    Some((number, way @ ("b" | "f"))) if number.parse::<u64>().is_ok() => {
                        let count = numeric_labels.get(number).copied().unwrap_or(0)
                            + u32::from(way == "f");
                        format!(".L{number}:{count}").into()
                    }
                    _ => name.trim_matches('"').into(),
                }
            });
            if *is_relocated {
                op.extra_mut().address = Some(Address::symbolic());
            }
            Item::Op(op)
        }
        StatementKind::Data(size) if word.contains("align") || *size == 0 => Item::Directive(*size),
        StatementKind::Data(size) => Item::Op(Op::opaque(*size)),
        StatementKind::Error(_) => Item::Op(Op::opaque(0)),
        StatementKind::Directive if word == ".loc" => Item::Comment,
        StatementKind::Directive => Item::Directive(0),
    }
}

/// The text between statements: comments, or what a condition has left out.
fn filler(source: &str, range: std::ops::Range<usize>) -> Option<Node> {
    let has_directive =
        source[range.clone()].lines().any(|line| line.trim_start().starts_with('.'));
    let whole = range.start as u32..range.end as u32;
    let origin = Origin { statement: whole.clone(), whole, ..Origin::default() };
    let item = if has_directive { Item::Directive(0) } else { Item::Comment };
    (!range.is_empty()).then(|| Node { origin: Some(origin), ..Node::new(item) })
}

/// The end of the line that goes on at `from`, or `from` itself if another statement is on it.
fn line_end(source: &str, from: usize, next_statement: usize) -> usize {
    let mut rest = source[from..next_statement].trim_start_matches([' ', '\t']);
    while let Some((_, after)) = rest.strip_prefix("/*").and_then(|inside| inside.split_once("*/"))
    {
        rest = after.trim_start_matches([' ', '\t']);
    }
    match rest.find(['\n', '\r']) {
        Some(at) => {
            next_statement - rest.len() + at + if rest[at..].starts_with("\r\n") { 2 } else { 1 }
        }
        None if next_statement == source.len() => next_statement,
        None => from,
    }
}

/// The tokens of a trailing `// st.token:0,1`.
pub(super) fn tokens(comment: &str) -> Tokens {
    let Some((_, list)) = comment.split_once("st.token:") else { return Tokens::NONE };
    let list =
        list.split(|c: char| !c.is_ascii_digit() && !", ".contains(c)).next().unwrap_or_default();
    list.split(',').filter_map(|number| number.split_whitespace().next()?.parse().ok()).collect()
}

/// The assembler takes each instruction in any wave size that fits. A function has only one.
fn settle_wave_size(function: &mut Function, wanted: Option<WaveSize>) {
    let target = function.platform.target;
    let has_mask = |op: &&Op| op.step.uses.iter().any(|it| it.is_mask && it.role.is_some());
    let evident = function
        .ops()
        .filter(has_mask)
        .last()
        .and_then(Op::instruction)
        .map(Instruction::wave_size);
    let size = function
        .descriptor
        .map(|it| it.wave_size(target))
        .or(wanted)
        .or(evident)
        .unwrap_or(target.default_wave_size());
    function.platform.wave_size = size;
    for node in &mut function.nodes {
        if let Item::Op(op) = &mut node.item
            && let Some(old) = op.instruction().filter(|it| it.wave_size() != size)
        {
            let mut bytes = Vec::new();
            old.encode(&mut bytes);
            if let Ok(new) = decode(target, size, &bytes) {
                op.replace(new);
            }
        }
    }
}

/// Unless a directive aligns the second entry, what comes before it must keep its length.
fn protect_preload_entry(function: &mut Function) {
    if !function.descriptor.is_some_and(|it| it.has(KERNARG_PRELOAD_LENGTH)) {
        return;
    }
    let count = function
        .offsets()
        .partition_point(|&offset| offset < PRELOAD_ENTRY)
        .min(function.nodes.len());
    let header = &mut function.nodes[..count];
    if !header.iter().any(|node| matches!(node.item, Item::Directive(1..))) {
        header.iter_mut().for_each(|node| node.restrict(Hold::Glued));
    }
}
