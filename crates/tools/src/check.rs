//! Finding missing waits, hazards and undeclared registers, without running anything.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use serde::Serialize;
use wavesmith_analysis::{Decoder, Platform};
use wavesmith_object::{CodeObject, demangle, is_spelt};
use wavesmith_opt::{Code, Complaint, Format, complaints, functions_in, rule_names};

use crate::Console;
use crate::input::{Input, SourceOptions};

/// What to check, and how much to tell.
#[derive(clap::Args)]
pub struct CheckOptions {
    /// Check only this kernel or function; repeat for more
    #[arg(long = "kernel", value_name = "NAME")]
    kernels: Vec<String>,

    /// Do not report this rule; repeat for more
    #[arg(long = "allow", value_name = "RULE", hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(rule_names()))]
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

/// An instruction that breaks a rule. It displays as several lines.
#[derive(Serialize)]
pub struct Finding {
    place: String,
    rule: &'static str,
    message: String,
    instruction: String,
    /// The earlier instruction and its place.
    cause: Option<String>,
    /// The instructions that would mend it.
    needs: Option<Vec<String>>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { place, rule, message, instruction, cause, needs } = self;
        writeln!(f, "{place}: {rule}: {message}\n    at     {instruction}")?;
        cause.iter().try_for_each(|cause| writeln!(f, "    after  {cause}"))?;
        needs.iter().try_for_each(|needs| writeln!(f, "    needs  {}", needs.join("; ")))
    }
}

/// What has been checked, and what was found. It displays as a summary.
#[derive(Default)]
pub struct Tally {
    functions: usize,
    instructions: usize,
    /// For each rule, its findings and the functions that have any.
    counts: BTreeMap<&'static str, (usize, usize)>,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { functions, instructions, counts }, findings) = (self, self.findings());
        writeln!(
            f,
            "checked {functions} functions, {instructions} instructions: {findings} findings"
        )?;
        counts.iter().try_for_each(|(rule, (findings, functions))| {
            writeln!(f, "  {rule}: {findings} in {functions} functions")
        })
    }
}

/// A function's tally, and the findings that are shown.
type Outcome = (Tally, Vec<Finding>);

/// How findings name the instructions of a function, which they know by an index.
struct Wording<'a> {
    /// Where one is, in full and for a second mention.
    place: &'a dyn Fn(usize) -> [String; 2],
    text: &'a dyn Fn(usize) -> String,
    platform: Platform,
}

impl Tally {
    /// How many findings there are, shown or not.
    pub fn findings(&self) -> usize {
        self.counts.values().map(|it| it.0).sum()
    }

    fn add(&mut self, other: Self) {
        self.functions += other.functions;
        self.instructions += other.instructions;
        for (rule, (findings, functions)) in other.counts {
            let total = self.counts.entry(rule).or_default();
            *total = (total.0 + findings, total.1 + functions);
        }
    }
}

/// Checks files one after another.
pub struct Checker<'a> {
    options: &'a CheckOptions,
    console: &'a dyn Console,
    /// One for each thread.
    decoders: Vec<Decoder>,
    total: Tally,
    /// The kernels that were asked for, and that no file has had yet.
    missing: Vec<&'a String>,
}

impl<'a> Checker<'a> {
    /// One that has checked nothing yet.
    pub fn new(options: &'a CheckOptions, console: &'a dyn Console) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.map_or_else(cores, |it| it.get().into());
        let decoders = (0..threads).map(|_| Decoder::default()).collect();
        Self {
            options,
            console,
            decoders,
            total: Tally::default(),
            missing: options.kernels.iter().collect(),
        }
    }

    /// Returns the findings that are to be shown.
    pub fn check(&mut self, input: &Input) -> Result<Vec<Finding>> {
        let outcomes = match Format::of(&input.path) {
            Some(_) => self.options.check_text(input, self.console, &mut self.missing),
            None => self.check_objects(input),
        };
        let mut shown = Vec::new();
        for (tally, findings) in
            outcomes.with_context(|| format!("cannot check {}", input.name()))?
        {
            self.total.add(tally);
            shown.extend(findings);
        }
        Ok(shown)
    }

    /// Fails if there was nothing to check, or a kernel that was asked for was not found.
    pub fn finish(self) -> Result<Tally> {
        ensure!(self.missing.is_empty(), "there is no such kernel to check: {:?}", self.missing[0]);
        ensure!(self.total.functions > 0, "there is no code to check");
        Ok(self.total)
    }

    fn check_objects(&mut self, input: &Input) -> Result<Vec<Outcome>> {
        let Self { options, console, decoders, missing, .. } = self;
        let entries = input.objects(options.source.for_file(&input.path).target)?;
        let total = entries.iter().map(|entry| entry.bytes.len() as u64).sum();
        let (mut outcomes, mut done) = (Vec::new(), 0);
        for entry in entries {
            let mut functions = functions_in(&CodeObject::parse(&entry.bytes)?)?;
            functions.retain(|it| options.is_wanted(&it.name, missing));
            let object = format!("{}: {}", input.name(), entry.id);
            let slots: Vec<OnceLock<Outcome>> = functions.iter().map(|_| OnceLock::new()).collect();
            let next = AtomicUsize::new(0);
            let work = |decoder: &mut Decoder| {
                let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for at in mine.take_while(|&at| at < functions.len()) {
                    console
                        .progress(done + (entry.bytes.len() * at / functions.len()) as u64, total);
                    slots[at].get_or_init(|| options.check_code(&object, &functions[at], decoder));
                }
            };
            std::thread::scope(|scope| {
                let (own, others) = decoders.split_first_mut().expect("there is a thread");
                for decoder in others.iter_mut().take(functions.len().saturating_sub(1)) {
                    scope.spawn(|| work(decoder));
                }
                work(own);
            });
            outcomes.extend(slots.into_iter().filter_map(OnceLock::into_inner));
            done += entry.bytes.len() as u64;
        }
        Ok(outcomes)
    }
}

impl CheckOptions {
    fn is_wanted(&self, symbol: &str, missing: &mut Vec<&String>) -> bool {
        missing.retain(|name| !is_spelt(symbol, name));
        self.kernels.is_empty() || self.kernels.iter().any(|name| is_spelt(symbol, name))
    }

    fn check_text(
        &self,
        input: &Input,
        console: &dyn Console,
        missing: &mut Vec<&String>,
    ) -> Result<Vec<Outcome>> {
        let module = input.module(&self.source)?;
        if !module.unknown_lines.is_empty() {
            module
                .unknown_lines
                .iter()
                .for_each(|it| console.say(&format!("error: {}\n", input.locate(it))));
            bail!("it has errors");
        }
        let wanted = module.functions.iter().filter(|it| self.is_wanted(&it.name, missing));
        let outcomes = wanted.map(|function| {
            let place = |at: usize| {
                let line = function.nodes[at].line().unwrap_or(0);
                [format!("{}:{line}", input.name()), format!("line {line}")]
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
        let (Wording { place, text, platform }, mut shown) = (wording, Vec::new());
        for it in complaints.iter().filter(|it| !self.allowed.iter().any(|rule| rule == it.rule)) {
            let (count, _) = tally.counts.entry(it.rule).or_insert((0, 1));
            *count += 1;
            if *count <= self.limit {
                let [place_in_full, _] = place(it.node);
                shown.push(Finding {
                    place: place_in_full,
                    rule: it.rule,
                    message: it.message.to_string(),
                    instruction: text(it.node),
                    cause: it.cause.map(|cause| format!("{} ({})", text(cause), place(cause)[1])),
                    needs: it.repair.is_some().then(|| it.needs(*platform)),
                });
            }
        }
        (tally, shown)
    }
}
