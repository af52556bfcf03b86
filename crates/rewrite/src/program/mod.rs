//! The input: its kernels and functions, and what holds between them.

mod bits;
mod decode;
mod flow;
mod function;
mod jumps;
mod partition;
mod skim;

use std::num::NonZeroUsize;

use rustc_hash::FxHashMap;
use wavesmith_analysis::Banks;
use wavesmith_object::{CodeObject, Section, SymbolKind};

pub use self::bits::Offsets;
pub use self::decode::{WAVE_SIZE, decode, target};
pub use self::flow::Flow;
pub use self::function::Function;
pub use self::jumps::Goal;
use self::skim::Skimmer;
pub use self::skim::{Facts, Outline, S_CODE_END, S_NOP};
use crate::{Error, Result};

/// The least code that is worth a thread.
const BYTES_PER_THREAD: usize = 1 << 20;

/// A kernel's descriptor, and what its metadata adds.
pub struct Kernel {
    pub kernel: wavesmith_object::Kernel,
    pub declared_sgprs: u16,
    pub max_workgroup_size: u32,
    /// Whether its clusters are known to have one workgroup.
    pub is_unclustered: bool,
}

pub struct Program<'a> {
    pub object: CodeObject<'a>,
    /// The sections that are loaded and have contents, in order of address.
    pub sections: Vec<Section<'a>>,
    /// In order of entry address.
    pub kernels: Vec<Kernel>,
    /// All the code, in order of address.
    pub functions: Vec<Function<'a>>,
    /// The VGPR banks wherever control passes from one function to another.
    pub banks_between_functions: Banks,
    /// One more than the highest SGPR that any instruction names.
    pub named_sgprs: u16,
    /// The most that any kernel declares.
    pub declared_sgprs: u16,
}

impl<'a> Program<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let object = CodeObject::parse(bytes)?;
        if object.target() != target() {
            let message = format!("the code is for {}; only gfx1250 is rewritten", object.target());
            return Err(Error::Invalid(message));
        }
        // This refuses objects that are not linked, or too large to load.
        object.segments()?;
        let sections = partition::loaded_sections(&object)?;
        let (kernels, symbols) = (kernels(&object)?, object.symbols()?);
        let mut functions = partition::functions(&sections, &symbols, &kernels)?;
        skim(&mut functions);
        let mut program = Self {
            banks_between_functions: Banks::ZERO,
            named_sgprs: functions.iter().map(|it| it.outline.sgprs).max().unwrap_or(0),
            declared_sgprs: kernels.iter().map(|it| it.declared_sgprs).max().unwrap_or(0),
            object,
            sections,
            kernels,
            functions,
        };
        for label in symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Label) {
            if let Some((index, offset)) = program.find(label.address) {
                program.functions[index].landings.insert(offset);
            }
        }
        program.link()?;
        program.check_flow()?;
        Ok(program)
    }

    /// The function that holds `address`, and the offset in it.
    pub fn find(&self, address: u64) -> Option<(usize, usize)> {
        let index = self.functions.partition_point(|it| it.address <= address).checked_sub(1)?;
        Some((index, self.functions[index].offset_of(address)?))
    }

    /// Marks where control arrives.
    fn link(&mut self) -> Result<()> {
        for from in 0..self.functions.len() {
            let mut transfers = std::mem::take(&mut self.functions[from].outline.transfers);
            for (offset, goal) in &mut transfers {
                let function = &self.functions[from];
                match *goal {
                    Goal::Return if function.is_kernel() => *goal = Goal::Unknown,
                    Goal::Address(address) => {
                        let own = function.offset_of(address).map(|at| (from, at));
                        let Some((to, at)) = own.or_else(|| self.find(address)) else { continue };
                        if !self.arrive(from, to, at) {
                            let reason = "it leads into the middle of an instruction";
                            return Err(self.functions[from].refusal(*offset as usize, reason));
                        }
                    }
                    _ => {}
                }
            }
            let function = &mut self.functions[from];
            function.outline.transfers = transfers;
            for &offset in &function.outline.address_arithmetic {
                function.landings.insert(offset as usize);
            }
            let end = function.address_of(function.code.len());
            if let Some((to, at)) =
                function.outline.falls_off.then_some(end).and_then(|at| self.find(at))
            {
                self.arrive(from, to, at);
            }
        }
        Ok(())
    }

    /// Fails unless an instruction starts there.
    fn arrive(&mut self, from: usize, to: usize, offset: usize) -> bool {
        let function = &mut self.functions[to];
        function.landings.insert(offset);
        let padding = &function.outline.padding;
        let run = padding.get(padding.partition_point(|run| run.end <= offset));
        let is_padding = run.is_some_and(|run| run.contains(&offset));
        if from != to {
            function.is_entered_by_code = true;
            function.side_entries.extend((offset != 0).then_some(offset));
        }
        offset.is_multiple_of(4) && (is_padding || function.outline.starts.contains(offset))
    }

    /// Refuses code that cannot be read, and tests the convention that compilers keep: between
    /// functions, every operand is in the first VGPR bank.
    fn check_flow(&mut self) -> Result<()> {
        for function in &self.functions {
            let facts = function.outline.facts;
            let may_break_convention =
                facts.has(Facts::SETS_BANKS) && !function.is_self_contained();
            if !facts.has(Facts::UNDECODABLE) && !may_break_convention {
                continue;
            }
            let flow = Flow::sparse(function, Banks::ZERO);
            let is_code = function.has_symbol || function.is_entered_by_code;
            if let Some(offset) = flow.reachable_junk().filter(|_| is_code) {
                let reason = "it is no known instruction, so it may be one that A0 gets wrong";
                return Err(function.refusal(offset, reason));
            }
            if may_break_convention && !flow.leaves_in_first_bank() {
                self.banks_between_functions = Banks::UNKNOWN;
            }
        }
        Ok(())
    }
}

fn kernels(object: &CodeObject) -> Result<Vec<Kernel>> {
    const LARGEST_WORKGROUP: u32 = 1024;
    let metadata = object.metadata()?;
    let by_symbol: FxHashMap<_, _> =
        metadata.kernels.iter().map(|it| (it.symbol.strip_suffix(".kd"), it)).collect();
    let describe = |kernel: wavesmith_object::Kernel| {
        let metadata = by_symbol.get(&Some(kernel.name.as_str()));
        Kernel {
            declared_sgprs: metadata.map_or(0, |it| it.sgprs.min(u16::MAX.into()) as u16),
            max_workgroup_size: metadata
                .and_then(|it| it.max_workgroup_size)
                .unwrap_or(LARGEST_WORKGROUP),
            is_unclustered: metadata
                .and_then(|it| it.required_cluster_size)
                .is_some_and(|size| size.iter().all(|&extent| extent <= 1)),
            kernel,
        }
    };
    let mut kernels: Vec<_> = object.kernels()?.into_iter().map(describe).collect();
    kernels.sort_by_key(|it| it.kernel.entry());
    Ok(kernels)
}

/// Fills in the outlines, on as many threads as are worth it.
fn skim(functions: &mut [Function]) {
    let skim_all = |functions: &mut [Function]| {
        let mut skimmer = Skimmer::new(functions.iter().map(|it| it.code.len()).sum());
        let mut is_fallen_into = true;
        for function in functions {
            let is_entered = function.has_symbol || is_fallen_into;
            function.outline = skimmer.skim(function.address, function.code, is_entered);
            function.landings = Offsets::new(function.code.len());
            is_fallen_into = function.outline.falls_off;
        }
    };
    let bytes: usize = functions.iter().map(|it| it.code.len()).sum();
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let share = (bytes / cores).max(BYTES_PER_THREAD);
    std::thread::scope(|scope| {
        let mut rest = functions;
        loop {
            // Shares start at symbols, so that the result does not depend on their number.
            let start = rest.first().map_or(0, |it| it.address);
            let ends_share = |it: &Function| it.has_symbol && it.address - start > share as u64;
            let Some(count) = rest.iter().position(ends_share) else { break skim_all(rest) };
            let (first, others) = rest.split_at_mut(count);
            scope.spawn(move || skim_all(first));
            rest = others;
        }
    });
}
