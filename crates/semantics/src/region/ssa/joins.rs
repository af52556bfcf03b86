//! The parameters with which registers cross from one block to another.
//!
//! In specialised code, a loop's header hopes that each register comes round in the form in which it
//! entered. If one does not, the region is built again with less hope for it.

use rustc_hash::FxHashMap;

use super::{Head, Ssa};
use crate::Reg;
use crate::ir::{Affine, Draft, Expr, Terminator, Type, Value};
use crate::region::facts::Known;
use crate::register::RegSet;

/// The form in which a register crosses.
#[derive(Clone, Copy)]
pub(super) enum Carrier {
    Plain(Reg),
    /// With the next register, in a wave of 64.
    Mask(Reg),
    /// With the next register.
    Double(Reg),
    /// A mask that is full or empty, as a uniform condition.
    Flag(Reg),
    /// Not at all, because it is the flag in an earlier register, or the inverse of that.
    Tied {
        reg: Reg,
        leader: Reg,
        is_inverse: bool,
    },
    /// The base alone of a value that has the same offsets as this one.
    Base(Reg, Value),
    /// Not at all, because it stays this constant.
    Unchanged(Reg, Value),
}

/// How much a loop's header may hope of a register, from most to least.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Hope {
    #[default]
    Unchanged,
    SameForm,
    Nothing,
}

/// By header and register, the hopes that have been lowered.
pub(super) type Hopes = FxHashMap<(usize, Reg), Hope>;

impl<'a> Ssa<'a> {
    /// Makes a block that all of `incoming` jump to, with a parameter for each register that they
    /// disagree on or that is `written_in_loop`.
    pub(super) fn join(
        &mut self,
        index: usize,
        mut incoming: Vec<(Head, Draft)>,
        written_in_loop: RegSet,
        known: &Known,
    ) -> (Head, Vec<Carrier>) {
        let live = self.survey.liveness.at_start[index];
        let mut registers = incoming[0].1.registers.clone();
        let mut differing = RegSet::EMPTY;
        for (_, Draft { registers: others, .. }) in &incoming[1..] {
            for reg in registers.keys().chain(others.keys()) {
                if registers.get(reg) != others.get(reg) {
                    differing.set(*reg, true);
                }
            }
        }
        registers.retain(|&reg, _| live.contains(reg));
        let mut changing = differing.union(&written_in_loop).intersection(&live);
        known.ones.iter().for_each(|reg| changing.set(reg, false));
        let mut carriers = Vec::new();
        for carrier in self.general_carriers(changing, known) {
            match self.b.is_specialising() {
                true => self.narrow(index, carrier, &differing, &mut incoming, &mut carriers),
                false => carriers.push(carrier),
            }
        }
        self.tie_flags(&mut carriers, &mut incoming, &written_in_loop);
        let mut head = self.new_head();
        for (edge, draft) in incoming {
            self.b.draft.replace(draft);
            self.jump(edge, (index, head.id), &carriers);
        }
        self.b.draft.replace(Draft::with_registers(registers));
        head.params = carriers.iter().filter_map(|&carrier| self.receive(carrier)).collect();
        (head, carriers)
    }

    fn general_carriers(&self, mut registers: RegSet, known: &Known) -> Vec<Carrier> {
        let mut carriers = Vec::new();
        for reg in registers.iter() {
            if !registers.contains(reg) {
                continue;
            }
            let has_partner = registers.contains(reg.plus(1));
            let starts_mask_pair = has_partner && reg.index() % 2 == 0 && reg != Reg::SCC;
            let (carrier, is_pair) = match known.masks.contains(reg) {
                true if self.b.lanes() == 32 => (Carrier::Mask(reg), false),
                true if starts_mask_pair => (Carrier::Mask(reg), true),
                _ if known.doubles.contains(reg) && has_partner => (Carrier::Double(reg), true),
                _ => (Carrier::Plain(reg), false),
            };
            registers.set(reg.plus(1), has_partner && !is_pair);
            carriers.push(carrier);
        }
        carriers
    }

    /// Adds the narrowest carriers that do for `general` on all the ways in so far.
    fn narrow(
        &self,
        index: usize,
        general: Carrier,
        differing: &RegSet,
        incoming: &mut [(Head, Draft)],
        carriers: &mut Vec<Carrier>,
    ) {
        let (reg, count) = match general {
            Carrier::Mask(reg) => (reg, self.b.lanes() / 32),
            Carrier::Double(reg) => (reg, 2),
            Carrier::Plain(reg) if reg.is_vector() => (reg, 1),
            _ => return carriers.push(general),
        };
        let regs = || (0..count).map(|place| reg.plus(place));
        let hopes = regs().map(|reg| self.hopes.get(&(index, reg)).copied().unwrap_or_default());
        let hope =
            hopes.fold(self.most_hope, |least, hope| if hope > least { hope } else { least });
        let first = |reg: Reg| incoming[0].1.registers.get(&reg).copied();
        let unchanged = |reg: Reg| {
            let value = first(reg).filter(|&value| self.b.expr(value).constant().is_some())?;
            (hope == Hope::Unchanged && !differing.contains(reg))
                .then_some(Carrier::Unchanged(reg, value))
        };
        let narrower: Option<Vec<_>> = match general {
            _ if hope == Hope::Nothing => None,
            Carrier::Mask(_) => {
                regs().map(unchanged).collect::<Option<_>>().or(Some(vec![Carrier::Flag(reg)]))
            }
            _ => regs().map(|reg| Some(Carrier::Base(reg, first(reg)?))).collect(),
        };
        let suits_all = |narrower: &Vec<Carrier>| {
            let suits = || narrower.iter().all(|&carrier| self.pass(carrier).is_ok());
            incoming.iter_mut().all(|(_, draft)| self.in_draft(draft, suits))
        };
        carriers.extend(narrower.filter(suits_all).unwrap_or_else(|| vec![general]));
    }

    /// Has flags that only tell which way a wave came share a parameter. An if-else keeps the lanes of
    /// its two arms in such a pair, and EXEC is then known to be full again where they meet.
    fn tie_flags(
        &self,
        carriers: &mut [Carrier],
        incoming: &mut [(Head, Draft)],
        written_in_loop: &RegSet,
    ) {
        let mut leaders = FxHashMap::default();
        for carrier in carriers {
            let Carrier::Flag(reg) = *carrier else { continue };
            if (0..self.b.lanes() / 32).any(|half| written_in_loop.contains(reg.plus(half))) {
                continue;
            }
            let constant = || self.mask_in(reg).constant();
            let ways = incoming.iter_mut().map(|(_, draft)| self.in_draft(draft, constant));
            let Some(ways) = ways.collect::<Option<Vec<_>>>() else { continue };
            let changes = Vec::from_iter(ways.iter().map(|&flag| flag != ways[0]));
            let (leader, first) = *leaders.entry(changes).or_insert((reg, ways[0]));
            if leader != reg {
                *carrier = Carrier::Tied { reg, leader, is_inverse: first != ways[0] };
            }
        }
    }

    fn in_draft<T>(&self, draft: &mut Draft, work: impl Fn() -> T) -> T {
        std::mem::swap(draft, &mut self.b.draft.borrow_mut());
        let result = work();
        std::mem::swap(draft, &mut self.b.draft.borrow_mut());
        result
    }

    fn pair_in(&self, reg: Reg) -> Expr<'a> {
        self.read(reg).pack(self.read(reg.plus(1)))
    }

    fn mask_in(&self, reg: Reg) -> Expr<'a> {
        if self.b.lanes() == 32 { self.read(reg) } else { self.pair_in(reg) }.to_mask()
    }

    /// Gives a register its value at the start of the block, and returns the parameter for that.
    fn receive(&self, carrier: Carrier) -> Option<Value> {
        let b = self.b;
        let param = match carrier {
            Carrier::Plain(reg) => {
                let value = b.param(reg.ty(), reg.is_vector());
                b.set(reg, value);
                value
            }
            Carrier::Mask(reg) | Carrier::Flag(reg) => {
                let mask = b.param(Type::Bool, matches!(carrier, Carrier::Mask(_)));
                b.set_mask(reg, mask);
                mask
            }
            Carrier::Double(reg) => {
                let pair = b.param(Type::I64, true);
                b.set(reg, pair.low());
                b.set(reg.plus(1), pair.high());
                pair
            }
            Carrier::Base(reg, like) => {
                let base = b.param(Type::I32, false);
                let like = b.expr(like).affine().expect("it has been passed");
                b.set(reg, Affine { base, ..like }.expr());
                base
            }
            Carrier::Tied { reg, leader, is_inverse } => {
                b.set_mask(reg, self.mask_in(leader) ^ u64::from(is_inverse));
                return None;
            }
            Carrier::Unchanged(..) => return None,
        };
        Some(param.value)
    }

    /// The argument for a carrier, if it takes one; or what is left to hope, if it does not suit.
    fn pass(&self, carrier: Carrier) -> Result<Option<Expr<'a>>, (Reg, Hope)> {
        match carrier {
            Carrier::Plain(reg) => Ok(Some(self.read(reg))),
            Carrier::Mask(reg) => Ok(Some(self.mask_in(reg))),
            Carrier::Double(reg) => Ok(Some(self.pair_in(reg))),
            Carrier::Flag(reg) if self.mask_in(reg).is_varying() => Err((reg, Hope::Nothing)),
            Carrier::Flag(reg) => Ok(Some(self.mask_in(reg))),
            Carrier::Tied { .. } => Ok(None),
            Carrier::Base(reg, like) => {
                match (self.b.get(reg).affine(), self.b.expr(like).affine()) {
                    (Some(value), Some(like)) if value.offsets == like.offsets => {
                        Ok(Some(value.base))
                    }
                    _ => Err((reg, Hope::Nothing)),
                }
            }
            Carrier::Unchanged(reg, value) if self.b.get(reg).value == value => Ok(None),
            Carrier::Unchanged(reg, _) => Err((reg, Hope::SameForm)),
        }
    }

    /// Ends the current block with a jump to the block that has an id, at the node with an index.
    pub(super) fn jump(&mut self, head: Head, (index, id): (usize, usize), carriers: &[Carrier]) {
        let mut args = Vec::new();
        for &carrier in carriers {
            match self.pass(carrier) {
                Ok(arg) => args.extend(arg.map(|arg| arg.value)),
                Err((reg, hope)) => _ = self.disappointments.insert((index, reg), hope),
            }
        }
        self.close(head, Terminator::Jump(id, args));
    }
}
