//! The options that say which GPU to present.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wavesmith_machine::Device;
use wavesmith_machine::config::MachineConfig;
use wavesmith_output::Outputs;
use wavesmith_tools::input::Input;

use crate::terminal::say;

#[derive(clap::Args)]
pub struct GpuOptions {
    /// A target (gfx942), product (mi300x) or family (cdna3) [default: from the code]
    #[arg(long)]
    gpu: Option<Device>,

    /// Take the GPU from one of rocjitsu's JSON files
    #[arg(long, value_name = "FILE", conflicts_with = "gpu")]
    config: Option<PathBuf>,

    /// The size of device memory, such as 512M or 16G [default: the product's]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    vram: Option<u64>,
}

/// What the options ask for. The code decides the rest.
#[derive(Default)]
pub struct Requested {
    pub device: Option<Device>,
    pub count: Option<u32>,
    pub threads: Option<NonZeroUsize>,
}

impl GpuOptions {
    pub fn requested(&self, outputs: &mut Outputs) -> Result<Requested> {
        let Some(path) = &self.config else {
            return Ok(Requested { device: self.gpu.clone(), ..Requested::default() });
        };
        outputs.spare(path)?;
        let input = Input::read(path)?;
        let read = || Ok(str::from_utf8(&input)?.parse::<MachineConfig>()?);
        let config = Result::<_>::with_context(read(), || path.display().to_string())?;
        let unused = (!config.programs.is_empty()).then_some("only the C library runs vm.programs");
        for warning in config.warnings.iter().map(String::as_str).chain(unused) {
            say(&format!("{}: {warning}", path.display()));
        }
        Ok(Requested {
            device: Some(config.device),
            count: Some(config.gpus),
            threads: config.threads,
        })
    }

    /// Applies what holds for whichever device was chosen.
    pub fn amend(&self, device: &mut Device) {
        device.vram_bytes = self.vram.unwrap_or(device.vram_bytes);
    }
}

/// Units are powers of 1024, however they are spelt.
fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit);
    let bytes = power
        .zip(number.trim().parse::<f64>().ok())
        .map(|(power, n)| n * 1024f64.powi(power as i32));
    let bytes = bytes.filter(|bytes| (2f64.powi(20)..2f64.powi(46)).contains(bytes));
    bytes.map(|bytes| bytes as u64).ok_or("expected a size from 1M to below 64T, such as 16G")
}
