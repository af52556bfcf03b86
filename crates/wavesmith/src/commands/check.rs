//! `wavesmith check`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail};
use wavesmith_analysis::{Decoder, Platform};
use wavesmith_object::{CodeObject, demangle, is_spelt};
use wavesmith_opt::{Code, Complaint, Format, Module, complaints, functions_in};

use super::asm::SourceOptions;
use super::opt::{locate, read_module};
use crate::input::Contents;

const FINDINGS: u8 = 66;

/// Find missing waits, hazards and undeclared registers, without running anything
///
/// The exit status is 66 if there are findings.
#[derive(clap::Args)]
pub struct Check {
    /// Assembly (*.s), IR (*.stir), code objects, offload bundles, programs or libraries
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Check only this kernel or function; repeat for more
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,

    /// Do not report this rule; repeat for more
    #[arg(long = "allow", value_name = "RULE")]
    allowed: Vec<String>,

    /// Show at most this many findings of each rule in each function
    #[arg(long, value_name = "N", default_value_t = 5)]
    limit: usize,

    /// How many functions to check at once [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<std::num::NonZeroU16>,

    #[command(flatten)]
    source: SourceOptions,
}

/// What has been checked, and what was found.
#[derive(Default)]
struct Tally {
    functions: usize,
    instructions: usize,
    /// For each rule, its findings and the functions that have any.
    counts: BTreeMap<&'static str, (usize, usize)>,
}

/// A function's tally, and the findings that are shown.
type Outcome = (Tally, String);

/// How findings name the instructions of a function, which they know by an index.
struct Wording<'a> {
    /// Where one is, in full and for a second mention.
    place: &'a dyn Fn(usize) -> [String; 2],
    text: &'a dyn Fn(usize) -> String,
    platform: Platform,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.functions += other.functions;
        self.instructions += other.instructions;
        for (rule, (findings, functions)) in other.counts {
            let total = self.counts.entry(rule).or_default();
            *total = (total.0 + findings, total.1 + functions);
        }
    }
}

impl Check {
    pub fn execute(self) -> Result<ExitCode> {
        let (mut out, mut total) = (BufWriter::new(std::io::stdout().lock()), Tally::default());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.map_or_else(cores, |it| it.get().into());
        let mut decoders: Vec<Decoder> = (0..threads).map(|_| Decoder::default()).collect();
        for path in &self.files {
            let outcomes = self
                .check_file(path, &mut decoders)
                .with_context(|| format!("cannot check {}", path.display()))?;
            for (tally, text) in outcomes {
                total.add(tally);
                out.write_all(text.as_bytes())?;
            }
            out.flush()?;
        }
        let Tally { functions, instructions, counts } = total;
        if functions == 0 {
            bail!(
                "there is no {} to check",
                if self.kernels.is_empty() { "code" } else { "such kernel" }
            );
        }
        let findings: usize = counts.values().map(|it| it.0).sum();
        writeln!(
            out,
            "checked {functions} functions, {instructions} instructions: {findings} findings"
        )?;
        for (rule, (findings, functions)) in &counts {
            writeln!(out, "  {rule}: {findings} in {functions} functions")?;
        }
        out.flush()?;
        Ok(if counts.is_empty() { ExitCode::SUCCESS } else { FINDINGS.into() })
    }

    fn is_wanted(&self, symbol: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|name| is_spelt(symbol, name))
    }

    fn check_file(&self, path: &Path, decoders: &mut [Decoder]) -> Result<Vec<Outcome>> {
        let contents = Contents::read(path)?;
        if Format::of(path).is_some() {
            return self.check_text(path, &read_module(path, &contents, &self.source)?);
        }
        let mut outcomes = Vec::new();
        for entry in contents.objects(self.source.for_file(path).target)? {
            let mut functions = functions_in(&CodeObject::parse(&entry.bytes)?)?;
            functions.retain(|it| self.is_wanted(&it.name));
            let object = format!("{}: {}", path.display(), entry.id);
            let slots: Vec<OnceLock<Outcome>> = functions.iter().map(|_| OnceLock::new()).collect();
            let next = AtomicUsize::new(0);
            let work = |decoder: &mut Decoder| {
                let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for at in mine.take_while(|&at| at < functions.len()) {
                    slots[at].get_or_init(|| self.check_code(&object, &functions[at], decoder));
                }
            };
            std::thread::scope(|scope| {
                for decoder in decoders.iter_mut().take(functions.len()) {
                    scope.spawn(|| work(decoder));
                }
            });
            outcomes.extend(slots.into_iter().filter_map(OnceLock::into_inner));
        }
        Ok(outcomes)
    }

    fn check_text(&self, path: &Path, module: &Module) -> Result<Vec<Outcome>> {
        if !module.unknown_lines.is_empty() {
            module.unknown_lines.iter().for_each(|it| eprintln!("error: {}", locate(path, it)));
            bail!("it has errors");
        }
        let wanted = module.functions.iter().filter(|it| self.is_wanted(&it.name));
        let outcomes = wanted.map(|function| {
            let place = |at: usize| {
                let line = function.nodes[at].line().unwrap_or(0);
                [format!("{}:{line}", path.display()), format!("line {line}")]
            };
            let text = |at: usize| module.text_of(&function.nodes[at]);
            let wording = Wording { place: &place, text: &text, platform: function.platform };
            self.sum_up(function.ops().count(), &function.check(), &wording)
        });
        Ok(outcomes.collect())
    }

    fn check_code(&self, object: &str, code: &Code, decoder: &mut Decoder) -> Outcome {
        let listing = code.decode(decoder);
        let routine = listing.routine();
        let place = |at: usize| {
            let offset = format!("+{:#x}", listing.offsets[at]);
            [format!("{object} {}{offset}", demangle(&code.name).escape_debug()), offset]
        };
        let text = |at: usize| {
            listing.steps[at].instruction.as_ref().map_or(".long".into(), wavesmith_asm::print)
        };
        let wording = Wording { place: &place, text: &text, platform: routine.platform };
        self.sum_up(listing.steps.len(), &complaints(&routine, code.descriptor.as_ref()), &wording)
    }

    fn sum_up(&self, instructions: usize, complaints: &[Complaint], wording: &Wording) -> Outcome {
        let mut tally = Tally { functions: instructions.min(1), instructions, ..Tally::default() };
        let (Wording { place, text, platform }, mut out) = (wording, String::new());
        for it in complaints.iter().filter(|it| !self.allowed.iter().any(|rule| rule == it.rule)) {
            let (count, _) = tally.counts.entry(it.rule).or_insert((0, 1));
            *count += 1;
            if *count > self.limit {
                continue;
            }
            let _ = writeln!(out, "{}: {}: {}", place(it.node)[0], it.rule, it.message);
            let _ = writeln!(out, "    at     {}", text(it.node));
            if let Some(cause) = it.cause {
                let _ = writeln!(out, "    after  {} ({})", text(cause), place(cause)[1]);
            }
            if it.repair.is_some() {
                let _ = writeln!(out, "    needs  {}", it.needs(*platform).join("; "));
            }
        }
        (tally, out)
    }
}
