//! Chooses how a product is summed, and who sums it.

use wavesmith_isa::{Feature, Field, Generation};
use wavesmith_matrix::{Arithmetic, Hardware};

use super::slots::Slots;
use super::{Element, Format, Matrix, Small, dense, permuted};
use crate::lift::Lifter;
use crate::lift::name::Integer;
use crate::lift::vector::integer::saturating_add;

pub fn multiply(l: &Lifter<'_>, mut matrix: Matrix) {
    if matrix.chooses_formats {
        let is_mfma = matrix.generation == Generation::Gfx9;
        let fields = if is_mfma {
            [Field::Cbsz, Field::Blgp]
        } else {
            [Field::MatrixAFormat, Field::MatrixBFormat]
        };
        for (input, field) in matrix.inputs.iter_mut().zip(fields) {
            let Some(&small) = Small::ALL.get(l.field(field) as usize) else {
                return l.unmodelled("a reserved matrix format");
            };
            *input = Element::Small(small);
        }
    }
    let slots = Slots { l, matrix };
    let Some(arithmetic) = arithmetic(slots) else {
        return l.unmodelled("--matrix exact, which knows the dense MFMAs of CDNA 1 to 3");
    };
    let is_exact = matches!(arithmetic, Arithmetic::Exact(_));
    let suits_kernels = !matrix.is_sparse && matrix.n >= 16 && matrix.result.bits() != 64;
    let sums = |addends: &[_]| match is_exact || suits_kernels {
        true => dense::multiply(slots, arithmetic, addends),
        false => permuted::multiply(slots, arithmetic, addends),
    };
    let addends: Vec<_> = (0..matrix.output_slots()).map(|slot| slots.addend(slot)).collect();
    if arithmetic == Arithmetic::Integer && l.flag(Field::Clamp) {
        let products = sums(&vec![l.constant(0); addends.len()]).into_iter();
        let add = |(product, addend)| saturating_add(product, addend, Integer::I32);
        return slots.write(&products.zip(addends).map(add).collect::<Vec<_>>());
    }
    slots.write(&sums(&addends));
}

/// None if the hardware's own is asked for, but has not been measured.
fn arithmetic(slots: Slots<'_, '_>) -> Option<Arithmetic> {
    let Slots { l, matrix } = slots;
    let is_measured = slots.is_mfma() && !l.has(Feature::Cdna4) && !matrix.is_sparse;
    Some(match matrix.inputs[0] {
        Element::Integer(_) => Arithmetic::Integer,
        _ if l.context.exact_matrices && !is_measured => return None,
        // This is what matrix cores do.
        Element::Float(Format::F32 | Format::F64) => Arithmetic::Chained,
        _ if l.context.exact_matrices => Arithmetic::Exact(hardware(slots)),
        _ if matrix.scale_block.is_some() => Arithmetic::Scaled,
        _ if slots.flushes() => Arithmetic::Flushed,
        _ => Arithmetic::Summed,
    })
}

fn hardware(slots: Slots<'_, '_>) -> Hardware {
    let Slots { l, matrix } = slots;
    if !l.has(Feature::Cdna3) {
        // A group is what one lane holds.
        let group = matrix.blocks * matrix.m * matrix.k / matrix.lanes;
        return Hardware::Tree { group: group as u8, flushes: slots.flushes() };
    }
    let bits = matrix.inputs[0].bits();
    let least_exponents = matrix.inputs.map(|element| match element {
        Element::Float(format) => 1 - format.bias() as i16,
        Element::Small(small) => 1 - small.bias() as i16,
        _ => 1 - Format::F32.bias() as i16,
    });
    Hardware::Aligned { group: (128 / bits) as u8, least_exponents, splits: bits == 8 }
}
