//! Assigns host registers, in one pass over the blocks.
//!
//! When registers run out, the value whose next use is furthest away gives up its own. A value
//! that is ever needed from memory is stored once, right after its definition, so evicting is free.
//! A value with a home (a constant, or a guest register as it was on entry) is never stored.

mod edges;
mod ranges;
mod slots;

use iced_x86::Register;
use ranges::Ranges;

use super::Isa;
use super::emit::SCRATCH_VECTOR;
use super::forms::{Form, forms};
use super::mir::{
    BUDGET, Base, Class, FRAME, Inst, Kind, Operand, Program, RAX, RCX, VReg, VRegInfo, WAVE,
};

/// One copy on the way from a block to the next.
#[derive(Clone, Copy)]
pub struct Move {
    pub class: Class,
    pub to: Operand,
    pub from: Operand,
}

/// What the emitter needs besides the rewritten instructions.
pub struct Allocation {
    /// The copies that go with each block's jump.
    pub edges: Vec<Vec<Move>>,
    /// By virtual register, its slot's displacement from the frame register. One more slot follows.
    slots: Vec<Option<i32>>,
}

impl Allocation {
    pub fn slot(&self, vreg: VReg) -> Option<Operand> {
        self.slots[vreg.index()].map(|_| Operand::Slot(vreg))
    }

    /// A slot that no value has.
    pub fn parking(&self) -> Operand {
        Operand::Slot(VReg(self.slots.len() as u32 - 1))
    }

    /// The operand, with a slot turned into its address.
    pub fn place(&self, operand: Operand) -> Operand {
        match operand {
            Operand::Slot(vreg) => Operand::frame(self.slots[vreg.index()].expect("it has a slot")),
            _ => operand,
        }
    }
}

/// The value in each register, by class and number.
type State = [[Option<VReg>; 32]; 3];

struct Allocator<'a> {
    vregs: &'a [VRegInfo],
    ranges: &'a Ranges,
    /// By class, the registers that may be allocated and those of them that are free, as bits.
    usable: [u32; 3],
    free: [u32; 3],
    state: State,
    /// How far away the next use of each register's value is.
    distance: [[u32; 32]; 3],
    /// By virtual register.
    register_of: Vec<Option<u8>>,
    needs_slot: Vec<bool>,
    /// The register that a jump will want a value in.
    hints: Vec<Option<u8>>,
    /// The last block at whose end each value was found to be live.
    live_out_of: Vec<usize>,
    block: usize,
    position: u32,
    out: Vec<Inst>,
}

/// Rewrites the program's instructions to use host registers.
pub fn allocate(program: &mut Program, isa: Isa) -> Allocation {
    let ranges = Ranges::new(program);
    let count = program.vregs.len();
    const RSP: u8 = 4;
    let reserved =
        [RAX, RCX, WAVE, RSP, FRAME, BUDGET].iter().fold(0, |bits, number| bits | 1 << number);
    let usable = [0xffff ^ reserved, isa.pick(u32::MAX, 0xffff) ^ 1 << SCRATCH_VECTOR, 0xfe];
    let mut a = Allocator {
        vregs: &program.vregs,
        ranges: &ranges,
        usable,
        free: usable,
        state: State::default(),
        distance: [[0; 32]; 3],
        register_of: vec![None; count],
        needs_slot: vec![false; count],
        hints: vec![None; count],
        live_out_of: vec![usize::MAX; count],
        block: 0,
        position: 0,
        out: Vec::new(),
    };
    let blocks = &mut program.blocks;
    let (mut entries, mut exits) = (Vec::<State>::new(), Vec::<State>::new());
    for index in 0..blocks.len() {
        (a.block, a.position) = (index, ranges.starts[index]);
        let entry = a.entry_state(blocks, &exits);
        entries.push(entry);
        a.enter(&entry, blocks);
        for inst in std::mem::take(&mut blocks[index].insts) {
            a.position += 1;
            a.allocate(inst);
        }
        blocks[index].insts = std::mem::take(&mut a.out);
        exits.push(a.state);
    }
    let mut edges: Vec<_> =
        (0..blocks.len()).map(|index| a.edge(blocks, index, &exits[index], &entries)).collect();
    let slots =
        slots::assign(blocks, &program.vregs, &ranges, &a.needs_slot, isa, program.reserved);
    let mut allocation = Allocation { edges: Vec::new(), slots };
    for moves in &mut edges {
        moves.retain(|one| allocation.place(one.to) != allocation.place(one.from));
    }
    allocation.edges = edges;
    allocation
}

impl Allocator<'_> {
    fn class(&self, vreg: VReg) -> Class {
        self.vregs[vreg.index()].class
    }

    fn memory(&mut self, vreg: VReg) -> Operand {
        self.vregs[vreg.index()].home.unwrap_or_else(|| {
            self.needs_slot[vreg.index()] = true;
            Operand::Slot(vreg)
        })
    }

    /// Where a value is now.
    fn place(&mut self, vreg: VReg) -> Operand {
        match self.register_of[vreg.index()] {
            Some(number) => Operand::Register(self.class(vreg), number),
            None => self.memory(vreg),
        }
    }

    fn occupy(&mut self, vreg: VReg, number: u8) {
        let class = self.class(vreg) as usize;
        self.state[class][usize::from(number)] = Some(vreg);
        self.distance[class][usize::from(number)] =
            self.ranges.distance(vreg, self.block, self.position);
        self.free[class] &= !(1 << number);
        self.register_of[vreg.index()] = Some(number);
    }

    fn release(&mut self, vreg: VReg) {
        if let Some(number) = self.register_of[vreg.index()].take() {
            let class = self.class(vreg) as usize;
            self.state[class][usize::from(number)] = None;
            self.free[class] |= 1 << number;
        }
    }

    /// A free register for `vreg` that is not in `locked`, by evicting a value if need be.
    fn make_room(&mut self, vreg: VReg, locked: &[u32; 3]) -> u8 {
        let class = self.class(vreg) as usize;
        let free = self.free[class] & !locked[class];
        if free != 0 {
            let hint = self.hints[vreg.index()].filter(|&number| free >> number & 1 != 0);
            return hint.unwrap_or(free.trailing_zeros() as u8);
        }
        let candidates =
            wavesmith_semantics::set_bits((self.usable[class] & !locked[class]).into());
        let victim = candidates.max_by_key(|&number| self.distance[class][number]);
        let victim = victim.expect("no instruction needs every register");
        self.release(self.state[class][victim].expect("no register is free"));
        victim as u8
    }

    fn dies(&self, vreg: VReg) -> bool {
        self.live_out_of[vreg.index()] != self.block && self.later_uses(vreg, 1) == 0
    }

    fn later_uses(&self, vreg: VReg, most: usize) -> usize {
        self.ranges.uses_in_block(vreg, self.block, self.position, most)
    }

    fn copy(&mut self, number: u8, vreg: VReg) {
        let class = self.class(vreg);
        let from = self.place(vreg);
        let result = Some(Operand::Register(class, number));
        self.out.push(Inst { result, ..Inst::new(Kind::Move(class), &[from]) });
    }

    fn load(&mut self, vreg: VReg, locked: &mut [u32; 3]) -> u8 {
        self.register_of[vreg.index()].unwrap_or_else(|| {
            let number = self.make_room(vreg, locked);
            self.copy(number, vreg);
            self.occupy(vreg, number);
            locked[self.class(vreg) as usize] |= 1 << number;
            number
        })
    }

    /// Whether an instruction should take an operand from where it is, even if that is memory.
    fn leaves_in_place(&self, inst: &Inst, index: usize, vreg: VReg) -> bool {
        match inst.kind {
            Kind::X86(code) => {
                let (VRegInfo { class, home }, index) =
                    (self.vregs[vreg.index()], index + usize::from(inst.result.is_some()));
                let Form::Register { first, or_memory: true } = forms(code)[index] else {
                    return false;
                };
                let fits = match home {
                    Some(Operand::Immediate(_)) => false,
                    Some(_) if class == Class::Gpr => first != Register::RAX,
                    _ => true,
                };
                let has_memory = inst
                    .operands
                    .iter()
                    .any(|operand| matches!(operand, Operand::Memory(..) | Operand::Slot(_)));
                let is_worth_loading =
                    || self.free[class as usize].count_ones() > 2 && self.later_uses(vreg, 2) == 2;
                fits && !has_memory && !is_worth_loading()
            }
            // The slow path cannot tell the class of an operand in memory; it assumes a vector.
            Kind::OnMiss { .. } => {
                let VRegInfo { class, home } = self.vregs[vreg.index()];
                index < 3 || class == Class::Vector || matches!(home, Some(Operand::Immediate(_)))
            }
            Kind::EachLane { .. } | Kind::Collect { .. } => index == 1,
            Kind::Move(_) => true,
            _ => false,
        }
    }

    fn pick_fma_form(&self, inst: &mut Inst) {
        let Kind::Fma([form132, form213, form231]) = inst.kind else { return };
        let [a, b, c] = [0, 1, 2].map(|index| *inst.operands[index].vreg().expect("a register"));
        let forms = [(form231, c, [a, b]), (form132, a, [c, b]), (form213, b, [a, c])];
        // Best is a register that dies; next, a value that has to be loaded anyway.
        let cost = |vreg: VReg| match self.register_of[vreg.index()] {
            Some(_) if self.dies(vreg) => 0,
            None => 1,
            Some(_) => 2,
        };
        let (code, tied, rest) =
            forms.into_iter().min_by_key(|form| cost(form.1)).expect("three forms");
        (inst.kind, inst.tied) = (Kind::X86(code), Some(tied));
        inst.operands = rest.into_iter().map(Operand::from).collect();
    }

    fn allocate(&mut self, mut inst: Inst) {
        if let Kind::Call { .. } = inst.kind {
            self.state.into_iter().flatten().flatten().for_each(|vreg| self.release(vreg));
        }
        self.pick_fma_form(&mut inst);
        let uses: smallvec::SmallVec<[VReg; 8]> = inst.uses_mut().map(|vreg| *vreg).collect();
        let mut locked = [0; 3];
        for &vreg in &uses {
            if let Some(number) = self.register_of[vreg.index()] {
                locked[self.class(vreg) as usize] |= 1 << number;
            }
        }
        for index in 0..inst.operands.len() {
            inst.operands[index] = match inst.operands[index] {
                Operand::Virtual(vreg) => {
                    if self.register_of[vreg.index()].is_none()
                        && !self.leaves_in_place(&inst, index, vreg)
                    {
                        self.load(vreg, &mut locked);
                    }
                    self.place(vreg)
                }
                Operand::Memory(Base::Virtual(vreg), displacement) => {
                    Operand::Memory(Base::Register(self.load(vreg, &mut locked)), displacement)
                }
                other => other,
            };
        }
        if let Some(Operand::Virtual(mask)) = inst.mask {
            inst.mask = Some(Operand::Register(Class::Mask, self.load(mask, &mut locked)));
        }
        // These results are written before the operands are read, so they need a register apart.
        let def = inst.def();
        let early = match (def, inst.tied) {
            (Some(def), Some(tied)) => {
                let reusable = self.register_of[tied.index()].filter(|_| self.dies(tied));
                Some(reusable.unwrap_or_else(|| {
                    let number = self.make_room(def, &locked);
                    self.copy(number, tied);
                    number
                }))
            }
            (Some(def), None)
                if matches!(inst.kind, Kind::EachLane { .. } | Kind::Collect { .. }) =>
            {
                Some(self.make_room(def, &locked))
            }
            _ => None,
        };
        for vreg in uses {
            match self.register_of[vreg.index()] {
                Some(_) if self.dies(vreg) => self.release(vreg),
                Some(number) => self.occupy(vreg, number),
                None => {}
            }
        }
        let Some(def) = def else { return self.out.push(inst) };
        let number = early.unwrap_or_else(|| self.make_room(def, &[0; 3]));
        let register = Operand::Register(self.class(def), number);
        self.out.push(Inst { result: Some(register), ..inst });
        if !self.dies(def) {
            self.occupy(def, number);
            self.out.push(Inst::new(Kind::Spill(def), &[register]));
        }
    }
}
