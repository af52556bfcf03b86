//! Makes instructions, simplifying and sharing them as it goes.

use std::cell::{Cell, OnceCell, Ref, RefCell};

use rustc_hash::FxHashMap;
use wavesmith_matrix::Product;

use super::assume::{Assumptions, Speculation};
use super::{
    Access, Alu, Args, Atomic, Block, ByAddress, Exit, Expr, Function, Helper, HelperBody, Hook,
    HookSite, Inst, Lanes, MAX_HELPER_ARGS, MAX_HELPER_INPUTS, MAX_HELPER_OUTPUTS,
    MAX_HOOK_SCALARS, Op, Space, Stop, Terminator, Type, Value,
};
use crate::{Cause, Reg};

/// Where each lane's access goes.
#[derive(Clone, Copy)]
pub struct Address<'a> {
    /// The memory.
    pub space: Space,
    /// A uniform 64-bit base, in global and flat space only.
    pub base: Option<Expr<'a>>,
    /// Each lane's own part: 64 bits, or 32 unsigned ones.
    pub index: Expr<'a>,
    /// A constant. Accesses that differ only here share one check, so keep it out of `index`.
    pub offset: i32,
}

/// Straight-line code under construction, with the registers that it has written.
#[derive(Default)]
pub(crate) struct Draft {
    pub body: Vec<Value>,
    pub registers: FxHashMap<Reg, Value>,
    /// The writes in their order, if they are wanted.
    pub writes: Option<Vec<(Reg, Value)>>,
    /// What it takes for granted, if it may.
    pub assumptions: Option<Assumptions>,
    /// Pure instructions of this block, for reuse.
    shared: FxHashMap<Inst, Value>,
}

impl Draft {
    /// An empty block that starts with these registers written.
    pub fn with_registers(registers: FxHashMap<Reg, Value>) -> Draft {
        Draft { registers, ..Draft::default() }
    }

    pub(super) fn forget_shared(&mut self) {
        self.shared.clear();
    }
}

/// Appends instructions to a block. Most are made through the operators and methods of [`Expr`].
pub struct Builder {
    function: RefCell<Function>,
    floating: RefCell<FxHashMap<(Op, Type), Value>>,
    tables: RefCell<FxHashMap<Lanes, u32>>,
    /// By value, the bits that can be set.
    pub(super) possible_bits: RefCell<Vec<u64>>,
    pub(crate) draft: RefCell<Draft>,
    pub(crate) speculation: OnceCell<Speculation>,
    pc: Cell<u64>,
}

impl Builder {
    /// A builder for waves of so many lanes.
    pub fn new(lanes: usize) -> Builder {
        Builder {
            function: RefCell::new(Function { lanes, ..Function::default() }),
            floating: RefCell::default(),
            tables: RefCell::default(),
            possible_bits: RefCell::default(),
            draft: RefCell::default(),
            speculation: OnceCell::new(),
            pc: Cell::new(0),
        }
    }

    /// The instructions so far.
    pub fn function(&self) -> Ref<'_, Function> {
        self.function.borrow()
    }

    /// What has been built, as a function of one block that ends the program.
    pub fn finish(self) -> Function {
        let (Draft { body, registers, .. }, zero) = (self.draft.take(), self.u64(0).value);
        let mut sets = Vec::from_iter(registers);
        sets.sort_unstable();
        let link = (0, self.u32(0).value);
        let terminator =
            Terminator::Exit(Exit { stop: Stop::End, pc: zero, mode: zero, sets, link });
        self.into_function(vec![Block { params: Vec::new(), body, terminator, cold: false }])
    }

    pub(crate) fn into_function(self, blocks: Vec<Block>) -> Function {
        let mut function = Function { blocks, ..self.function.into_inner() };
        super::prune::prune(&mut function);
        function
    }

    /// The wave size.
    pub fn lanes(&self) -> usize {
        self.function().lanes
    }

    /// The integer type with a bit per lane.
    pub fn mask_type(&self) -> Type {
        self.function().mask_type()
    }

    /// Names the guest instruction that accesses and faults belong to from now on.
    pub fn set_pc(&self, pc: u64) {
        self.pc.set(pc);
    }

    pub(super) fn pc(&self) -> u64 {
        self.pc.get()
    }

    /// A handle on a value.
    pub fn expr(&self, value: Value) -> Expr<'_> {
        Expr { builder: self, value }
    }

    /// A uniform constant: the low bits of `bits`.
    pub fn constant(&self, ty: Type, bits: u64) -> Expr<'_> {
        self.float(Op::Const(bits & ty.ones()), ty, false)
    }

    /// A uniform dword.
    pub fn u32(&self, bits: u32) -> Expr<'_> {
        self.constant(Type::I32, bits.into())
    }

    /// A uniform 64-bit constant.
    pub fn u64(&self, bits: u64) -> Expr<'_> {
        self.constant(Type::I64, bits)
    }

    /// A uniform condition, which also serves as a full or empty mask.
    pub fn bool(&self, holds: bool) -> Expr<'_> {
        self.constant(Type::Bool, holds.into())
    }

    /// A constant that depends on the lane. Operations on such constants fold.
    pub fn table(&self, ty: Type, of_lane: impl Fn(usize) -> u32) -> Expr<'_> {
        assert!(ty != Type::I64, "a table holds dwords");
        let lanes = self.lanes();
        let table: Lanes = std::array::from_fn(|lane| of_lane(lane % lanes));
        if table.iter().all(|&bits| bits == table[0]) {
            return self.constant(ty, table[0].into());
        }
        let index = *self.tables.borrow_mut().entry(table).or_insert_with(|| {
            let tables = &mut self.function.borrow_mut().tables;
            tables.push(table);
            tables.len() as u32 - 1
        });
        self.float(Op::Table(index), ty, true)
    }

    /// Each lane's number.
    pub fn lane_id(&self) -> Expr<'_> {
        self.table(Type::I32, |lane| lane as u32)
    }

    /// What a register holds now, in all lanes.
    pub fn get(&self, reg: Reg) -> Expr<'_> {
        let written = self.draft.borrow().registers.get(&reg).copied();
        written.map_or_else(|| self.initial(reg), |value| self.expr(value))
    }

    /// What a register held on entry.
    pub(crate) fn initial(&self, reg: Reg) -> Expr<'_> {
        self.float(Op::Get(reg), reg.ty(), reg.is_vector())
    }

    /// Writes a register, in all lanes. A scalar register takes only a uniform value.
    pub fn set(&self, reg: Reg, value: Expr<'_>) {
        assert!(value.ty() == reg.ty(), "{reg:?} cannot hold {:?}", value.ty());
        assert!(reg.is_vector() || !value.is_varying(), "{reg:?} cannot hold a varying value");
        let mut draft = self.draft.borrow_mut();
        draft.registers.insert(reg, value.value);
        draft.writes.iter_mut().for_each(|writes| writes.push((reg, value.value)));
    }

    /// The mask in the scalar register `first` and, in a wave of 64, the next one.
    pub fn get_mask(&self, first: Reg) -> Expr<'_> {
        let low = self.get(first);
        if self.lanes() == 64 { low.pack(self.get(first.plus(1))) } else { low }.to_mask()
    }

    /// Writes a mask where [`Builder::get_mask`] finds it.
    pub fn set_mask(&self, first: Reg, mask: Expr<'_>) {
        let bits = mask.to_bits();
        if self.lanes() == 64 {
            self.set(first, bits.low());
            self.set(first.plus(1), bits.high());
        } else {
            self.set(first, bits);
        }
    }

    /// The active lanes.
    pub fn exec(&self) -> Expr<'_> {
        self.get_mask(Reg::EXEC)
    }

    /// Calls a helper for the lanes of `mask`.
    pub fn call(&self, helper: &'static Helper, mask: Expr<'_>, args: &[Expr<'_>]) -> Expr<'_> {
        let mut all = Args::from_slice(&[mask.value]);
        push_dwords(&mut all, args);
        let most = if matches!(helper.body, HelperBody::Lane(_)) {
            MAX_HELPER_ARGS
        } else {
            MAX_HELPER_INPUTS
        };
        assert!(all.len() <= 1 + most, "{} has too many arguments", helper.name);
        self.op(Op::Call(ByAddress(helper)), &all)
    }

    /// Multiplies the registers of A and B, and adds those of C. [`Expr::part`] gives D.
    pub fn product(&self, product: &'static Product, operands: [&[Expr<'_>]; 3]) -> Expr<'_> {
        assert_eq!(operands.map(|registers| registers.len() * self.lanes()), product.dwords());
        let args: Args = operands.into_iter().flatten().map(|register| register.value).collect();
        self.op(Op::Product(ByAddress(product)), &args)
    }

    /// Reads `bytes` bytes for each lane of `mask`. [`Expr::part`] gives the data.
    pub fn load(&self, mask: Expr<'_>, address: Address<'_>, bytes: u8) -> Expr<'_> {
        assert!(matches!(bytes, 1 | 2 | 4 | 8 | 12 | 16));
        let (access, args) = self.access(mask, address, bytes, &[]);
        self.load_arguments(&address, bytes).unwrap_or_else(|| self.op(Op::Load(access), &args))
    }

    /// Reads up to 64 bytes at a uniform global address, whatever EXEC is.
    pub fn scalar_load(&self, address: Address<'_>, bytes: u8) -> Expr<'_> {
        assert!(bytes <= 64 && address.space == Space::Global && !address.index.is_varying());
        let (access, args) = self.access(self.bool(true), address, bytes, &[]);
        let load = || self.op(Op::Load(Access { scalar: true, ..access }), &args);
        self.load_arguments(&address, bytes).unwrap_or_else(load)
    }

    /// Writes the first `bytes` bytes of `data` for each lane of `mask`.
    pub fn store(&self, mask: Expr<'_>, address: Address<'_>, bytes: u8, data: &[Expr<'_>]) {
        let (access, args) = self.access(mask, address, bytes, data);
        assert!(matches!(bytes, 1 | 2 | 4 | 8 | 12 | 16) && args.len() == 4 + access.dwords());
        self.op(Op::Store(access), &args);
    }

    /// Updates memory with one or two operands of the same type, and gives the old contents.
    pub fn atomic(
        &self,
        mask: Expr<'_>,
        address: Address<'_>,
        atomic: Atomic,
        operands: &[Expr<'_>],
    ) -> Expr<'_> {
        let (access, args) =
            self.access(mask, address, operands[0].ty().bits() as u8 / 8, operands);
        self.op(Op::Atomic(access, atomic), &args)
    }

    /// Orders earlier memory accesses before later ones, as other cores see them.
    pub fn fence(&self) {
        self.op(Op::Fence, &[]);
    }

    /// Stops the wave if a uniform condition holds.
    pub fn fault_if(&self, condition: Expr<'_>, cause: Cause) {
        assert!(condition.ty() == Type::Bool && !condition.is_varying());
        if (!condition).likely().constant() == Some(1) {
            return;
        }
        let index = {
            let faults = &mut self.function.borrow_mut().faults;
            faults.push((self.pc.get(), cause));
            faults.len() - 1
        };
        self.op(Op::FaultIf(index as u32), &[condition.value]);
    }

    /// Calls an observer if the uniform `condition` holds. [`Expr::part`] gives its `outputs`.
    pub fn hook(
        &self,
        condition: Expr<'_>,
        hook: impl Hook + 'static,
        scalars: &[Expr<'_>],
        vectors: &[Expr<'_>],
        outputs: usize,
    ) -> Expr<'_> {
        let uniform = [condition].into_iter().chain(scalars.iter().copied());
        let mut args: Args = uniform.clone().map(|it| it.value).collect();
        push_dwords(&mut args, vectors);
        assert!(condition.ty() == Type::Bool && !uniform.clone().any(Expr::is_varying));
        assert!(scalars.len() <= MAX_HOOK_SCALARS && outputs <= MAX_HELPER_OUTPUTS);
        assert!(args.len() <= 1 + scalars.len() + MAX_HELPER_INPUTS);
        let index = self.function().hooks.len() as u32;
        self.function.borrow_mut().hooks.push(Box::new(hook));
        let site = HookSite { index, scalars: scalars.len() as u8, outputs: outputs as u8 };
        self.op(Op::Hook(site), &args)
    }

    /// Adds a uniform 64-bit amount to one of the workgroup's [`Tallies`](super::Tallies).
    pub fn tally(&self, index: u16, amount: Expr<'_>) {
        assert!(amount.ty() == Type::I64 && !amount.is_varying());
        self.op(Op::Tally(index), &[amount.value]);
    }

    /// What that tally has come to.
    pub fn total(&self, index: u16) -> Expr<'_> {
        self.op(Op::Total(index), &[])
    }

    /// Appends an instruction that was made earlier, to a block that is being
    /// [rewritten](crate::region::GuestBlock::rewrite).
    pub fn keep(&self, value: Value) {
        let (mut draft, inst) = (self.draft.borrow_mut(), &self.function()[value]);
        draft.body.push(value);
        if !inst.op.has_effect() {
            draft.shared.insert(inst.clone(), value);
        }
    }

    fn access(
        &self,
        mask: Expr<'_>,
        Address { space, base, index, offset }: Address<'_>,
        bytes: u8,
        data: &[Expr<'_>],
    ) -> (Access, Args) {
        let is_64_bit = matches!(space, Space::Global | Space::Flat);
        assert!(is_64_bit || (base.is_none() && index.ty() == Type::I32));
        assert!(base.is_none_or(|base| base.ty() == Type::I64 && !base.is_varying()));
        let base = base.map_or(self.u64(0).value, |base| base.value);
        let mut args = Args::from_slice(&[mask.value, base]);
        push_dwords(&mut args, &[index.zero_extend()]);
        push_dwords(&mut args, data);
        (Access { space, bytes, scale: 0, offset, scalar: false, pc: self.pc.get() }, args)
    }

    /// Makes any instruction but a floating one or a parameter.
    pub fn op(&self, op: Op, args: &[Value]) -> Expr<'_> {
        let mut inst = self.describe(op, args);
        let simpler = self.simplify(&mut inst).or_else(|| self.expand(&inst));
        simpler.unwrap_or_else(|| self.append(inst))
    }

    /// Works out the kind of an instruction's result.
    pub(super) fn describe(&self, op: Op, args: &[Value]) -> Inst {
        let f = self.function();
        let any_varying = |args: &[Value]| args.iter().any(|&arg| f[arg].varying);
        let (ty, varying) = match op {
            Op::Alu(alu) => {
                let operands = &args[usize::from(alu == Alu::Select)..];
                let ty = f[operands[0]].ty;
                let is_shift = matches!(alu, Alu::Shl | Alu::Shr | Alu::Sar);
                let rest = if is_shift { Type::I32 } else { ty };
                assert!(
                    operands[1..].iter().all(|&arg| f[arg].ty == rest),
                    "{alu:?} on mixed types"
                );
                (alu.result_type(ty), any_varying(args))
            }
            Op::ToBits => (f.mask_type(), false),
            Op::ToMask => (Type::Bool, true),
            Op::Any | Op::OverBudget => (Type::Bool, false),
            Op::Permute => (Type::I32, f[args[1]].varying),
            Op::Call(ByAddress(helper)) => {
                let sees_lanes =
                    !matches!(helper.body, HelperBody::Lane(_) | HelperBody::Volatile(_));
                (helper.result, sees_lanes || any_varying(&args[1..]))
            }
            Op::Load(access) => {
                let shared = matches!(access.space, Space::Global | Space::Lds);
                (Type::I32, any_varying(args) || !f.is_ones(args[0]) || !shared)
            }
            Op::Part(_) => (Type::I32, any_varying(args)),
            Op::Atomic(access, _) => (if access.bytes == 8 { Type::I64 } else { Type::I32 }, true),
            Op::Store(_) | Op::Hook(_) | Op::Product(_) => (Type::I32, true),
            Op::Fence | Op::FaultIf(_) | Op::Sleep | Op::Count(_) | Op::Note(_) => {
                (Type::I32, false)
            }
            Op::Tally(_) | Op::Total(_) => (Type::I64, false),
            Op::Const(_) | Op::Table(_) | Op::Get(_) | Op::Argument(_) | Op::Param => {
                unreachable!("{op:?}")
            }
        };
        Inst { op, ty, varying, args: args.into() }
    }

    pub(super) fn append(&self, mut inst: Inst) -> Expr<'_> {
        self.localise(&mut inst);
        let mut draft = self.draft.borrow_mut();
        let Draft { body, shared, assumptions, .. } = &mut *draft;
        let mut push = |inst: Inst| {
            let value = self.define(inst);
            body.push(value);
            assumptions.iter_mut().for_each(|it| it.note(&self.function(), value));
            value
        };
        self.expr(if inst.op.has_effect() && !matches!(inst.op, Op::Note(_)) {
            push(inst)
        } else {
            *shared.entry(inst).or_insert_with_key(|inst| push(inst.clone()))
        })
    }

    /// Makes a block parameter.
    pub(crate) fn param(&self, ty: Type, varying: bool) -> Expr<'_> {
        self.expr(self.define(Inst { op: Op::Param, ty, varying, args: Args::new() }))
    }

    pub(super) fn float(&self, op: Op, ty: Type, varying: bool) -> Expr<'_> {
        let define = || self.define(Inst { op, ty, varying, args: Args::new() });
        self.expr(*self.floating.borrow_mut().entry((op, ty)).or_insert_with(define))
    }

    fn define(&self, inst: Inst) -> Value {
        let bits = super::possible::bits(&self.function(), &inst, &self.possible_bits.borrow());
        self.possible_bits.borrow_mut().push(bits);
        let insts = &mut self.function.borrow_mut().insts;
        insts.push(inst);
        Value(insts.len() as u32 - 1)
    }
}

fn push_dwords(args: &mut Args, values: &[Expr<'_>]) {
    for value in values {
        match value.ty() {
            Type::Bool => args.push(value.select(value.builder.u32(1), 0).value),
            Type::I32 => args.push(value.value),
            Type::I64 => args.extend([value.low().value, value.high().value]),
        }
    }
}
