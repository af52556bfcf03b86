//! `wavesmith asm`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use wavesmith_asm::Assembled;
use wavesmith_output::Outputs;
use wavesmith_tools::input::{Input, SourceOptions};

use crate::terminal::Terminal;

/// Assemble a file into a linked code object
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith asm saxpy.s -o saxpy.hsaco")]
pub struct Asm {
    /// Assembly in LLVM's syntax, or `-` for standard input
    file: PathBuf,

    /// The code object to write
    #[arg(short, long, value_name = "OUT.hsaco")]
    output: PathBuf,

    #[command(flatten)]
    source: SourceOptions,
}

impl Asm {
    pub fn execute(self) -> Result<ExitCode> {
        let mut outputs = Outputs::default();
        let output = outputs.create(&self.output)?;
        outputs.spare(&self.file)?;
        let options = self.source.for_file(&self.file);
        let Assembled { object, included, .. } =
            Input::read(&self.file)?.assemble(&options, &Terminal)?;
        included.iter().try_for_each(|path| outputs.spare(path))?;
        output.commit_bytes(&object).map(|()| ExitCode::SUCCESS)
    }
}
