//! The optimiser and the rewriter trust the tables' word on what an instruction reads and writes.
//! Running each row shows whether that is so.

use std::collections::BTreeMap;

use fastrand::Rng;
use wavesmith_engine::EngineKind;
use wavesmith_isa::{
    Field, Generation, Half, Instruction, Register, RegisterFile, Special, decode,
};
use wavesmith_semantics::Reg;

use crate::random;
use crate::rig::{Rig, effort};

/// The registers that random operands name.
fn watched(has_accumulators: bool) -> impl Iterator<Item = Reg> {
    let accumulators = if has_accumulators { 128..168 } else { 0..0 };
    let specials = [Reg::VCC, Reg::VCC.plus(1), Reg::M0, Reg::SCC];
    (0..40).chain(accumulators).map(Reg::vgpr).chain((0..24).map(Reg::sgpr)).chain(specials)
}

/// The bits of `reg` that lie in `registers`.
fn bits(registers: &[Register], reg: Reg) -> u32 {
    let covers = |register: &&Register| {
        let first = match register.file {
            RegisterFile::Vgpr => Reg::vgpr(0),
            RegisterFile::Agpr => Reg::vgpr(128),
            RegisterFile::Sgpr => Reg::sgpr(0),
            RegisterFile::Special(Special::Vcc) => Reg::VCC,
            RegisterFile::Special(Special::M0) => Reg::M0,
            RegisterFile::Special(Special::Scc) => Reg::SCC,
            _ => return false,
        };
        let start = first.index() + usize::from(register.index);
        (start..start + usize::from(register.dwords)).contains(&reg.index())
    };
    registers.iter().filter(covers).fold(0, |bits, register| match register.half {
        Some(Half::Low) => bits | 0xffff,
        Some(Half::High) => bits | 0xffff_0000,
        None => u32::MAX,
    })
}

fn is_left_out(instruction: &Instruction) -> bool {
    let is_image = instruction.mnemonic().starts_with("image_");
    random::reads_a_clock(instruction)
        // Its encoding does not say how many address registers there are.
        || is_image && instruction.target().generation() == Generation::Gfx9
        // Assembly has no way to name the status register of this.
        || instruction.flag(Field::Lwe) && !instruction.flag(Field::Tfe)
}

#[test]
fn instructions_touch_only_the_registers_that_they_declare() {
    let mut rng = Rng::with_seed(4);
    let mut rig = Rig::new(EngineKind::Interpreter);
    let (mut compared, mut wrong) = (0, BTreeMap::new());
    let rows: Vec<_> = (0..effort(1)).flat_map(|_| random::rows(&mut rng)).collect();
    for (context, template) in rows {
        let bytes = random::encoding(&mut rng, &context, template);
        let Ok(instruction) = decode(context.target, context.wave_size, &bytes) else { continue };
        let effects = instruction.effects();
        if effects.reads_indexed || effects.writes_indexed || is_left_out(&instruction) {
            continue;
        }
        let mut start = random::state(&mut rng, context, &instruction);
        let lanes = start.lanes();
        start.group.wave_mut(0).set_exec(u64::MAX >> (64 - lanes));
        let mut other_start = start.clone();
        let watched = || watched(context.registers.count > 128);
        for reg in watched() {
            let unread = !bits(&effects.reads, reg) & if reg == Reg::SCC { 1 } else { u32::MAX };
            let values = start.get(reg);
            other_start.set(reg, |lane| values[lane] ^ unread);
        }
        rig.load(&bytes);
        let (Ok(end), Ok(other_end)) = (rig.run(start.clone()), rig.run(other_start)) else {
            continue;
        };
        compared += 1;
        let mut report = |what: String| {
            let example = format!("{} {:08x?} {what}", context.target, instruction.words());
            wrong.entry(instruction.mnemonic()).or_insert(example);
        };
        for reg in watched() {
            let written = bits(&effects.writes, reg);
            let differ = |a: Vec<u32>, b: Vec<u32>, bits: u32| {
                a.into_iter().zip(b).any(|(a, b)| (a ^ b) & bits != 0)
            };
            if differ(start.get(reg), end.get(reg), !written) {
                report(format!("writes {reg:?}"));
            } else if differ(end.get(reg), other_end.get(reg), written) {
                report(format!("reads more for {reg:?}"));
            }
        }
        if end.data != other_end.data || end.group.lds() != other_end.group.lds() {
            report("reads more for memory".into());
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(compared > 20_000, "only {compared} instructions ran to their end");
}
