//! StinkyTofu's command line, in which any unknown `--Name` is a pass.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use wavesmith_isa::Target;
use wavesmith_opt::{Invocation, Level, RegionEnd, Settings, Style};
use wavesmith_output::note;

pub const USAGE: &str = "\
Optimise AMD GPU assembly. This is `wavesmith opt` with StinkyTofu's options and output.

Usage: stinkytofu-opt [--arch A] FILE [OPTIONS] [--NamePass[=ARG,...]]...

  FILE                           Assembly (*.s), or else IR
  --arch A                       The target [default: gfx1250]
  -O0 ... -O3                    Run the pipeline instead of passes
  --emit-asm, --print-output     Write assembly (the default for *.s), or IR
  -o FILE                        Write there instead of to standard output
  --from-label L --to-label L    Change only this region
  --to-after-branch-to L         End the region with the last branch to L instead
  --preserve-symbolic-regs       Keep symbols in registers
  --preserve-comments            Keep comments at the ends of lines
  --vgpr-msb-mode=MODE           none, msb8 or msb16 [default: msb16]
  --merge-barrier-threshold=N    Cycles within which barriers are merged [default: 11]
  --verify                       Check waits and hazards, and compare runs before and after
  --verify-each                  Check operands after each pass
  --remarks, --time-passes       Report estimated cycles, and times
  --dump-passes, --debug-pass P  Write before.txt and after.txt
  --list-passes, --help, --version

Options for the kernel's shape and for tuning StinkyTofu's scheduler are accepted and ignored.

Example:
  stinkytofu-opt --arch gfx90a saxpy.s -O3 --verify -o fast.s
";

/// Options that take a value and have no effect here.
const SHAPE: [&str; 7] = ["TileA0", "TileB0", "TileM0", "NumGRA", "NumGRB", "NumGRM", "NumWaves"];
/// How the options that tune StinkyTofu's scheduler begin.
const TUNING: [&str; 11] = [
    "ds-",
    "no-ds-",
    "global-read-",
    "tensor-load-",
    "wmma-",
    "prefetch-lead-",
    "barrier-half-slack",
    "war-gate-wmmas",
    "wait-alu-hold-strict-count",
    "enable-esm2-track-valu-vsrc",
    "enable-wmma-hide-budget-prescan",
];

#[derive(Default)]
pub struct Arguments {
    /// The target as it was named, if it was.
    pub arch: Option<(String, Target)>,
    pub file: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub level: Option<Level>,
    pub passes: Vec<Invocation>,
    pub from_label: Option<String>,
    pub region_end: Option<RegionEnd>,
    pub emit_asm: bool,
    pub print_output: bool,
    pub style: Style,
    pub settings: Settings,
    pub without_banks: bool,
    pub verify: bool,
    pub verify_each: bool,
    pub remarks: bool,
    pub time_passes: bool,
    pub dump_all: bool,
    pub dumped: Vec<&'static str>,
}

impl Arguments {
    pub fn parse(mut words: impl Iterator<Item = String>) -> Result<Self> {
        let mut it = Self::default();
        while let Some(word) = words.next() {
            let (name, attached) =
                word.split_once('=').map_or((word.as_str(), None), |(a, b)| (a, Some(b)));
            let mut value = || {
                attached
                    .map(str::to_owned)
                    .or_else(|| words.next())
                    .with_context(|| format!("{name} needs a value"))
            };
            match name {
                "--arch" => {
                    let arch = value()?;
                    it.arch = Some((
                        arch.clone(),
                        arch.trim_end_matches("-strict").trim_end_matches("v0").parse()?,
                    ));
                }
                "-o" => it.output = Some(value()?.into()),
                "-O0" => it.level = Some(Level::O0),
                "-O1" => it.level = Some(Level::O1),
                "-O2" => it.level = Some(Level::O2),
                "-O3" => it.level = Some(Level::O3),
                "--emit-asm" => it.emit_asm = true,
                "--print-output" => it.print_output = true,
                "--from-label" => it.from_label = Some(value()?),
                "--to-label" => it.region_end = Some(RegionEnd::Label(value()?)),
                "--to-after-branch-to" => it.region_end = Some(RegionEnd::LastBranchTo(value()?)),
                "--preserve-symbolic-regs" => it.style.symbolic_registers = true,
                "--preserve-comments" => it.style.comments = true,
                // We do both without being asked.
                "--whole-function" | "--allow-opaque-text" => {}
                "--verify" => it.verify = true,
                "--verify-each" => it.verify_each = true,
                "--remarks" => it.remarks = true,
                "--time-passes" => it.time_passes = true,
                "--dump-passes" => it.dump_all = true,
                "--debug-pass" => it.dumped.push(value()?.parse::<Invocation>()?.pass.name),
                "--merge-barrier-threshold" => {
                    it.settings.merge_barrier_threshold =
                        Some(value()?.parse().context(word.clone())?)
                }
                "--vgpr-msb-mode" => match value()?.as_str() {
                    "none" => it.without_banks = true,
                    mode @ ("msb8" | "msb16") => it.settings.short_bank_switches = mode == "msb8",
                    mode => bail!("--vgpr-msb-mode is none, msb8 or msb16, not '{mode}'"),
                },
                _ => match name.strip_prefix("--") {
                    Some(option) if SHAPE.contains(&option) => {
                        value()?.parse::<u32>().context(word.clone())?;
                    }
                    Some(option) if TUNING.iter().any(|start| option.starts_with(start)) => {
                        note(format_args!("Warning: {name} has no effect on this scheduler"))
                    }
                    Some(_) => it.passes.push(word[2..].parse()?),
                    None if word.starts_with('-') || it.file.is_some() => {
                        bail!("unexpected argument '{word}'")
                    }
                    None => it.file = Some(word.into()),
                },
            }
        }
        if it.level.is_some() && !it.passes.is_empty() {
            bail!("-O and pass flags exclude each other");
        } else if it.from_label.is_some() != it.region_end.is_some() {
            bail!("--from-label and --to-label must be given together");
        }
        Ok(it)
    }
}
