//! The wave IR: a small typed language in SSA form that describes one whole wave.
//!
//! A value is *uniform* (one for the wave) or *varying* (one per lane). A varying [`Type::Bool`]
//! is a mask. An operation is varying if any argument is, so vector instructions on uniform data
//! become scalar by themselves. Floats are bit patterns in the integer types.
//!
//! Nothing here is predicated but memory: writing a VGPR under EXEC is a [`Alu::Select`].

mod addressing;
mod affine;
mod alu;
mod assume;
mod builder;
mod choices;
mod display;
mod expand;
mod expr;
mod hook;
mod lookup;
mod memory;
mod possible;
mod prune;
mod simplify;
mod wide;

use std::ops::Index;

pub(crate) use affine::{Affine, normalised};
pub use alu::{Alu, Apply, FloatCond, IntCond, Rounding};
pub(crate) use assume::Speculation;
pub use assume::{Argument, FIRST_ARGUMENT, MAX_ARGUMENTS};
pub(crate) use builder::Draft;
pub use builder::{Address, Builder};
pub use expr::{Expr, Operand};
pub use hook::{Attachments, Hook, HookCall, HookSite, MAX_HOOK_SCALARS, Tallies};
pub use memory::{Access, Atomic, AtomicFn, Space};
use smallvec::SmallVec;
use wavesmith_isa::Operation;
use wavesmith_matrix::Product;

use crate::{Cause, Reg};

/// The most lanes in a wave.
pub const MAX_LANES: usize = 64;

/// A dword for each lane.
pub type Lanes = [u32; MAX_LANES];

/// What a value holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// 0 or 1.
    Bool,
    /// 32 bits.
    I32,
    /// 64 bits.
    I64,
}

impl Type {
    /// The width in bits.
    pub const fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::I32 => 32,
            Type::I64 => 64,
        }
    }

    /// The value with every bit set.
    pub const fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }
}

/// Names an instruction and its result.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);

impl Value {
    /// The place in [`Function::insts`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The most dwords that a [`HelperBody::Lane`] takes.
pub const MAX_HELPER_ARGS: usize = 8;

/// The most dwords that any [`Helper`] takes.
pub const MAX_HELPER_INPUTS: usize = 72;

/// The most registers that a [`Helper`] gives.
pub const MAX_HELPER_OUTPUTS: usize = 32;

/// A plain Rust function, for an operation too rare or intricate to spell out in the IR.
#[derive(Debug)]
pub struct Helper {
    /// Its name in IR listings.
    pub name: &'static str,
    /// The type of its result: `I32` or `I64`.
    pub result: Type,
    /// What it does.
    pub body: HelperBody,
}

/// A helper's code. Arguments arrive as dwords; a 64-bit one takes two, low half first.
#[derive(Clone, Copy, Debug)]
pub enum HelperBody {
    /// A pure function of one lane's arguments.
    Lane(fn(&[u32; MAX_HELPER_ARGS]) -> u64),
    /// A pure function that sees all lanes: arguments, active lanes, and a zeroed result per lane.
    Wave(fn(&[Lanes], u64, &mut [u64])),
    /// A pure function from whole registers to whole registers, such as a texel's conversion. It
    /// ignores the mask, and [`Op::Part`] gives its outputs.
    Registers {
        /// How many registers it gives.
        outputs: usize,
        /// Takes the arguments, and must write every lane of the outputs.
        body: fn(&[Lanes], &mut [Lanes]),
    },
    /// Like `Registers`, but for the lanes of the mask, and it reads global memory. Its first
    /// argument is the address of its instruction.
    Reader {
        /// How many registers it gives.
        outputs: usize,
        /// Takes the arguments and the mask.
        body: fn(&[Lanes], u64, &mut [Lanes], &mut ReadLane<'_>),
    },
    /// A uniform value that changes by itself, such as a clock.
    Volatile(fn() -> u64),
}

/// Reads bytes at an address for a lane. If it cannot, the wave faults once the helper is done.
pub type ReadLane<'a> = dyn FnMut(usize, u64, &mut [u8]) + 'a;

/// A `'static` item that is compared and hashed by its address.
#[derive(Debug)]
pub struct ByAddress<T: 'static>(pub &'static T);

impl<T> Clone for ByAddress<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for ByAddress<T> {}

impl<T> PartialEq for ByAddress<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for ByAddress<T> {}

impl<T> std::hash::Hash for ByAddress<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A uniform constant.
    Const(u64),
    /// A varying constant: an index into [`Function::tables`].
    Table(u32),
    /// What a register held when the function was entered.
    Get(Reg),
    /// A dword of the kernel's arguments, or of their address. See [`FIRST_ARGUMENT`].
    Argument(u16),
    /// A parameter of its block.
    Param,
    /// A pure operation within each lane.
    Alu(Alu),
    /// `(mask)`: an integer with a bit per lane.
    ToBits,
    /// `(bits)`: the inverse of `ToBits`.
    ToMask,
    /// `(mask)`: whether any lane is set.
    Any,
    /// `(value, lane)`: for each lane, the dword that `lane`, modulo the wave size, holds. The
    /// result is uniform if `lane` is.
    Permute,
    /// `(mask, dwords...)`. Results outside the mask are unspecified.
    Call(ByAddress<Helper>),
    /// `(registers of A, of B, of C)`: a matrix product, whose registers `Part` picks from.
    Product(ByAddress<Product>),
    /// `(mask, base, low, high)`: reads memory, for `Part` to pick from. See [`Access`].
    Load(Access),
    /// `(load)`: one dword of a load, zero-extended, or one output of a call. Lanes outside its mask are unspecified.
    Part(u8),
    /// `(mask, base, low, high, dwords...)`. Where lanes collide, the highest wins.
    Store(Access),
    /// `(mask, base, low, high, dwords of up to two operands...)`: updates memory, lane after
    /// lane, and gives what each found there.
    Atomic(Access, Atomic),
    /// Orders this wave's earlier memory accesses before its later ones, for all observers.
    Fence,
    /// `(condition)`: stops the wave if the uniform condition holds. Indexes [`Function::faults`].
    FaultIf(u32),
    /// `(condition, uniform values..., dwords...)`: calls an observer if the uniform condition
    /// holds. [`Op::Part`] gives its outputs, which are unspecified if it does not.
    Hook(HookSite),
    /// `(amount)`: adds 64 uniform bits to one of the workgroup's [`Tallies`].
    Tally(u16),
    /// What that tally has come to.
    Total(u16),
    /// Charges so many guest instructions to the wave's budget.
    Count(u32),
    /// Records that an approximate operation has run. A block has one for each such operation.
    Note(Operation),
    /// Charges the wave for waiting, so that it soon lets others run.
    Sleep,
    /// Whether the wave has used up its budget.
    OverBudget,
}

impl Op {
    /// Whether the instruction must run, in its place, even if its result is unused.
    pub fn has_effect(self) -> bool {
        match self {
            Op::Load(_) | Op::Store(_) | Op::Atomic(..) => true,
            Op::Fence | Op::FaultIf(_) | Op::Hook(_) => true,
            Op::Count(_) | Op::Sleep | Op::Note(_) => true,
            Op::Tally(_) | Op::Total(_) => true,
            Op::Call(helper) => {
                matches!(helper.0.body, HelperBody::Volatile(_) | HelperBody::Reader { .. })
            }
            _ => false,
        }
    }

    /// How many dwords [`Op::Part`] can pick from, if it applies.
    pub fn parts(self) -> Option<usize> {
        match self {
            Op::Load(access) => Some(access.dwords()),
            Op::Hook(site) => Some(site.outputs.into()),
            Op::Call(ByAddress(Helper {
                body: HelperBody::Registers { outputs, .. } | HelperBody::Reader { outputs, .. },
                ..
            })) => Some(*outputs),
            _ => None,
        }
    }

    /// Whether the value is the same throughout the function, and so belongs to no block.
    pub fn is_floating(self) -> bool {
        matches!(self, Op::Const(_) | Op::Table(_) | Op::Get(_) | Op::Argument(_))
    }
}

/// An instruction's arguments.
pub type Args = SmallVec<[Value; 4]>;

/// An operation with its arguments and the kind of its result.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Inst {
    /// The operation.
    pub op: Op,
    /// The type of the result, if there is one.
    pub ty: Type,
    /// Whether lanes may differ.
    pub varying: bool,
    /// The arguments.
    pub args: Args,
}

/// Why a wave leaves translated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It goes on elsewhere.
    Jump,
    /// It waits for the other waves of its workgroup.
    Barrier,
    /// It lets others run first.
    Yield,
    /// It interrupts the host with the contents of M0.
    Interrupt,
    /// It has a [`Request`](crate::Request) for the engine.
    Request,
    /// Its program has ended.
    End,
}

/// The way out of a function.
#[derive(Clone)]
pub struct Exit {
    /// Why.
    pub stop: Stop,
    /// The uniform address at which to go on.
    pub pc: Value,
    /// The uniform [`Mode`](crate::Mode) in which to go on.
    pub mode: Value,
    /// The registers to write, all at once. Dead and unchanged ones are left out.
    pub sets: Vec<(Reg, Value)>,
    /// Two terms whose sum is the [link](crate::region::Links) to what follows, or zero.
    pub link: (u32, Value),
}

/// How a block ends. Blocks are named by their place in [`Function::blocks`].
#[derive(Clone)]
pub enum Terminator {
    /// Goes to a block, with a value for each of its parameters.
    Jump(usize, Vec<Value>),
    /// Goes to the first block if the uniform condition holds, else to the second. Both have no
    /// other predecessor and no parameters.
    Branch(Value, [usize; 2]),
    /// Leaves the function.
    Exit(Exit),
}

impl Terminator {
    /// The blocks that may follow.
    pub fn successors(&self) -> &[usize] {
        match self {
            Terminator::Jump(target, _) => std::slice::from_ref(target),
            Terminator::Branch(_, targets) => targets,
            Terminator::Exit(_) => &[],
        }
    }

    /// The values that it uses.
    pub fn uses(&self) -> Vec<Value> {
        match self {
            Terminator::Jump(_, args) => args.clone(),
            Terminator::Branch(condition, _) => vec![*condition],
            Terminator::Exit(exit) => exit
                .sets
                .iter()
                .map(|&(_, value)| value)
                .chain([exit.pc, exit.mode, exit.link.1])
                .collect(),
        }
    }
}

/// Straight-line code.
#[derive(Clone)]
pub struct Block {
    /// The values that predecessors pass.
    pub params: Vec<Value>,
    /// The instructions, in order.
    pub body: Vec<Value>,
    /// What follows them.
    pub terminator: Terminator,
    /// Whether the block hardly ever runs.
    pub cold: bool,
}

/// A control-flow graph with one entry.
#[derive(Default)]
pub struct Function {
    /// The wave size.
    pub lanes: usize,
    /// Whether it is for one way of launching a kernel.
    pub is_specialised: bool,
    /// If so, the size of LDS; else zero.
    pub lds_bytes: u32,
    /// Every instruction, dead ones included; [`Value`] indexes them.
    pub insts: Vec<Inst>,
    /// The blocks, entry first. Only a loop's back edge leads to an earlier one.
    pub blocks: Vec<Block>,
    /// The floating values in use.
    pub floating: Vec<Value>,
    /// Varying constants.
    pub tables: Vec<Lanes>,
    /// The address and cause of each fault that the code can raise by itself.
    pub faults: Vec<(u64, Cause)>,
    /// The observers' code.
    pub hooks: Vec<Box<dyn Hook>>,
}

impl Function {
    /// The bits of a uniform constant.
    pub fn constant(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    /// Whether a value is the constant with every bit set.
    pub fn is_ones(&self, value: Value) -> bool {
        self.constant(value) == Some(self[value].ty.ones())
    }

    /// The arguments of `value`, if `op` defines it.
    pub fn matches<const N: usize>(&self, value: Value, op: Op) -> Option<[Value; N]> {
        let inst = &self[value];
        (inst.op == op).then(|| inst.args[..].try_into().ok())?
    }

    /// `x`, if `value` is `!x`.
    pub fn inverse_of(&self, value: Value) -> Option<Value> {
        let [x, ones] = self.matches(value, Op::Alu(Alu::Xor))?;
        self.is_ones(ones).then_some(x)
    }

    /// How many guest instructions its blocks stand for.
    pub fn guest_instructions(&self) -> u64 {
        let count = |&value: &Value| if let Op::Count(count) = self[value].op { count } else { 0 };
        self.blocks.iter().flat_map(|block| &block.body).map(count).map(u64::from).sum()
    }

    /// The integer type with a bit per lane.
    pub fn mask_type(&self) -> Type {
        if self.lanes == 64 { Type::I64 } else { Type::I32 }
    }
}

impl Index<Value> for Function {
    type Output = Inst;

    fn index(&self, value: Value) -> &Inst {
        &self.insts[value.index()]
    }
}
