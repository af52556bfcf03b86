//! What a specialised translation takes for granted: the kernel's arguments, and conditions that
//! are tested at the start of their block.

use rustc_hash::FxHashSet;

use super::{Address, Alu, Builder, Expr, Function, Inst, IntCond, Op, Space, Type, Value};

/// [`Op::Argument`] counts the kernel's arguments from here. The two before are their address.
pub const FIRST_ARGUMENT: usize = 2;

/// How many dwords [`Op::Argument`] can name.
pub const MAX_ARGUMENTS: usize = FIRST_ARGUMENT + 1024;

/// What is known of a dword of the kernel's arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// Nothing.
    Unknown,
    /// It is not zero, as with half of an address.
    NotZero,
    /// Its bits.
    Constant(u32),
}

/// What a builder needs to specialise.
pub(crate) struct Speculation {
    pub arguments: Vec<Argument>,
    /// The instructions at which nothing may be assumed; with `None`, all.
    pub doubts: Option<Vec<u64>>,
}

/// The assumptions of the block that is being built.
#[derive(Default)]
pub(crate) struct Assumptions {
    /// The first value that was made after the place where they are tested.
    first: usize,
    /// The values since then that could be computed there just as well.
    early: FxHashSet<Value>,
    /// Whether anything since then has had an effect that a load must not pass.
    has_effects: bool,
    /// Uniform conditions, each with the instruction that counts on it.
    pub conditions: Vec<(u64, Value)>,
}

impl Assumptions {
    fn is_early(&self, f: &Function, value: Value) -> bool {
        value.index() < self.first || f[value].op.is_floating() || self.early.contains(&value)
    }

    /// Takes note of an instruction that has been appended.
    pub(super) fn note(&mut self, f: &Function, value: Value) {
        let inst = &f[value];
        let may_move = match inst.op {
            Op::Load(_) => !self.has_effects,
            Op::Count(_) | Op::Note(_) | Op::Tally(_) | Op::Total(_) => false,
            op => {
                self.has_effects |= op.has_effect();
                matches!(op, Op::Alu(_) | Op::Part(_) | Op::Permute)
            }
        };
        if may_move && !inst.varying && inst.args.iter().all(|&arg| self.is_early(f, arg)) {
            self.early.insert(value);
        }
    }
}

/// What a condition tests, and how high it lets that be. Of two that test the same, the lower implies
/// the other.
fn as_bound(f: &Function, condition: Value) -> ((Op, Value), i64) {
    let Inst { op, args, .. } = &f[condition];
    match (op, args.get(1).and_then(|&limit| f.constant(limit))) {
        (Op::Alu(Alu::Compare(cond)), Some(limit)) if f[args[0]].ty == Type::I32 => match cond {
            IntCond::LeU | IntCond::LtU => ((*op, args[0]), limit as i64),
            IntCond::LeS | IntCond::LtS => ((*op, args[0]), (limit as i32).into()),
            IntCond::Eq | IntCond::Ne => ((Op::Param, condition), 0),
        },
        _ => ((Op::Param, condition), 0),
    }
}

impl Builder {
    pub(crate) fn is_specialising(&self) -> bool {
        self.speculation.get().is_some()
    }

    /// Makes this the place where the rest of the block's assumptions are tested.
    pub(crate) fn start_assuming(&self) {
        let mut draft = self.draft.borrow_mut();
        draft.forget_shared();
        draft.assumptions =
            Some(Assumptions { first: self.function().insts.len(), ..Assumptions::default() });
    }

    /// Says whether the current instruction may count on all of these uniform conditions.
    pub(super) fn assume(&self, conditions: &[Expr<'_>]) -> bool {
        let open = Vec::from_iter(conditions.iter().filter(|holds| holds.constant() != Some(1)));
        let (pc, f) = (self.pc(), self.function());
        let doubts = self.speculation.get().and_then(|speculation| speculation.doubts.as_ref());
        let mut draft = self.draft.borrow_mut();
        let Some(assumptions) = draft.assumptions.as_mut() else { return open.is_empty() };
        let can_test = |holds: &&Expr<'_>| {
            let is_trusted = doubts.is_some_and(|doubts| !doubts.contains(&pc));
            let is_testable = !holds.is_varying() && assumptions.is_early(&f, holds.value);
            is_trusted && is_testable && holds.constant().is_none()
        };
        if !open.iter().all(can_test) {
            return false;
        }
        for holds in open {
            let (test, limit) = as_bound(&f, holds.value);
            let mut known = assumptions.conditions.iter_mut();
            match known.find(|(_, known)| as_bound(&f, *known).0 == test) {
                Some(known) if limit < as_bound(&f, known.1).1 => *known = (pc, holds.value),
                Some(_) => {}
                None => assumptions.conditions.push((pc, holds.value)),
            }
        }
        true
    }

    /// Makes an instruction's affine arguments again in this block, if they are from another. It is
    /// cheaper to carry their bases there, and most never have to be spread over the lanes.
    pub(super) fn localise(&self, inst: &mut Inst) {
        let Some(first) = self.draft.borrow().assumptions.as_ref().map(|it| it.first) else {
            return;
        };
        for arg in inst.args.iter_mut().filter(|arg| arg.index() < first) {
            *arg = self.expr(*arg).spread_here().value;
        }
    }

    /// One dword of the kernel's arguments or their address.
    pub(crate) fn argument(&self, index: usize) -> Expr<'_> {
        match self.speculation.get().map(|speculation| speculation.arguments[index]) {
            Some(Argument::Constant(bits)) => self.u32(bits),
            _ => self.float(Op::Argument(index as u16), Type::I32, false),
        }
    }

    /// Whether a value has an argument for a half that is known not to be zero.
    pub(super) fn is_not_zero(&self, value: Expr<'_>) -> bool {
        let is_not_zero =
            |half: Expr<'_>| match (self.function()[half.value].op, self.speculation.get()) {
                (Op::Argument(index), Some(known)) => {
                    known.arguments[usize::from(index)] == Argument::NotZero
                }
                _ => false,
            };
        value.alu_args::<2>(Alu::Pack).is_some_and(|halves| halves.into_iter().any(is_not_zero))
    }

    /// What stands for a load of the kernel's arguments, if this is one.
    pub(super) fn load_arguments(&self, address: &Address<'_>, bytes: u8) -> Option<Expr<'_>> {
        let count = self.speculation.get()?.arguments.len();
        let (mut base, mut at) = (address.base?, address.index.constant()?);
        at = at.wrapping_add_signed(address.offset.into());
        // The address of the arguments is aligned, so dropping low bits changes only the rest.
        let aligned = base.with_constant(Alu::And).filter(|&(_, bits)| bits | 3 == u64::MAX);
        let (unaligned, kept) = aligned.unwrap_or((base, u64::MAX));
        let (pointer, added) = unaligned.with_constant(Alu::Add).unwrap_or((unaligned, 0));
        (base, at) = (pointer, at.wrapping_add(added & kept));
        let halves = base.alu_args::<2>(Alu::Pack)?.map(|half| self.function()[half.value].op);
        let (first, skipped) = (FIRST_ARGUMENT + usize::try_from(at / 4).ok()?, at % 4);
        let fits = if bytes < 4 { skipped + u64::from(bytes) <= 4 } else { skipped == 0 };
        if halves != [0, 1].map(Op::Argument)
            || address.space != Space::Global
            || !fits
            || first + usize::from(bytes).div_ceil(4) > count
        {
            return None;
        }
        Some(match bytes {
            ..4 => self.argument(first) >> (8 * skipped) & ((1 << (8 * bytes)) - 1),
            _ => self.float(Op::Argument(first as u16), Type::I32, false),
        })
    }
}

impl<'a> Expr<'a> {
    /// The same condition, which hardly ever fails. Specialised code assumes that it holds.
    pub fn likely(self) -> Expr<'a> {
        if self.builder.assume(&[self]) { self.builder.bool(true) } else { self }
    }
}
