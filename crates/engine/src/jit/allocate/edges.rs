//! Where values are when a block starts, and the copies that put them there.

use super::ranges::FAR;
use super::{Allocator, Move, State};
use crate::jit::mir::{Block, Class, Inst, Kind, Operand, Terminator, VReg};

const CLASSES: [Class; 3] = [Class::Gpr, Class::Vector, Class::Mask];

/// How many registers of a class a loop's long-lived values leave for its temporaries.
const HEADROOM: usize = 2;

fn find(state: &State, class: Class, vreg: VReg) -> Option<u8> {
    state[class as usize].iter().position(|&held| held == Some(vreg)).map(|number| number as u8)
}

impl Allocator<'_> {
    /// Decides which values are in which registers when the current block starts.
    pub(super) fn entry_state(&self, blocks: &[Block], exits: &[State]) -> State {
        let mut state = State::default();
        let predecessors = &self.ranges.predecessors[self.block];
        let Some(&from) = predecessors.iter().rfind(|&&from| from < self.block) else {
            return state;
        };
        let args = match &blocks[from].terminator {
            Terminator::Jump(_, args) => &args[..],
            _ => &[],
        };
        let is_header = predecessors.iter().any(|&from| from >= self.block);
        let live_in = self.ranges.live_in[self.block].iter().map(|&vreg| (vreg, vreg));
        let params = blocks[self.block].params.iter().copied().zip(args.iter().copied());
        // Each value that may get a register: how soon it is used, and where it is now.
        let mut wanted: Vec<_> = live_in
            .chain(params)
            .filter_map(|(vreg, source)| {
                let now = find(&exits[from], self.class(vreg), source);
                let distance = self.ranges.distance(vreg, self.block, self.position);
                let is_wanted =
                    if is_header { distance < FAR } else { now.is_some() || vreg != source };
                is_wanted.then_some((distance, vreg, now))
            })
            .collect();
        wanted.sort_by_key(|&(distance, ..)| distance);
        for class in CLASSES {
            let mut free = self.usable[class as usize];
            let room = free.count_ones() as usize - if is_header { HEADROOM } else { 0 };
            let mut homeless = Vec::new();
            for &(_, vreg, now) in
                wanted.iter().filter(|want| self.class(want.1) == class).take(room)
            {
                match now.filter(|&number| free >> number & 1 != 0) {
                    Some(number) => {
                        state[class as usize][usize::from(number)] = Some(vreg);
                        free ^= 1 << number;
                    }
                    None => homeless.push(vreg),
                }
            }
            for (vreg, number) in
                homeless.into_iter().zip(wavesmith_semantics::set_bits(free.into()))
            {
                state[class as usize][number] = Some(vreg);
            }
        }
        state
    }

    pub(super) fn enter(&mut self, entry: &State, blocks: &[Block]) {
        for vreg in self.state.into_iter().flatten().flatten() {
            self.release(vreg);
        }
        for (number, vreg) in entry.iter().flat_map(|class| (0..).zip(class)) {
            if let Some(vreg) = *vreg {
                self.occupy(vreg, number);
            }
        }
        let block = &blocks[self.block];
        for (index, &param) in block.params.iter().enumerate() {
            let Some(number) = self.register_of[param.index()] else { continue };
            self.out.push(Inst::new(
                Kind::Spill(param),
                &[Operand::Register(self.class(param), number)],
            ));
            for &from in &self.ranges.predecessors[self.block] {
                if let Terminator::Jump(_, args) = &blocks[from].terminator {
                    self.hints[args[index].index()] = Some(number);
                }
            }
        }
        for &next in block.terminator.successors() {
            self.ranges.live_in[next]
                .iter()
                .for_each(|vreg| self.live_out_of[vreg.index()] = self.block);
        }
    }

    /// The copies that take the state at the end of a block to that at the start of the next.
    pub(super) fn edge(
        &mut self,
        blocks: &[Block],
        from: usize,
        exit: &State,
        entries: &[State],
    ) -> Vec<Move> {
        let Terminator::Jump(target, args) = &blocks[from].terminator else { return Vec::new() };
        let live_in = self.ranges.live_in[*target].iter().map(|&vreg| (vreg, vreg));
        let params = blocks[*target].params.iter().copied().zip(args.iter().copied());
        let mut moves = Vec::new();
        for (vreg, source) in live_in.chain(params) {
            let class = self.class(vreg);
            let mut place = |state: &State, vreg: VReg| match find(state, class, vreg) {
                Some(number) => Operand::Register(class, number),
                None => self.memory(vreg),
            };
            let to = place(&entries[*target], vreg);
            // What is not a parameter is in its slot already.
            if vreg != source || matches!(to, Operand::Register(..)) {
                moves.push(Move { class, to, from: place(exit, source) });
            }
        }
        moves
    }
}
