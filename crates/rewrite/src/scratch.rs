//! Registers that inserted code may use, and the analyses of one function that find them.
//!
//! Best is a register that no code names. Failing that, a kernel's allocation grows, or a register
//! is borrowed while it is dead. Its last user may then still be at work, which costs a wait.

use std::cell::OnceCell;
use std::ops::Range;

use wavesmith_analysis::{Banks, Control, Destination, Graph, Liveness, RegisterSet, VgprBanks};
use wavesmith_isa::{Instruction, Register, RegisterFile, Special};

use crate::program::{Facts, Flow, Function, Kernel, Program, WAVE_SIZE, target};

/// How far a quick look for dead registers goes, in instructions.
const HORIZON: usize = 12;
const SIMDS_PER_WORKGROUP: u32 = 4;

/// How many registers each kernel needs for the inserted code.
pub struct Usage {
    sgprs: Vec<u16>,
    vgprs: Vec<u16>,
    /// Code that any kernel may call needs so many.
    shared_sgprs: u16,
}

impl Usage {
    pub fn new(program: &Program) -> Self {
        let none = vec![0; program.kernels.len()];
        Self { sgprs: none.clone(), vgprs: none, shared_sgprs: 0 }
    }

    pub fn sgprs(&self, kernel: usize) -> u16 {
        self.sgprs[kernel].max(self.shared_sgprs)
    }

    pub fn vgprs(&self, kernel: usize) -> u16 {
        self.vgprs[kernel]
    }
}

/// A register for inserted code.
#[derive(Clone, Copy)]
pub struct Borrowed {
    pub register: Register,
    /// Whether the original code uses it at other times.
    pub is_shared: bool,
}

/// The analyses of one function, each made when first needed.
pub struct Scratch<'s, 'a> {
    pub program: &'s Program<'a>,
    pub function: &'s Function<'a>,
    usage: &'s mut Usage,
    is_self_contained: bool,
    sparse: OnceCell<Flow>,
    dense: OnceCell<(Flow, Liveness)>,
    named: OnceCell<RegisterSet>,
    least_allocation: OnceCell<u16>,
    /// One block, and what is live before each of its statements.
    live_in_block: Option<(usize, Vec<RegisterSet>)>,
}

/// Every register that an instruction may read or write.
pub fn registers_of(instruction: &Instruction, banks: Banks) -> RegisterSet {
    let all_banks = [0, 0x55, 0xaa, 0xff];
    let mut registers = RegisterSet::EMPTY;
    for &banks in banks.get().as_ref().map_or(&all_banks[..], std::slice::from_ref) {
        let effects = instruction.with_vgpr_banks(banks).effects();
        if effects.reads_indexed || effects.writes_indexed {
            return RegisterSet::ALL;
        }
        registers.extend(effects.reads.into_iter().chain(effects.writes));
    }
    registers
}

/// The runs of `dwords` registers within `range`, aligned as tuples are.
fn runs(file: RegisterFile, dwords: u8, range: Range<u16>) -> impl Iterator<Item = Register> {
    let step = u16::from(dwords.min(2));
    let starts = range.start.next_multiple_of(step)..(range.end + 1).saturating_sub(dwords.into());
    starts.step_by(step.into()).map(move |index| Register::new(file, index, dwords))
}

impl<'s, 'a> Scratch<'s, 'a> {
    pub fn new(program: &'s Program<'a>, function: &'s Function<'a>, usage: &'s mut Usage) -> Self {
        Self {
            program,
            function,
            usage,
            is_self_contained: function.is_self_contained(),
            sparse: OnceCell::new(),
            dense: OnceCell::new(),
            named: OnceCell::new(),
            least_allocation: OnceCell::new(),
            live_in_block: None,
        }
    }

    pub fn kernels(&self) -> &'s [Kernel] {
        &self.program.kernels[self.function.kernels.clone()]
    }

    /// The VGPR banks at a notable instruction.
    pub fn banks(&self, offset: usize) -> Banks {
        let between = self.program.banks_between_functions;
        if between == Banks::ZERO && !self.function.outline.facts.has(Facts::SETS_BANKS) {
            return Banks::ZERO;
        }
        let flow = self.sparse.get_or_init(|| Flow::sparse(self.function, between));
        flow.banks.before(flow.index(offset))
    }

    fn dense(&self) -> &(Flow, Liveness) {
        self.dense.get_or_init(|| {
            let flow = Flow::dense(self.function, self.program.banks_between_functions);
            let liveness = Liveness::new(&flow.code, &flow.graph, &flow.banks);
            (flow, liveness)
        })
    }

    /// Every register that the function names.
    fn named(&self) -> &RegisterSet {
        self.named.get_or_init(|| {
            let (flow, mut named) = (&self.dense().0, RegisterSet::EMPTY);
            for (index, instruction) in flow.code.iter().enumerate() {
                if let Some(instruction) = instruction {
                    named |= &registers_of(instruction, flow.banks.before(index));
                }
            }
            named
        })
    }

    /// The registers that are live before the instruction at `offset`.
    pub fn live(&mut self, offset: usize) -> RegisterSet {
        let cached = self.live_in_block.take();
        let (flow, liveness) = self.dense();
        let index = flow.index(offset);
        if index == flow.code.len() {
            return RegisterSet::ALL;
        }
        let block = flow.graph.block_of(index);
        let from_end = flow.graph.blocks()[block].statements.end - index;
        let (_, live) = cached.filter(|(cached, _)| *cached == block).unwrap_or_else(|| {
            let mut live = Vec::new();
            let Flow { code, graph, banks, .. } = flow;
            let first = liveness.walk_back(code, graph, banks, block, |_, after| live.push(*after));
            live.push(first);
            (block, live)
        });
        self.live_in_block.insert((block, live)).1[from_end]
    }

    /// As [`live`](Self::live), from the next few instructions alone, so there may be more.
    pub fn live_at_a_glance(&self, offset: usize) -> RegisterSet {
        let mut code = Vec::new();
        for (_, instruction) in self.function.instructions_from(offset).take(HORIZON) {
            code.push(instruction);
            if Control::of(&instruction) != Control::Next {
                break;
            }
        }
        if code.is_empty() {
            return RegisterSet::ALL;
        }
        let graph = Graph::new(&code, [0], |_| Destination::Outside);
        let banks = VgprBanks::new(&code, &graph, Banks::UNKNOWN, Banks::UNKNOWN);
        Liveness::new(&code, &graph, &banks).walk_back(&code, &graph, &banks, 0, |_, _| ())
    }

    /// Whether no wave that comes here ever uses `register`.
    pub fn is_unused(&self, register: Register) -> bool {
        match register.file {
            _ if self.is_self_contained => !self.named().overlaps(register),
            RegisterFile::Sgpr => register.index >= self.program.named_sgprs,
            RegisterFile::Vgpr => {
                self.own_allocation().is_some_and(|count| register.index >= count)
            }
            _ => false,
        }
    }

    /// The VGPRs that each wave has, if only the waves of its own kernels come here.
    fn own_allocation(&self) -> Option<u16> {
        let counts = self.kernels().iter().map(|it| it.kernel.descriptor.vgprs(target()) as u16);
        counts.max().filter(|_| !self.function.is_entered_by_code)
    }

    /// SGPRs above all that are named and, if there is room, all that are declared.
    pub fn spare_sgprs(&self, dwords: u8, taken: &RegisterSet) -> Option<Register> {
        let (named, declared) = match self.is_self_contained {
            true => (self.function.outline.sgprs, self.kernels()[0].declared_sgprs),
            false => (self.program.named_sgprs, self.program.declared_sgprs),
        };
        let from =
            |first| runs(RegisterFile::Sgpr, dwords, first..target().addressable_sgprs() as u16);
        from(named.max(declared)).chain(from(named)).find(|&run| !taken.overlaps(run))
    }

    /// One or two scalar registers that are free while the instructions `span` run.
    pub fn sgprs(
        &mut self,
        dwords: u8,
        span: Range<usize>,
        taken: &RegisterSet,
    ) -> Option<Borrowed> {
        let spare = self.spare_sgprs(dwords, taken);
        let register = spare.or_else(|| {
            let mut busy = *taken;
            let instructions = self.function.instructions_from(span.start);
            for (_, instruction) in instructions.take_while(|(offset, _)| *offset < span.end) {
                busy |= &registers_of(&instruction, Banks::ZERO);
            }
            let find = |live: RegisterSet| {
                let numbered =
                    runs(RegisterFile::Sgpr, dwords, 0..target().addressable_sgprs() as u16);
                let vcc = runs(RegisterFile::Special(Special::Vcc), dwords, 0..2);
                numbered.chain(vcc).find(|&run| !live.overlaps(run) && !busy.overlaps(run))
            };
            find(self.live_at_a_glance(span.start)).or_else(|| find(self.live(span.start)))
        })?;
        if register.file == RegisterFile::Sgpr {
            let count = register.index + u16::from(dwords);
            let charged = match self.is_self_contained {
                true => &mut self.usage.sgprs[self.function.kernels.clone()],
                false => std::slice::from_mut(&mut self.usage.shared_sgprs),
            };
            charged.iter_mut().for_each(|used| *used = count.max(*used));
        }
        Some(Borrowed { register, is_shared: spare.is_none() })
    }

    /// VGPRs in a row that are free at `offset`.
    pub fn vgprs(&mut self, dwords: u8, offset: usize, taken: &RegisterSet) -> Option<Borrowed> {
        let granule = target().vgpr_granule(WAVE_SIZE) as u16;
        let below =
            |end| runs(RegisterFile::Vgpr, dwords, 0..end).filter(|&it| !taken.overlaps(it));
        let most_that_fit = self.kernels().iter().map(|it| {
            let waves = it.max_workgroup_size.div_ceil(WAVE_SIZE.lanes() * SIMDS_PER_WORKGROUP);
            let fit = (target().vgprs_per_simd(WAVE_SIZE) / waves.max(1)) as u16;
            (fit - fit % granule).max(it.kernel.descriptor.vgprs(target()) as u16)
        });
        let unused = below(most_that_fit.min().unwrap_or(0)).find(|&run| self.is_unused(run));
        let register = unused.or_else(|| {
            let allocated = self.own_allocation().unwrap_or_else(|| self.least_allocation());
            let live = self.live(offset);
            below(allocated).find(|&run| !live.overlaps(run))
        })?;
        for used in &mut self.usage.vgprs[self.function.kernels.clone()] {
            *used = (register.index + u16::from(dwords)).max(*used);
        }
        Some(Borrowed { register, is_shared: unused.is_none() })
    }

    /// Whichever kernel a wave comes from, it has all the VGPRs that are named here.
    fn least_allocation(&self) -> u16 {
        *self.least_allocation.get_or_init(|| {
            let flow = &self.dense().0;
            let end = |(index, instruction): (usize, &Option<Instruction>)| {
                let banks = flow.banks.before(index).get().unwrap_or(0);
                let effects = instruction.as_ref()?.with_vgpr_banks(banks).effects();
                let registers = effects.reads.into_iter().chain(effects.writes);
                let vgprs = registers.filter(|register| register.file == RegisterFile::Vgpr);
                vgprs.map(|register| register.index + u16::from(register.dwords)).max()
            };
            let named = flow.code.iter().enumerate().filter_map(end).max().unwrap_or(1);
            named.next_multiple_of(target().vgpr_granule(WAVE_SIZE) as u16)
        })
    }
}
