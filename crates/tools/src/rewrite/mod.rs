//! Patching gfx1250 code that was built for stepping B0, so that it runs on A0.

mod report;

use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use wavesmith_isa::Generation;
use wavesmith_machine::Device;
use wavesmith_rewrite::{Options, Proof, Stepping, rewrite_file, verify};

pub use self::report::Report;
use crate::Console;
use crate::input::Input;

/// Which patches to apply, and whether to prove them.
#[derive(clap::Args)]
pub struct RewriteOptions {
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
}

fn parse_stepping(text: &str) -> Result<Stepping> {
    let device: Device = text.parse()?;
    if device.target.generation() != Generation::Gfx1250 {
        bail!("only gfx1250 is rewritten: give gfx1250-b0 or gfx1250-a0");
    }
    Ok(device.stepping)
}

impl RewriteOptions {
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

    /// The new file, and what was done.
    pub fn rewrite(&self, input: Input, console: &dyn Console) -> Result<(Vec<u8>, Report)> {
        let (options, input) = (self.options()?, input.into_code(None, console)?);
        let mut report = Report { objects: Vec::new(), proof: self.verify.then(Proof::default) };
        let outcome = rewrite_file(&input, &options, |original, rewritten| {
            if let Some(proof) = &mut report.proof {
                proof.add(&verify(original, rewritten, self.states.get())?);
            }
            report.objects.push(rewritten.sites.clone());
            Ok(())
        });
        Ok((outcome.with_context(|| input.name())?, report))
    }
}
