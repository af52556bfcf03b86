//! Writes a wave's registers back when it leaves.

use iced_x86::Code::*;
use rustc_hash::FxHashMap;
use wavesmith_semantics::ir::{Exit, Stop, Value};
use wavesmith_semantics::{Mode, Reg};

use super::Lowering;
use crate::jit::entry::STOPS;
use crate::jit::mir::{Base, Class, Inst, Kind, Operand, Terminator, VReg, WAVE};
use crate::wave;

impl Lowering<'_> {
    fn guest_place(&self, reg: Reg, strip: usize) -> usize {
        wave::place(reg, self.f.lanes) + strip * self.width
    }

    /// A strip of what a guest register held on entry.
    pub(super) fn entry_value(&mut self, reg: Reg, strip: usize) -> VReg {
        let (class, place) = (
            if reg.is_vector() { Class::Vector } else { Class::Gpr },
            self.guest_place(reg, strip),
        );
        self.entry_dwords(class, place, 0)
    }

    /// What one lane of a vector register held on entry, as a uniform value.
    pub(super) fn entry_lane(&mut self, reg: Reg, lane: usize) -> VReg {
        self.entry_dwords(Class::Gpr, self.guest_place(reg, lane / self.width), lane % self.width)
    }

    fn entry_dwords(&mut self, class: Class, place: usize, skipped: usize) -> VReg {
        let vreg = self.vreg(class, Some(Operand::wave(place + skipped)));
        self.entry_values.entry(place).or_default().push(vreg);
        vreg
    }

    /// Writes a strip to the vector registers that leave with it, which frees its host register.
    pub(super) fn write_back(&mut self, value: Value, strip: usize) {
        for reg in self.local.vector_sets.get(&value).cloned().unwrap_or_default() {
            let (from, to) =
                (self.vector(value, strip), Operand::wave(self.guest_place(reg, strip)));
            if self.home(from) != Some(to) {
                self.store_vector(to, from, None);
            }
        }
    }

    /// Writes what is left to write. The wave's mode is still `mode`.
    pub(super) fn exit(&mut self, exit: &Exit, mode: Mode) -> Terminator {
        for &(reg, value) in &exit.sets {
            if !reg.is_vector() {
                let (code, from) = match self.f.constant(value) {
                    Some(bits) => (Mov_rm32_imm32, (bits as i32).into()),
                    None => (Mov_rm32_r32, self.gpr(value).into()),
                };
                self.effect(code, &[Operand::wave(reg.index()), from]);
            } else if self.local.vector_sets.contains_key(&value) {
                (0..self.strips).for_each(|strip| self.write_back(value, strip));
                self.local.vector_sets.remove(&value);
            }
        }
        for (place, value) in [(wave::PC, exit.pc), (wave::MODE, exit.mode)] {
            if place == wave::PC || self.f.constant(value) != Some(mode.0) {
                let from = self.gpr(value);
                self.effect(Mov_rm64_r64, &[Operand::wave(place), from.into()]);
            }
        }
        if exit.stop != Stop::End {
            self.set_link(exit.link);
        }
        self.rescue_overwritten();
        let code = STOPS.iter().position(|&stop| stop == exit.stop).expect("all are listed");
        Terminator::Return(code as u32)
    }

    fn set_link(&mut self, (first, added): (u32, Value)) {
        let (code, from) = match self.f.constant(added) {
            Some(added) => (Mov_rm32_imm32, (first as i32 + added as i32).into()),
            None => {
                let added = self.gpr(added);
                (Mov_rm32_r32, self.tied(Add_rm32_imm32, added, &[(first as i32).into()]).into())
            }
        };
        self.effect(code, &[Operand::wave(wave::LINK), from]);
    }

    /// Copies the entry values that are still needed when their homes are overwritten.
    fn rescue_overwritten(&mut self) {
        let mut insts = std::mem::take(&mut self.local.insts);
        let mut last_use = FxHashMap::default();
        for (index, inst) in insts.iter_mut().enumerate() {
            let homed = inst.uses_mut().filter(|vreg| self.home(**vreg).is_some());
            last_use.extend(homed.map(|vreg| (*vreg, index)));
        }
        let mut rescued = FxHashMap::default();
        for (index, mut inst) in insts.into_iter().enumerate() {
            // Until registers are allocated, only a write names a place in the wave.
            if let Some(&Operand::Memory(Base::Register(WAVE), bytes)) = inst.operands.first() {
                let there =
                    self.entry_values.get(&(bytes as usize / 4)).cloned().unwrap_or_default();
                for old in there
                    .into_iter()
                    .filter(|old| last_use.get(old).is_some_and(|&last| last > index))
                {
                    let class = self.program.vregs[old.index()].class;
                    rescued
                        .insert(old, self.push(class, Inst::new(Kind::Move(class), &[old.into()])));
                }
            }
            if !rescued.is_empty() {
                inst.uses_mut()
                    .for_each(|vreg| *vreg = rescued.get(vreg).copied().unwrap_or(*vreg));
            }
            self.local.insts.push(inst);
        }
    }
}
