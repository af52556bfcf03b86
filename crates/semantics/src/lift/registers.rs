//! Reads and writes the dwords of operands, without modifiers.

use wavesmith_isa::{Encoding, Operand, Register, RegisterFile, Role, Special};

use super::Lifter;
use super::bits::pack_dwords;
use crate::ir::{Expr, Type};
use crate::{Cause, Reg, aperture};

/// Where gfx1250 finds scratch among flat addresses. A lane's number goes in bits 52 to 56.
pub const FLAT_SCRATCH_BASE: u64 = 1 << 58;

impl<'a> Lifter<'a> {
    /// One dword of an operand in all lanes, active or not. An absent operand is zero.
    pub fn read_all_lanes(&self, role: Role, dword: usize) -> Expr<'a> {
        self.operand(role).map_or_else(|| self.constant(0), |it| self.read_operand(&it, dword))
    }

    /// One dword of an operand, for use within each active lane.
    pub fn read(&self, role: Role, dword: usize) -> Expr<'a> {
        self.in_active_lanes(self.read_all_lanes(role, dword))
    }

    /// Two dwords of an operand, as one value.
    pub fn read_pair(&self, role: Role, first: usize) -> Expr<'a> {
        self.read(role, first).pack(self.read(role, first + 1))
    }

    /// An operand of one or two dwords, as one value.
    pub fn read_whole(&self, role: Role) -> Expr<'a> {
        if self.dwords(role) == 2 { self.read_pair(role, 0) } else { self.read(role, 0) }
    }

    /// An operand with a bit per lane.
    pub fn read_mask(&self, role: Role) -> Expr<'a> {
        let is_wide = self.builder.mask_type() == Type::I64;
        self.uniform(if is_wide { self.read_pair(role, 0) } else { self.read(role, 0) }).to_mask()
    }

    /// How many dwords an operand has.
    pub fn dwords(&self, role: Role) -> usize {
        self.operand(role).map_or(0, |operand| operand.dwords.into())
    }

    pub fn in_active_lanes(&self, value: Expr<'a>) -> Expr<'a> {
        if value.is_varying() { value.within(self.exec()) } else { value }
    }

    pub fn read_operand(&self, operand: &Operand, dword: usize) -> Expr<'a> {
        let part = |bits: u64| self.constant((bits >> (dword.min(1) * 32)) as u32);
        let Some(register) = operand.register() else {
            return part(operand.constant_bits().unwrap_or_default());
        };
        let half = |address: u64| match usize::from(register.index) + dword {
            0 => self.constant(address as u32),
            _ => self.constant((address >> 32) as u32),
        };
        let flag = |holds: Expr<'a>| if dword == 0 { holds.as_flag() } else { self.constant(0) };
        match register.file {
            RegisterFile::Special(Special::Scc) => flag(self.scc()),
            RegisterFile::Special(Special::Vccz) => flag(!self.builder.get_mask(Reg::VCC).any()),
            RegisterFile::Special(Special::Execz) => flag(!self.exec().any()),
            RegisterFile::Special(Special::SharedBase) => half(aperture::LDS),
            RegisterFile::Special(Special::SharedLimit) => half(aperture::LDS | 0xffff_ffff),
            RegisterFile::Special(Special::PrivateBase) => half(aperture::SCRATCH),
            RegisterFile::Special(Special::PrivateLimit) => half(aperture::SCRATCH | 0xffff_ffff),
            RegisterFile::Special(Special::FlatScratchBase) => half(FLAT_SCRATCH_BASE),
            _ => match self.place(operand.role, register, dword) {
                Some(reg) => self.builder.get(reg),
                None => self.constant(0),
            },
        }
    }

    /// Writes a value of one or two dwords to an operand, from its dword `first` on. Vector
    /// registers change only in `lanes`.
    pub fn write_lanes(
        &self,
        role: Role,
        first: usize,
        value: Expr<'a>,
        lanes: impl Fn() -> Expr<'a>,
    ) {
        let Some(register) = self.operand(role).and_then(|operand| operand.register()) else {
            return self.unmodelled("a result that is no register");
        };
        let write = |dword: usize, value: Expr<'a>| match self.place(role, register, dword) {
            Some(reg) if reg.is_vector() => {
                self.set(reg, lanes().select(value, self.builder.get(reg)));
            }
            Some(reg) => self.set(reg, value),
            None => {}
        };
        if value.ty() == Type::I64 {
            write(first, value.low());
            write(first + 1, value.high());
        } else {
            write(first, value);
        }
    }

    /// Writes an operand in the lanes that the instruction writes.
    pub fn write(&self, role: Role, first: usize, value: Expr<'a>) {
        self.write_lanes(role, first, value, || self.written_lanes());
    }

    /// Writes elements of `width` bits densely to the destination.
    pub fn write_packed(&self, width: u32, elements: &[Expr<'a>]) {
        for (dword, value) in pack_dwords(width, elements).into_iter().enumerate() {
            self.write(Role::Vdst, dword, value);
        }
    }

    /// Writes a condition as a bit per lane, which is zero for lanes that are not written.
    pub fn write_mask(&self, role: Role, condition: Expr<'a>) {
        self.write(role, 0, (self.written_lanes() & condition).to_bits());
    }

    /// Sets EXEC, or its low half, to an integer.
    pub fn set_exec(&self, bits: Expr<'a>) {
        if bits.ty() == Type::I64 {
            self.set(Reg::EXEC, bits.low());
            self.set(Reg::EXEC.plus(1), bits.high());
        } else {
            self.set(Reg::EXEC, bits);
        }
    }

    /// The wave's register for one dword of an operand; none for `null`, or after a fault.
    pub fn place(&self, role: Role, register: Register, dword: usize) -> Option<Reg> {
        let index = usize::from(register.index) + dword;
        let (first, count) = match register.file {
            RegisterFile::Vgpr => return self.vector(self.indexed(role, index)),
            RegisterFile::Agpr => {
                return self.vector(usize::from(self.context.registers.first_accumulator) + index);
            }
            RegisterFile::Special(Special::Null) => return None,
            // VCC follows the numbered registers, here as in the encodings.
            RegisterFile::Sgpr => (Reg::sgpr(0), Reg::VCC.index() + 2),
            RegisterFile::Ttmp => (Reg::ttmp(0), 16),
            RegisterFile::Special(Special::Vcc) => (Reg::VCC, 2),
            RegisterFile::Special(Special::Exec) => (Reg::EXEC, 2),
            RegisterFile::Special(Special::FlatScratch) => (Reg::FLAT_SCRATCH, 2),
            RegisterFile::Special(Special::XnackMask) => (Reg::XNACK_MASK, 2),
            RegisterFile::Special(Special::M0) => (Reg::M0, 1),
            RegisterFile::Special(special) => {
                self.unmodelled(&format!("the operand {special:?}"));
                return None;
            }
        };
        if index >= count {
            self.unmodelled("a register tuple that runs past its file");
            return None;
        }
        Some(first.plus(index))
    }

    fn vector(&self, index: usize) -> Option<Reg> {
        let count = usize::from(self.context.registers.count);
        if index >= count {
            self.fail(Cause::MissingRegister { index, count });
            return None;
        }
        Some(Reg::vgpr(index))
    }

    /// A VGPR's number under `s_set_gpr_idx_on`.
    fn indexed(&self, role: Role, index: usize) -> usize {
        use Encoding::{Vop1, Vop2, Vop3, Vop3p, Vopc};
        if !self.mode.indexes_vgprs(self.context.target)
            || !matches!(self.instruction.encoding(), Vop1 | Vop2 | Vopc | Vop3 | Vop3p)
        {
            return index;
        }
        let enable = match role {
            Role::Src0 => 12,
            Role::Src1 => 13,
            Role::Src2 => 14,
            _ => 15,
        };
        let m0 = self.mode.pinned_m0().unwrap_or_default() as usize;
        if m0 >> enable & 1 == 0 {
            return index;
        }
        // Compilers index speculatively, so a register that the wave lacks is no fault here.
        Some((index + m0) % 256).filter(|&it| it < self.context.registers.count.into()).unwrap_or(0)
    }
}
