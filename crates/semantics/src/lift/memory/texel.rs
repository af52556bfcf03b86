//! The data formats of typed buffers and images.
//!
//! A descriptor names its format at run time, so helpers convert. They take a *format word*: the
//! layout in bits 0 to 5 and the kind of number in bits 6 to 9, both as gfx9 numbers them, the
//! size of a texel in bits 10 to 15, and a descriptor's four channel selections from bit 16 on.

use half::f16;

use crate::ir::{Helper, HelperBody, Lanes, MAX_LANES, Type};
use crate::lift::bits::ones;

/// In a format word: the registers hold 16-bit values.
pub const NARROW: u64 = 1 << 28;

/// The offset and width of the size of a texel in a format word.
pub const BYTES: (u32, u32) = (10, 6);

/// Where the kind of number starts, above the layout.
pub const KIND_OFFSET: u32 = 6;

/// The channel selections that change nothing.
pub const IDENTITY: u32 = 0o7654;

/// The widths of each layout's channels, lowest first.
#[rustfmt::skip]
const LAYOUTS: [&[u32]; 22] = [
    &[], &[8], &[16], &[8, 8], &[32], &[16, 16], &[11, 11, 10], &[10, 11, 11], &[2, 10, 10, 10],
    &[10, 10, 10, 2], &[8; 4], &[32; 2], &[16; 4], &[32; 3], &[32; 4], &[],
    // Only images have these.
    &[5, 6, 5], &[5, 5, 5, 1], &[1, 5, 5, 5], &[4; 4], &[24, 8], &[8, 24],
];

const UNORM: u32 = 0;
const SNORM: u32 = 1;
const USCALED: u32 = 2;
const SSCALED: u32 = 3;
const UINT: u32 = 4;
const SINT: u32 = 5;
const FLOAT: u32 = 7;
const SRGB: u32 = 9;

/// The layout and kind of the formats that only images have, with their numbers on gfx10 and gfx11.
#[rustfmt::skip]
const OF_IMAGES: [((u32, u32), [u32; 2]); 11] = [
    ((1, SRGB), [128, 64]), ((3, SRGB), [129, 65]), ((10, SRGB), [130, 66]),
    ((16, UNORM), [133, 68]), ((17, UNORM), [134, 69]), ((18, UNORM), [135, 70]),
    ((19, UNORM), [136, 71]), ((20, UNORM), [141, 76]), ((20, UINT), [142, 77]),
    ((21, UNORM), [143, 78]), ((21, UINT), [144, 79]),
];

/// How a generation numbers its formats.
#[derive(Clone, Copy)]
pub enum Numbering {
    /// The layout, and above it the kind.
    Gfx9,
    /// Each layout's kinds in turn, from 1 on.
    Gfx10,
    /// Likewise, with fewer kinds.
    Gfx11,
}

/// Takes a format's number and its [`Numbering`], and gives a format word with no selections, or
/// zero if the format is not modelled.
pub static DESCRIBE: Helper = Helper {
    name: "describe_format",
    result: Type::I32,
    body: HelperBody::Lane(|&[number, numbering, ..]| {
        describe(number, numbering).unwrap_or(0).into()
    }),
};

fn describe(number: u32, numbering: u32) -> Option<u32> {
    let exists = |&(layout, kind): &(u32, u32)| match LAYOUTS[layout as usize] {
        _ if kind == 6 => false,
        [32, ..] => kind >= UINT,
        [_, 11, _] if numbering == Numbering::Gfx11 as u32 => kind == FLOAT,
        [2, ..] if numbering == Numbering::Gfx11 as u32 => {
            matches!(kind, UNORM | SNORM | UINT | SINT)
        }
        [16, ..] | [_, 11, _] => true,
        _ => kind != FLOAT,
    };
    let common = (1..15).flat_map(|layout| (0..8).map(move |kind| (layout, kind))).filter(exists);
    let is_gfx11 = numbering == Numbering::Gfx11 as u32;
    let of_images = OF_IMAGES.map(|(format, numbers)| (format, numbers[usize::from(is_gfx11)]));
    let pair = |(layout, kind): (u32, u32)| layout | kind << KIND_OFFSET;
    let (format, _) = common.zip(1..).chain(of_images).find(|&(format, later)| {
        number == if numbering == Numbering::Gfx9 as u32 { pair(format) } else { later }
    })?;
    Some(pair(format) | (LAYOUTS[format.0 as usize].iter().sum::<u32>() / 8) << BYTES.0)
}

/// Takes a format word and the four dwords of a texel, and gives its four selected channels.
pub static UNPACK: Helper = Helper {
    name: "unpack_texel",
    result: Type::I32,
    body: HelperBody::Registers { outputs: 4, body: unpack },
};

/// The inverse of [`UNPACK`].
pub static PACK: Helper = Helper {
    name: "pack_texel",
    result: Type::I32,
    body: HelperBody::Registers { outputs: 4, body: pack },
};

/// A channel in memory.
#[derive(Clone, Copy)]
struct Channel {
    dword: usize,
    offset: u32,
    width: u32,
}

/// A format word.
#[derive(Clone, Copy)]
pub struct Word(pub u32);

impl Word {
    fn kind(self) -> u32 {
        self.0 >> KIND_OFFSET & 15
    }

    /// The size of a texel.
    pub fn bytes(self) -> u32 {
        self.0 >> BYTES.0 & ones(BYTES.1) as u32
    }

    /// The same bytes with or without gamma, if they can have it.
    pub fn with_srgb(self, is_srgb: bool) -> Word {
        let can =
            matches!(self.kind(), UNORM | SRGB) && self.channel(0).is_some_and(|it| it.width == 8);
        let kind = if is_srgb { SRGB } else { UNORM };
        if can { Word(self.0 ^ (self.kind() ^ kind) << KIND_OFFSET) } else { self }
    }

    /// The same, with 32 bits in the registers.
    pub fn widened(self) -> Word {
        Word(self.0 & !NARROW as u32)
    }

    /// What the register holds, given what it would if it were [`widened`](Self::widened).
    pub fn narrowed(self, wide: u32) -> u32 {
        if self.is_integer() { wide } else { self.to_register(f32::from_bits(wide)) }
    }

    /// The four selected channels of a texel.
    pub fn unpack(self, dwords: [u32; 4]) -> [u32; 4] {
        self.select(|_, index, Channel { dword, offset, width }| {
            self.decode(dwords[dword] >> offset & ones(width) as u32, width, index)
        })
    }

    /// A colour of zeros and ones, in the registers that select a channel.
    pub fn border(self, is_one: [bool; 4]) -> [u32; 4] {
        self.select(|register, _, _| if is_one[register] { self.one() } else { 0 })
    }

    /// `value` takes the register, and the index and place of the channel that it selects.
    fn select(self, value: impl Fn(usize, usize, Channel) -> u32) -> [u32; 4] {
        std::array::from_fn(|register| {
            let selection = self.selection(register);
            let index = selection.wrapping_sub(4) as usize;
            match self.channel(index) {
                Some(channel) => value(register, index, channel),
                // A format with no alpha is opaque.
                None if matches!(selection, 1 | 7) => self.one(),
                None => 0,
            }
        })
    }

    fn one(self) -> u32 {
        if self.is_integer() { 1 } else { self.to_register(1.0) }
    }

    /// Alpha has no gamma.
    fn kind_of(self, channel: usize) -> u32 {
        if self.kind() == SRGB && channel == 3 { UNORM } else { self.kind() }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind(), UINT | SINT)
    }

    fn is_narrow(self) -> bool {
        u64::from(self.0) & NARROW != 0
    }

    /// 0 and 1 select those numbers, and 4 to 7 a channel.
    fn selection(self, register: usize) -> u32 {
        self.0 >> (16 + 3 * register) & 7
    }

    fn channel(self, index: usize) -> Option<Channel> {
        let widths = LAYOUTS.get(self.0 as usize & 63)?;
        let (width, start) = (*widths.get(index)?, widths[..index].iter().sum::<u32>());
        Some(Channel { dword: start as usize / 32, offset: start % 32, width })
    }

    fn to_register(self, value: f32) -> u32 {
        if self.is_narrow() { f16::from_f32(value).to_bits().into() } else { value.to_bits() }
    }

    fn decode(self, bits: u32, width: u32, channel: usize) -> u32 {
        let signed = (bits << (32 - width)) as i32 >> (32 - width);
        self.to_register(match self.kind_of(channel) {
            UINT => return bits,
            SINT => return signed as u32,
            UNORM => bits as f32 / ones(width) as f32,
            SRGB => match f64::from(bits) / 255.0 {
                dark @ ..=0.04045 => (dark / 12.92) as f32,
                light => libm::pow((light + 0.055) / 1.055, 2.4) as f32,
            },
            SNORM => (signed as f32 / ones(width - 1) as f32).max(-1.0),
            USCALED => bits as f32,
            SSCALED => signed as f32,
            _ if width == 32 => f32::from_bits(bits),
            // The floats of 10 and 11 bits are an f16 without its sign and lowest bits.
            _ => f16::from_bits((bits << 15u32.saturating_sub(width)) as u16).to_f32(),
        })
    }

    fn encode(self, register: u32, width: u32, channel: usize) -> u32 {
        let (value, unsigned, signed) = match self.is_narrow() {
            true => (
                f16::from_bits(register as u16).to_f32(),
                register & 0xffff,
                register as i16 as i32,
            ),
            false => (f32::from_bits(register), register, register as i32),
        };
        let (max, signed_max) = (ones(width) as u32, ones(width - 1) as i32);
        let exact = match (self.kind_of(channel), f64::from(value)) {
            (SRGB, dark @ ..=0.0031308) => dark * 12.92,
            (SRGB, light) => 1.055 * libm::pow(light, 1.0 / 2.4) - 0.055,
            (_, value) => value,
        };
        let scaled = |factor: u32| (exact * f64::from(factor)).round_ties_even();
        max & match self.kind() {
            UINT => unsigned.min(max),
            SINT => signed.clamp(!signed_max, signed_max) as u32,
            UNORM | SRGB => (scaled(max) as u32).min(max),
            SNORM => (scaled(signed_max as u32) as i32).clamp(-signed_max, signed_max) as u32,
            USCALED => (value as u32).min(max),
            SSCALED => (value as i32).clamp(!signed_max, signed_max) as u32,
            _ if width == 32 => value.to_bits(),
            _ if width < 16 && value < 0.0 => 0,
            _ => u32::from(f16::from_f32(value).to_bits()) >> 15u32.saturating_sub(width),
        }
    }
}

fn unpack(inputs: &[Lanes], outputs: &mut [Lanes]) {
    let word = Word(inputs[0][0]);
    for lane in 0..MAX_LANES {
        let channels = word.unpack(std::array::from_fn(|dword| inputs[1 + dword][lane]));
        outputs.iter_mut().zip(channels).for_each(|(output, channel)| output[lane] = channel);
    }
}

fn pack(inputs: &[Lanes], outputs: &mut [Lanes]) {
    let word = Word(inputs[0][0]);
    outputs.fill([0; MAX_LANES]);
    for index in 0..4 {
        let register = (0..4).find(|&register| word.selection(register) as usize == 4 + index);
        let Some((register, Channel { dword, offset, width })) = register.zip(word.channel(index))
        else {
            continue;
        };
        for (bits, &value) in outputs[dword].iter_mut().zip(&inputs[1 + register]) {
            *bits |= word.encode(value, width, index) << offset;
        }
    }
}
