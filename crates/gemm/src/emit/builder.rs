//! A list of typed instructions, and the registers that they use.

use wavesmith_isa::{
    Builder, Field, Generation, Instruction, Operation, Register, RegisterFile, Role, Special,
    Target, Value,
};

use crate::index::Index;

/// A run of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Regs {
    pub file: RegisterFile,
    pub first: u32,
    pub count: u32,
}

impl Regs {
    pub const fn special(special: Special, count: u32) -> Self {
        Self { file: RegisterFile::Special(special), first: 0, count }
    }

    pub fn slice(self, start: u32, count: u32) -> Self {
        debug_assert!(start + count <= self.count, "{start}+{count} of {self:?}");
        Self { first: self.first + start, count, ..self }
    }

    pub fn at(self, index: u32) -> Self {
        self.slice(index, 1)
    }

    /// Those that hold `bytes` from byte `at` on.
    pub fn bytes(self, at: u32, bytes: u32) -> Self {
        self.slice(at / 4, bytes.div_ceil(4))
    }
}

/// An operand.
#[derive(Clone, Copy)]
pub enum Arg {
    Regs(Regs),
    Constant(u32),
}

impl From<Regs> for Arg {
    fn from(regs: Regs) -> Self {
        Self::Regs(regs)
    }
}

impl From<u32> for Arg {
    fn from(constant: u32) -> Self {
        Self::Constant(constant)
    }
}

impl Arg {
    fn value(self) -> Value {
        match self {
            Self::Regs(Regs { file, first, count }) => {
                Value::Register(Register::new(file, first as u16 % 256, count as u8))
            }
            Self::Constant(bits) if (-16..=64).contains(&(bits as i32)) => {
                Value::Integer(bits as i8)
            }
            Self::Constant(bits) => Value::Literal(bits),
        }
    }
}

/// A place in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub usize);

/// The model of an LDS instruction.
#[derive(Clone)]
pub struct LdsNote {
    /// `a`, `b` or `d`.
    pub matrix: &'static str,
    pub addresses: Index,
}

/// An instruction, with what only the generator knows of it.
#[derive(Clone)]
pub struct Statement {
    pub instruction: Instruction,
    pub destination: Option<Label>,
    pub lds: Option<LdsNote>,
    /// The LDS buffer that it reads or writes. Accesses to different ones need no order.
    pub buffer: Option<u32>,
}

#[derive(Clone)]
pub enum Line {
    Statement(Statement),
    Label(Label),
    Comment(String),
}

/// A stack of registers.
#[derive(Clone, Copy)]
pub struct Stack {
    top: u32,
    pub peak: u32,
    pub limit: u32,
}

impl Stack {
    fn push(&mut self, count: u32, alignment: u32) -> u32 {
        let first = self.top.next_multiple_of(alignment);
        self.top = first + count;
        self.peak = self.peak.max(self.top);
        first
    }

    pub fn free(&self) -> u32 {
        self.limit.saturating_sub(self.top)
    }
}

/// Code under construction. Registers last until the end of the [`scope`](Self::scope) that took
/// them. Once they have run out it only counts, so that the error can say how many are needed.
pub struct Code {
    pub target: Target,
    pub lines: Vec<Line>,
    pub labels: Vec<&'static str>,
    pub sgprs: Stack,
    pub vgprs: Stack,
}

/// `emit!(code, operation, destination, sources...)`
macro_rules! emit {
    ($code:expr, $name:expr, $result:expr $(, $source:expr)*) => {{
        let (result, sources) = ($result, [$($crate::emit::builder::Arg::from($source)),*]);
        $code.alu($name, Some(result), &sources);
        result
    }};
}

/// Like [`emit`], into a new SGPR.
macro_rules! scalar {
    ($code:expr, $name:expr $(, $source:expr)*) => {
        emit!($code, $name, $code.sgprs(1) $(, $source)*)
    };
}

/// Like [`emit`], into a new VGPR.
macro_rules! vector {
    ($code:expr, $name:expr $(, $source:expr)*) => {
        emit!($code, $name, $code.vgprs(1) $(, $source)*)
    };
}

pub(crate) use {emit, scalar, vector};

impl Code {
    pub fn new(target: Target, vgpr_limit: u32) -> Self {
        let stack = |limit| Stack { top: 0, peak: 0, limit };
        let (sgprs, vgprs) = (stack(target.addressable_sgprs()), stack(vgpr_limit));
        Self { target, lines: Vec::new(), labels: Vec::new(), sgprs, vgprs }
    }

    pub fn generation(&self) -> Generation {
        self.target.generation()
    }

    pub fn sgprs(&mut self, count: u32) -> Regs {
        let first = self.sgprs.push(count, count.next_power_of_two().min(4));
        Regs { file: RegisterFile::Sgpr, first, count }
    }

    pub fn vgprs(&mut self, count: u32) -> Regs {
        Regs { file: RegisterFile::Vgpr, first: self.vgprs.push(count, count.clamp(1, 2)), count }
    }

    pub fn vcc(&self) -> Regs {
        Regs::special(Special::Vcc, self.target.default_wave_size().mask_dwords().into())
    }

    /// The scalar offset of a memory instruction that has none.
    pub fn no_offset(&self) -> Arg {
        match self.generation() >= Generation::Gfx12 {
            true => Regs::special(Special::Null, 1).into(),
            false => 0.into(),
        }
    }

    pub fn scope<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let tops = (self.sgprs.top, self.vgprs.top);
        let result = body(self);
        (self.sgprs.top, self.vgprs.top) = tops;
        result
    }

    /// Returns the lines that `body` emits, for the caller to place.
    pub fn capture(&mut self, body: impl FnOnce(&mut Self)) -> Vec<Line> {
        let start = self.lines.len();
        body(self);
        self.lines.split_off(start)
    }

    pub fn comment(&mut self, text: impl Into<String>) {
        self.lines.push(Line::Comment(text.into()));
    }

    pub fn label(&mut self, name: &'static str) -> Label {
        self.labels.push(name);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.lines.push(Line::Label(label));
    }

    pub fn push(&mut self, instruction: Instruction) -> &mut Statement {
        let statement = Statement { instruction, destination: None, lds: None, buffer: None };
        self.lines.push(Line::Statement(statement));
        let Some(Line::Statement(statement)) = self.lines.last_mut() else { unreachable!() };
        statement
    }

    fn try_build(
        &self,
        name: &str,
        operands: &[(Role, Arg)],
        fields: &[(Field, u32)],
    ) -> Result<Instruction, wavesmith_isa::BuildError> {
        let is_exhausted = [self.sgprs, self.vgprs].iter().any(|stack| stack.peak > stack.limit);
        let (name, operands, fields) = match is_exhausted {
            true => ("s_nop", &[][..], &[][..]),
            false => (name, operands, fields),
        };
        let operation = Operation::from_name(name).unwrap_or_else(|| panic!("there is no {name}"));
        let mut builder = Builder::new(operation);
        let mut banks = 0;
        for &(role, arg) in operands {
            builder.operand(role, arg.value());
            // Only ALU instructions name the accumulators that lie beyond the first bank.
            if let Arg::Regs(Regs { file: RegisterFile::Vgpr, first: first @ 256.., .. }) = arg {
                let pair = [Role::Src0, Role::Src1, Role::Src2, Role::Vdst]
                    .iter()
                    .position(|&it| it == role);
                banks |= ((first / 256) as u8) << (2 * pair.expect("it is an ALU operand"));
            }
        }
        for &(field, value) in fields {
            builder.field(field, value.into());
        }
        Ok(builder.build(self.target, self.target.default_wave_size())?.with_vgpr_banks(banks))
    }

    /// Emits the operation that has this generation-independent name.
    pub fn build(
        &mut self,
        name: &str,
        operands: &[(Role, Arg)],
        fields: &[(Field, u32)],
    ) -> &mut Statement {
        let instruction = self.try_build(name, operands, fields);
        self.push(instruction.unwrap_or_else(|error| panic!("{error}")))
    }

    pub fn alu(&mut self, name: &str, result: Option<Regs>, sources: &[Arg]) {
        let is_vector = |regs: Regs| matches!(regs.file, RegisterFile::Vgpr | RegisterFile::Agpr);
        let result =
            result.map(|it| (if is_vector(it) { Role::Vdst } else { Role::Sdst }, it.into()));
        let sources = [Role::Src0, Role::Src1, Role::Src2].into_iter().zip(sources.iter().copied());
        let mut operands: Vec<_> = sources.chain(result).collect();
        // The long encodings of gfx9 have no room for a literal.
        let literal = operands.iter().position(|it| matches!(it.1.value(), Value::Literal(_)));
        self.scope(|code| {
            match (code.try_build(name, &operands, &[]), literal) {
                (Err(_), Some(at)) => {
                    operands[at].1 = scalar!(code, "s_mov_b32", operands[at].1).into();
                    code.build(name, &operands, &[])
                }
                (built, _) => code.push(built.unwrap_or_else(|error| panic!("{error}"))),
            };
        });
    }

    /// Sets SCC to a comparison such as `lt_u32`.
    pub fn compare(&mut self, how: &str, a: impl Into<Arg>, b: impl Into<Arg>) {
        self.alu(&format!("s_cmp_{how}"), None, &[a.into(), b.into()]);
    }

    fn branch(&mut self, name: &str, label: Label) {
        self.build(name, &[], &[]).destination = Some(label);
    }

    pub fn jump(&mut self, label: Label) {
        self.branch("s_branch", label);
    }

    pub fn jump_if(&mut self, how: &str, a: impl Into<Arg>, b: impl Into<Arg>, label: Label) {
        self.compare(how, a, b);
        self.branch("s_cbranch_scc1", label);
    }

    /// Emits `body(false)` for when `flag` is zero, and `body(true)` for when it is not.
    pub fn either(&mut self, flag: Regs, name: &'static str, body: impl Fn(&mut Self, bool)) {
        let (otherwise, end) = (self.label(name), self.label("join"));
        self.jump_if("lg_u32", flag, 0, otherwise);
        self.scope(|code| body(code, false));
        self.jump(end);
        self.place(otherwise);
        self.scope(|code| body(code, true));
        self.place(end);
    }

    /// Makes the workgroup's waves meet, with their LDS accesses complete.
    pub fn barrier(&mut self) {
        const WORKGROUP: u32 = u32::MAX;
        if self.generation() < Generation::Gfx12 {
            self.build("s_barrier", &[], &[]);
        } else {
            self.alu("s_barrier_signal", None, &[WORKGROUP.into()]);
            self.build("s_barrier_wait", &[], &[(Field::Simm16, WORKGROUP & 0xffff)]);
        }
    }

    /// Copies between VGPRs and accumulators, or a constant to either.
    pub fn copy(&mut self, to: Regs, from: impl Into<Arg>) {
        let from = from.into();
        for index in 0..to.count {
            let from = match from {
                Arg::Regs(regs) => regs.at(index).into(),
                constant => constant,
            };
            let name = match from {
                Arg::Regs(Regs { file: RegisterFile::Agpr, .. }) => "v_accvgpr_read_b32",
                _ if to.file == RegisterFile::Agpr => "v_accvgpr_write_b32",
                _ => "v_mov_b32",
            };
            self.alu(name, Some(to.at(index)), &[from]);
        }
    }
}
