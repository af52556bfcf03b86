//! Where jumps lead, the computed ones too.

use wavesmith_analysis::Control;
use wavesmith_isa::{Instruction, Register, RegisterFile, Role, Value};

use super::decode::decode;
use super::skim::Outline;

/// Where the calling convention keeps the return address.
const RETURN_ADDRESS: Register = Register::new(RegisterFile::Sgpr, 30, 2);

/// The most instructions from reading the program counter to the jump.
const LONGEST_COMPUTATION: usize = 8;

/// Where a jump, a branch or a call leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Address(u64),
    /// To the caller, if this is a device function.
    Return,
    /// To the start of some function.
    Callee,
    Unknown,
}

impl Goal {
    /// What the transfer at the start of `code` shows by itself.
    pub fn of(address: u64, code: &[u8]) -> Self {
        let Some(instruction) = decode(code) else { return Self::Unknown };
        if let Some(distance) = instruction.branch_offset() {
            return Self::Address(address.wrapping_add_signed(distance));
        }
        let next = address + instruction.size() as u64;
        match (instruction.mnemonic(), instruction.operand(Role::Src0).map(|it| it.value)) {
            ("s_swap_pc_i64", _) => Self::Callee,
            ("s_set_pc_i64", Some(Value::Register(RETURN_ADDRESS))) => Self::Return,
            ("s_add_pc_i64", Some(Value::Literal(distance))) => {
                Self::Address(next.wrapping_add_signed((distance as i32).into()))
            }
            ("s_add_pc_i64", Some(Value::Literal64(distance))) => {
                Self::Address(next.wrapping_add(distance))
            }
            _ => Self::Unknown,
        }
    }
}

/// The SGPRs whose values are known.
#[derive(Default)]
struct Constants {
    values: Vec<(u16, u32)>,
    carry: Option<bool>,
}

impl Constants {
    fn read(&self, instruction: &Instruction, role: Role) -> Option<u64> {
        let operand = instruction.operand(role)?;
        let Some(register) = operand.register() else {
            return Some(operand.constant_bits()? & u64::MAX >> (64 - 32 * operand.dwords.min(2)));
        };
        let mut indices = (register.index..register.index + u16::from(register.dwords)).rev();
        indices.try_fold(0, |high, index| {
            let &(_, low) = self.values.iter().rfind(|(known, _)| *known == index)?;
            (register.file == RegisterFile::Sgpr).then_some(high << 32 | u64::from(low))
        })
    }

    /// Fails on anything but arithmetic on known values.
    fn step(&mut self, instruction: &Instruction, next: u64) -> Option<()> {
        let [a, b] = [Role::Src0, Role::Src1].map(|role| self.read(instruction, role));
        let name = instruction.mnemonic();
        let result = match name {
            "s_get_pc_i64" => next,
            "s_add_nc_u64" | "s_add_co_u32" | "s_add_co_i32" => a?.wrapping_add(b?),
            "s_sub_nc_u64" => a?.wrapping_sub(b?),
            "s_add_co_ci_u32" => a? + b? + u64::from(self.carry?),
            "s_delay_alu" | "s_wait_alu" | "s_nop" => return Some(()),
            _ => return None,
        };
        self.carry = (name == "s_add_co_u32").then_some(result >> 32 != 0);
        let register = instruction.operand(Role::Sdst)?.register()?;
        (register.file == RegisterFile::Sgpr).then_some(())?;
        let dword = |at: u8| (register.index + u16::from(at), (result >> (32 * at)) as u32);
        self.values.extend((0..register.dwords).map(dword));
        Some(())
    }
}

/// Follows the `s_get_pc_i64` at `offset` to a jump. Gives that jump's offset and destination.
pub fn follow_pc(
    address: u64,
    code: &[u8],
    mut offset: usize,
    outline: &mut Outline,
) -> Option<(usize, u64)> {
    let mut constants = Constants::default();
    let mut steps = Vec::new();
    while steps.len() < LONGEST_COMPUTATION {
        let instruction = decode(&code[offset..])?;
        steps.push(offset as u32);
        if Control::of(&instruction) != Control::Next {
            let is_absolute = matches!(instruction.mnemonic(), "s_set_pc_i64" | "s_swap_pc_i64");
            let destination = constants.read(&instruction, Role::Src0).filter(|_| is_absolute)?;
            outline.address_arithmetic.extend(steps);
            return Some((offset, destination));
        }
        offset += instruction.size();
        constants.step(&instruction, address + offset as u64)?;
    }
    None
}
