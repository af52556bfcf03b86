//! From a file of assembly to a linked code object, in one pass.
//!
//! No instruction's length depends on a label, so every statement's place is known as it is read.
//! Values that need later definitions leave a [`Fixup`], which `link` fills in at the end.

mod blocks;
mod conditions;
mod data;
mod diagnostic;
mod directives;
mod lines;
mod link;
mod macros;
mod report;
mod sections;
mod statement;

use std::borrow::Cow;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use wavesmith_isa::{Instruction, OperandType, Target, WaveSize};
use wavesmith_object::{LineTable, Linkage, SymbolKind, TargetId};

use self::blocks::KernelBlock;
pub use self::diagnostic::{Diagnostic, Diagnostics};
use self::lines::{Line, Lines, Origin};
pub(crate) use self::link::ADDRESS_HINT;
use self::link::{Fixup, Patch};
use self::macros::Expansion;
use self::sections::Sections;
pub use self::statement::{Program, Statement, StatementKind};
use crate::cursor::{Cursor, Parsed, fault};
use crate::expression::Reader;
use crate::parse::{Hole, Parser};
use crate::symbols::{Address, Expr, SymbolId, Symbols, takes_padding};

/// How to read a file.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The GPU, for a file that names none. One that does must name code that runs on this GPU.
    pub target: Option<Target>,
    /// The only wave size to accept. By default the operands tell, and each kernel's descriptor
    /// must agree with them.
    pub wave_size: Option<WaveSize>,
    /// The file's name for messages. Inclusions are first sought beside it.
    pub path: PathBuf,
    /// Where else to seek inclusions.
    pub include_directories: Vec<PathBuf>,
    /// Symbols to define beforehand.
    pub symbols: Vec<(String, i64)>,
    /// Whether to fill in [`Assembled::lines`].
    pub lines: bool,
}

/// What a file assembled to.
#[derive(Clone, Debug)]
pub struct Assembled {
    /// The linked code object.
    pub object: Vec<u8>,
    /// What was odd but no obstacle.
    pub warnings: Vec<Diagnostic>,
    /// The files that the source included.
    pub included: Vec<PathBuf>,
    /// The line of each instruction, if that was asked for.
    pub lines: LineTable,
}

/// Assembles `source` into a code object that needs no linker.
pub fn assemble(source: &str, options: &Options) -> Result<Assembled, Diagnostics> {
    let mut assembler = Assembler::new(source, options, None);
    assembler.run_source(source);
    let object = assembler.link();
    let included = assembler.files[1..].iter().map(|file| file.path.clone()).collect();
    match (object, assembler.finish()) {
        (Some((object, lines)), warnings) if !warnings.iter().any(|found| found.is_error) => {
            Ok(Assembled { object, warnings, included, lines })
        }
        (_, diagnostics) => Err(Diagnostics(diagnostics)),
    }
}

/// Lists the statements of `source`, those that are wrong included.
pub fn read(source: &str, options: &Options) -> Program {
    let mut assembler = Assembler::new(source, options, Some(Vec::new()));
    assembler.run_source(source);
    let blocks = std::mem::take(&mut assembler.kernels);
    let kernels = blocks.iter().filter_map(|block| {
        let descriptor = assembler.descriptor(block)?;
        Some((assembler.symbols.get(block.name).name.to_string(), descriptor))
    });
    let kernels = kernels.collect();
    let statements = assembler.statements.take().unwrap_or_default();
    Program {
        target: assembler.symbols.target,
        statements,
        kernels,
        diagnostics: assembler.finish(),
    }
}

/// A byte of the source, kept for a message that may come later.
#[derive(Clone, Copy, Debug, Default)]
struct Place {
    origin: Origin,
    at: u32,
    /// The line of the main file that was being read, by which messages are sorted.
    order: u32,
}

struct File<'a> {
    path: PathBuf,
    text: Cow<'a, str>,
    /// Where each line starts, once a message has needed one.
    line_starts: Vec<usize>,
}

/// What directives have said of a symbol.
#[derive(Clone, Copy, Default)]
struct Attributes {
    linkage: Linkage,
    is_hidden: bool,
    kind: Option<SymbolKind>,
    size: Option<(Expr, Place)>,
}

struct Assembler<'a> {
    options: &'a Options,
    files: Vec<File<'a>>,
    diagnostics: Vec<(u32, Diagnostic)>,
    /// Nothing more is read, after `.end` or when a limit is passed.
    is_stopped: bool,
    statements: Option<Vec<Statement>>,
    /// The statement of the main file that is being read, and its line.
    outer: (Range<usize>, u32),
    expansion: Expansion,

    id: Option<TargetId>,
    version: Option<u8>,
    parser: Option<Parser>,
    /// The wave sizes to try, the one that last worked first.
    wave_sizes: Vec<WaveSize>,
    /// The function that is being read, and where each function first needs each wave size.
    function: Option<SymbolId>,
    wave_needs: FxHashMap<(SymbolId, WaveSize), Place>,
    known_need: Option<WaveSize>,

    symbols: Symbols,
    attributes: FxHashMap<SymbolId, Attributes>,
    sections: Sections,
    fixups: Vec<Fixup>,
    /// Each instruction's line, and then the uses of the macros that it is in.
    origins: Vec<(Address, Origin)>,
    kernels: Vec<KernelBlock>,
    notes: Vec<Vec<u8>>,
    /// The code object version that the metadata is written for.
    metadata_version: Option<u8>,
}

impl<'a> Assembler<'a> {
    fn new(source: &'a str, options: &'a Options, statements: Option<Vec<Statement>>) -> Self {
        let path =
            if options.path.as_os_str().is_empty() { Path::new("<source>") } else { &options.path };
        let mut assembler = Self {
            options,
            files: vec![File { path: path.into(), text: source.into(), line_starts: Vec::new() }],
            diagnostics: Vec::new(),
            is_stopped: false,
            statements,
            outer: (0..0, 0),
            expansion: Expansion::default(),
            id: None,
            version: None,
            parser: None,
            wave_sizes: Vec::new(),
            function: None,
            wave_needs: FxHashMap::default(),
            known_need: None,
            symbols: Symbols::default(),
            attributes: FxHashMap::default(),
            sections: Sections::new(),
            fixups: Vec::new(),
            origins: Vec::new(),
            kernels: Vec::new(),
            notes: Vec::new(),
            metadata_version: None,
        };
        if let Some(Err(message)) = options.target.map(|target| assembler.set_target(target)) {
            assembler.report_later(Place::default(), message);
            assembler.is_stopped = true;
        }
        for (name, value) in &options.symbols {
            let id = assembler.symbols.id(name);
            assembler
                .symbols
                .define(id, Expr::Number(*value), false)
                .expect("there are no labels yet");
        }
        assembler
    }

    fn set_target(&mut self, target: Target) -> Result<(), String> {
        let sizes = [WaveSize::Wave32, WaveSize::Wave64].into_iter();
        self.wave_sizes = sizes
            .filter(|&size| {
                target.supports(size) && self.options.wave_size.is_none_or(|only| only == size)
            })
            .collect();
        (self.symbols.target, self.parser) = (Some(target), Some(Parser::new(target)));
        if self.wave_sizes.is_empty() {
            Err(format!("{target} has no waves of that size"))
        } else {
            Ok(())
        }
    }

    /// The target, without which nothing further can be read.
    fn target(&mut self, at: usize) -> Parsed<Target> {
        self.is_stopped |= self.symbols.target.is_none() && self.statements.is_none();
        self.symbols.target.map_or_else(
            || fault(at, "no GPU is named: pass --gpu, or put an .amdgcn_target directive first"),
            Ok,
        )
    }

    fn run_source(&mut self, source: &str) {
        self.run_file(source, 0);
        self.close_conditions(0);
    }

    fn run_file(&mut self, text: &str, file: u32) {
        let mut lines = Lines::new(text, Origin { file, line: 1 });
        if text.starts_with('\u{feff}') {
            lines.at = '\u{feff}'.len_utf8();
        }
        if text.as_bytes()[..text.len().min(4096)].contains(&0) {
            let place = Place { origin: lines.origin, ..Place::default() };
            self.push_diagnostic(
                true,
                place,
                "",
                "this is not UTF-8 text: it has zero bytes, as UTF-16 and binary files do".into(),
                Vec::new(),
            );
            self.is_stopped = true;
        }
        self.run(lines);
    }

    fn run(&mut self, mut lines: Lines) {
        while !self.is_stopped && !self.expansion.is_leaving {
            let Some(line) = lines.next() else { break };
            let mut cursor = Cursor::new(&line.code);
            while !cursor.is_done() && cursor.peek() != b'#' && !self.is_stopped {
                let start = cursor.at;
                let is_outer = self.expansion.callers.is_empty();
                if is_outer {
                    self.outer =
                        (line.start + start..line.start + line.code.len(), line.origin.line);
                }
                let (resume, recorded) = (lines.at, self.statements.as_ref().map_or(0, Vec::len));
                if let Err(fault) = self.statement(&mut cursor, &line, &mut lines) {
                    self.record(|| StatementKind::Error(fault.message.clone()));
                    self.report(true, &line, fault.at, fault.message);
                    cursor.take_rest();
                }
                if is_outer && let Some(statements) = &mut self.statements {
                    let end = if lines.at == resume {
                        line.start + line.code[..cursor.at].trim_end().len()
                    } else {
                        lines.text[..lines.at].trim_end().len()
                    };
                    statements[recorded..]
                        .iter_mut()
                        .for_each(|statement| statement.span.end = end.min(resume.max(lines.at)));
                } else if let Some(statements) = &mut self.statements {
                    let own =
                        statements[recorded..].iter_mut().filter(|it| it.expanded_text.is_empty());
                    own.for_each(|it| it.expanded_text = line.code[start..cursor.at].trim().into());
                }
            }
            if let Some(at) = line.open_comment {
                self.report(true, &line, at, "the comment is never closed".into());
            }
        }
    }

    #[inline]
    fn record(&mut self, kind: impl FnOnce() -> StatementKind) {
        if let Some(statements) = &mut self.statements {
            let is_expanded = !self.expansion.callers.is_empty();
            statements.push(Statement {
                span: self.outer.0.clone(),
                line: self.outer.1,
                is_expanded,
                expanded_text: String::new(),
                kind: kind(),
            });
        }
    }

    /// Reads a label, or else the rest of the line.
    #[inline]
    fn statement(&mut self, cursor: &mut Cursor, line: &Line, lines: &mut Lines) -> Parsed<()> {
        if self.expansion.is_skipping() {
            return self.skip(cursor, line);
        }
        let at = cursor.at;
        self.symbols.here = self.sections.here();
        let name = match cursor.name() {
            Some(name) => Cow::Borrowed(name),
            None if let Ok(number) = cursor.word().parse() => {
                cursor.advance(cursor.word().len());
                cursor.expect(b':')?;
                let id = self.symbols.define_numeric_label(number);
                return self.label(id, at);
            }
            None if cursor.peek() == b'"' => cursor.symbol_name()?,
            None => return cursor.fail("expected an instruction, a directive or a label"),
        };
        if cursor.eat(b':') {
            let id = self.symbols.id(&name);
            return self.label(id, at);
        }
        if cursor.peek() == b'=' && cursor.byte(1) != b'=' {
            cursor.advance(1);
            self.assign(&name, at, cursor)?;
            self.record(|| StatementKind::Directive);
            return Ok(());
        }
        if !self.expansion.macros.is_empty()
            && let Some(called) = self.expansion.macros.get(&*name).map(Rc::clone)
        {
            return self.call(&called, cursor, line, at);
        }
        if name.starts_with('.') {
            self.directive(&name, at, cursor, line, lines)
        } else {
            self.instruction(&name, at, cursor, line)
        }
    }

    fn label(&mut self, id: SymbolId, at: usize) -> Parsed<()> {
        self.symbols
            .define(id, Expr::Address(self.sections.here()), true)
            .or_else(|message| fault(at, message))?;
        if self.attributes.get(&id).is_some_and(|known| {
            known.linkage.is_global || known.kind == Some(SymbolKind::Function)
        }) {
            (self.function, self.known_need) = (Some(id), None);
        }
        if self.statements.is_some() {
            let name = self.symbols.get(id).name.to_string();
            self.record(|| StatementKind::Label(name));
        }
        Ok(())
    }

    fn assign(&mut self, name: &str, at: usize, cursor: &mut Cursor) -> Parsed<()> {
        let value = self.with_reader(cursor, |reader| reader.expression())?;
        cursor.expect_end()?;
        let id = self.symbols.id(name);
        self.symbols.define(id, value, false).or_else(|message| fault(at, message))
    }

    #[inline]
    fn with_reader<'t, T>(
        &mut self,
        cursor: &mut Cursor<'t>,
        read: impl FnOnce(&mut Reader<'t, '_>) -> T,
    ) -> T {
        let mut reader = Reader::new(*cursor, &mut self.symbols);
        let result = read(&mut reader);
        *cursor = reader.cursor;
        result
    }

    #[inline]
    fn instruction(
        &mut self,
        name: &str,
        at: usize,
        cursor: &mut Cursor,
        line: &Line,
    ) -> Parsed<()> {
        let Some(parser) = &mut self.parser else { return self.target(at).map(drop) };
        let mut reader = Reader::new(*cursor, &mut self.symbols);
        let (mut instruction, deferred) =
            parser.statement(&mut reader, name, at, &self.wave_sizes)?;
        *cursor = reader.cursor;
        if let Some(at) = parser.truncated_double(&instruction) {
            self.report(
                false,
                line,
                at,
                "a literal keeps only the high 32 bits of this number".into(),
            );
        }
        if self.symbols.padding != 0 && takes_padding(&instruction) {
            instruction = instruction.with_padding_flipped(self.symbols.padding);
        }
        if self.known_need != Some(instruction.wave_size()) && self.wave_sizes.len() > 1 {
            self.note_wave_size(&instruction, self.place(line, at));
        }
        if let Some(deferred) = deferred {
            let (address, place) = (self.sections.here(), self.place(line, deferred.at));
            self.fixups.push(Fixup {
                address,
                patch: Patch::Instruction(deferred.hole),
                expr: deferred.expr,
                specifier: deferred.specifier,
                place,
            });
        }
        if self.options.lines {
            let origins = [&line.origin].into_iter().chain(self.expansion.callers.iter().rev());
            self.origins.extend(origins.map(|&origin| (self.sections.here(), origin)));
        }
        instruction.encode(self.sections.bytes().or_else(|message| fault(at, message))?);
        self.record(|| {
            let branch = deferred.filter(|deferred| matches!(deferred.hole, Hole::Branch));
            let destination = branch.map(|branch| line.code[branch.at..].trim_end().to_owned());
            StatementKind::Instruction {
                instruction,
                is_relocated: deferred.is_some() && branch.is_none(),
                destination,
            }
        });
        Ok(())
    }

    /// Remembers an instruction that is right for only one wave size.
    fn note_wave_size(&mut self, instruction: &Instruction, place: Place) {
        let (template, size) = (instruction.template(), instruction.wave_size());
        let has_mask = template.slots().any(|slot| slot.ty == OperandType::Mask);
        let is_particular =
            has_mask && self.parser.as_ref().is_some_and(|parser| parser.named_a_mask(instruction));
        if is_particular || self.wave_sizes.iter().any(|&other| !template.supports(other)) {
            self.known_need = Some(size);
            self.wave_sizes.sort_by_key(|&other| other != size);
            if let Some(function) = self.function {
                self.wave_needs.entry((function, size)).or_insert(place);
            }
        }
    }
}
