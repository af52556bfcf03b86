//! Turns coordinates into texels, and blends those.

use wavesmith_isa::{Field, Role};

use super::image::Image;
use crate::ir::{Expr, FloatCond, Rounding, Type};
use crate::lift::Lifter;

// What happens beyond an image's edge.
const WRAP: u64 = 0;
const MIRROR: u64 = 1;
const MIRROR_ONCE: u64 = 3;
const BORDER: u64 = 6;

/// Weights have eight bits, as in hardware.
const STEPS: f64 = 256.0;

/// The two texels along one axis that a coordinate lies between.
struct Axis<'a> {
    texels: [Expr<'a>; 2],
    /// The weight of the second.
    weight: Expr<'a>,
    /// Whether the second counts at all; uniform.
    blends: Expr<'a>,
}

pub fn sample<'a>(l: &Lifter<'a>, image: &Image<'a>) -> [Expr<'a>; 4] {
    blend(l, image, &axes(l, image, false), &[], l.builder.bool(true))
}

/// The four texels that a linear filter would blend, whatever the sampler's filter.
pub fn gather<'a>(l: &Lifter<'a>, image: &Image<'a>) -> [[Expr<'a>; 4]; 4] {
    let [x, y, z] = axes(l, image, true).map(|axis| axis.texels);
    [(0, 1), (1, 1), (1, 0), (0, 0)]
        .map(|(column, row)| image.format.load(l, &image.locate([x[column], y[row], z[0]])))
}

fn axes<'a>(l: &Lifter<'a>, image: &Image<'a>, gathers: bool) -> [Axis<'a>; 3] {
    let [first, _, third, fourth] = [0, 1, 2, 3].map(|word| l.uniform(l.read(Role::Ssamp, word)));
    let (filter, depth_filter) = (third.field(20, 2), third.field(24, 2));
    let mut is_unmodelled =
        filter.gt_u(1) | filter.differs(third.field(22, 2)) | first.has(3 << 29);
    let is_normalised = !first.has(1 << 15) & u64::from(!l.flag(Field::Unorm));
    let axes = [0, 1, 2].map(|index| {
        let (mode, is_spatial) = (first.field(3 * index as u32, 3), image.is_spatial[index]);
        let has_black_border = mode.equals(BORDER) & fourth.field(30, 2).equals(0);
        is_unmodelled = is_unmodelled | is_spatial & mode.gt_u(MIRROR_ONCE) & !has_black_border;
        let is_linear = match index {
            2 => depth_filter.equals(0).select(filter.equals(1), depth_filter.equals(2)),
            _ => filter.equals(1) | u64::from(gathers),
        };
        let (coordinate, size) = (image.coordinates[index], image.sizes[index]);
        let place = coordinate.fmul(is_normalised.select(size.int_to_float(Type::I32), 1.0));
        let axis = Axis::new(place, size, mode, is_spatial & is_linear, first.has(1 << 27));
        let layer =
            coordinate.fround(Rounding::NearestEven).float_to_int().max_s(0).min_s(size - 1);
        Axis { texels: axis.texels.map(|texel| is_spatial.select(texel, layer)), ..axis }
    });
    l.builder.fault_if(is_unmodelled, l.unmodelled_cause("this filter or border"));
    if l.flag(Field::D16) {
        l.unmodelled("d16");
    }
    axes
}

impl<'a> Axis<'a> {
    /// `place` counts texels. It is rounded to a step first, unless the sampler `truncates`.
    fn new(
        place: Expr<'a>,
        size: Expr<'a>,
        mode: Expr<'a>,
        blends: Expr<'a>,
        truncates: Expr<'a>,
    ) -> Self {
        let period = mode.equals(WRAP).select(size, size * 2).int_to_float(Type::I32);
        let repeated = place.fsub(place.fdiv(period).fround(Rounding::Down).fmul(period));
        // Far beyond the last texel, the conversion would give a negative number.
        let limited = place.fcompare(FloatCond::GT, period).select(period, place);
        let steps = mode.le_u(MIRROR).select(repeated, limited).fmul(STEPS);
        let steps = (truncates & !blends)
            .select(steps.fround(Rounding::Down), steps.fround(Rounding::NearestEven));
        let fixed = steps.fsub(blends.select(steps.like(STEPS / 2.0), 0)).float_to_int();
        let texels = [0, 1].map(|step: u64| {
            let texel = fixed.sar(8) + step;
            let wrapped =
                texel.lt_s(0).select(size - 1, texel.ge_s(size).select(texel - size, texel));
            let mirrored = mode.equals(MIRROR).select(texel.min_s(size * 2 + !texel), texel);
            let mirrored = mode.equals(MIRROR_ONCE).select(texel.max_s(!texel), mirrored);
            let clamped = mirrored.max_s(0).min_s(size - 1);
            mode.equals(WRAP).select(wrapped, mode.equals(BORDER).select(texel, clamped))
        });
        Axis { texels, weight: fixed.field(0, 8).int_to_float(Type::I32).fmul(1.0 / STEPS), blends }
    }
}

/// Blends along the axes for which no texel is `chosen` yet.
fn blend<'a>(
    l: &Lifter<'a>,
    image: &Image<'a>,
    axes: &[Axis<'a>],
    chosen: &[Expr<'a>],
    is_needed: Expr<'a>,
) -> [Expr<'a>; 4] {
    let Some((axis, rest)) = axes.split_first() else {
        let location = image.locate([chosen[0], chosen[1], chosen[2]]);
        return image.format.only_if(is_needed).load(l, &location);
    };
    let side = |index: usize, is_needed| {
        blend(l, image, rest, &[chosen, &[axis.texels[index]]].concat(), is_needed)
    };
    let first = side(0, is_needed);
    if axis.blends.constant() == Some(0) {
        return first;
    }
    let second = side(1, is_needed & axis.blends);
    let remainder = axis.weight.like(1.0).fsub(axis.weight);
    // A texel with no weight must not matter, even if it is no number.
    let counts = axis.blends & axis.weight.differs(0);
    [0, 1, 2, 3].map(|channel| {
        counts.select(
            second[channel].fma(axis.weight, first[channel].fmul(remainder)),
            first[channel],
        )
    })
}
