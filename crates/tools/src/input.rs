//! What the tools read: code in any container, or assembly.

use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use wavesmith_asm::{Assembled, Diagnostic, Options};
use wavesmith_isa::{Target, WaveSize};
use wavesmith_machine::{Device, NoCode};
use wavesmith_object::{Entry, Error, LineTable, code_objects, map_file, targets_in};
use wavesmith_opt::{Format, Module};

use crate::Console;
use crate::code::unusable;

/// A stream has to be held in memory, unlike a file.
const MAX_STREAM_BYTES: u64 = 256 << 20;

/// The bytes of a file, a pipe or a caller's buffer.
pub struct Input {
    /// Its name in messages. The extension tells text from code.
    pub path: PathBuf,
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    /// Once it has been assembled, the files that its text included.
    included: Option<Vec<PathBuf>>,
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Assembly that has errors.
#[derive(Debug, thiserror::Error)]
#[error("{} has {} error{}", path.display(), errors.len(), if errors.len() == 1 { "" } else { "s" })]
pub struct Unassembled {
    path: PathBuf,
    /// They have been shown already.
    pub errors: Vec<Diagnostic>,
}

impl Input {
    /// Bytes that go by the name `path`.
    pub fn new(path: &Path, bytes: impl Deref<Target = [u8]> + Send + Sync + 'static) -> Self {
        Self { path: path.into(), bytes: Box::new(bytes), included: None }
    }

    /// Reads `path`, which is standard input if it is `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let stream: Box<dyn Read> = match path.to_str() {
                Some("-") => Box::new(std::io::stdin()),
                _ if path.is_file() => return Ok(Self::new(path, map_file(path)?)),
                _ => Box::new(std::fs::File::open(path)?),
            };
            let mut bytes = Vec::new();
            if stream.take(MAX_STREAM_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_STREAM_BYTES
            {
                bail!("a stream may have at most {} MiB", MAX_STREAM_BYTES >> 20);
            }
            Ok(Self::new(path, bytes))
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// For the context of an error.
    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// Its GPU code. What is named like assembly is assembled.
    pub fn into_code(self, gpu: Option<Target>, console: &dyn Console) -> Result<Self> {
        Ok(self.into_code_with(Options { target: gpu, ..Options::default() }, console)?.0)
    }

    /// Likewise, and for assembly the line of each instruction.
    pub fn into_code_and_lines(
        self,
        gpu: Option<Target>,
        console: &dyn Console,
    ) -> Result<(Self, Option<LineTable>)> {
        self.into_code_with(Options { target: gpu, lines: true, ..Options::default() }, console)
    }

    fn into_code_with(
        self,
        options: Options,
        console: &dyn Console,
    ) -> Result<(Self, Option<LineTable>)> {
        if self.included.is_some() || Format::of(&self.path) != Some(Format::Assembly) {
            return Ok((self, None));
        }
        let Assembled { object, lines, included, .. } =
            self.assemble(&Options { path: self.path.clone(), ..options }, console)?;
        Ok((Self { included: Some(included), ..Self::new(&self.path, object) }, Some(lines)))
    }

    /// The other files that its code was assembled from.
    pub fn included(&self) -> &[PathBuf] {
        self.included.as_deref().unwrap_or_default()
    }

    /// Assembles it, and shows its warnings and errors.
    pub fn assemble(&self, options: &Options, console: &dyn Console) -> Result<Assembled> {
        let outcome = wavesmith_asm::assemble(&String::from_utf8_lossy(self), options);
        let messages =
            outcome.as_ref().map_or_else(|errors| &errors.0, |assembled| &assembled.warnings);
        console.say(&messages.iter().map(|message| format!("{message}\n")).collect::<String>());
        outcome.map_err(|mut messages| {
            messages.0.retain(|message| message.is_error);
            Unassembled { path: self.path.clone(), errors: messages.0 }.into()
        })
    }

    /// Reads it as assembly or IR, for the optimiser.
    pub fn module(&self, source: &SourceOptions) -> Result<Module> {
        let format = Format::of(&self.path).unwrap_or(Format::Assembly);
        Module::read(&String::from_utf8_lossy(self), format, &source.for_file(&self.path))
            .map_err(|error| anyhow!(self.locate(&error)))
    }

    /// An error of the optimiser's, in the form that editors follow.
    pub fn locate(&self, error: &wavesmith_opt::Error) -> String {
        let line = error.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", self.path.display(), error.message)
    }

    /// The code objects that run on `gpu`, or else all that we can read. There is at least one.
    pub fn objects(&self, gpu: Option<Target>) -> Result<Vec<Entry<'_>>> {
        let objects = code_objects(self, |id| {
            id.target().is_some_and(|code| gpu.is_none_or(|gpu| gpu.runs(code)))
        });
        let objects = objects.map_err(|error| match error {
            Error::Unrecognised => anyhow!("{error} (a file of assembly must be named *.s)"),
            _ => error.into(),
        })?;
        if objects.is_empty() {
            let held = targets_in(self)?;
            return Err(match gpu.filter(|_| !held.is_empty()) {
                Some(gpu) => NoCode { gpu, held }.into(),
                None => unusable(&held),
            });
        }
        Ok(objects)
    }
}

/// How to read assembly.
#[derive(Default, clap::Args)]
pub struct SourceOptions {
    /// A target, product or family [default: from .amdgcn_target]
    #[arg(long)]
    gpu: Option<Device>,

    /// Accept operands for this wave size only [default: what the operands and descriptors say]
    #[arg(long, value_name = "32|64", value_parser = parse_wave_size)]
    wave_size: Option<WaveSize>,

    /// Also look here for files to .include
    #[arg(short = 'I', long = "include-dir", value_name = "DIR")]
    include_directories: Vec<PathBuf>,

    /// Define a symbol
    #[arg(short = 'D', long = "define", value_name = "NAME[=NUMBER]", value_parser = parse_symbol)]
    symbols: Vec<(String, i64)>,
}

impl SourceOptions {
    /// The assembler's options for one file.
    pub fn for_file(&self, path: &Path) -> Options {
        Options {
            target: self.gpu.as_ref().map(|gpu| gpu.target),
            wave_size: self.wave_size,
            path: path.into(),
            include_directories: self.include_directories.clone(),
            symbols: self.symbols.clone(),
            lines: false,
        }
    }
}

fn parse_wave_size(text: &str) -> Result<WaveSize> {
    match text {
        "32" => Ok(WaveSize::Wave32),
        "64" => Ok(WaveSize::Wave64),
        _ => bail!("a wave has 32 or 64 lanes"),
    }
}

fn parse_symbol(text: &str) -> Result<(String, i64)> {
    let (name, value) = text.split_once('=').unwrap_or((text, "1"));
    let number = match value.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16)? as i64,
        None => value.parse()?,
    };
    Ok((name.to_owned(), number))
}
