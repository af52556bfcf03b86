//! Writes IR.

use std::fmt::Write;

use wavesmith_analysis::waits::{ALU_COUNTERS, Counter, Wait};
use wavesmith_analysis::{Class, Platform, Span, Tokens};
use wavesmith_isa::{
    Access, Field, Instruction, Operand, OperandType, Register, RegisterFile, Special, Value,
};

use super::read::{DELAY_KINDS, register_in};
use super::{Attributes, Spelling, split_list};
use crate::addresses::is_hidden;
use crate::text::{map_registers, slice, spell, tensile_spelling};
use crate::{Format, Function, Item, Module, Node, Op};

const WAIT_KEYS: [(Counter, &str); 5] = [
    (Counter::Load, "vlcnt"),
    (Counter::Store, "vscnt"),
    (Counter::Ds, "dlcnt"),
    (Counter::Hold, "dscnt"),
    (Counter::Km, "kmcnt"),
];

impl Spelling {
    /// The spelling of an instruction that was not read as IR.
    pub(crate) fn of(op: &Op, text: &str) -> Self {
        let text = tensile_spelling(
            &text.replacen("_e32", "", 1).replacen("_imm32", "_IMM32", 1),
            &op.step,
        );
        let (mnemonic, rest) = text.split_once(' ').unwrap_or((&text, ""));
        let mut spelling =
            Self { mnemonic: mnemonic.into(), sources: split_list(rest), ..Self::default() };
        let Some(instruction) = op.step.instruction else { return spelling };
        spelling.attributes.set("", "issueCycles", 1);
        spelling.attributes.set("", "latencyCycles", op.step.timing.latency);
        if op.step.is(Class::WAIT | Class::WAIT_ALU | Class::DELAY | Class::SET_BANKS) {
            spelling.describe_control(op, &instruction);
            return spelling;
        } else if instruction.halves().is_some() || op.address().is_some() {
            return spelling;
        }
        let group = [
            (Class::LDS, "mod.ds"),
            (Class::BUFFER, "mod.mubuf"),
            (Class::FLAT, "mod.flat"),
            (Class::SMEM, "mod.smem"),
            (Class::VMEM, "mod.global"),
        ];
        let group = group.iter().find(|it| op.step.is(it.0)).map_or("mod.vop3", |it| it.1);
        let positional = instruction.template().slots().filter(|slot| slot.syntax.is_positional());
        if op.step.is(Class::MEMORY | Class::VALU)
            && let Some(last) = spelling.sources.pop()
        {
            let mut words = last.split(' ');
            spelling
                .sources
                .extend(words.by_ref().take(positional.clone().count().min(1)).map(str::to_owned));
            words.for_each(|modifier| spelling.attributes.add_modifier(group, modifier));
        }
        // The IR writes the constants of float arithmetic as numbers.
        let constants = instruction.operands().filter_map(|it| match (it.value, it.ty) {
            (Value::Literal(bits), OperandType::F32) => Some((bits, f32::from_bits(bits))),
            (Value::Literal(bits), OperandType::F16) => {
                Some((bits, half::f16::from_bits(bits as u16).into()))
            }
            _ => None,
        });
        for (bits, number) in constants.filter(|it| (1e-4..1e6).contains(&it.1.abs())) {
            let spelt = spelling.sources.iter_mut().filter(|it| **it == format!("{bits:#x}"));
            spelt.for_each(|source| *source = format!("{number:?}"));
        }
        let writes = positional.take_while(|slot| {
            instruction.operand_in(slot).is_some_and(|it| it.access != Access::Read)
        });
        let results = if op.step.is(Class::SETREG) { 1 } else { writes.count() };
        spelling.results = spelling.sources.drain(..results.min(spelling.sources.len())).collect();
        if let Some(label) =
            spelling.sources.last_mut().filter(|it| Some(it.as_str()) == op.destination.as_deref())
        {
            *label = format!("\"{label}\"");
        }
        let scc = Span::of(Register::special(Special::Scc, 1));
        spelling.results.extend(op.step.writes(scc).then(|| "SCC0".into()));
        spelling.sources.extend(op.step.reads(scc).then(|| "SCC0".into()));
        spelling
    }

    fn describe_control(&mut self, op: &Op, instruction: &Instruction) {
        let (wait, immediate, attributes) =
            (Wait::of(instruction), op.step.immediate(), &mut self.attributes);
        if op.step.is(Class::WAIT_ALU) {
            self.sources.clear();
            for (counter, name, _) in ALU_COUNTERS {
                wait.get(counter).inspect(|&count| {
                    attributes.set("mod.waitalu", name, count + u8::from(counter == Counter::Hold))
                });
            }
        } else if op.step.is(Class::DELAY) {
            self.sources.clear();
            for (index, id) in [immediate & 15, immediate >> 7 & 15].into_iter().enumerate() {
                let Some((kind, base)) = DELAY_KINDS.iter().find(|it| id > it.1) else { continue };
                if index == 1 {
                    attributes.set("mod.delayalu", "instSkip", immediate >> 4 & 7);
                }
                attributes.set(
                    "mod.delayalu",
                    &format!("instid{index}Type"),
                    format!("\"{kind}\""),
                );
                attributes.set("mod.delayalu", &format!("instid{index}Distance"), id - base);
            }
        } else if self.sources.len() == 1 {
            self.sources = vec![immediate.to_string()];
            if let Some(count) = wait.get(Counter::Tensor) {
                attributes.set("mod.swaittensorcnt", "tlcnt", count);
            } else if WAIT_KEYS.iter().any(|it| wait.get(it.0).is_some()) {
                WAIT_KEYS.iter().for_each(|&(counter, key)| {
                    attributes.set("mod.swaitcnt", key, wait.get(counter).map_or(-1, i32::from))
                });
            }
        }
    }

    /// Brings the registers and the hints up to date after an edit.
    fn refresh(&mut self, op: &Op, platform: Platform) {
        let is_numbered =
            |it: &Register| !matches!(it.file, RegisterFile::Special(_) | RegisterFile::Ttmp);
        let operands = op.operands();
        let mut registers = operands.iter().filter_map(Operand::register).filter(is_numbered);
        for argument in self.results.iter_mut().chain(&mut self.sources) {
            let Some(old) = register_in(argument, platform).filter(is_numbered) else { continue };
            let Some(new) = registers.next().filter(|new| new.index != old.index) else { continue };
            *argument = map_registers(argument, |file, _| {
                Some(match new.dwords {
                    1 => format!("{file}{}", new.index),
                    count => format!("{file}[{}:{}]", new.index, new.index + u16::from(count) - 1),
                })
            });
        }
        for (key, field) in [("reuseA", Field::MatrixAReuse), ("reuseB", Field::MatrixBReuse)] {
            op.step
                .instruction
                .and_then(|it| it.field(field))
                .inspect(|&value| self.attributes.set("mod.mfma", key, value != 0));
        }
    }

    fn write(mut self, tokens: Tokens, writes_lds: bool, out: &mut String) {
        if tokens != self.attributes.tokens() {
            let numbers: Vec<String> = tokens.regions().map(|it| it.to_string()).collect();
            self.attributes.set("mod.memtoken", "tokens", format!("[{}]", numbers.join(", ")));
        }
        for name in self
            .attributes
            .token_numbers()
            .iter()
            .filter(|_| self.shows_tokens)
            .map(|it| format!("LDS{it}"))
        {
            let is_barrier = self.mnemonic.starts_with("s_barrier");
            for (list, is_wanted) in
                [(&mut self.results, writes_lds || is_barrier), (&mut self.sources, !writes_lds)]
            {
                if is_wanted && !list.contains(&name) {
                    list.push(name.clone());
                }
            }
        }
        let results =
            if self.results.is_empty() { String::new() } else { self.results.join(", ") + " = " };
        let _ = writeln!(
            out,
            "  {results}\"st.{}\"({}) {}",
            self.mnemonic,
            self.sources.join(", "),
            self.attributes
        );
    }
}

impl Module {
    /// The file as StinkyTofu's IR.
    pub fn to_ir(&self) -> String {
        let mut out = String::new();
        let has_code = |it: &&Function| self.format == Format::Ir || it.ops().next().is_some();
        self.functions
            .iter()
            .filter(has_code)
            .for_each(|function| write_function(function, &self.source, &mut out));
        out
    }
}

impl Function {
    pub(crate) fn to_ir(&self, source: &str) -> String {
        let mut out = String::new();
        write_function(self, source, &mut out);
        out
    }

    /// Its blocks, each with a name: a label starts one, and a branch ends one.
    fn named_blocks(&self) -> Vec<(String, &[Node])> {
        let is_label = |node: &Node| node.as_label().is_some();
        let runs = self.nodes.chunk_by(|a, b| !is_label(b) && !a.is(Class::BRANCH | Class::END));
        let mut taken: rustc_hash::FxHashSet<String> =
            self.nodes.iter().filter_map(Node::as_label).map(str::to_owned).collect();
        let (mut base, mut count) = ("entry".to_owned(), 0);
        let mut blocks = Vec::new();
        for run in runs.filter(|run| run.iter().any(|node| !matches!(node.item, Item::Comment))) {
            let name = match run[0].as_label() {
                Some(label) => {
                    (base, count) = (visible_name(label), 0);
                    base.clone()
                }
                None => {
                    count += usize::from(!blocks.is_empty());
                    let mut name =
                        if count == 0 { base.clone() } else { format!("{base}_{count}") };
                    while !taken.insert(name.clone()) {
                        name += "_1";
                    }
                    name
                }
            };
            blocks.push((name, run));
        }
        blocks
    }
}

fn visible_name(label: &str) -> String {
    if is_hidden(label) { label.replacen('\0', "offset_", 1) } else { label.replace(':', "_") }
}

fn write_function(function: &Function, source: &str, out: &mut String) {
    let _ = writeln!(
        out,
        "st.func @{}() {{",
        if function.name.is_empty() { "main" } else { &function.name }
    );
    let blocks = function.named_blocks();
    for (index, (name, nodes)) in blocks.iter().enumerate() {
        let header = nodes[0].origin.as_ref().map_or("", |it| slice(source, &it.statement));
        let owns_label = nodes[0].as_label().is_some() && header.ends_with("{ label }");
        let _ = writeln!(out, "^{name}:{}", if owns_label { " { label }" } else { "" });
        nodes.iter().for_each(|node| write_node(node, function.platform, source, out));
        let last = nodes.iter().rev().find_map(Node::as_op);
        let control =
            last.and_then(|op| op.step.instruction.as_ref()).map(wavesmith_analysis::Control::of);
        let next = blocks
            .get(index + 1)
            .filter(|_| control.is_none_or(|it| it.falls_through()))
            .map(|it| it.0.clone());
        let taken = last
            .filter(|op| op.step.is(Class::BRANCH))
            .and_then(|op| op.destination.as_deref())
            .map(visible_name);
        let mut successors: Vec<String> =
            taken.into_iter().chain(next).map(|it| format!("^{it}")).collect();
        successors.dedup();
        // Upstream keeps the order of a list that it has read, in which the next block comes first.
        if last
            .and_then(Op::spelling)
            .is_some_and(|it| it.sources.first().is_some_and(|it| it.starts_with('"')))
        {
            successors.reverse();
        }
        if !successors.is_empty() {
            let _ = writeln!(out, "  Successors: {}", successors.join(", "));
        }
    }
    out.push_str("}\n");
}

fn write_node(node: &Node, platform: Platform, source: &str, out: &mut String) {
    let text = node.origin.as_ref().map_or("", |it| it.text(source));
    match &node.item {
        Item::Op(op) if op.spelling().is_some() || !op.step.is(Class::OPAQUE) => {
            let printed = || {
                op.address()
                    .filter(|it| it.is_symbolic)
                    .map(|_| text.to_owned())
                    .or_else(|| spell(op))
                    .unwrap_or_default()
            };
            let mut spelling =
                op.spelling().cloned().unwrap_or_else(|| Spelling::of(op, &printed()));
            if node.is_edited && op.spelling().is_some() {
                spelling.refresh(op, platform);
            }
            if let Some(label) = op.destination.as_deref().filter(|it| {
                *it != visible_name(it)
                    && op.step.instruction.is_some_and(|it| it.branch_offset().is_some())
            }) && let Some(argument) = spelling.sources.first_mut()
            {
                *argument = format!("\"{}\"", visible_name(label));
            }
            complete(&mut spelling.attributes, op);
            spelling.write(
                op.step.tokens,
                op.step.is(Class::STORE) != op.step.is(Class::TRANSFER),
                out,
            );
        }
        Item::Op(_) | Item::Directive(_) if text.starts_with("\"st.") => {
            out.extend(["  ", text, "\n"])
        }
        Item::Op(_) | Item::Directive(_) => {
            for line in text.lines().filter(|line| !line.trim().is_empty()) {
                let _ = writeln!(
                    out,
                    "  \"st.asm_directive\"(\"{}\")",
                    line.trim_end().replace('"', "'")
                );
            }
        }
        Item::Label(_) | Item::Comment => {}
    }
}

/// Puts the cycle counts in front, where they are missing.
fn complete(attributes: &mut Attributes, op: &Op) {
    if attributes.get("issueCycles").is_none() {
        let rest = attributes.to_string();
        let text = format!(
            "issueCycles = 1, latencyCycles = {}, {}",
            op.step.timing.latency,
            &rest[1..rest.len() - 1]
        );
        *attributes = Attributes::parse(&text).unwrap_or_default();
    }
}
