//! Disassembling the code objects of a file.

use std::io::Write;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use wavesmith_asm::{Listing, disassemble};
use wavesmith_isa::Target;
use wavesmith_machine::Device;
use wavesmith_object::{CodeObject, is_spelt};

use crate::Console;
use crate::input::Input;

/// What to list.
#[derive(clap::Args)]
pub struct ListingOptions {
    /// Show only the code for this target, product or family
    #[arg(long)]
    gpu: Option<Device>,

    /// Show only this kernel, by symbol or by its name in the source, and what it uses
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,

    /// Show only this one of several code objects, numbered as by `info` with the same --gpu
    #[arg(long, value_name = "N")]
    object: Option<NonZeroUsize>,

    /// Add each instruction's address and dwords as a comment
    #[arg(long)]
    encodings: bool,
}

impl ListingOptions {
    /// The target that was asked for.
    pub fn target(&self) -> Option<Target> {
        self.gpu.as_ref().map(|gpu| gpu.target)
    }

    /// Writes the listing of `input` to `sink`.
    pub fn write(&self, input: Input, sink: &mut dyn Write, console: &dyn Console) -> Result<()> {
        let input = input.into_code(self.target(), console)?;
        self.list(&input, sink, console).with_context(|| input.name())
    }

    fn list(&self, input: &Input, sink: &mut dyn Write, console: &dyn Console) -> Result<()> {
        let entries = input.objects(self.target())?;
        if let Some(number) = self.object.filter(|number| number.get() > entries.len()) {
            bail!("there is no code object {number}; the last is {}", entries.len());
        }
        let mut is_any_shown = false;
        for (number, entry) in (1..)
            .zip(&entries)
            .filter(|(number, _)| self.object.is_none_or(|only| only.get() == *number))
        {
            console.progress(number as u64 - 1, entries.len() as u64);
            let object = CodeObject::parse(&entry.bytes)?;
            let kernels = if self.kernel.is_some() { object.kernels()? } else { Vec::new() };
            let symbols = kernels.iter().map(|kernel| kernel.name.as_str());
            let chosen = self
                .kernel
                .as_ref()
                .map(|name| symbols.filter(|symbol| is_spelt(symbol, name)).collect::<Vec<_>>());
            if chosen.as_ref().is_some_and(Vec::is_empty) {
                continue;
            }
            if entries.len() > 1 {
                let gap = if is_any_shown { "\n" } else { "" };
                writeln!(
                    sink,
                    "{gap}; Code object {number} of {}. To assemble it alone, pass --object {number}.",
                    entries.len()
                )?;
            }
            disassemble(
                &object,
                &Listing { kernels: chosen.as_deref(), shows_encodings: self.encodings },
                sink,
            )?;
            is_any_shown = true;
        }
        match &self.kernel {
            Some(name) if !is_any_shown => {
                bail!("it has no kernel {name:?}; `wavesmith info` lists those that it has")
            }
            _ => Ok(()),
        }
    }
}
