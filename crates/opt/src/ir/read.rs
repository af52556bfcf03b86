//! Reads IR.

use wavesmith_analysis::waits::{ALU_COUNTERS, Counter};
use wavesmith_analysis::{Class, Platform};
use wavesmith_asm::{Options, Parser};
use wavesmith_isa::{
    Access, Field, Instruction, Kind, Operand, OperandType, Register, RegisterFile, Role, Special,
    Target, Template, Value,
};

use super::{Attributes, Spelling, split_list};
use crate::node::Origin;
use crate::text::map_registers;
use crate::{Error, Function, FunctionKind, Item, Node, Op, Result};

pub(super) const DELAY_KINDS: [(&str, u16); 3] = [("SALU", 8), ("TRANS", 4), ("VALU", 0)];

pub(crate) fn read(
    source: &str,
    options: &Options,
    unknown: &mut Vec<Error>,
) -> Result<(Target, Vec<Function>)> {
    let target = options.target.unwrap_or("gfx1250".parse().expect("it is a target"));
    let platform = Platform {
        wave_size: options.wave_size.unwrap_or(target.default_wave_size()),
        ..Platform::new(target)
    };
    let mut parser = Parser::new(target);
    let mut functions: Vec<Function> = Vec::new();
    let (mut is_open, mut is_braced) = (false, false);
    let lines = || source.lines().flat_map(|line| line.split('\r'));
    for (raw, number) in lines().zip(1..) {
        let error = |message: String| Error { line: Some(number), message };
        let line = without_comment(raw).trim().trim_start_matches('\u{feff}');
        if let Some(header) = line.strip_prefix("st.func") {
            let name = header
                .trim()
                .strip_prefix('@')
                .and_then(|it| it.split_once('('))
                .filter(|_| !is_braced);
            let name = name
                .ok_or_else(|| error("expected 'st.func @name() {' outside any function".into()))?
                .0;
            functions.push(Function::new(name, platform, FunctionKind::Fragment));
            (is_open, is_braced) = (true, true);
            continue;
        } else if line == "}" && is_braced {
            (is_open, is_braced) = (false, false);
            continue;
        } else if line.is_empty()
            || line.starts_with("Successors:")
            || line.starts_with("Predecessors:")
        {
            continue;
        } else if !std::mem::replace(&mut is_open, true) {
            functions.push(Function::new("", platform, FunctionKind::Fragment));
        }
        let header = line.strip_suffix("{ label }").map_or(line, str::trim_end);
        let item = if let Some(label) =
            header.strip_suffix(':').filter(|it| !it.contains([' ', '"']))
        {
            Item::Label(label.trim_start_matches('^').into())
        } else if line.starts_with("\"st.asm_directive\"") {
            Item::Directive(0)
        } else {
            let spelling = Spelling::parse(line).map_err(error)?;
            let mut op = spelling.to_op(&mut parser, platform).unwrap_or_else(|| {
                unknown.push(error(format!("{target} has no instruction {}", spelling.mnemonic)));
                Op::opaque(0)
            });
            op.step.tokens = spelling.attributes.tokens();
            if let Some(latency) =
                spelling.attributes.number("latencyCycles").filter(|_| !op.step.is(Class::MATRIX))
            {
                op.step.timing.latency = latency;
            }
            op.extra_mut().spelling = Some(spelling);
            Item::Op(op)
        };
        let start = (line.as_ptr().addr() - source.as_ptr().addr()) as u32;
        let statement = start..start + line.len() as u32;
        let origin =
            Origin { whole: statement.clone(), statement, place: number, ..Origin::default() };
        functions
            .last_mut()
            .expect("one is open")
            .nodes
            .push(Node { origin: Some(origin), ..Node::new(item) });
    }
    if is_braced {
        return Err(Error {
            line: Some(lines().count() as u32),
            message: "the function has no closing '}'".into(),
        });
    }
    for function in &mut functions {
        let is_high = |op: &Op| {
            op.operands()
                .iter()
                .filter_map(Operand::register)
                .any(|it| it.file == RegisterFile::Vgpr && it.index > 255)
        };
        function.is_closed = true;
        function.is_raised = !function.has(Class::SET_BANKS) && function.ops().any(is_high);
        // Its numbers are full ones already, whatever it says of banks.
        let was_raised = std::mem::replace(&mut function.is_raised, true);
        function.interpret(|_| String::new());
        function.is_raised = was_raised;
    }
    Ok((target, functions))
}

fn without_comment(line: &str) -> &str {
    let mut is_quoted = false;
    let start = line.char_indices().find(|&(at, c)| {
        is_quoted ^= c == '"';
        !is_quoted && (c == '#' || line[at..].starts_with("//"))
    });
    start.map_or(line, |(at, _)| &line[..at])
}

/// Whether an argument stands for something that assembly leaves unsaid.
pub(super) fn is_implicit(argument: &str) -> bool {
    let file = argument.trim_end_matches(|c: char| c.is_ascii_digit());
    matches!(file, "SCC" | "LDS" | "BARRIER" | "DS_WRITE" | "TENSOR_LOAD")
}

/// The register of an argument, whatever its number.
pub(super) fn register_in(argument: &str, platform: Platform) -> Option<Register> {
    let special = |it| Register::special(it, platform.wave_size.mask_dwords());
    match argument.to_ascii_lowercase().trim_end_matches('0') {
        "vcc" | "vcc_lo" => return Some(special(Special::Vcc)),
        "exec" | "exec_lo" => return Some(special(Special::Exec)),
        "m" => return Some(Register::special(Special::M0, 1)),
        _ => {}
    }
    let mut found = None;
    map_registers(argument, |file, inside| {
        let (first, last) = inside.split_once(':').unwrap_or((inside, inside));
        let (first, last): (u16, u16) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        let (file, limit) = match file {
            "v" => (RegisterFile::Vgpr, 1024),
            "s" => (RegisterFile::Sgpr, 112),
            _ => (RegisterFile::Agpr, 256),
        };
        let count = u8::try_from(last.checked_sub(first)? + u16::from(last < limit))
            .ok()
            .filter(|_| last < limit)?;
        found = Some(Register::new(file, first, count));
        None
    });
    found
}

impl Spelling {
    fn parse(line: &str) -> std::result::Result<Self, String> {
        let expected =
            || "expected a label, or an instruction such as v0 = \"st.v_mov_b32\"(v1)".to_owned();
        let (results, rest) = line.split_once("\"st.").ok_or_else(expected)?;
        let (mnemonic, rest) = rest.split_once('"').ok_or_else(expected)?;
        let (sources, attributes) =
            rest.split_once('{').map_or((rest, Some("")), |(a, b)| (a, b.strip_suffix('}')));
        let sources = sources
            .trim()
            .strip_prefix('(')
            .and_then(|it| it.strip_suffix(')'))
            .ok_or_else(expected)?;
        let results = results.trim();
        let results =
            results.strip_suffix('=').or(results.is_empty().then_some("")).ok_or_else(expected)?;
        let attributes = Attributes::parse(
            attributes.ok_or("the line must end with the '}' of its attributes")?,
        )?;
        Ok(Self {
            mnemonic: mnemonic.into(),
            results: split_list(results),
            sources: split_list(sources),
            attributes,
            shows_tokens: false,
        })
    }

    /// The immediate that attributes give to a wait or a delay.
    fn immediate(&self, platform: Platform) -> Option<u16> {
        let number = |key| self.attributes.number(key);
        let ds = || number("dlcnt").or(number("dscnt"));
        Some(match self.mnemonic.as_str() {
            "s_wait_alu" if self.sources.is_empty() => {
                ALU_COUNTERS.iter().fold(0xff9f, |bits, &(counter, name, shift)| {
                    let capacity = u16::from(Counter::capacity(counter, platform.target));
                    // A named hold count is a wait for it, whatever the number.
                    let count =
                        number(name).map(|count| if counter == Counter::Hold { 0 } else { count });
                    bits & !((capacity & !count.unwrap_or(capacity)) << shift)
                })
            }
            "s_delay_alu" if self.sources.is_empty() => {
                let id = |kind, distance| {
                    let base =
                        DELAY_KINDS.iter().find(|it| Some(it.0) == self.attributes.get(kind));
                    base.map_or(0, |it| (it.1 + number(distance).unwrap_or(0) % 8) & 15)
                };
                id("instid0Type", "instid0Distance")
                    | (number("instSkip").unwrap_or(0) & 7) << 4
                    | id("instid1Type", "instid1Distance") << 7
            }
            _ if !self.sources.is_empty() => return None,
            "s_wait_loadcnt_dscnt" => (number("vlcnt")? & 63) << 8 | ds()? & 63,
            "s_wait_storecnt_dscnt" => (number("vscnt")? & 63) << 8 | ds()? & 63,
            name if name.starts_with("s_wait_") => {
                ["vlcnt", "vscnt", "dlcnt", "dscnt", "kmcnt", "tlcnt", "storecnt"]
                    .into_iter()
                    .find_map(number)?
            }
            _ => return None,
        })
    }

    /// Its explicit arguments, with the signs that attributes give them.
    fn arguments(&self) -> Vec<String> {
        let explicit = |list: &[String]| {
            list.iter().filter(|it| !is_implicit(it)).cloned().collect::<Vec<_>>()
        };
        let mut sources = explicit(&self.sources);
        for (index, source) in sources.iter_mut().enumerate() {
            for (key, before, after) in [("abs", "|", "|"), ("neg", "-", "")] {
                if self.attributes.get(&format!("{key}_src{index}")) == Some("true") {
                    *source = format!("{before}{source}{after}");
                }
            }
        }
        [explicit(&self.results), sources].concat()
    }

    fn to_op(&self, parser: &mut Parser, platform: Platform) -> Option<Op> {
        let mut arguments = self.arguments();
        let name = self.mnemonic.to_ascii_lowercase();
        let is_branch =
            name == "s_branch" || name.starts_with("s_cbranch") || name.starts_with("s_call");
        let is_label = |it: &String| {
            it.trim_matches('"').parse::<i64>().is_err() && register_in(it, platform).is_none()
        };
        let label = arguments.iter().position(is_label).filter(|_| is_branch);
        let destination = label.map(|at| std::mem::replace(&mut arguments[at], "0".into()));
        arguments.truncate(label.map_or(usize::MAX, |at| at + 1));
        arguments.extend(self.immediate(platform).map(|it| it.to_string()));
        let mut op = self
            .encoded(parser, platform, &arguments)
            .or_else(|| self.loose(platform, &arguments))?;
        op.destination = destination.map(|it| it.trim_matches('"').into());
        Some(op)
    }

    fn encoded(&self, parser: &mut Parser, platform: Platform, arguments: &[String]) -> Option<Op> {
        let mut vgprs = Vec::new();
        let mut low = |argument: &String| match register_in(argument, platform) {
            Some(Register { file: RegisterFile::Special(_), dwords, .. }) => {
                match argument.to_ascii_lowercase().trim_end_matches('0') {
                    "m" => "m0".into(),
                    name if dwords == 1 && !name.ends_with("_lo") => format!("{name}_lo"),
                    name => name.into(),
                }
            }
            _ => map_registers(argument.trim_matches('"'), |file, inside| {
                let it = register_in(&format!("{file}[{inside}]"), platform)
                    .filter(|it| it.file == RegisterFile::Vgpr)?;
                vgprs.push(it.index);
                let low = it.index & 255;
                Some(if it.dwords == 1 {
                    format!("v{low}")
                } else {
                    format!("v[{low}:{}]", low + u16::from(it.dwords) - 1)
                })
            }),
        };
        let operands: Vec<String> = arguments.iter().map(&mut low).collect();
        let text =
            format!("{} {}{}", self.mnemonic, operands.join(", "), self.attributes.modifiers());
        let mut op = Op::new(parser.parse(&text, platform.wave_size).ok()?);
        if let Some(control) = self.attributes.number("dppCtrl") {
            op.set_field(Field::DppCtrl, control.into()).then_some(())?;
        }
        if vgprs.iter().any(|&index| index > 255) {
            let (mut operands, mut written) = (op.operands(), vgprs.iter());
            for operand in &mut operands {
                if let Value::Register(Register { file: RegisterFile::Vgpr, index, .. }) =
                    &mut operand.value
                {
                    // A hidden operand is the destination over again.
                    *index = *written.next().unwrap_or(&vgprs[0]);
                }
            }
            op.set_operands(operands).then_some(())?;
        }
        Some(op)
    }

    /// Gives each argument the role of the next operand that it could be.
    fn loose(&self, platform: Platform, arguments: &[String]) -> Option<Op> {
        let name = self.mnemonic.to_ascii_lowercase();
        let results = self.results.iter().filter(|it| register_in(it, platform).is_some()).count();
        let has_result = |it: &Template| it.slot(Kind::Operand(Role::Vdst)).is_some();
        let forms = || {
            Template::named(platform.target, name.trim_end_matches("_e32").trim_end_matches("_e64"))
        };
        let template =
            forms().find(|it| has_result(it) == (results > 0)).or_else(|| forms().next())?;
        let mut instruction = Instruction::new(template, platform.target, platform.wave_size);
        for (key, field) in [("fmtA", Field::MatrixAFormat), ("fmtB", Field::MatrixBFormat)] {
            let format = ["FP8", "BF8", "FP6", "BF6", "FP4"]
                .iter()
                .position(|it| self.attributes.get(key).is_some_and(|name| name.ends_with(it)));
            if let (Some(slot), Some(format)) = (template.slot(Kind::Field(field)), format) {
                instruction.set_field(slot, format as i64).ok()?;
            }
        }
        let mut roles: Vec<Operand> = instruction.operands().collect();
        let mut operands = Vec::new();
        let arguments = arguments.iter().filter(|it| !it.starts_with("hwreg"));
        for (index, argument) in arguments.enumerate() {
            let register = register_in(argument, platform);
            let is_result = index < results;
            let is_vector = |it: Option<Register>| {
                it.is_some_and(|it| matches!(it.file, RegisterFile::Vgpr | RegisterFile::Agpr))
            };
            let is_memory = Class::of(&instruction).intersects(Class::MEMORY);
            let fits = |it: &Operand| {
                (it.access != Access::Read) == is_result
                    && (!is_memory || is_vector(it.register()) == is_vector(register))
            };
            let model = roles.iter().position(fits).map(|at| roles.remove(at));
            let value = register.map_or(Value::Literal(0), Value::Register);
            let (role, access) =
                if is_result { (Role::Vdst, Access::Write) } else { (Role::Vaddr, Access::Read) };
            let spare = Operand {
                role,
                value,
                ty: OperandType::B32,
                dwords: 1,
                access,
                neg: false,
                abs: false,
                sext: false,
            };
            let (neg, abs) = (
                argument.starts_with('-') && register.is_some(),
                argument.contains('|') || argument.contains("abs("),
            );
            operands.push(Operand {
                value,
                neg,
                abs,
                dwords: register.map_or(1, |it| it.dwords),
                ..model.unwrap_or(spare)
            });
        }
        Some(Op::loose(instruction, operands))
    }
}
