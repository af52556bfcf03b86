//! What an image instruction's addresses hold (RDNA 3 ISA, 10.2 to 10.4).

use half::f16;

use super::resource::Shape;
use crate::ir::Lanes;

/// The most dwords of address.
pub const MAX_ADDRESSES: usize = 13;

bitflags::bitflags! {
    /// The suffixes of an instruction's name, and its flags.
    #[derive(Clone, Copy)]
    pub struct Variant: u32 {
        /// Offsets in texels.
        const O = 1 << 0;
        /// A bias of the level of detail.
        const B = 1 << 1;
        /// A value to compare texels with.
        const C = 1 << 2;
        /// Gradients of each lane's own.
        const D = 1 << 3;
        /// Gradients, of which the first lane's serve for four.
        const CD = 1 << 4;
        /// The level of detail follows the coordinates.
        const L = 1 << 5;
        /// Its lower limit does.
        const CL = 1 << 6;
        /// A whole level does.
        const MIP = 1 << 7;
        /// The level of detail is zero.
        const LZ = 1 << 8;
        /// Gradients have 16 bits.
        const G16 = 1 << 9;
        /// Coordinates, levels and the bias have 16 bits.
        const A16 = 1 << 10;
        const PACKED = 1 << 11;
        const SIGNED = 1 << 12;
        const UNNORMALISED = 1 << 13;
        /// On gfx9, there is a coordinate for the layer.
        const LAYERED = 1 << 14;
        /// One channel of four texels, in a square or `IN_ROW`.
        const GATHER = 1 << 15;
        const IN_ROW = 1 << 16;
        /// The result is the level of detail.
        const ONLY_LOD = 1 << 17;
    }
}

impl Variant {
    pub fn parse(suffixes: &str) -> Option<Variant> {
        let flag = |suffix: &str| match suffix {
            "pck" => Some(Variant::PACKED),
            "sgn" => Some(Variant::SIGNED),
            _ => Variant::from_name(&suffix.to_uppercase()),
        };
        suffixes.split_terminator('_').map(flag).collect()
    }
}

/// Takes a lane's addresses in turn.
struct Addresses<'a> {
    dwords: &'a [Lanes],
    lane: usize,
    /// In halves of dwords.
    next: usize,
}

impl Addresses<'_> {
    /// The next `count` values, which start a dword, and zeros after them.
    fn take<const N: usize>(&mut self, count: usize, are_halves: bool) -> [u32; N] {
        self.next = self.next.next_multiple_of(2);
        std::array::from_fn(|index| {
            let dword = self.dwords.get(self.next / 2).filter(|_| index < count);
            let Some(dword) = dword.map(|lanes| lanes[self.lane]) else { return 0 };
            let value = if are_halves { dword >> (self.next % 2 * 16) & 0xffff } else { dword };
            self.next += if are_halves { 1 } else { 2 };
            value
        })
    }

    fn floats<const N: usize>(&mut self, count: usize, are_halves: bool) -> [f32; N] {
        self.take(count, are_halves).map(|bits| match are_halves {
            true => f16::from_bits(bits as u16).to_f32(),
            false => f32::from_bits(bits),
        })
    }
}

/// Puts a layer last among three coordinates, and gives what follows them.
fn arrange<T: Copy + Default>(shape: Shape, values: [T; 4]) -> ([T; 3], T) {
    let ([x, second, third, fourth], zero) = (values, T::default());
    match shape {
        Shape::Line => ([x, zero, zero], second),
        Shape::Lines => ([x, zero, second], third),
        Shape::Plane => ([x, second, zero], third),
        _ => ([x, second, third], fourth),
    }
}

fn count(shape: Shape, variant: Variant) -> usize {
    let has_level = variant.intersects(Variant::L | Variant::CL | Variant::MIP);
    shape.axes() + usize::from(shape.has_layers()) + usize::from(has_level)
}

/// A lane's coordinates and level, for an instruction without a sampler.
pub fn whole(dwords: &[Lanes], lane: usize, shape: Shape, variant: Variant) -> ([u32; 3], u32) {
    let mut addresses = Addresses { dwords, lane, next: 0 };
    arrange(shape, addresses.take(count(shape, variant), variant.contains(Variant::A16)))
}

/// A lane's addresses, for an instruction with a sampler. Those that it lacks are zero.
#[derive(Clone, Copy)]
pub struct Lookup {
    pub offsets: [i32; 3],
    pub bias: f32,
    pub reference: f32,
    /// How the coordinates change along the screen's two axes.
    pub gradients: [[f32; 3]; 2],
    pub coordinates: [f32; 3],
    /// The level of detail, or its lower limit.
    pub level: f32,
}

impl Lookup {
    fn read(dwords: &[Lanes], lane: usize, shape: Shape, variant: Variant) -> Lookup {
        let (mut addresses, has) =
            (Addresses { dwords, lane, next: 0 }, |flags| variant.intersects(flags));
        let [offsets] = addresses.take(has(Variant::O).into(), false);
        let [bias] = addresses.floats(has(Variant::B).into(), has(Variant::A16));
        let [reference] = addresses.floats(has(Variant::C).into(), false);
        let slopes = if has(Variant::D | Variant::CD) { shape.axes() } else { 0 };
        let gradients = [(); 2].map(|()| addresses.floats(slopes, has(Variant::G16)));
        let (coordinates, level) =
            arrange(shape, addresses.floats(count(shape, variant), has(Variant::A16)));
        let offsets = [26, 18, 10].map(|above| (offsets << above) as i32 >> 26);
        Lookup { offsets, bias, reference, gradients, coordinates, level }
    }

    /// Without gradients of their own, four lanes are a square of pixels.
    pub fn new(dwords: &[Lanes], lane: usize, shape: Shape, variant: Variant) -> Lookup {
        let of = |lane| Lookup::read(dwords, lane, shape, variant);
        let gradients = if variant.intersects(Variant::D | Variant::L | Variant::LZ) {
            return of(lane);
        } else if variant.contains(Variant::CD) {
            of(lane & !3).gradients
        } else {
            let [first, across, down] = [0, 1, 2].map(|pixel| of(lane & !3 | pixel).coordinates);
            [across, down].map(|other| [0, 1, 2].map(|axis| other[axis] - first[axis]))
        };
        Lookup { gradients, ..of(lane) }
    }
}
