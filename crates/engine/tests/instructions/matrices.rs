//! Every matrix instruction against a plain triple loop.
//!
//! The elements are placed by the lifter's own layouts, so this tests the arithmetic on them. The
//! last test holds the layouts against the manuals' tables.

use std::collections::HashSet;

use fastrand::Rng;
use half::{bf16, f16};
use wavesmith_engine::Precision;
use wavesmith_isa::{
    Field, Instruction, Kind, Operation, Register, RegisterFile, Role, Syntax, Target, Template,
    Value, WaveSize,
};
use wavesmith_semantics::lift::matrix::{Coordinates, Element, Format, Matrix, Place, Side};
use wavesmith_semantics::{Context, Reg};

use crate::rig::{self, Rig, State};

/// Where each operand starts. C is D.
const OPERANDS: [(Role, u16); 7] = [
    (Role::Vdst, 0),
    (Role::Src2, 0),
    (Role::Src0, 32),
    (Role::Src1, 48),
    (Role::Src3, 64),
    (Role::Scale0, 66),
    (Role::Scale1, 68),
];

/// An instruction with these operands and signed integers, and the first register of each.
fn instruction(context: &Context, template: Template) -> Option<(Instruction, [Reg; 7])> {
    let mut instruction = Instruction::new(template, context.target, context.wave_size);
    let mut firsts = OPERANDS.map(|(_, index)| Reg::vgpr(index.into()));
    if template.mnemonic().contains("_iu") {
        instruction.set_field(template.slot(Kind::Field(Field::NegLo))?, 3).ok()?;
    }
    if template.mnemonic().starts_with("v_mfma_scale") {
        // The first byte holds the scales.
        instruction.set_field(template.slot(Kind::Field(Field::OpSelHi))?, 0).ok()?;
    }
    for (&(role, index), first) in OPERANDS.iter().zip(&mut firsts) {
        let slot = template.slot(Kind::Operand(role)).filter(|slot| slot.syntax != Syntax::Hidden);
        let Some(slot) = slot else { continue };
        let attempt = |(file, dwords)| {
            let (mut changed, value) =
                (instruction, Value::Register(Register::new(file, index, dwords)));
            changed.set_operand(slot, value, Default::default()).ok().map(|()| (changed, file))
        };
        let files = [RegisterFile::Vgpr, RegisterFile::Agpr].into_iter();
        let (changed, file) =
            files.flat_map(|file| (1..=32).map(move |dwords| (file, dwords))).find_map(attempt)?;
        (instruction, *first) =
            (changed, first.plus(if file == RegisterFile::Agpr { 128 } else { 0 }));
    }
    Some((instruction, firsts))
}

fn encode(element: Element, number: i32) -> u64 {
    let value = number as f32;
    match element {
        Element::Float(Format::F16) => f16::from_f32(value).to_bits().into(),
        Element::Float(Format::Bf16) => bf16::from_f32(value).to_bits().into(),
        Element::Float(Format::F32) | Element::Xf32 => value.to_bits().into(),
        Element::Float(Format::F64) => f64::from(value).to_bits(),
        Element::Small(small) => (0..=255).find(|&code| small.value(code) == value).unwrap().into(),
        Element::Integer(bits) => u64::from(number as u32) & ((1 << bits) - 1),
    }
}

/// Sets the bits of a slot that was zero.
fn put(state: &mut State, first: Reg, Place { lane, slot }: Place, width: u32, bits: u64) {
    let mut wave = state.group.wave_mut(0);
    for bit in (0..width).filter(|bit| bits >> bit & 1 != 0).map(|bit| slot * width + bit) {
        wave.register_mut(first.plus(bit as usize / 32))[lane as usize] |= 1 << (bit % 32);
    }
}

fn check(rng: &mut Rng, rigs: &mut [Rig], context: Context, template: Template, matrix: Matrix) {
    let (instruction, [d, _, a, b, index, scale_a, scale_b]) = instruction(&context, template)
        .unwrap_or_else(|| panic!("cannot build {}", template.mnemonic()));
    let mut start = State::new(context, Precision::Step);
    let copies = if context.target.version().0 == 11 { start.lanes() as u32 / 16 } else { 1 };
    // The factors by block, line and k, as dense and scaled integers.
    let mut factors =
        [(); 2].map(|()| vec![vec![vec![0; matrix.k as usize]; 32]; matrix.blocks as usize]);
    for (side, first, scales, lines) in
        [(Side::A, a, scale_a, matrix.m), (Side::B, b, scale_b, matrix.n)]
    {
        let element = matrix.inputs[side as usize];
        let codes = [-2, -1, 0, 1, 2].map(|number| encode(element, number));
        for (block, line) in
            (0..matrix.blocks).flat_map(|block| (0..lines).map(move |line| (block, line)))
        {
            let dense = &mut factors[side as usize][block as usize][line as usize];
            for k in 0..matrix.depth(side) {
                let (choice, place) = (rng.usize(..5), matrix.input(side, block, line, k));
                for copy in 0..copies {
                    put(
                        &mut start,
                        first,
                        Place { lane: place.lane + 16 * copy, ..place },
                        element.bits(),
                        codes[choice],
                    );
                }
                let mut column = k;
                if matrix.depth(side) < matrix.k {
                    column = k * 2 + rng.u32(..2);
                    put(&mut start, index, matrix.sparse_index(line, k), 2, (column % 4).into());
                }
                dense[column as usize] = choice as i32 - 2;
            }
            if let Some(size) = matrix.scale_block {
                for (at, part) in (0..).zip(dense.chunks_mut(size as usize)) {
                    let exponent = rng.u32(..3);
                    put(&mut start, scales, matrix.scale(line, at), 8, (127 + exponent).into());
                    part.iter_mut().for_each(|number| *number <<= exponent);
                }
            }
        }
    }
    let mut expected = start.clone();
    let lanes = start.lanes() as u32;
    let mut results = Vec::new();
    for place in
        (0..lanes).flat_map(|lane| (0..matrix.output_slots()).map(move |slot| Place { lane, slot }))
    {
        let Coordinates { block, row, column } = matrix.output(place);
        let [a, b] = [(0, row), (1, column)]
            .map(|(side, line)| &factors[side][block as usize][line as usize]);
        let addend = rng.i32(-9..9);
        let sum = addend + a.iter().zip(b).map(|(a, b)| a * b).sum::<i32>();
        put(&mut start, d, place, matrix.output_bits(matrix.addend), encode(matrix.addend, addend));
        put(&mut expected, d, place, matrix.output_bits(matrix.result), encode(matrix.result, sum));
        results.push((block, row, column));
    }
    assert_eq!(
        results.iter().collect::<HashSet<_>>().len(),
        results.len(),
        "each result has one place"
    );
    let mut code = Vec::new();
    instruction.encode(&mut code);
    for rig in rigs {
        rig.load(&code);
        let end = rig.run(start.clone()).unwrap();
        for reg in (0..matrix.output_slots() * matrix.output_bits(matrix.result) / 32)
            .map(|at| d.plus(at as usize))
        {
            assert_eq!(
                end.get(reg),
                expected.get(reg),
                "{reg:?} of {} on {context:?}, {}",
                template.mnemonic(),
                rig.kind
            );
        }
    }
}

#[test]
fn every_matrix_instruction_multiplies() {
    let (mut rng, mut rigs, mut seen) = (Rng::with_seed(7), Rig::all(), HashSet::new());
    for name in ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"] {
        let target: Target = name.parse().unwrap();
        for size in
            [WaveSize::Wave32, WaveSize::Wave64].into_iter().filter(|&size| target.supports(size))
        {
            for template in Template::all(target).filter(|template| template.supports(size)) {
                let Some(matrix) = Matrix::of(template.operation(), target, size) else { continue };
                if seen.insert((target, size, template.operation())) {
                    check(&mut rng, &mut rigs, rig::context(target, size), template, matrix);
                }
            }
        }
    }
    assert!(seen.len() > 250, "only {} instructions were found", seen.len());
}

#[test]
fn layouts_are_those_of_the_manuals() {
    let of = |name: &str, target: &str, size| {
        Matrix::of(Operation::from_name(name).unwrap(), target.parse().unwrap(), size).unwrap()
    };
    let place = |lane, slot| Place { lane, slot };
    let element = |block, row, column| Coordinates { block, row, column };
    // CDNA 4, 7.1.4, 7.1.5.1 and 7.5.1.3.
    let blocked = of("v_mfma_f32_32x32x1f32", "gfx950", WaveSize::Wave64);
    assert_eq!(blocked.output(place(33, 22)), element(1, 14, 1));
    assert_eq!(
        of("v_mfma_i32_32x32x32_i8", "gfx950", WaveSize::Wave64).input(Side::A, 0, 17, 21),
        place(49, 5)
    );
    assert_eq!(
        of("v_smfmac_f32_16x16x64_f16", "gfx950", WaveSize::Wave64).input(Side::B, 0, 3, 43),
        place(19, 11)
    );
    // RDNA 4, 7.12.2.
    assert_eq!(
        of("v_wmma_f32_16x16x16_f16", "gfx1201", WaveSize::Wave64).output(place(32, 1)),
        element(0, 5, 0)
    );
    assert_eq!(
        of("v_wmma_f32_16x16x16_f16", "gfx1201", WaveSize::Wave32).input(Side::B, 0, 2, 13),
        place(18, 5)
    );
    // CDNA 5, 7.12.2, 7.12.4 and 7.12.6.1.
    assert_eq!(
        of("v_wmma_f32_16x16x32_f16", "gfx1250", WaveSize::Wave32).input(Side::A, 0, 1, 24),
        place(17, 8)
    );
    assert_eq!(
        of("v_swmmac_f32_16x16x64_f16", "gfx1250", WaveSize::Wave32).input(Side::B, 0, 0, 49),
        place(16, 17)
    );
    assert_eq!(
        of("v_wmma_f32_32x16x128_f4", "gfx1250", WaveSize::Wave32).input(Side::A, 0, 17, 97),
        place(17, 97)
    );
}
