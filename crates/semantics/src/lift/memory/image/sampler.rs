//! Turns a lookup into texels, and blends those.

use std::array::from_fn;
use std::cmp::Ordering;

use super::cube;
use super::lookup::{Lookup, Variant};
use super::resource::{Numbering, Place, Resource, Shape, field};
use crate::lift::memory::texel::Word;

/// Coordinates and levels have eight bits of fraction, as in hardware.
const STEPS: i64 = 256;

// The fields of a sampler's descriptor.
const MAX_ANISOTROPY: Place = (9, 3);
const COMPARISON: Place = (12, 3);
const IS_UNNORMALISED: Place = (15, 1);
const TRUNCATES: Place = (27, 1);
const HAS_SEAMS: Place = (28, 1);
const REDUCTION: Place = (29, 2);
const MAGNIFIER: Place = (84, 2);
const MINIFIER: Place = (86, 2);
const DEPTH_FILTER: Place = (88, 2);
const LEVEL_FILTER: Place = (90, 2);
const BORDER: Place = (126, 2);

// What happens beyond an image's edge. The odd modes mirror first.
const WRAP: u32 = 0;
const CLAMP: u32 = 2;
const HALF_BORDER: u32 = 4;

/// Four channels, as floats unless the format's are integers.
type Colour = [u32; 4];

/// Reads a texel's dwords at an address.
pub type Fetch<'a> = dyn FnMut(u64) -> [u32; 4] + 'a;

/// What is the same for all the lanes of an instruction.
pub struct Sampler<'a> {
    pub words: [u32; 4],
    pub resource: &'a Resource,
    pub format: Word,
    pub numbering: Numbering,
    /// The shape that the instruction takes the image to have.
    pub shape: Shape,
    pub variant: Variant,
}

/// The texels around a point on one level.
struct Footprint {
    level: u32,
    /// Along each axis, the first texel in steps. The fraction is the weight of the next.
    corner: [i64; 3],
    layer: u32,
    reference: f32,
}

impl Sampler<'_> {
    fn get(&self, place: Place) -> u32 {
        field(&self.words, place)
    }

    fn has(&self, flags: Variant) -> bool {
        self.variant.intersects(flags)
    }

    /// The texels in a unit of each coordinate.
    fn scale(&self, level: u32) -> [f32; 3] {
        let counts_texels = self.has(Variant::UNNORMALISED) || self.get(IS_UNNORMALISED) != 0;
        self.resource.size(level).map(|size| if counts_texels { 1.0 } else { size as f32 })
    }

    /// The level of detail before any limit, how many probes an anisotropic filter takes, and the
    /// gradient along which they lie.
    fn detail(&self, lookup: &Lookup) -> (f32, u32, [f32; 3]) {
        let signed = |place: Place| (self.get(place) << (32 - place.1)) as i32 >> (32 - place.1);
        let bias = lookup.bias + signed((64, 14)) as f32 / 256.0 + signed((78, 6)) as f32 / 16.0;
        if self.has(Variant::L | Variant::LZ) {
            return (lookup.level + bias, 1, [0.0; 3]);
        }
        let scale = self.scale(0);
        let [across, down] = lookup.gradients.map(|gradient| {
            let squares =
                (0..self.shape.axes()).map(|axis| gradient[axis] * scale[axis]).map(|it| it * it);
            squares.sum::<f32>().sqrt()
        });
        let most = if self.get(MINIFIER) >= 2 { 1 << self.get(MAX_ANISOTROPY).min(4) } else { 1 };
        let probes = ((across.max(down) / across.min(down)).ceil() as u32).clamp(1, most);
        let lod = libm::log2f(across.max(down) / probes as f32) + bias;
        (lod, probes, lookup.gradients[usize::from(down > across)])
    }

    fn limited(&self, lod: f32, lookup: &Lookup) -> f32 {
        let width = if self.numbering == Numbering::Gfx12 { 13 } else { 12 };
        let [least, most] = [32, 32 + width].map(|offset| self.get((offset, width)) as f32 / 256.0);
        let own = if self.has(Variant::CL) { lookup.level } else { 0.0 };
        lod.max(least).min(most).max(own).max(self.resource.min_lod)
    }

    /// The level, in steps.
    fn level(&self, lod: f32, blends: bool) -> i64 {
        let steps =
            (lod.min((self.resource.levels - 1) as f32) * STEPS as f32).round_ties_even() as i64;
        match self.get(LEVEL_FILTER) {
            0 => 0,
            2 if blends => steps,
            _ => (steps + STEPS / 2) & -STEPS,
        }
    }

    /// The limited level of detail and the raw one.
    pub fn lod(&self, lookup: &Lookup) -> Colour {
        let (raw, ..) = self.detail(lookup);
        let level = self.level(self.limited(raw, lookup), true) as f32 / STEPS as f32;
        [level, raw.max(f32::MIN), 0.0, 0.0].map(f32::to_bits)
    }

    /// One channel of the texels that a linear filter would blend, or of four in a row.
    pub fn gather(&self, lookup: &Lookup, channel: usize, fetch: &mut Fetch<'_>) -> Colour {
        let level = self.level(self.limited(self.detail(lookup).0, lookup), false) / STEPS;
        let in_row = self.has(Variant::IN_ROW);
        let footprint = self.footprint(lookup, level as u32, [true, !in_row, false]);
        let [x, y, z] = footprint.corner.map(|steps| steps.div_euclid(STEPS));
        let places = match in_row {
            true => [(-1, 0), (0, 0), (1, 0), (2, 0)],
            false => [(0, 1), (1, 1), (1, 0), (0, 0)],
        };
        places.map(|(right, down)| self.texel(&footprint, [x + right, y + down, z], fetch)[channel])
    }

    pub fn sample(&self, lookup: &Lookup, fetch: &mut Fetch<'_>) -> Colour {
        let (lod, probes, direction) = self.detail(lookup);
        let (lod, blends) = (self.limited(lod, lookup), !self.format.is_integer());
        let is_linear = blends && self.get(if lod > 0.0 { MINIFIER } else { MAGNIFIER }) % 2 == 1;
        let in_depth = match self.get(DEPTH_FILTER) {
            0 => is_linear,
            filter => blends && filter == 2,
        };
        let (level, probes) = (self.level(lod, blends), if blends { probes } else { 1 });
        let mut probe = |index: u32| {
            let (mut lookup, distance) = (*lookup, (index as f32 + 0.5) / probes as f32 - 0.5);
            for axis in (0..self.shape.axes()).filter(|_| probes > 1) {
                lookup.coordinates[axis] += direction[axis] * distance;
            }
            self.blend(level, |level| {
                let footprint =
                    self.footprint(&lookup, level as u32, [is_linear, is_linear, in_depth]);
                let [x, y, z] = footprint.corner;
                self.blend(x, |x| {
                    self.blend(y, |y| self.blend(z, |z| self.texel(&footprint, [x, y, z], fetch)))
                })
            })
        };
        let first = probe(0);
        (1..probes)
            .fold(first, |mean, index| self.mix(mean, probe(index), 1.0 / (index + 1) as f32))
    }

    /// Blends what lies on both sides of a place in steps. A side with no weight is not read.
    fn blend(&self, place: i64, mut side: impl FnMut(i64) -> Colour) -> Colour {
        let (index, weight) = (place.div_euclid(STEPS), place.rem_euclid(STEPS));
        let first = side(index);
        if weight == 0 {
            first
        } else {
            self.mix(first, side(index + 1), weight as f32 / STEPS as f32)
        }
    }

    fn mix(&self, first: Colour, second: Colour, weight: f32) -> Colour {
        from_fn(|channel| {
            let [first, second] = [first, second].map(|colour| f32::from_bits(colour[channel]));
            let mixed = match self.get(REDUCTION) {
                1 => libm::fminimum_numf(first, second),
                2 => libm::fmaximum_numf(first, second),
                _ => second.mul_add(weight, first * (1.0 - weight)),
            };
            if mixed.is_nan() { f32::NAN } else { mixed }.to_bits()
        })
    }

    fn mode(&self, axis: usize) -> u32 {
        self.get((3 * axis as u32, 3))
    }

    fn footprint(&self, lookup: &Lookup, level: u32, is_linear: [bool; 3]) -> Footprint {
        let (scale, size) = (self.scale(level), self.resource.size(level));
        let corner = from_fn(|axis| {
            if axis >= self.shape.axes() {
                return 0;
            }
            // Graphics compilers put a face between 1 and 2, and the device library from 0 on.
            let coordinate = lookup.coordinates[axis];
            let is_shifted = self.resource.shape == Shape::Cube && coordinate >= 1.0;
            let steps = (coordinate - f32::from(u8::from(is_shifted))) * scale[axis] * STEPS as f32;
            let truncates = self.get(TRUNCATES) != 0 && !is_linear[axis];
            let steps = if truncates { steps.floor() } else { steps.round_ties_even() };
            let steps =
                (steps as i64).clamp(-1 << 48, 1 << 48) + i64::from(lookup.offsets[axis]) * STEPS;
            let end = i64::from(size[axis]) * STEPS - i64::from(!is_linear[axis]);
            let steps = match self.mode(axis) {
                HALF_BORDER => steps.clamp(0, end),
                mode if mode == HALF_BORDER + 1 => steps.abs().min(end),
                _ => steps,
            };
            if is_linear[axis] { steps - STEPS / 2 } else { steps & -STEPS }
        });
        let layer = if self.shape.has_layers() {
            lookup.coordinates[2].round_ties_even() as u32
        } else {
            0
        };
        // Here each cube takes eight numbers.
        let layer =
            if self.shape == Shape::Cube { layer / 8 * 6 + (layer % 8).min(5) } else { layer };
        Footprint {
            level,
            corner,
            layer: layer.min(self.resource.layers - 1),
            reference: lookup.reference,
        }
    }

    /// The texel that an index names along an axis, unless it names the border.
    fn addressed(&self, axis: usize, index: i64, size: u32) -> Option<u32> {
        let (mode, size) = (self.mode(axis), i64::from(size));
        let index = match mode {
            _ if axis >= self.shape.axes() => 0,
            WRAP => index.rem_euclid(size),
            1 => index.rem_euclid(2 * size).min((!index).rem_euclid(2 * size)),
            _ if mode % 2 == 1 => index.max(!index),
            _ => index,
        };
        let index = if mode & !1 == CLAMP { index.clamp(0, size - 1) } else { index };
        (0..size).contains(&index).then_some(index as u32)
    }

    fn address(&self, &Footprint { level, layer, .. }: &Footprint, at: [i64; 3]) -> Option<u64> {
        let size = self.resource.size(level);
        if self.resource.shape == Shape::Cube && self.get(HAS_SEAMS) == 0 {
            let (face, [x, y]) = cube::fold(layer % 6, [at[0], at[1]], size[0]);
            return self.resource.address(level, [x, y, layer / 6 * 6 + face]);
        }
        let [x, y, z] = from_fn(|axis| self.addressed(axis, at[axis], size[axis]));
        self.resource.address(level, [x?, y?, z? + layer])
    }

    fn texel(&self, footprint: &Footprint, at: [i64; 3], fetch: &mut Fetch<'_>) -> Colour {
        let colour = match self.address(footprint, at) {
            Some(address) => self.format.unpack(fetch(address)),
            None => {
                let ones = [[false; 4], [false, false, false, true], [true; 4]];
                self.format.border(ones[self.get(BORDER).min(2) as usize])
            }
        };
        if self.format.is_integer() {
            return colour;
        }
        let flushed =
            |bits: u32| if f32::from_bits(bits).is_subnormal() { bits & 1 << 31 } else { bits };
        if !self.has(Variant::C) {
            return colour.map(flushed);
        }
        // The comparison has a bit for each order in which it holds.
        let holds = match footprint.reference.partial_cmp(&f32::from_bits(flushed(colour[0]))) {
            Some(Ordering::Less) => self.get(COMPARISON) & 1 != 0,
            Some(Ordering::Equal) => self.get(COMPARISON) & 2 != 0,
            Some(Ordering::Greater) => self.get(COMPARISON) & 4 != 0,
            None => self.get(COMPARISON) & 5 == 5,
        };
        [f32::from(u8::from(holds)).to_bits(); 4]
    }
}
