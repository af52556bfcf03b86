//! Loads, stores and samples of images with one level.
//!
//! A tiled image is kept in plain rows, whatever its tiling. Runtimes reach such images only
//! through kernels, and so cannot tell.

use std::array::from_fn;

use wavesmith_isa::{Feature, Field, Generation, RegisterFile, Role};

use super::typed::Format;
use super::{Location, sampler};
use crate::ir::{Address, Expr, Space};
use crate::lift::{Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name {
        "load" => |l| load(l, Image::of(l, Extra::None)),
        "load_mip" => |l| load(l, Image::of(l, Extra::Level)),
        "store" => |l| store(l, Image::of(l, Extra::None)),
        "store_mip" => |l| store(l, Image::of(l, Extra::Level)),
        // With one level, the level of detail makes no difference.
        "sample" | "sample_l" | "sample_lz" => |l| sample(l, Image::of(l, Extra::None)),
        "sample_d" => |l| sample(l, Image::of(l, Extra::Gradients([2, 4, 6]))),
        "sample_d_g16" => |l| sample(l, Image::of(l, Extra::Gradients([2, 2, 4]))),
        "gather4" | "gather4_l" | "gather4_lz" => gather,
        _ => return None,
    };
    rule(meaning)
}

fn load<'a>(l: &Lifter<'a>, image: Image<'a>) {
    image.write(l, image.format.load(l, &image.locate(image.coordinates)));
}

fn sample<'a>(l: &Lifter<'a>, image: Image<'a>) {
    image.write(l, sampler::sample(l, &image));
}

fn gather(l: &Lifter<'_>) {
    let (image, channels) = (Image::of(l, Extra::None), l.field(Field::Dmask));
    if !channels.is_power_of_two() {
        return l.unmodelled("anything but one channel");
    }
    let texels = sampler::gather(l, &image);
    image.format.write(l, &texels.map(|texel| texel[channels.ilog2() as usize]));
}

fn store<'a>(l: &Lifter<'a>, image: Image<'a>) {
    let earlier =
        |channel: usize| (l.field(Field::Dmask) & ((1 << channel) - 1)).count_ones() as usize;
    let data = [0, 1, 2, 3].map(|channel| {
        l.bit(Field::Dmask, channel).then(|| image.format.read(l, earlier(channel)))
    });
    image.format.store(l, &image.locate(image.coordinates), data);
}

// The types of image in a descriptor. An instruction's `dim` counts from the first.
const LINE: u64 = 8;
const PLANE: u64 = 9;
const VOLUME: u64 = 10;
const LINES: u64 = 12;
const PLANES: u64 = 13;

/// What an instruction's addresses hold besides the coordinates.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    None,
    /// The level follows them.
    Level,
    /// Gradients come first: so many dwords in one, two and three dimensions.
    Gradients([usize; 3]),
}

/// An image, as one instruction addresses it.
pub struct Image<'a> {
    pub format: Format<'a>,
    /// The width, the height, and the depth or the number of layers.
    pub sizes: [Expr<'a>; 3],
    /// The instruction's coordinates along those; zero where it has none.
    pub coordinates: [Expr<'a>; 3],
    /// Whether each coordinate is one in space, and so neither absent nor a layer.
    pub is_spatial: [Expr<'a>; 3],
    base: Expr<'a>,
    row_bytes: Expr<'a>,
    first_layer: Expr<'a>,
    /// The active lanes that ask for the level that exists.
    lanes: Expr<'a>,
}

impl<'a> Image<'a> {
    fn of(l: &Lifter<'a>, extra: Extra) -> Self {
        for (field, name) in
            [(Field::A16, "a16"), (Field::R128, "r128"), (Field::Tfe, "tfe"), (Field::Lwe, "lwe")]
        {
            if l.flag(field) {
                l.unmodelled(name);
            }
        }
        let words = [0, 1, 2, 3, 4, 5].map(|word| l.uniform(l.read(Role::Srsrc, word)));
        let field = |offset: usize, width: u32| {
            words[offset / 32]
                .pack(words[(offset / 32 + 1).min(5)])
                .field(offset as u32 % 32, width)
                .low()
        };
        let (number, width, height, last_level, first_layer) = match l.generation() {
            Generation::Gfx9 => {
                let number = field(52, 4) | field(58, 4) << 4 | field(56, 2) << 8;
                (number, field(64, 14), field(78, 14), field(112, 4), field(160, 13))
            }
            Generation::Gfx10 => {
                (field(52, 9), field(62, 14), field(78, 14), field(112, 4), field(144, 13))
            }
            Generation::Gfx11 => {
                (field(52, 8), field(62, 14), field(78, 14), field(112, 4), field(144, 13))
            }
            _ => (field(49, 8), field(62, 16), field(78, 16), field(111, 5), field(144, 13)),
        };
        let format = Format::new(l, number, words[3], l.flag(Field::D16));
        let is_any = |ty: Expr<'a>, types: &[u64]| {
            types.iter().fold(l.builder.bool(false), |is, &it| is | ty.equals(it))
        };
        let stored = field(124, 4);
        let addressed =
            l.instruction.field(Field::Dim).map_or(stored, |dim| l.constant(dim as u32) + LINE);
        let is_plain = |ty| is_any(ty, &[LINE, PLANE, VOLUME, LINES, PLANES]);
        let is_unmodelled = !is_plain(stored) | !is_plain(addressed) | last_level.differs(0);
        l.builder.fault_if(is_unmodelled, l.unmodelled_cause("cubes, multisampling or mipmaps"));

        // An image without depth may keep its pitch in that field.
        let is_flat = is_any(stored, &[LINE, PLANE]);
        let first_layer = is_any(stored, &[LINES, PLANES]).select(first_layer, 0);
        let layers = is_flat.select(l.constant(0), field(128, 13) - first_layer) + 1;
        let dense = (width + 1) * format.bytes();
        let aligned = |to: u64| (dense + (to - 1)) & !(to - 1);
        let pitched = |pitch: Expr<'a>, otherwise| {
            (is_flat & pitch.differs(0)).select((pitch + 1) * format.bytes(), otherwise)
        };
        let linear_row = match l.generation() {
            Generation::Gfx9 => (field(141, 16) + 1) * format.bytes(),
            Generation::Gfx10 if !l.has(Feature::Rdna2) => aligned(256),
            Generation::Gfx10 | Generation::Gfx11 => pitched(field(128, 14), aligned(256)),
            _ => pitched(field(128, 16), aligned(128)),
        };

        let (has_y, is_volume) =
            (is_any(addressed, &[PLANE, VOLUME, PLANES]), addressed.equals(VOLUME));
        let has_third = is_any(addressed, &[VOLUME, PLANES]);
        let [x, second, third, fourth] = match extra {
            Extra::Gradients([line, plane, volume]) => {
                let all = addresses::<10>(l);
                from_fn(|at| {
                    is_volume
                        .select(all[volume + at], has_y.select(all[plane + at], all[line + at]))
                })
            }
            _ => addresses(l),
        };
        let z = addressed.equals(LINES).select(second, has_third.select(third, 0));
        let level = has_third.select(fourth, addressed.equals(LINE).select(second, third));
        Image {
            format,
            sizes: [width + 1, height + 1, layers],
            coordinates: [x, has_y.select(second, 0), z],
            is_spatial: [l.builder.bool(true), has_y, is_volume],
            base: words[0].pack(words[1].field(0, 8)) << 8,
            row_bytes: field(116, 5).equals(0).select(linear_row, dense),
            first_layer,
            lanes: if extra == Extra::Level { l.exec() & level.equals(0) } else { l.exec() },
        }
    }

    /// The texel at whole coordinates, for the active lanes that are within the image.
    pub fn locate(&self, [x, y, z]: [Expr<'a>; 3]) -> Location<'a> {
        let [width, height, depth] = self.sizes;
        let row = (z + self.first_layer) * height + y;
        let index = row.zero_extend() * self.row_bytes.zero_extend()
            + (x * self.format.bytes()).zero_extend();
        let address = Address { space: Space::Global, base: Some(self.base), index, offset: 0 };
        Location {
            address,
            lanes: self.lanes & x.lt_u(width) & y.lt_u(height) & z.lt_u(depth),
            bounds: None,
        }
    }

    /// Writes the channels that `dmask` asks for.
    fn write(&self, l: &Lifter<'a>, channels: [Expr<'a>; 4]) {
        match (0..4)
            .filter(|&channel| l.bit(Field::Dmask, channel))
            .map(|channel| channels[channel])
            .collect::<Vec<_>>()[..]
        {
            [] => l.unmodelled("no channels"),
            ref wanted => self.format.write(l, wanted),
        }
    }
}

/// The first addresses, as far as there are any. gfx9's encoding does not say how many follow
/// the first.
fn addresses<'a, const N: usize>(l: &Lifter<'a>) -> [Expr<'a>; N] {
    let operands = l.instruction.operands().filter(|operand| operand.role == Role::Vaddr);
    let mut dwords = operands.flat_map(|operand| {
        let first = operand
            .register()
            .filter(|it| it.file == RegisterFile::Vgpr)
            .map_or(u16::MAX, |it| it.index);
        let count = match l.generation() {
            Generation::Gfx9 => l.context.registers.count.saturating_sub(first).max(1).into(),
            _ => operand.dwords.into(),
        };
        (0..count).map(move |dword: usize| l.in_active_lanes(l.read_operand(&operand, dword)))
    });
    from_fn(|_| dwords.next().unwrap_or(l.constant(0)))
}
