//! Every row of the instruction tables, with random operands and modifiers.

use fastrand::Rng;
use wavesmith_engine::{FaultKind, Precision};
use wavesmith_isa::{
    EncodeError, Field, Generation, Half, InlineFloat, Instruction, Kind, Register, RegisterFile,
    Slot, SourceModifiers, Special, Target, Template, Traits, Value, WaveSize, decode,
};
use wavesmith_semantics::ir::Builder;
use wavesmith_semantics::lift::{is_modelled, lift};
use wavesmith_semantics::{Context, Mode, Reg};

use crate::rig::{self, DATA, Rig, State, USUAL_MODE, effort};

const TARGETS: [&str; 11] = [
    "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151",
    "gfx1201", "gfx1250",
];

/// Each row that has semantics, in a context that has it.
pub fn rows(rng: &mut Rng) -> Vec<(Context, Template)> {
    let mut rows = Vec::new();
    for target in TARGETS.map(|name| name.parse::<Target>().unwrap()) {
        for template in Template::all(target).filter(|it| is_modelled(it.operation())) {
            let sizes = [WaveSize::Wave32, WaveSize::Wave64].into_iter();
            let sizes: Vec<_> =
                sizes.filter(|&size| target.supports(size) && template.supports(size)).collect();
            rows.extend(rng.choice(sizes).map(|size| (rig::context(target, size), template)));
        }
    }
    rows
}

fn field(rng: &mut Rng, field: Field) -> i64 {
    match field {
        Field::DppCtrl => [rng.i64(0..0x100), rng.i64(0x101..0x170), 0x151][rng.usize(0..3)],
        Field::Offset => rng.i64(0..64) * 4,
        // The message that asks for the time.
        Field::Simm16 if rng.u32(0..8) == 0 => 131,
        Field::Gds => 0,
        Field::DstSel | Field::Src0Sel | Field::Src1Sel => rng.i64(0..7),
        _ => rng.i64(0..1 << 24) >> rng.u32(0..26),
    }
}

fn operand(rng: &mut Rng, dwords: u8) -> Value {
    let index = if dwords == 1 { rng.u16(0..8) } else { rng.u16(0..3) * 4 };
    let register = |file| Register::new(file, index, dwords);
    let specials =
        [Special::Vcc, Special::Vcc, Special::Exec, Special::M0, Special::Null, Special::Scc];
    match rng.u32(0..16) {
        0 => Value::Integer(rng.i8(-16..=64)),
        1 => Value::Float(rng.choice(InlineFloat::ALL).unwrap()),
        2 if dwords == 2 && rng.bool() => {
            Value::Literal64(u64::from(edge_case(rng)) << 32 | u64::from(edge_case(rng)))
        }
        2 => Value::Literal(edge_case(rng)),
        3 => Value::Register(Register::special(rng.choice(specials).unwrap(), dwords)),
        4 => Value::Register(register(RegisterFile::Agpr)),
        5..8 => Value::Register(register(RegisterFile::Sgpr)),
        8..10 => {
            Value::Register(Register { half: Some(Half::High), ..register(RegisterFile::Vgpr) })
        }
        _ => Value::Register(register(RegisterFile::Vgpr)),
    }
}

/// Tries random contents until the slot takes one.
fn fill(rng: &mut Rng, instruction: &mut Instruction, slot: &Slot) {
    let mut dwords = instruction.operand_in(slot).map_or(1, |operand| operand.dwords);
    for _ in 0..100 {
        let mut changed = *instruction;
        let outcome = match slot.kind {
            Kind::Field(name) => changed.set_field(slot, field(rng, name)),
            Kind::Operand(_) => {
                let value = operand(rng, dwords);
                let [neg, abs, sext] = [(); 3].map(|()| rng.u32(0..5) == 0);
                changed.set_operand(slot, value, SourceModifiers { neg, abs, sext })
            }
            Kind::Absent => return,
        };
        match outcome {
            Ok(()) => return *instruction = changed,
            Err(EncodeError::Width(wanted)) => dwords = wanted,
            Err(_) => {}
        }
    }
}

fn single(rng: &mut Rng, context: &Context, template: Template) -> Instruction {
    let mut instruction = Instruction::new(template, context.target, context.wave_size);
    let is_field = |slot: &&Slot| matches!(slot.kind, Kind::Field(_));
    for slot in
        template.slots().filter(is_field).chain(template.slots().filter(|slot| !is_field(slot)))
    {
        fill(rng, &mut instruction, slot);
    }
    instruction
}

/// The bytes of an instruction of this row, which may yet be illegal.
pub fn encoding(rng: &mut Rng, context: &Context, template: Template) -> Vec<u8> {
    let mut instruction = single(rng, context, template);
    if template.is(Traits::DUAL_X | Traits::DUAL_Y) {
        let is_first = template.is(Traits::DUAL_X);
        let wanted = if is_first { Traits::DUAL_Y } else { Traits::DUAL_X };
        let partners = Template::all(context.target)
            .filter(|it| it.is(wanted) && it.size() == template.size());
        let partner = rng.choice(partners.collect::<Vec<_>>()).unwrap();
        instruction = std::iter::repeat_with(|| {
            let (mine, other) = (single(rng, context, template), single(rng, context, partner));
            if is_first { Instruction::pair(mine, other) } else { Instruction::pair(other, mine) }
        })
        .find_map(Result::ok)
        .unwrap();
    }
    let mut bytes = Vec::new();
    instruction.encode(&mut bytes);
    bytes
}

/// A dword that is special as an integer, as a float or as half of one.
pub fn edge_case(rng: &mut Rng) -> u32 {
    const HALVES: [u32; 22] = [
        0, 0, 1, 0x1f, 0x7f, 0x80, 0xff, 0x3ff, 0x400, 0x3c00, 0x3f80, 0x3ff0, 0x4f00, 0x7bff,
        0x7c00, 0x7d00, 0x7f7f, 0x7f80, 0x7fc0, 0x7ff0, 0x7fff, 0xffff,
    ];
    let mut half = || match rng.u32(0..8) {
        0 | 1 => rng.u32(0..1 << 16),
        2 => rng.choice(HALVES).unwrap() | 0x8000,
        3 => 0,
        _ => rng.choice(HALVES).unwrap(),
    };
    half() << 16 | half()
}

fn mode(rng: &mut Rng) -> Mode {
    if rng.bool() { USUAL_MODE } else { Mode(rng.u64(..) & 0x80_03ff) }
}

/// The descriptor of a tiled image at `DATA`, of up to 4 by 4 texels, 6 layers and 3 levels.
fn image(rng: &mut Rng, context: Context) -> Vec<u32> {
    let (format, width) = (u128::from(rng.u32(1..15)), u128::from(rng.u32(0..4)));
    let levels = u128::from(rng.u32(0..3));
    let own = match context.target.generation() {
        Generation::Gfx9 => {
            format << 52 | rng.choice([0, 4, 7]).unwrap() << 58 | width << 64 | levels << 112
        }
        Generation::Gfx10 | Generation::Gfx11 => (format * 4) << 52 | width << 62 | levels << 112,
        _ => (format * 4) << 49 | width << 62 | levels << 111,
    };
    let bits =
        own | u128::from(DATA >> 8) | width << 78 | 0xfac << 96 | 1 << 116 | rng.u128(8..14) << 124;
    (0..4).map(|word| (bits >> (32 * word)) as u32).chain([5, 0, 0, 0]).collect()
}

/// Random registers and memory. For a memory instruction they mostly make addresses that exist.
pub fn state(rng: &mut Rng, context: Context, instruction: &Instruction) -> State {
    use wavesmith_isa::Role::{Saddr, Sbase, Soffset, Srsrc, Ssamp, Vaddr};
    let is_image = instruction.mnemonic().starts_with("image_");
    let mut state = State::new(context, Precision::Step);
    let accumulators = if context.registers.count > 128 { 128..144 } else { 0..0 };
    let vectors = (0..24).chain(accumulators).map(Reg::vgpr);
    for reg in vectors.chain((0..16).map(Reg::sgpr)).chain([Reg::VCC, Reg::VCC.plus(1)]) {
        state.set(reg, |_| edge_case(rng));
    }
    state.set(Reg::SCC, |_| rng.u32(0..2));
    state.set(Reg::M0, |_| rng.u32(0..4) * 4);
    for operand in instruction.operands() {
        let words = match (operand.role, operand.dwords) {
            (Vaddr | Saddr | Sbase, 2) => vec![DATA as u32, 0],
            (Srsrc, _) if is_image => image(rng, context),
            (Ssamp, _) => {
                vec![rng.u32(..), rng.u32(..) & !0xfff, rng.u32(..) & !0xfffff, rng.u32(0..3) << 30]
            }
            (Srsrc, 4) if rng.u32(0..4) == 0 => {
                let modes = rng.u32(..) & 0x30e0_0000;
                vec![DATA as u32, rng.u32(0..4) << 30 | rng.u32(0..4) << 20, rng.u32(0..64), modes]
            }
            (Srsrc | Sbase, 4) => vec![DATA as u32, 0, rng.u32(0..1024), rng.u32(0..4) << 28],
            (Vaddr, dwords) if is_image && rng.bool() => vec![0; dwords.into()],
            (Vaddr | Saddr | Soffset, 1) => vec![0],
            _ => continue,
        };
        let first = match operand.register() {
            Some(Register { file: RegisterFile::Vgpr, index, .. }) => Reg::vgpr(index.into()),
            Some(Register { file: RegisterFile::Sgpr, index, .. }) => Reg::sgpr(index.into()),
            _ => continue,
        };
        let is_descriptor = is_image && operand.role != Vaddr;
        let stride = if is_descriptor { 0 } else { rng.choice([0, 1, 4, 8, 16]).unwrap() };
        for (dword, word) in words.into_iter().enumerate() {
            let is_scattered = rng.bool();
            state.set(first.plus(dword), |lane| match dword {
                0 => word + stride * if is_scattered { rng.u32(0..8) } else { lane as u32 },
                _ => word,
            });
        }
    }
    rng.fill(&mut state.data[..2048]);
    rng.fill(&mut state.group.lds_mut()[..2048]);
    let exec = [u64::MAX, u64::MAX, rng.u64(..), rng.u64(..) >> rng.u32(0..64), 0];
    let exec = rng.choice(exec).unwrap() >> (64 - state.lanes());
    state.group.wave_mut(0).set_exec(exec);
    state.group.wave_mut(0).set_mode(mode(rng));
    state
}

pub fn reads_a_clock(instruction: &Instruction) -> bool {
    let name = instruction.operation().name();
    ["time", "cycles", "getreg", "sendmsg_rtn"].iter().any(|clock| name.contains(clock))
}

#[test]
fn no_encoding_makes_the_lifter_panic() {
    let mut rng = Rng::with_seed(1);
    let mut lifted = 0;
    for (mut context, template) in rows(&mut rng) {
        let builder = Builder::new(context.wave_size.lanes() as usize);
        let mut bytes = encoding(&mut rng, &context, template);
        bytes.extend([0; 8]);
        for _ in 0..effort(3) {
            if let Ok(instruction) = decode(context.target, context.wave_size, &bytes) {
                let mut mode = if rng.u32(0..8) == 0 { Mode(rng.u64(..)) } else { mode(&mut rng) };
                lifted += usize::from(lift(&builder, &context, &instruction, 0, &mut mode).is_ok());
            }
            let byte = rng.usize(0..template.size());
            bytes[byte] ^= rng.u8(..) & rng.u8(..);
            context.registers.count = rng.choice([8, 256, 512]).unwrap();
        }
    }
    assert!(lifted > 40_000, "only {lifted} instructions were lifted");
}

#[test]
fn the_engines_agree() {
    let mut rng = Rng::with_seed(2);
    let mut rigs = Rig::all();
    let (mut completed, mut differences) = (0, Vec::new());
    for (context, template) in (0..effort(1)).flat_map(|_| rows(&mut rng)).collect::<Vec<_>>() {
        let bytes = encoding(&mut rng, &context, template);
        let Ok(instruction) = decode(context.target, context.wave_size, &bytes) else { continue };
        if reads_a_clock(&instruction) {
            continue;
        }
        let start = state(&mut rng, context, &instruction);
        let mut outcomes = rigs.iter_mut().map(|rig| {
            rig.load(&bytes);
            (rig.kind, rig.run(start.clone()))
        });
        let (_, reference) = outcomes.next().unwrap();
        completed += usize::from(reference.is_ok());
        for (kind, outcome) in outcomes {
            let difference = match (&reference, &outcome) {
                (Ok(reference), Ok(other)) => reference.difference(other),
                // Engines may meet the faults of several lanes in any order.
                (Err(a), Err(b)) if !matches!(a.kind, FaultKind::Instruction(_)) || a == b => None,
                (a, b) => Some(format!("{:?} or {:?}", a.as_ref().err(), b.as_ref().err())),
            };
            differences.extend(difference.map(|difference| {
                let (wave, Context { target, wave_size, .. }) = (start.group.wave(0), context);
                let setting =
                    format!("{target} {wave_size:?} {:x?} exec {:#x}", wave.mode(), wave.exec());
                format!(
                    "{kind}: {} {:08x?} on {setting}: {difference}",
                    instruction.mnemonic(),
                    instruction.words()
                )
            }));
        }
    }
    assert!(
        differences.is_empty(),
        "{} differences:\n{}",
        differences.len(),
        differences[..differences.len().min(30)].join("\n")
    );
    assert!(completed > 20_000, "only {completed} instructions ran to their end");
}
