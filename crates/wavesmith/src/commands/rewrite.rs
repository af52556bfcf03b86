//! `wavesmith rewrite`.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use wavesmith_opt::Format;
use wavesmith_output::{OutputFile, Outputs};
use wavesmith_tools::input::Input;
use wavesmith_tools::rewrite::RewriteOptions;

use crate::terminal::{Terminal, to_stdout, with_progress};

/// Patch gfx1250 code that was built for stepping B0, so that it runs on A0
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith rewrite gemm-b0.hsaco -o gemm-a0.hsaco --verify")]
pub struct Rewrite {
    /// A code object, an offload bundle, or a program or library that holds GPU code
    file: PathBuf,

    /// The file to write, which may be the input unless that is assembly
    #[arg(short, long, value_name = "OUT", required_unless_present = "dry_run")]
    output: Option<PathBuf>,

    #[command(flatten)]
    options: RewriteOptions,

    /// Report what would be patched, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Report in JSON
    #[arg(long)]
    json: bool,

    /// Report the totals, without each site
    #[arg(short, long)]
    quiet: bool,
}

impl Rewrite {
    pub fn execute(self) -> Result<ExitCode> {
        let path = self.output.as_deref().filter(|_| !self.dry_run);
        let mut outputs = Outputs::default();
        let output = outputs.optional(path)?;
        if Format::of(&self.file).is_some() {
            outputs.spare(&self.file)?;
        }
        let input = Input::read(&self.file)?.into_code(None, &Terminal)?;
        input.included().iter().try_for_each(|path| outputs.spare(path))?;
        let (bytes, report) =
            with_progress("rewriting", || self.options.rewrite(input, &Terminal))?;
        if let Some(output) = output {
            self.write(output, &bytes)?;
        }
        to_stdout(|out| match self.json {
            true => Ok(report.write_json(out, self.quiet)?),
            false => Ok(report.write_text(out, self.quiet)?),
        })?;
        Ok(ExitCode::SUCCESS)
    }

    /// A new file gets the input's permissions, so that a program can still be run.
    fn write(&self, output: OutputFile, bytes: &[u8]) -> Result<()> {
        let (path, trouble) = (output.path().to_owned(), output.trouble());
        let like = self.file.metadata().ok().filter(|input| input.is_file() && !path.exists());
        output.commit_bytes(bytes)?;
        like.map_or(Ok(()), |input| fs::set_permissions(&path, input.permissions()))
            .context(trouble)
    }
}
