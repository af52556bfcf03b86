//! The registers that an instruction reads and writes.

use arrayvec::ArrayVec;

use crate::table::Implicit;
use crate::{Access, Field, Generation, Instruction, Register, RegisterFile, Role, Special};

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
    /// The number of a register that it reads is known only at run time, as with M0 added to it.
    pub reads_indexed: bool,
    /// Likewise for one that it writes.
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

    /// Whether some of its vector result may keep its value in an active lane, though the operand is
    /// only written: with SDWA, with DPP, in a load that may fail or is masked, and in some others.
    pub fn keeps_part_of_result(&self) -> bool {
        const UNUSED_PRESERVE: i32 = 2;
        const STARTS: [&str; 3] = ["v_permlane", "v_cvt_pkaccum_", "v_cvt_scalef32_sr_pk_fp4_"];
        let name = self.operation().name();
        let fills_halves = self.target().generation() == Generation::Gfx11
            && (name.starts_with("v_wmma_f16") || name.starts_with("v_wmma_bf16"));
        fills_halves
            || self.flag(Field::Tfe)
            || self.flag(Field::Lwe)
            || self.field(Field::DppCtrl).or(self.field(Field::Dpp8)).is_some()
            || self.field(Field::DstUnused) >= Some(UNUSED_PRESERVE)
                && self.field(Field::DstSel) != Some(Field::WHOLE_DWORD)
            || name.ends_with("_load_block")
            || STARTS.iter().any(|start| name.starts_with(start))
    }

    fn add_effects(&self, effects: &mut Effects) {
        let name = self.operation().name();
        let mask = |special| Register::special(special, self.wave_size.mask_dwords());
        let keeps_part = self.keeps_part_of_result();
        for operand in self.operands() {
            let Some(register) = operand.register() else { continue };
            let access =
                if keeps_part && operand.role == Role::Vdst || name.starts_with("s_subvector") {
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
        let (mut reads, mut writes) = (form.reads, form.writes);
        if self.flag(Field::Gds) || name == "s_set_gpr_idx_mode" {
            reads |= Implicit::M0;
        }
        // LLVM has these write what others of their encoding do.
        if name.contains("_class_") && self.operand(Role::Sdst).is_some() || name == "s_setvskip" {
            writes -= Implicit::VCC | Implicit::SCC;
        }
        for (flag, register) in implicit {
            if reads.contains(flag) {
                effects.add(register, Access::Read);
            }
            if writes.contains(flag) {
                effects.add(register, Access::Write);
            }
        }
        // Forks keep a stack in the SGPRs.
        let is_both_ways =
            name == "v_swaprel_b32" || name.ends_with("_fork") || name.ends_with("_join");
        effects.reads_indexed |= is_both_ways || name.contains("_movrels");
        effects.writes_indexed |=
            is_both_ways || name.contains("_movreld") || name.contains("_movrelsd");
    }
}
