//! x86 instructions on virtual registers, in SSA form.

use iced_x86::Code;
use smallvec::SmallVec;

/// A kind of host register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A 32-bit value in one has its upper half zero.
    Gpr,
    Vector,
    /// An AVX-512 mask register. With AVX2, a mask is a vector of 0 and -1.
    Mask,
}

/// A virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VReg(pub u32);

impl VReg {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

// The general registers that are never allocated, by number.
pub const RAX: u8 = 0;
pub const RCX: u8 = 1;
pub const WAVE: u8 = 3;
pub const FRAME: u8 = 5;
pub const BUDGET: u8 = 15;

/// What a displacement counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Virtual(VReg),
    Register(u8),
    /// The constants, which precede the code.
    Pool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Virtual(VReg),
    Register(Class, u8),
    Memory(Base, i32),
    /// `base + index * scale + displacement`, on allocated registers.
    Indexed {
        base: u8,
        index: u8,
        scale: u8,
        displacement: i32,
    },
    Immediate(i64),
    /// The spill slot of a virtual register.
    Slot(VReg),
}

impl From<VReg> for Operand {
    fn from(reg: VReg) -> Self {
        Operand::Virtual(reg)
    }
}

impl From<i32> for Operand {
    fn from(immediate: i32) -> Self {
        Operand::Immediate(immediate.into())
    }
}

impl Operand {
    pub fn gpr(number: u8) -> Operand {
        Operand::Register(Class::Gpr, number)
    }

    pub fn frame(displacement: i32) -> Operand {
        Operand::Memory(Base::Register(FRAME), displacement)
    }

    pub fn wave(dword: usize) -> Operand {
        Operand::Memory(Base::Register(WAVE), 4 * dword as i32)
    }

    pub fn at(pointer: VReg, displacement: i32) -> Operand {
        Operand::Memory(Base::Virtual(pointer), displacement)
    }

    /// The virtual register that it names or is addressed by.
    pub fn vreg(&mut self) -> Option<&mut VReg> {
        match self {
            Operand::Virtual(reg) | Operand::Memory(Base::Virtual(reg), _) => Some(reg),
            _ => None,
        }
    }
}

/// A condition on the flags. Each is next to its inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cond {
    Equal,
    NotEqual,
    Below,
    AboveOrEqual,
    BelowOrEqual,
    Above,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
}

/// Each condition, with its jump, move and set instructions.
const CONDITIONS: [(Cond, Code, Code, Code); 10] = {
    use Code::*;
    [
        (Cond::Equal, Je_rel32_64, Cmove_r64_rm64, Sete_rm8),
        (Cond::NotEqual, Jne_rel32_64, Cmovne_r64_rm64, Setne_rm8),
        (Cond::Below, Jb_rel32_64, Cmovb_r64_rm64, Setb_rm8),
        (Cond::AboveOrEqual, Jae_rel32_64, Cmovae_r64_rm64, Setae_rm8),
        (Cond::BelowOrEqual, Jbe_rel32_64, Cmovbe_r64_rm64, Setbe_rm8),
        (Cond::Above, Ja_rel32_64, Cmova_r64_rm64, Seta_rm8),
        (Cond::Less, Jl_rel32_64, Cmovl_r64_rm64, Setl_rm8),
        (Cond::GreaterOrEqual, Jge_rel32_64, Cmovge_r64_rm64, Setge_rm8),
        (Cond::LessOrEqual, Jle_rel32_64, Cmovle_r64_rm64, Setle_rm8),
        (Cond::Greater, Jg_rel32_64, Cmovg_r64_rm64, Setg_rm8),
    ]
};

impl Cond {
    pub fn inverse(self) -> Cond {
        CONDITIONS[self as usize ^ 1].0
    }

    pub fn jump(self) -> Code {
        CONDITIONS[self as usize].1
    }

    pub fn conditional_move(self) -> Code {
        CONDITIONS[self as usize].2
    }

    pub fn set(self) -> Code {
        CONDITIONS[self as usize].3
    }
}

/// Turns a guest address into a host pointer, or into the sink.
#[derive(Clone, Copy, Debug)]
pub struct Guard {
    /// Whether "not equal" in the flags says that the lanes are not in the expected pattern.
    pub tests_flags: bool,
    /// The displacement of the span in the frame.
    pub span: i32,
    /// Whether the address is an offset into the span already.
    pub is_offset: bool,
    /// How many bytes must lie in the span.
    pub extent: i32,
    /// With an operand, lane 0's `low`: the least and the greatest amount that other lanes add to
    /// it, none of which may wrap.
    pub spread: (i32, i32),
    /// For scratch, the logarithm of the wave size, by which an aligned offset is shifted.
    pub interleave: u8,
}

/// What a loop over a strip's active lanes does at each one's offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transfer {
    Store,
    Add,
}

/// What generated code asks of Rust: which site, and from which lane on its mask counts.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub site: u32,
    pub first_lane: u8,
    /// For the access of a ring, which generated code first tries to serve itself.
    pub ring: Option<Ring>,
}

/// An access of a dword of LDS.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    pub is_store: bool,
    pub offset: i32,
}

impl Request {
    pub fn encode(self) -> u32 {
        self.site << 8 | u32::from(self.first_lane)
    }

    pub fn decode(bits: u32) -> Request {
        Request { site: bits >> 8, first_lane: bits as u8, ring: None }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// One instruction: the result, if any, and then the operands.
    X86(Code),
    /// `(a, b, c)`, with its 132, 213 and 231 forms. The allocator picks the one that overwrites
    /// a dying operand. None swaps the factors, so all give the same NaN.
    Fma([Code; 3]),
    /// Tied to the address.
    Guard(Guard),
    /// Tied to a host pointer, which becomes the sink if the condition holds.
    Check(Cond),
    /// `(pointer, mask)`: unless the mask is empty, fills each quarter of a vector with the 4, 8 or
    /// 16 bytes of that quarter's lanes from `first_lane` on, whose offsets are in the frame. Like
    /// the next two, it does nothing if the pointer is the sink.
    Collect { bytes: u8, first_lane: u8, displacement: i32 },
    /// `(pointer, vectors...)`: the inverse for all lanes, of 8 or 16 bytes each.
    Deposit { displacement: i32 },
    /// `(pointer, mask)`: moves each active lane's bytes from the staging area to its offset, which
    /// is in the frame. The result is a temporary.
    EachLane { transfer: Transfer, bytes: u8, displacement: i32 },
    /// `(pointer)`, or with a request `(pointer, mask, base, dwords...)`: if the pointer is the
    /// sink, makes the request, and replaces the tied value by this place in the frame.
    OnMiss { request: Option<Request>, replacement: i32 },
    /// Says that no later instruction asks whether some guard has failed.
    Settle,
    /// Makes a request whose operands are in the frame, if the condition holds.
    Outcall(Request, Option<Cond>),
    /// Calls a function with the addresses of its operands, and then `last`. No register survives.
    Call { function: usize, last: usize },
    /// Says that host faults from here on are this site's.
    Mark(u32),
    /// Copies its operand, from wherever it is.
    Move(Class),
    /// Stores a register that has just been defined, if it turns out to need a slot.
    Spill(VReg),
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub kind: Kind,
    pub result: Option<Operand>,
    /// What the result must hold beforehand.
    pub tied: Option<VReg>,
    pub operands: SmallVec<[Operand; 3]>,
    /// An AVX-512 write mask. Lanes outside it are zeroed in a register, and kept in memory.
    pub mask: Option<Operand>,
}

impl Inst {
    pub fn new(kind: Kind, operands: &[Operand]) -> Inst {
        Inst { kind, result: None, tied: None, operands: operands.into(), mask: None }
    }

    pub fn uses_mut(&mut self) -> impl Iterator<Item = &mut VReg> {
        self.operands
            .iter_mut()
            .chain(&mut self.mask)
            .filter_map(Operand::vreg)
            .chain(&mut self.tied)
    }

    pub fn def(&self) -> Option<VReg> {
        self.result.and_then(|mut result| result.vreg().copied())
    }
}

#[derive(Clone, Debug)]
pub enum Terminator {
    Jump(usize, Vec<VReg>),
    /// On the flags that the block's last instruction set.
    Branch(Cond, [usize; 2]),
    /// With this in `eax`.
    Return(u32),
}

impl Terminator {
    pub fn successors(&self) -> &[usize] {
        match self {
            Terminator::Jump(target, _) => std::slice::from_ref(target),
            Terminator::Branch(_, targets) => targets,
            Terminator::Return(_) => &[],
        }
    }
}

pub struct Block {
    pub params: Vec<VReg>,
    pub insts: Vec<Inst>,
    pub terminator: Terminator,
    pub cold: bool,
}

#[derive(Clone, Copy)]
pub struct VRegInfo {
    pub class: Class,
    /// For a value that no instruction defines, where it can always be found. A general register's
    /// home in memory has 32 bits.
    pub home: Option<Operand>,
}

#[derive(Default)]
pub struct Program {
    pub blocks: Vec<Block>,
    pub vregs: Vec<VRegInfo>,
    pub pool: Vec<u8>,
    /// The bytes below the frame register that hold arrays. Spill slots lie below those.
    pub reserved: i32,
}
