//! The code that counts, and where its counts lie.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavesmith_analysis::Class;
use wavesmith_semantics::ir::{Expr, Hook, HookCall, MAX_HOOK_SCALARS, Op, Tallies, Value};
use wavesmith_semantics::region::{GuestBlock, Lifted};

use super::Issued;
use super::record::Run;
use super::traffic::{Probe, Samples, Traffic};
use super::work::Unit;
use crate::inspect::{place, whole_accesses};
use crate::lock;

/// The tally that holds how many executions of an access are all examined.
pub const ALLOWANCE: u16 = 0;
/// From here on, each stretch has a tally of executions and one of idle lanes.
const FIRST_STRETCH: usize = 1;
const MAX_STRETCHES: usize = (Tallies::COUNT - FIRST_STRETCH) / 2;

/// Past its allowance, the `n`th execution is examined with a chance of `allowance / n`, down to
/// one in two to this power.
const RAREST: u64 = 8;
/// The multiples of this fraction of 2^32 are spread evenly, and keep in step with no period.
const GOLDEN_RATIO: u64 = 0x9e37_79b9;
/// A hook is called before it has this many vectors, which must be kept until then.
const MAX_VECTORS: usize = 16;

/// One thread's counts of a dispatch.
#[derive(Default)]
pub struct Sheet {
    pub tallies: Arc<Tallies>,
    /// By site.
    samples: Mutex<Vec<Samples>>,
}

/// Numbers things in the order in which they are first seen.
#[derive(Default)]
struct Numbering<T> {
    items: Vec<T>,
    numbers: FxHashMap<T, usize>,
}

impl<T: Copy + Eq + std::hash::Hash> Numbering<T> {
    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        })
    }
}

/// What a kernel's counters count.
#[derive(Default)]
pub struct Layout {
    /// The addresses of the first and last of some instructions that run together, under one EXEC.
    stretches: Numbering<(u64, u64)>,
    /// An access: its stretch, its instruction's address, and its place among that one's accesses.
    sites: Numbering<(usize, u64, usize)>,
    lanes: u64,
}

fn executions_tally(stretch: usize) -> u16 {
    (FIRST_STRETCH + 2 * stretch) as u16
}

impl Layout {
    /// Where each stretch starts.
    pub fn starts(&self) -> impl ExactSizeIterator<Item = u64> {
        self.stretches.items.iter().map(|stretch| stretch.0)
    }

    /// Whether some of the code has gone without counters.
    pub fn has_overflowed(&self) -> bool {
        self.stretches.items.len() > MAX_STRETCHES
    }

    /// Adds up and clears a dispatch's sheets. Addresses become distances from `entry`.
    pub fn collect(&self, sheets: &[Arc<Sheet>], entry: u64) -> (Vec<Run>, Vec<(i64, Traffic)>) {
        let take = |tally| sheets.iter().map(|sheet| sheet.tallies.take(tally)).sum::<u64>();
        let offset = |pc: u64| pc.wrapping_sub(entry) as i64;
        let stretches = self.stretches.items.iter().take(MAX_STRETCHES).enumerate();
        let mut runs = Vec::from_iter(stretches.map(|(index, &(first, last))| {
            let [executions, idle] = [0, 1].map(|it| take(executions_tally(index) + it));
            Run(offset(first), offset(last), executions, executions * self.lanes - idle)
        }));
        let mut samples = vec![Samples::default(); self.sites.items.len()];
        for sheet in sheets {
            samples.iter_mut().zip(lock(&sheet.samples).drain(..)).for_each(|(to, it)| *to += it);
        }
        let sites = self.sites.items.iter().zip(samples);
        let traffic = sites.filter_map(|(&(stretch, pc, _), samples)| {
            let Run(.., executions, lanes) = runs[stretch];
            (executions > 0).then(|| (offset(pc), samples.estimate(executions, lanes)))
        });
        let traffic = traffic.collect();
        runs.retain(|run| run.2 > 0);
        take(ALLOWANCE);
        (runs, traffic)
    }
}

/// Cuts a block where a vector instruction has another EXEC than the last, and gives that of each
/// stretch.
fn stretches(instructions: &[Lifted]) -> Vec<(Range<usize>, Option<Value>)> {
    let mut stretches = vec![(0..0, None)];
    for (index, lifted) in instructions.iter().enumerate() {
        let exec = Unit::of(Class::of(&lifted.instruction)).is_vector().then_some(lifted.exec);
        let (range, known) = stretches.last_mut().expect("there is a first");
        if exec.is_none() || known.is_none() || exec == *known {
            (range.end, *known) = (index + 1, known.or(exec));
        } else {
            stretches.push((index..index + 1, exec));
        }
    }
    stretches
}

pub fn instrument(block: &mut GuestBlock<'_>, layout: &mut Layout) {
    let (b, context) = (block.builder, block.entry.context);
    layout.lanes = b.lanes() as u64;
    let mut plan = Vec::new();
    for (range, exec) in stretches(&block.instructions) {
        let [first, last] = [range.start, range.end - 1].map(|it| block.instructions[it].pc);
        let stretch = layout.stretches.number((first, last));
        plan.extend(range.clone().map(|_| (stretch, range.clone(), exec)));
    }
    let mut pending = Pending::default();
    block.rewrite(|index, lifted| {
        lifted.body.iter().for_each(|&value| b.keep(value));
        let (stretch, ref range, exec) = plan[index];
        if stretch >= MAX_STRETCHES {
            return;
        }
        let tally = executions_tally(stretch);
        if index == range.start {
            b.tally(tally, b.u64(1));
        }
        let Some(exec) = exec.map(|exec| b.expr(exec)) else { return };
        let accesses = whole_accesses(b, lifted).into_iter().filter(|it| !it.1.scalar);
        for (place, (op, access, args)) in accesses.enumerate() {
            let site = layout.sites.number((stretch, lifted.pc, place));
            pending.add(site, Probe::new(access, matches!(op, Op::Load(_)), &context), &args, exec);
            if pending.is_full() {
                std::mem::take(&mut pending).call(tally, exec);
            }
        }
        if index + 1 == range.end {
            std::mem::take(&mut pending).call(tally, exec);
            // Idle lanes are counted rather than active ones, since under a full EXEC that folds.
            b.tally(tally + 1, (!exec).to_bits().count_ones().zero_extend());
        }
    });
}

/// Accesses that wait to be shown to one hook. Those that differ only in their offsets, as in an
/// unrolled loop, share their arguments.
#[derive(Default)]
struct Pending<'a> {
    probes: Vec<(Vec<usize>, Probe)>,
    bases: Vec<Expr<'a>>,
    vectors: Vec<Expr<'a>>,
}

/// The allowance, the count and EXEC come before the bases.
const FIXED_SCALARS: usize = 3;

impl<'a> Pending<'a> {
    fn add(&mut self, site: usize, mut probe: Probe, args: &[Expr<'a>], exec: Expr<'a>) {
        let [mask, base, low, high] = [0, 1, 2, 3].map(|index| args[index]);
        // What inactive lanes hold would otherwise have to be kept.
        let [low, high] =
            [low, high].map(|it| if it.is_varying() { exec.select(it, 0) } else { it });
        probe.mask = (mask != exec).then(|| place(&mut self.vectors, mask));
        probe.base = (base.constant() != Some(0)).then(|| place(&mut self.bases, base));
        probe.low = place(&mut self.vectors, low);
        probe.high = probe.is_flat().then(|| place(&mut self.vectors, high));
        match self.probes.iter_mut().find(|(_, known)| known.is_like(&probe)) {
            Some((sites, _)) => sites.push(site),
            None => self.probes.push((vec![site], probe)),
        }
    }

    fn is_full(&self) -> bool {
        self.vectors.len() >= MAX_VECTORS || FIXED_SCALARS + self.bases.len() == MAX_HOOK_SCALARS
    }

    fn call(self, executions: u16, exec: Expr<'a>) {
        if self.probes.is_empty() {
            return;
        }
        let b = exec.builder;
        let (allowance, count) = (b.total(ALLOWANCE), b.total(executions));
        let draw = (count.low() * GOLDEN_RATIO).zero_extend();
        let count = count.min_u(allowance << RAREST);
        let is_drawn = (count * draw).high().lt_u(allowance.low());
        let scalars = [&[allowance, count, exec.to_bits()], &self.bases[..]].concat();
        b.hook(is_drawn, Sampler(self.probes), &scalars, &self.vectors, 0);
    }
}

/// Examines accesses, each on behalf of the sites that are like it.
struct Sampler(Vec<(Vec<usize>, Probe)>);

impl Hook for Sampler {
    fn run(&self, call: HookCall<'_>) {
        let (&[allowance, count, exec], bases) =
            call.scalars.split_first_chunk::<FIXED_SCALARS>().expect("they are always passed");
        // A sample stands for as many executions as it was picked from.
        let weight = (count as f64 / allowance as f64).max(1.0);
        let Some(sheet) = &call.attachments.get::<Issued>().sheet else { return };
        let mut samples = lock(&sheet.samples);
        for (sites, probe) in &self.0 {
            let traffic = probe.examine(exec, bases, call.vectors);
            for site in sites {
                if samples.len() <= *site {
                    samples.resize(site + 1, Samples::default());
                }
                samples[*site].add(traffic, exec, weight);
            }
        }
    }
}
