//! A profile in a few lines of text.

use std::fmt;

use wavesmith_machine::printable;

use super::report::{Kernel, Profile, ratio};
use crate::inspect::signed_hex;

const MAX_KERNELS: usize = 10;
const MAX_NAME_CHARS: usize = 60;
const MAX_FILES: usize = 5;
const MAX_LINES: usize = 12;

/// A count in at most three digits and a unit.
fn short(count: u64) -> String {
    let power = (0..6).find(|&it| (count as f64) < 999.5 * 1000f64.powi(it)).unwrap_or(6);
    let scaled = count as f64 / 1000f64.powi(power);
    let decimals =
        if power == 0 { 0 } else { usize::from(scaled < 99.95) + usize::from(scaled < 9.995) };
    format!("{scaled:.decimals$}{}", ["", "k", "M", "G", "T", "P", "E"][power as usize])
}

fn percent(part: u64, whole: u64) -> String {
    ratio(part, whole).map_or("-".into(), |ratio| format!("{:.0}%", 100.0 * ratio))
}

/// A long name loses its namespaces first, and then its end.
fn name(kernel: &Kernel) -> String {
    let mut name = printable(kernel.facts.name.trim_start_matches("void "));
    if name.len() > MAX_NAME_CHARS {
        let is_in_name = |it: char| it.is_alphanumeric() || it == '_';
        let unqualified = |part| match str::strip_suffix(part, "::") {
            Some(part) => part.trim_end_matches(is_in_name),
            None => part,
        };
        name = name.split_inclusive("::").map(unqualified).collect();
    }
    match name.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name,
    }
}

fn line_range([first, last]: &[u32; 2]) -> String {
    if first == last { first.to_string() } else { format!("{first}-{last}") }
}

fn plural(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Profile {
    fn row(&self, kernel: &Kernel, all_instructions: u64) -> [String; 8] {
        let (counts, traffic, facts) = (&kernel.counts, &kernel.counts.traffic, &kernel.facts);
        let occupancy = &kernel.largest_dispatch.launch.occupancy;
        let intensity =
            ratio(counts.flops, traffic.cache_lines * u64::from(facts.cache_line_bytes));
        [
            kernel.dispatches.to_string(),
            short(counts.wave_instructions),
            percent(counts.wave_instructions, all_instructions),
            percent(counts.active_lanes, counts.vector_instructions * u64::from(facts.wave_size)),
            percent(traffic.ideal_cache_lines, traffic.cache_lines),
            percent(traffic.lds_conflict_cycles, traffic.lds_cycles),
            intensity.filter(|&it| it > 0.0).map_or("-".into(), |it| {
                format!("{it:.*}", (1.0 - it.log10().floor()).max(0.0) as usize)
            }),
            format!("{}/{}", occupancy.waves_per_simd, occupancy.max_waves_per_simd),
        ]
    }

    fn write_notes(&self, f: &mut fmt::Formatter<'_>, kernel: &Kernel) -> fmt::Result {
        write!(f, "\n\n  {}", name(kernel))?;
        for note in &kernel.notes {
            let instruction = kernel.instructions.iter().find(|it| it.offset == note.offset);
            match instruction.map(|it| (it.source.first(), it.text.split(' ').next().unwrap_or("")))
            {
                Some((Some(&(file, line)), _)) => {
                    write!(f, "\n    {}:{line}", printable(&self.files[file].path))?
                }
                other => write!(
                    f,
                    "\n    {} at {}",
                    other.unwrap_or_default().1,
                    signed_hex(note.offset)
                )?,
            }
            write!(f, ": {}", note.text)?;
        }
        Ok(())
    }

    fn write_coverage(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let files = Vec::from_iter(self.files.iter().filter(|it| !it.never_executed.is_empty()));
        if !files.is_empty() {
            write!(f, "\n\n  Never executed")?;
        }
        let rest = |all: usize, shown: usize, what: &str| match all.saturating_sub(shown) {
            0 => String::new(),
            more => format!("{what}and {more} more"),
        };
        for file in files.iter().take(MAX_FILES) {
            let lines = Vec::from_iter(file.never_executed.iter().take(MAX_LINES).map(line_range));
            let more = rest(file.never_executed.len(), MAX_LINES, " ");
            write!(f, "\n    {}:{}{more}", printable(&file.path), lines.join(", "))?;
        }
        f.write_str(&rest(files.len(), MAX_FILES, "\n    "))
    }
}

/// The summary for a terminal.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const HEADINGS: [&str; 8] = [
            "dispatches",
            "instructions",
            "share",
            "lanes",
            "coalescing",
            "LDS conflicts",
            "FLOP/B",
            "occupancy",
        ];
        let kernels = Vec::from_iter(self.kernels.iter().filter(|kernel| kernel.dispatches > 0));
        if kernels.is_empty() {
            return f.write_str("the profile is empty: no selected dispatch finished");
        }
        let dispatches = plural(self.dispatches.len(), "dispatch", "dispatches");
        write!(f, "profile of {dispatches} of {}", plural(kernels.len(), "kernel", "kernels"))?;
        write!(f, "\n  {}  kernel", HEADINGS.join("  "))?;
        let all_instructions = kernels.iter().map(|kernel| kernel.counts.wave_instructions).sum();
        let (shown, others) = kernels.split_at(kernels.len().min(MAX_KERNELS));
        for kernel in shown {
            f.write_str("\n")?;
            for (cell, heading) in self.row(kernel, all_instructions).iter().zip(HEADINGS) {
                write!(f, "  {cell:>0$}", heading.len())?;
            }
            write!(f, "  {}", name(kernel))?;
        }
        if !others.is_empty() {
            write!(f, "\n  and {}", plural(others.len(), "more kernel", "more kernels"))?;
        }
        let mut noted = shown.iter().filter(|kernel| !kernel.notes.is_empty());
        noted.try_for_each(|kernel| self.write_notes(f, kernel))?;
        self.write_coverage(f)
    }
}
