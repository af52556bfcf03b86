//! The passes, under StinkyTofu's names.

pub(crate) mod banks;
mod barriers;
pub(crate) mod clauses;
pub(crate) mod dead_code;
pub(crate) mod delays;
pub(crate) mod hazards;
mod inspect;
mod matrix_reuse;
pub(crate) mod moves;
mod peephole;
mod prefetch;
mod region_clone;
mod registers;
mod remove;
pub(crate) mod schedule;
mod sink;
mod table;
pub(crate) mod waits;

use std::path::PathBuf;

pub use table::PASSES;

use crate::{Error, Function, Result};

/// What holds for all the passes of a run.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `s_set_vgpr_msb` leaves the previous banks out of its high byte.
    pub short_bank_switches: bool,
    /// Barriers this many cycles apart, or more, are not merged. The default is 11.
    pub merge_barrier_threshold: Option<u64>,
    /// Where passes that write files put them.
    pub dump_directory: PathBuf,
}

/// What a pass is given beside its function.
pub struct Context<'a> {
    /// The settings of the run.
    pub settings: &'a Settings,
    /// Text for the user.
    pub report: &'a mut String,
    arguments: &'a [(String, String)],
    source: &'a str,
}

impl Context<'_> {
    /// Whether the pass was given this argument.
    pub fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    /// What follows `name=` in the arguments.
    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.arguments.iter().filter(move |it| it.0 == name).map(|it| it.1.as_str())
    }

    /// The number that follows `name=`, if that is there.
    pub fn number(&self, name: &str) -> Result<Option<u16>> {
        let parse = |text: &str| {
            text.parse().map_err(|_| Error::new(format!("{name} takes a number, not '{text}'")))
        };
        self.values(name).last().map(parse).transpose()
    }

    fn say(&mut self, line: impl AsRef<str>) {
        self.report.extend([line.as_ref(), "\n"]);
    }
}

/// A pass.
#[derive(Clone, Copy)]
pub struct Pass {
    /// Its name, without `Pass`.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// The arguments that it acts on, with spaces between. `*` stands for any.
    pub arguments: &'static str,
    /// Arguments of StinkyTofu's that it accepts and has no use for.
    pub ignores: &'static str,
    /// Runs it.
    pub run: fn(&mut Function, &mut Context) -> Result<()>,
}

/// A pass with its arguments.
#[derive(Clone)]
pub struct Invocation {
    /// The pass.
    pub pass: Pass,
    arguments: Vec<(String, String)>,
}

/// A name without what may be left out: case, hyphens, `Stinky` and `Pass`.
fn essence(name: &str) -> String {
    let name = name.replace(['-', '_'], "").to_ascii_lowercase();
    name.trim_start_matches("stinky").trim_end_matches("pass").to_owned()
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name: String = essence(name).chars().take(100).collect();
    known.min_by_key(|it| strsim::damerau_levenshtein(&name, &essence(it)))
}

impl From<Pass> for Invocation {
    fn from(pass: Pass) -> Self {
        Self { pass, arguments: Vec::new() }
    }
}

/// Reads `NAME` or `NAME=argument,argument=value`.
impl std::str::FromStr for Invocation {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, arguments) = text.split_once('=').unwrap_or((text, ""));
        let Some(&pass) = PASSES.iter().find(|pass| essence(pass.name) == essence(name)) else {
            let nearest = nearest(name, PASSES.iter().map(|pass| pass.name)).unwrap_or_default();
            return Err(Error::new(format!(
                "unknown pass '{name}'; did you mean '{nearest}Pass'?"
            )));
        };
        let known = || pass.arguments.split_whitespace().chain(pass.ignores.split_whitespace());
        let argument = |text: &str| {
            let (key, value) = text.trim().split_once('=').unwrap_or((text.trim(), ""));
            if known().any(|it| it == key || it == "*") {
                return Ok((key.to_owned(), value.to_owned()));
            }
            let hint = nearest(key, known())
                .map_or("it takes none".into(), |it| format!("did you mean '{it}'?"));
            Err(Error::new(format!("{}Pass has no argument '{key}'; {hint}", pass.name)))
        };
        let arguments = arguments
            .split(',')
            .filter(|it| !it.is_empty())
            .map(argument)
            .collect::<Result<_>>()?;
        Ok(Self { pass, arguments })
    }
}

impl Invocation {
    /// The arguments that have no effect.
    pub fn ignored(&self) -> impl Iterator<Item = &str> {
        self.arguments
            .iter()
            .map(|it| it.0.as_str())
            .filter(|key| self.pass.ignores.split(' ').any(|it| it == *key))
    }

    pub(crate) fn run(
        &self,
        function: &mut Function,
        source: &str,
        settings: &Settings,
        report: &mut String,
    ) -> Result<()> {
        (self.pass.run)(
            function,
            &mut Context { settings, report, arguments: &self.arguments, source },
        )
    }
}

/// Refuses a target that lacks what a pass would insert.
fn require(function: &Function, mnemonic: &str) -> Result<()> {
    let target = function.platform.target;
    let template = wavesmith_isa::Template::named(target, mnemonic).next();
    template.map(drop).ok_or_else(|| {
        Error::new(format!("this pass needs {mnemonic}, which {target} does not have"))
    })
}
