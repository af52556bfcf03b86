//! Puts the records of all processes together.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::notes;
use super::record::{CodeRecord, DispatchRecord, Facts, Listed, Record, Run};
use super::report::{Counts, Dispatch, File, Instruction, Kernel, Line, Profile, VERSION};

/// Larger source files are listed without their text.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// A profile in the making.
#[derive(Clone, Default)]
pub struct Gatherer {
    kernels: Vec<Code>,
    kernel_places: FxHashMap<u64, usize>,
    dispatches: Vec<Dispatch>,
    file_places: FxHashMap<String, usize>,
}

#[derive(Clone)]
struct Code {
    facts: Facts,
    has_overflowed: bool,
    instructions: BTreeMap<i64, Instruction>,
}

fn flops(instruction: &Instruction, executions: u64, lanes: u64) -> u64 {
    instruction.arithmetic.map_or(0, |(kind, operations)| {
        u64::from(operations) * if kind.is_matrix() { executions } else { lanes }
    })
}

impl Gatherer {
    /// Takes a record. Each process's must come in their order.
    pub fn add(&mut self, record: Record) {
        match record {
            Record::Code(code) => self.add_code(*code),
            Record::Dispatch(dispatch) => self.add_dispatch(*dispatch),
        }
    }

    fn add_code(&mut self, CodeRecord { kernel, facts, has_overflowed, instructions }: CodeRecord) {
        let place = *self.kernel_places.entry(kernel).or_insert_with(|| {
            self.kernels.push(Code { facts, has_overflowed, instructions: BTreeMap::new() });
            self.kernels.len() - 1
        });
        let code = &mut self.kernels[place];
        code.has_overflowed |= has_overflowed;
        for Listed { offset, text, unit, arithmetic, destination, function, source } in instructions
        {
            let place = |(path, line)| {
                let next = self.file_places.len();
                (*self.file_places.entry(path).or_insert(next), line)
            };
            code.instructions.entry(offset).or_insert_with(|| {
                let (source, counts) = (source.into_iter().map(place).collect(), Counts::default());
                Instruction {
                    offset,
                    text,
                    unit,
                    arithmetic,
                    destination,
                    function,
                    source,
                    counts,
                }
            });
        }
    }

    fn add_dispatch(&mut self, DispatchRecord { kernel, launch, runs, traffic }: DispatchRecord) {
        let Some(&kernel) = self.kernel_places.get(&kernel) else { return };
        let (instructions, mut total) = (&mut self.kernels[kernel].instructions, Counts::default());
        let mut waves = 0;
        let mut count = |instruction: &mut Instruction, counts| {
            instruction.counts += counts;
            total += counts;
        };
        for Run(first, last, executions, lanes) in runs {
            for (_, instruction) in instructions.range_mut(first..=last) {
                waves += if instruction.text.starts_with("s_endpgm") { executions } else { 0 };
                let is_vector = u64::from(instruction.unit.is_vector());
                let counts = Counts {
                    wave_instructions: executions,
                    vector_instructions: is_vector * executions,
                    active_lanes: is_vector * lanes,
                    flops: flops(instruction, executions, lanes),
                    ..Counts::default()
                };
                count(instruction, counts);
            }
        }
        for (offset, traffic) in traffic {
            if let Some(instruction) = instructions.get_mut(&offset) {
                count(instruction, Counts { traffic, ..Counts::default() });
            }
        }
        self.dispatches.push(Dispatch { kernel, launch, waves, counts: total });
    }

    /// The profile of what `command` did. This reads the source files.
    pub fn finish(self, command: String) -> Profile {
        let Self { kernels, mut dispatches, file_places, .. } = self;
        let mut kernels = Vec::from_iter(kernels.into_iter().map(Code::finish).enumerate());
        kernels.sort_by_key(|(_, kernel)| std::cmp::Reverse(kernel.counts.wave_instructions));
        let mut new_places = vec![0; kernels.len()];
        kernels.iter().enumerate().for_each(|(new, &(old, _))| new_places[old] = new);
        let mut kernels = Vec::from_iter(kernels.into_iter().map(|(_, kernel)| kernel));
        for dispatch in &mut dispatches {
            dispatch.kernel = new_places[dispatch.kernel];
            let kernel = &mut kernels[dispatch.kernel];
            let most = kernel.largest_dispatch.counts.wave_instructions;
            if kernel.dispatches == 0 || dispatch.counts.wave_instructions > most {
                kernel.largest_dispatch = dispatch.clone();
            }
            kernel.dispatches += 1;
            kernel.waves += dispatch.waves;
        }
        let files = files(file_places, &kernels);
        Profile { version: VERSION, command, kernels, dispatches, files }
    }
}

impl Code {
    fn finish(self) -> Kernel {
        let instructions = Vec::from_iter(self.instructions.into_values());
        let (mut counts, mut by_unit, mut flops_by_kind) =
            (Counts::default(), BTreeMap::new(), BTreeMap::new());
        let mut lines = BTreeMap::<_, Line>::new();
        for instruction in &instructions {
            let own = instruction.counts;
            counts += own;
            *by_unit.entry(instruction.unit).or_default() += own.wave_instructions;
            if let Some((kind, _)) = instruction.arithmetic.filter(|_| own.flops > 0) {
                *flops_by_kind.entry(kind).or_default() += own.flops;
            }
            for (file, line) in BTreeSet::from_iter(instruction.source.iter().copied()) {
                let sums =
                    lines.entry((file, line)).or_insert(Line { file, line, ..Line::default() });
                sums.counts += own;
                sums.executions = sums.executions.max(own.wave_instructions);
                sums.executed |= instruction.was_executed();
            }
        }
        Kernel {
            notes: notes::on(&instructions, &counts, self.facts.wave_size, self.has_overflowed),
            facts: self.facts,
            dispatches: 0,
            largest_dispatch: Dispatch::default(),
            waves: 0,
            counts,
            by_unit,
            flops_by_kind,
            lines: lines.into_values().collect(),
            instructions,
        }
    }
}

fn files(places: FxHashMap<String, usize>, kernels: &[Kernel]) -> Vec<File> {
    let mut executed = vec![BTreeMap::<u32, bool>::new(); places.len()];
    for line in kernels.iter().flat_map(|kernel| &kernel.lines) {
        *executed[line.file].entry(line.line).or_default() |= line.executed;
    }
    let paths = BTreeMap::from_iter(places.into_iter().map(|(path, place)| (place, path)));
    let file = |(path, executed): (String, BTreeMap<u32, bool>)| File {
        never_executed: Vec::from_iter(executed)
            .chunk_by(|a, b| a.1 == b.1)
            .filter(|run| !run[0].1)
            .map(|run| [run[0].0, run[run.len() - 1].0])
            .collect(),
        text: read_source(&path),
        path,
    };
    paths.into_values().zip(executed).map(file).collect()
}

fn read_source(path: &str) -> Option<String> {
    std::fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= MAX_SOURCE_BYTES)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into())
}
