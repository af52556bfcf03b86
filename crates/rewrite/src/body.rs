//! Making instructions, with VGPRs named by their full numbers.

use wavesmith_isa::{Builder, Syntax, Value};
use wavesmith_isa::{Field, Instruction, Kind, Register, RegisterFile, Role, Special, Template};

use crate::program::{WAVE_SIZE, target};

pub const M0: Register = Register::special(Special::M0, 1);

/// Appends an instruction to a [`Body`]: `emit!(body, "ds_load_b32", to, from; Offset = 4)`.
macro_rules! emit {
    ($body:expr, $name:expr $(, $operand:expr)* $(; $($field:ident = $value:expr),*)?) => {
        $body.emit(
            $name,
            &[$($crate::body::IntoValue::into_value($operand)),*],
            &[$($((wavesmith_isa::Field::$field, $value)),*)?],
        )
    };
}
pub(crate) use emit;

/// What can be an operand.
pub trait IntoValue {
    fn into_value(self) -> Value;
}

impl IntoValue for Value {
    fn into_value(self) -> Value {
        self
    }
}

impl IntoValue for Register {
    fn into_value(self) -> Value {
        Value::Register(self)
    }
}

impl IntoValue for i32 {
    fn into_value(self) -> Value {
        match self {
            -16..=64 => Value::Integer(self as i8),
            _ => Value::Literal(self as u32),
        }
    }
}

/// Runs of registers.
pub trait Registers {
    /// The `index`th run of `dwords` registers within it.
    fn part(self, index: u8, dwords: u8) -> Self;
    fn overlaps(self, other: Self) -> bool;
}

impl Registers for Register {
    fn part(self, index: u8, dwords: u8) -> Self {
        Self::new(self.file, self.index + u16::from(index * dwords), dwords)
    }

    fn overlaps(self, other: Self) -> bool {
        self.file == other.file
            && self.index < other.index + u16::from(other.dwords)
            && other.index < self.index + u16::from(self.dwords)
    }
}

/// A constant is the same in every part.
impl Registers for Value {
    fn part(self, index: u8, dwords: u8) -> Self {
        match self {
            Self::Register(register) => Self::Register(register.part(index, dwords)),
            constant => constant,
        }
    }

    fn overlaps(self, other: Self) -> bool {
        matches!((self, other), (Self::Register(a), Self::Register(b)) if a.overlaps(b))
    }
}

/// Where `s_set_vgpr_msb` keeps an operand's bank. Scales are always in the first.
fn bank_shift(role: Role) -> Option<u8> {
    match role {
        Role::Src0 | Role::Vaddr => Some(0),
        Role::Src1 | Role::Data0 => Some(2),
        Role::Src2 | Role::Data1 => Some(4),
        Role::Vdst => Some(6),
        _ => None,
    }
}

/// The operands that a form shows in assembly.
fn roles(template: Template) -> impl Iterator<Item = Role> {
    template.slots().filter_map(|slot| match slot.kind {
        Kind::Operand(role) if slot.syntax != Syntax::Hidden => Some(role),
        _ => None,
    })
}

/// Straight-line code. It switches VGPR banks as its operands require, and back at its end.
#[derive(Default)]
pub struct Body {
    code: Vec<u8>,
    outer_banks: u8,
    banks: u8,
    /// The first instruction that could not be made. Patches need no checks of their own for that.
    error: Option<String>,
}

impl Body {
    /// Says which banks the code starts and ends in.
    pub fn set_outer_banks(&mut self, banks: u8) {
        (self.outer_banks, self.banks) = (banks, banks);
    }

    /// Appends the shortest form that takes these fields, and these operands in the usual order.
    pub fn emit(&mut self, mnemonic: &str, operands: &[Value], fields: &[(Field, i32)]) {
        match self.make(mnemonic, operands, fields) {
            Ok((instruction, banks)) => {
                self.switch_banks(banks);
                self.copy(&instruction);
            }
            Err(error) => _ = self.error.get_or_insert(error),
        }
    }

    /// The instruction, and the banks that it needs.
    fn make(
        &self,
        mnemonic: &str,
        operands: &[Value],
        fields: &[(Field, i32)],
    ) -> Result<(Instruction, u8), String> {
        let template = Template::named(target(), mnemonic)
            .find(|&template| roles(template).count() == operands.len())
            .ok_or_else(|| format!("there is no {mnemonic} with {} operands", operands.len()))?;
        let (mut builder, mut banks) = (Builder::new(template.operation()), self.banks);
        for (role, mut value) in roles(template).zip(operands.iter().copied()) {
            if let (Value::Register(register), Some(shift)) = (&mut value, bank_shift(role))
                && register.file == RegisterFile::Vgpr
            {
                let bank = register.index / 256 % 4;
                banks = banks & !(3 << shift) | (bank as u8) << shift;
                register.index -= 256 * bank;
            }
            builder.operand(role, value);
        }
        for &(field, value) in fields {
            builder.field(field, value.into());
        }
        Ok((builder.build(target(), WAVE_SIZE).map_err(|error| error.to_string())?, banks))
    }

    fn switch_banks(&mut self, banks: u8) {
        let old = std::mem::replace(&mut self.banks, banks);
        if old != banks {
            emit!(self, "s_set_vgpr_msb"; Simm16 = i32::from(old) << 8 | i32::from(banks));
        }
    }

    /// Appends an instruction as it is, in whichever banks are selected.
    pub fn copy(&mut self, instruction: &Instruction) {
        instruction.encode(&mut self.code);
    }

    /// Lets `count` slots of the vector ALU pass.
    pub fn idle(&mut self, count: u8) {
        (0..count).for_each(|_| emit!(self, "v_nop"));
    }

    /// Waits for vector results, and for memory instructions to read their registers. Under expert
    /// scheduling, the hardware does not.
    pub fn wait_for_vgprs(&mut self) {
        emit!(self, "s_wait_alu"; Simm16 = 0x0f83);
    }

    /// Waits until no earlier instruction can write an SGPR, or read one again on a replay.
    pub fn wait_for_sgprs(&mut self) {
        emit!(self, "s_wait_kmcnt"; Simm16 = 0);
        emit!(self, "s_wait_xcnt"; Simm16 = 0);
    }

    pub fn len(&self) -> usize {
        self.code.len()
    }

    pub fn finish(mut self) -> Result<Vec<u8>, String> {
        self.switch_banks(self.outer_banks);
        self.error.map_or(Ok(self.code), Err)
    }
}
