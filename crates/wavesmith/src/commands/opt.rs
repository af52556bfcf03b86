//! `wavesmith opt`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use wavesmith_opt::Format;
use wavesmith_opt::passes::PASSES;
use wavesmith_output::OutputFile;
use wavesmith_tools::input::Input;
use wavesmith_tools::optimise::OptimiseOptions;

use crate::terminal::{Terminal, print, with_progress};

/// Optimise assembly, and add the waits and NOPs that it lacks
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith opt saxpy.s -O3 --verify -o fast.s")]
pub struct Opt {
    /// Assembly, StinkyTofu's IR (*.stir), or `-` for assembly on standard input
    #[arg(required_unless_present = "list_passes")]
    file: Option<PathBuf>,

    /// Where to write it; *.s and *.stir choose the format [default: standard output]
    #[arg(short, long, value_name = "OUT.s")]
    output: Option<PathBuf>,

    /// List the passes
    #[arg(long, exclusive = true)]
    list_passes: bool,

    #[command(flatten)]
    options: OptimiseOptions,
}

impl Opt {
    pub fn execute(self) -> Result<ExitCode> {
        let Some(path) = &self.file else {
            let list = PASSES.iter().map(|pass| format!("{:32} {}\n", pass.name, pass.summary));
            return print(&list.collect::<String>()).map(|()| ExitCode::SUCCESS);
        };
        let output = self.output.as_deref().map(OutputFile::create).transpose()?;
        let (input, format) = (Input::read(path)?, self.output.as_deref().and_then(Format::of));
        let text =
            with_progress("optimising", || self.options.optimise(&input, format, &Terminal))?;
        match output {
            Some(output) => output.commit_bytes(text.as_bytes())?,
            None => print(&text)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
