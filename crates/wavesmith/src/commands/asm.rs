//! `wavesmith asm`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use wavesmith_asm::{Assembled, Options};
use wavesmith_isa::WaveSize;
use wavesmith_machine::Device;

use crate::input::{self, Contents};
use crate::output::OutputFile;

/// Assemble a file into a linked code object
#[derive(clap::Args)]
pub struct Asm {
    /// Assembly in LLVM's syntax, or `-` for standard input
    file: PathBuf,

    /// The code object to write
    #[arg(short, long, value_name = "OUT.hsaco")]
    output: PathBuf,

    #[command(flatten)]
    source: SourceOptions,
}

/// How to read assembly.
#[derive(clap::Args)]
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

impl Asm {
    pub fn execute(self) -> Result<ExitCode> {
        let mut output = OutputFile::create(&self.output)?;
        output.spare(&self.file)?;
        let source = Contents::read(&self.file)?;
        let options = self.source.for_file(&self.file);
        let Assembled { object, included, .. } = input::assemble(&source, &options)?;
        included.iter().try_for_each(|path| output.spare(path))?;
        output
            .write_all(&object)
            .with_context(|| format!("cannot write {}", self.output.display()))?;
        output.commit().map(|()| ExitCode::SUCCESS)
    }
}
