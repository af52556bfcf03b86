//! `wavesmith gpus`.

use std::process::ExitCode;

use wavesmith_isa::{Feature, Target};
use wavesmith_machine::Device;

use crate::terminal::print;

/// List the GPUs that --gpu can name
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith gpus")]
pub struct Gpus {
    /// Print every field, as JSON
    #[arg(long)]
    json: bool,
}

fn table(devices: &[Device]) -> String {
    let row = |[name, target, family, units, lds, memory, pci, product]: [&str; 8]| {
        format!(
            "{name:10} {target:8} {family:8} {units:>4} {lds:>8} {memory:>8}  {pci:6} {product}\n"
        )
    };
    let mut text = row(["NAME", "TARGET", "FAMILY", "CUS", "LDS", "MEMORY", "PCI", "PRODUCT"]);
    for device in devices {
        text += &row([
            &device.name,
            device.target.name(),
            &device.family,
            &device.compute_units.to_string(),
            &format!("{} KiB", device.lds_bytes >> 10),
            &format!("{} GiB", device.vram_bytes >> 30),
            &format!("{:04x}", device.pci_device),
            &device.product,
        ]);
    }
    let is_listed = |target: &Target| {
        target.has(Feature::Generic) || devices.iter().any(|d| d.target == *target)
    };
    let others: Vec<_> =
        Target::all().filter(|target| !is_listed(target)).map(Target::name).collect();
    text + "\nA target or a family means its first row. These take a sibling's geometry:\n"
        + &others.join(" ")
        + "\n"
}

impl Gpus {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let devices: Vec<_> = Device::presets().collect();
        let text = if self.json {
            serde_json::to_string_pretty(&devices)? + "\n"
        } else {
            table(&devices)
        };
        print(&text).map(|()| ExitCode::SUCCESS)
    }
}
