//! `wavesmith rewrite`.

mod report;

use std::fs;
use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use wavesmith_isa::Generation;
use wavesmith_machine::Device;
use wavesmith_rewrite::{Options, Proof, Stepping, rewrite_file, verify};

use self::report::Report;
use crate::input::Contents;
use crate::output::{OutputFile, to_stdout};

/// Patch gfx1250 code that was built for stepping B0, so that it runs on A0
#[derive(clap::Args)]
pub struct Rewrite {
    /// A code object, an offload bundle, or a program or library that holds GPU code
    file: PathBuf,

    /// The file to write, which may be the input
    #[arg(short, long, value_name = "OUT", required_unless_present = "dry_run")]
    output: Option<PathBuf>,

    /// The GPU that the code was built for
    #[arg(long, value_name = "GPU", default_value = "gfx1250-b0", value_parser = parse_stepping)]
    from: Stepping,

    /// The GPU that is to run it; with gfx1250-b0, only --strict and --entry-stubs apply
    #[arg(long, value_name = "GPU", default_value = "gfx1250-a0", value_parser = parse_stepping)]
    to: Stepping,

    /// For B0: keep tensor loads from multicasting outside a cluster
    #[arg(long)]
    strict: bool,

    /// Start every kernel with a vector memory access that is in no clause
    #[arg(long)]
    entry_stubs: bool,

    /// Run every site before and after, and write nothing unless they agree
    #[arg(long)]
    verify: bool,

    /// How many machine states --verify tries at each site
    #[arg(long, value_name = "N", default_value = "16", requires = "verify")]
    states: NonZeroUsize,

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

fn parse_stepping(text: &str) -> Result<Stepping> {
    let device: Device = text.parse()?;
    if device.target.generation() != Generation::Gfx1250 {
        bail!("only gfx1250 is rewritten: give gfx1250-b0 or gfx1250-a0");
    }
    Ok(device.stepping)
}

impl Rewrite {
    fn options(&self) -> Result<Options> {
        match (self.from, self.to) {
            (Stepping::A0, _) => bail!("code for A0 runs on both steppings as it is"),
            (_, Stepping::B0) if !self.strict && !self.entry_stubs => {
                bail!("that GPU is a B0, which needs no patch; for A0, give --to gfx1250-a0")
            }
            _ => {
                Ok(Options { target: self.to, strict: self.strict, entry_stubs: self.entry_stubs })
            }
        }
    }

    pub fn execute(self) -> Result<ExitCode> {
        let options = self.options()?;
        let path = self.output.as_deref().filter(|_| !self.dry_run);
        let output = path.map(OutputFile::create).transpose()?;
        let input = Contents::read_code(&self.file, None)?;
        let mut report = Report { objects: Vec::new(), proof: self.verify.then(Proof::default) };
        let bytes = rewrite_file(&input, &options, |original, rewritten| {
            if let Some(proof) = &mut report.proof {
                proof.add(&verify(original, rewritten, self.states.get())?);
            }
            report.objects.push(rewritten.sites.clone());
            Ok(())
        });
        let bytes = bytes.with_context(|| self.file.display().to_string())?;
        if let Some(output) = output {
            self.write(output, &bytes)?;
        }
        to_stdout(|out| {
            let mut out = BufWriter::new(out);
            match self.json {
                true => report.write_json(&mut out, self.quiet)?,
                false => report.write_text(&mut out, self.quiet)?,
            }
            Ok(out.flush()?)
        })?;
        Ok(ExitCode::SUCCESS)
    }

    /// A new file gets the input's permissions, so that a program can still be run.
    fn write(&self, mut output: OutputFile, bytes: &[u8]) -> Result<()> {
        let path = output.path().to_owned();
        let context = || format!("cannot write {}", path.display());
        let like = self.file.metadata().ok().filter(|input| input.is_file() && !path.exists());
        output.write_all(bytes).with_context(context)?;
        output.commit()?;
        like.map_or(Ok(()), |input| fs::set_permissions(&path, input.permissions()))
            .with_context(context)
    }
}
