//! `wavesmith disasm`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use wavesmith_output::Outputs;
use wavesmith_tools::input::Input;
use wavesmith_tools::listing::ListingOptions;

use crate::terminal::{Terminal, to_stdout, with_progress};

/// Show GPU code as assembly that assembles again
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith disasm ./app --gpu gfx90a --kernel saxpy")]
pub struct Disasm {
    /// A code object, an offload bundle, or a program or library that holds GPU code
    file: PathBuf,

    #[command(flatten)]
    listing: ListingOptions,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT.s")]
    output: Option<PathBuf>,
}

impl Disasm {
    pub fn execute(self) -> Result<ExitCode> {
        let input = Input::read(&self.file)?.into_code(self.listing.target(), &Terminal)?;
        match &self.output {
            Some(path) => {
                let mut outputs = Outputs::default();
                let mut output = outputs.create(path)?;
                outputs.spare(&self.file)?;
                input.included().iter().try_for_each(|path| outputs.spare(path))?;
                with_progress("disassembling", || {
                    self.listing.write(input, &mut output, &Terminal)
                })?;
                output.commit()?;
            }
            None => to_stdout(|out| self.listing.write(input, out, &Terminal))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
