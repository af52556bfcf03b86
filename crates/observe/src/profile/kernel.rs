//! A profiled kernel's code.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;

use wavesmith_analysis::{Class, Control};
use wavesmith_isa::Instruction;
use wavesmith_machine::{DispatchInfo, Namer};
use wavesmith_object::demangle;

use super::counters::Layout;
use super::peaks::Gpu;
use super::record::{CodeRecord, Facts, Listed, place};
use super::traffic::line_bytes;
use super::work::{Arithmetic, Unit};
use crate::lock;

pub struct Kernel {
    /// The same for the same code in any process.
    pub id: u64,
    pub entry: u64,
    pub facts: Facts,
    pub layout: Mutex<Layout>,
    pub dispatches: AtomicU64,
    namer: Namer,
    listing: Mutex<Listing>,
}

#[derive(Default)]
struct Listing {
    instructions: BTreeMap<u64, Instruction>,
    /// Those that have not been sent.
    new: Vec<u64>,
    /// How many stretches have been followed.
    stretches: usize,
}

impl Listing {
    /// Adds what can be reached from `start` without a computed jump, whether or not it ever runs.
    fn follow(&mut self, start: u64, namer: &Namer) {
        let mut pending = vec![start];
        while let Some(pc) = pending.pop() {
            let is_new = !self.instructions.contains_key(&pc);
            let Some(instruction) = is_new.then(|| namer.instruction(pc)).flatten() else {
                continue;
            };
            pending.extend(instruction.branch_offset().map(|it| pc.wrapping_add_signed(it)));
            // What follows a function's last instruction, such as a trap, is padding.
            let next = pc.wrapping_add(instruction.size() as u64);
            let function = namer.image().and_then(|image| image.function(pc));
            let is_last = function.is_some_and(|it| it.address + it.size == next);
            pending.extend((Control::of(&instruction).falls_through() && !is_last).then_some(next));
            self.instructions.insert(pc, instruction);
            self.new.push(pc);
        }
    }
}

impl Kernel {
    pub fn new(info: &DispatchInfo) -> Self {
        let (namer, target, mut listing) =
            ((info.namer)(), info.shape.context.target, Listing::default());
        listing.follow(info.entry, &namer);
        let mut hasher = DefaultHasher::new();
        (namer.symbol(), target.name(), &info.device.product).hash(&mut hasher);
        listing.instructions.values().for_each(|it| it.words().hash(&mut hasher));
        let facts = Facts {
            name: demangle(info.symbol),
            symbol: info.symbol.into(),
            target: target.name().into(),
            gpu: Gpu::of(&info.device.for_code(target)),
            wave_size: info.shape.context.wave_size.lanes(),
            vgprs: info.descriptor.vgprs(target),
            sgprs: namer.metadata().map(|metadata| metadata.sgprs),
            cache_line_bytes: line_bytes(target),
        };
        let (layout, dispatches) = Default::default();
        let (id, entry, listing) = (hasher.finish(), info.entry, listing.into());
        Self { id, entry, facts, layout, dispatches, namer, listing }
    }

    /// Whether memory still holds its code.
    pub fn is_still_loaded(&self) -> bool {
        let listing = lock(&self.listing);
        listing.instructions.iter().all(|(&pc, known)| self.namer.instruction(pc) == Some(*known))
    }

    /// The code that has come to light since the last call. Functions that are called through a
    /// register do so when they first run.
    pub fn news(&self, layout: &Layout) -> Option<CodeRecord> {
        let mut listing = lock(&self.listing);
        let known = std::mem::replace(&mut listing.stretches, layout.starts().len());
        if known == listing.stretches && listing.new.is_empty() {
            return None;
        }
        let mut functions = Vec::new();
        for start in layout.starts().skip(known) {
            functions.extend((!listing.instructions.contains_key(&start)).then_some(start));
            listing.follow(start, &self.namer);
        }
        let new = std::mem::take(&mut listing.new).into_iter();
        let list = |pc| self.list(pc, &listing.instructions[&pc], functions.contains(&pc));
        Some(CodeRecord {
            kernel: self.id,
            facts: self.facts.clone(),
            has_overflowed: layout.has_overflowed(),
            instructions: new.map(list).collect(),
        })
    }

    fn list(&self, pc: u64, instruction: &Instruction, is_called: bool) -> Listed {
        let (offset, source) = (pc.wrapping_sub(self.entry) as i64, self.namer.source(pc));
        let function = || {
            let exported = self.namer.image().and_then(|image| image.function(pc));
            let name = exported.map(|it| demangle(&it.name));
            name.or_else(|| source.0.last()?.function.clone()).unwrap_or("a called function".into())
        };
        Listed {
            offset,
            text: wavesmith_asm::print(instruction),
            unit: Unit::of(Class::of(instruction)),
            arithmetic: Arithmetic::of(instruction),
            destination: instruction.branch_offset().map(|it| offset.wrapping_add(it)),
            function: is_called.then(function),
            source: source.authored().iter().map(place).collect(),
        }
    }
}
