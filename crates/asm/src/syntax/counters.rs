//! Immediates that are lists of `name(value)`: wait counts, dependency counters and ALU delays.

use wavesmith_isa::{Feature, Generation, Target};

use crate::cursor::{Parsed, fault, strip_prefix};
use crate::expression::Reader;
use crate::text::Text;

/// A counter's name and the bits that hold it, which need not be adjacent.
#[derive(Clone, Copy)]
pub struct Counter(&'static str, u32);

impl Counter {
    /// The low run of its bits: the position, the width, and what remains of the mask.
    fn low_run(self) -> (u32, u32, u32) {
        let position = self.1.trailing_zeros();
        let width = (self.1 >> position).trailing_ones();
        (position, width, self.1 >> (position + width) << (position + width))
    }

    fn get(self, immediate: u32) -> u32 {
        let (position, width, high) = self.low_run();
        (immediate & self.1 & !high) >> position
            | (immediate & high).unbounded_shr(high.trailing_zeros()) << width
    }

    fn set(self, immediate: u32, value: u32) -> u32 {
        let (position, width, high) = self.low_run();
        immediate & !self.1
            | value << position & self.1 & !high
            | (value >> width).unbounded_shl(high.trailing_zeros())
    }

    fn max(self) -> u32 {
        (1 << self.1.count_ones()) - 1
    }
}

/// The counters of `s_waitcnt`.
pub fn waits(target: Target) -> &'static [Counter] {
    match target.generation() {
        Generation::Gfx9 => {
            &[Counter("vmcnt", 0xc00f), Counter("expcnt", 0x70), Counter("lgkmcnt", 0xf00)]
        }
        Generation::Gfx10 => {
            &[Counter("vmcnt", 0xc00f), Counter("expcnt", 0x70), Counter("lgkmcnt", 0x3f00)]
        }
        _ => &[Counter("vmcnt", 0xfc00), Counter("expcnt", 0x7), Counter("lgkmcnt", 0x3f0)],
    }
}

/// The counters of `s_waitcnt_depctr` and `s_wait_alu`.
pub fn dependencies(target: Target) -> &'static [Counter] {
    const ALL: &[Counter] = &[
        Counter("depctr_hold_cnt", 0x80),
        Counter("depctr_sa_sdst", 0x1),
        Counter("depctr_va_vdst", 0xf000),
        Counter("depctr_va_sdst", 0xe00),
        Counter("depctr_va_ssrc", 0x100),
        Counter("depctr_va_vcc", 0x2),
        Counter("depctr_vm_vsrc", 0x1c),
    ];
    if target.has(Feature::Rdna2) { ALL } else { &ALL[1..] }
}

/// The immediate that waits for nothing, which is also the mask of the bits in use.
pub fn no_wait(counters: &[Counter]) -> u32 {
    counters.iter().fold(0, |mask, counter| mask | counter.1)
}

/// Prints the counters that are waited for, or all if none is.
pub fn print(out: &mut Text, immediate: u32, counters: &[Counter]) {
    let waits_for_none = immediate & no_wait(counters) == no_wait(counters);
    let shown =
        counters.iter().filter(|counter| waits_for_none || immediate & counter.1 != counter.1);
    for (index, counter) in shown.enumerate() {
        out.put(if index == 0 { "" } else { " " })
            .put(counter.0)
            .put("(")
            .decimal(counter.get(immediate))
            .put(")");
    }
}

fn starts_list(reader: &Reader) -> bool {
    let mut after = reader.cursor;
    after.name().is_some() && after.peek() == b'('
}

fn any_immediate(reader: &mut Reader) -> Parsed<u32> {
    Ok(reader.number_in(-0x8000..=0xffff)? as u32 & 0xffff)
}

pub fn parse(reader: &mut Reader, counters: &[Counter]) -> Parsed<u32> {
    if !starts_list(reader) {
        return any_immediate(reader);
    }
    let (mut immediate, mut seen) = (no_wait(counters), 0);
    loop {
        let (at, word) = (reader.at, reader.name().unwrap_or_default());
        let found = counters.iter().find_map(|&counter| match strip_prefix(word, counter.0)? {
            "" => Some((counter, false)),
            suffix => suffix.eq_ignore_ascii_case("_sat").then_some((counter, true)),
        });
        let Some((counter, saturates)) = found else {
            let names: Vec<_> = counters.iter().map(|counter| counter.0).collect();
            return fault(at, format!("expected one of the counters {}", names.join(", ")));
        };
        // LLVM lets the last of several wait counts stand, but not of dependency counters.
        if seen & counter.1 != 0 && counter.0.starts_with("depctr") {
            return fault(at, format!("{} is given twice", counter.0));
        }
        seen |= counter.1;
        reader.expect(b'(')?;
        let value = match saturates {
            true => (reader.number()? as u64).min(counter.max().into()) as u32,
            false => reader.number_in(0..=counter.max().into())? as u32,
        };
        reader.expect(b')')?;
        immediate = counter.set(immediate, value);
        // TensileLite's tools join counters with a bar.
        if !(reader.eat(b'&') || reader.eat(b',') || reader.eat(b'|')) && reader.is_done() {
            return Ok(immediate);
        }
    }
}

const DEPENDENCIES: &[&str] = &[
    "NO_DEP",
    "VALU_DEP_1",
    "VALU_DEP_2",
    "VALU_DEP_3",
    "VALU_DEP_4",
    "TRANS32_DEP_1",
    "TRANS32_DEP_2",
    "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1",
    "SALU_CYCLE_1",
    "SALU_CYCLE_2",
    "SALU_CYCLE_3",
];
const SKIPS: &[&str] = &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"];
const DELAYS: [(Counter, &[&str]); 3] = [
    (Counter("instid0", 0xf), DEPENDENCIES),
    (Counter("instskip", 0x70), SKIPS),
    (Counter("instid1", 0x780), DEPENDENCIES),
];

/// Prints the immediate of `s_delay_alu`, and tells whether all of it has names.
pub fn print_delay(out: &mut Text, immediate: u32) -> bool {
    let mut is_named = immediate < 0x800;
    let mut separator = "";
    for (counter, names) in DELAYS.into_iter().filter(|delay| immediate & delay.0.1 != 0) {
        let name = names.get(counter.get(immediate) as usize);
        is_named &= name.is_some();
        let invalid = if counter.0 == "instskip" {
            "/* invalid instskip value */"
        } else {
            "/* invalid instid value */"
        };
        out.put(separator).put(counter.0).put("(").put(name.unwrap_or(&invalid)).put(")");
        separator = " | ";
    }
    if separator.is_empty() {
        out.put("0");
    }
    is_named
}

pub fn parse_delay(reader: &mut Reader) -> Parsed<u32> {
    if !starts_list(reader) {
        return any_immediate(reader);
    }
    let mut immediate = 0;
    loop {
        let Some(&(counter, names)) = DELAYS.iter().find(|delay| reader.eat_call(delay.0.0)) else {
            return reader.fail("expected instid0, instskip or instid1");
        };
        let Some(value) = reader.eat_one_of("", names) else {
            return reader.fail(format!("expected one of {}", names.join(", ")));
        };
        reader.expect(b')')?;
        immediate = counter.set(immediate, value as u32);
        if !reader.eat(b'|') {
            return Ok(immediate);
        }
    }
}
