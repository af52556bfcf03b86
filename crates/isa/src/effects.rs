//! The registers that an instruction reads and writes.

use arrayvec::ArrayVec;

use crate::table::Implicit;
use crate::{Access, Field, Instruction, Register, RegisterFile, Role, Special};

/// The registers that an instruction reads and writes, implicit ones included.
///
/// A destination of which some bits survive is also read. That does not go for the lanes that EXEC
/// disables, nor for the other half of a register that is listed with its [`half`](Register::half).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    /// What it reads, each once.
    pub reads: ArrayVec<Register, 20>,
    /// What it writes, each once.
    pub writes: ArrayVec<Register, 8>,
    /// M0 is added to the number of a register that it reads, so it may read any of that file.
    pub reads_indexed: bool,
    /// M0 is added to the number of a register that it writes.
    pub writes_indexed: bool,
}

impl Effects {
    fn add(&mut self, register: Register, access: Access) {
        fn insert<const N: usize>(list: &mut ArrayVec<Register, N>, register: Register) {
            if !list.contains(&register) {
                list.push(register);
            }
        }
        let register = match register.file {
            RegisterFile::Special(Special::Null) => return,
            RegisterFile::Special(Special::Scc) => Register::special(Special::Scc, 1),
            _ => register,
        };
        if access != Access::Write {
            insert(&mut self.reads, register);
        }
        if access != Access::Read {
            insert(&mut self.writes, register);
        }
    }
}

impl Instruction {
    /// The registers that it reads and writes.
    pub fn effects(&self) -> Effects {
        let mut effects = Effects::default();
        match self.halves() {
            Some(halves) => halves.iter().for_each(|half| half.add_effects(&mut effects)),
            None => self.add_effects(&mut effects),
        }
        effects
    }

    /// Whether a modifier lets some of its vector result keep its value: SDWA's, or one with which a
    /// load may fail.
    pub fn keeps_part_of_result(&self) -> bool {
        const UNUSED_PRESERVE: i32 = 2;
        self.flag(Field::Tfe)
            || self.flag(Field::Lwe)
            || self.field(Field::DstUnused) == Some(UNUSED_PRESERVE)
                && self.field(Field::DstSel) != Some(Field::WHOLE_DWORD)
    }

    fn add_effects(&self, effects: &mut Effects) {
        let name = self.operation().name();
        let mask = |special| Register::special(special, self.wave_size.mask_dwords());
        let keeps_part = self.keeps_part_of_result();
        for operand in self.operands() {
            let Some(register) = operand.register() else { continue };
            let access = if keeps_part && operand.role == Role::Vdst {
                Access::ReadWrite
            } else {
                operand.access
            };
            match register.file {
                RegisterFile::Special(Special::Vccz) => effects.add(mask(Special::Vcc), access),
                RegisterFile::Special(Special::Execz) => effects.add(mask(Special::Exec), access),
                RegisterFile::Special(Special::LdsDirect) => {
                    effects.add(Register::special(Special::M0, 1), access)
                }
                _ => effects.add(register, access),
            }
        }

        // A scalar operation on EXEC is as wide as its operands, whatever the wave.
        let exec = match name.starts_with("s_") && name.contains("exec_b") {
            true => Register::special(Special::Exec, if name.ends_with("b32") { 1 } else { 2 }),
            false => mask(Special::Exec),
        };
        let implicit = [
            (Implicit::EXEC, exec),
            (Implicit::VCC, mask(Special::Vcc)),
            (Implicit::SCC, Register::special(Special::Scc, 1)),
            (Implicit::M0, Register::special(Special::M0, 1)),
            (Implicit::MODE, Register::special(Special::Mode, 1)),
            (Implicit::FLAT_SCRATCH, Register::special(Special::FlatScratch, 2)),
        ];
        let form = self.template.form();
        let reads =
            form.reads | if self.flag(Field::Gds) { Implicit::M0 } else { Implicit::empty() };
        for (flag, register) in implicit {
            if reads.contains(flag) {
                effects.add(register, Access::Read);
            }
            if form.writes.contains(flag) {
                effects.add(register, Access::Write);
            }
        }
        let swaps = name == "v_swaprel_b32";
        effects.reads_indexed |= swaps || name.contains("_movrels");
        effects.writes_indexed |= swaps || name.contains("_movreld") || name.contains("_movrelsd");
    }
}
