//! The data formats of typed buffers and images.
//!
//! A descriptor names its format at run time, so helpers convert. They take a *format word*: the
//! layout in bits 0 to 3 and the kind of number in bits 4 to 7, both as gfx9 numbers them, the
//! size of a texel in bits 8 to 15, and a descriptor's four channel selections from bit 16 on.

use half::f16;

use crate::ir::{Helper, HelperBody, Lanes, MAX_LANES, Type};
use crate::lift::bits::ones;

/// In a format word: the registers hold 16-bit values.
pub const NARROW: u64 = 1 << 28;

/// The channel selections that change nothing.
pub const IDENTITY: u32 = 0o7654;

/// The widths of each layout's channels, lowest first.
#[rustfmt::skip]
const LAYOUTS: [&[u32]; 15] = [
    &[], &[8], &[16], &[8, 8], &[32], &[16, 16], &[11, 11, 10], &[10, 11, 11], &[2, 10, 10, 10],
    &[10, 10, 10, 2], &[8; 4], &[32; 2], &[16; 4], &[32; 3], &[32; 4],
];

const UNORM: u32 = 0;
const SNORM: u32 = 1;
const USCALED: u32 = 2;
const SSCALED: u32 = 3;
const UINT: u32 = 4;
const SINT: u32 = 5;
const FLOAT: u32 = 7;

/// How a generation numbers its formats.
#[derive(Clone, Copy)]
pub enum Numbering {
    /// The layout, and above its four bits the kind.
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
    let mut formats =
        (1..15).flat_map(|layout| (0..8).map(move |kind| (layout, kind))).filter(exists);
    let (layout, kind) = match numbering == Numbering::Gfx9 as u32 {
        true => formats.find(|&(layout, kind)| layout | kind << 4 == number)?,
        false => formats.nth(number.checked_sub(1)? as usize)?,
    };
    Some(layout | kind << 4 | (LAYOUTS[layout as usize].iter().sum::<u32>() / 8) << 8)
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

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn kind(self) -> u32 {
        self.0 >> 4 & 15
    }

    fn is_integer(self) -> bool {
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
        let widths = LAYOUTS.get(self.0 as usize & 15)?;
        let (width, start) = (*widths.get(index)?, widths[..index].iter().sum::<u32>());
        Some(Channel { dword: start as usize / 32, offset: start % 32, width })
    }

    fn to_register(self, value: f32) -> u32 {
        if self.is_narrow() { f16::from_f32(value).to_bits().into() } else { value.to_bits() }
    }

    fn decode(self, bits: u32, width: u32) -> u32 {
        let signed = (bits << (32 - width)) as i32 >> (32 - width);
        self.to_register(match self.kind() {
            UINT => return bits,
            SINT => return signed as u32,
            UNORM => bits as f32 / ones(width) as f32,
            SNORM => (signed as f32 / ones(width - 1) as f32).max(-1.0),
            USCALED => bits as f32,
            SSCALED => signed as f32,
            _ if width == 32 => f32::from_bits(bits),
            // The floats of 10 and 11 bits are an f16 without its sign and lowest bits.
            _ => f16::from_bits((bits << 15u32.saturating_sub(width)) as u16).to_f32(),
        })
    }

    fn encode(self, register: u32, width: u32) -> u32 {
        let (value, unsigned, signed) = match self.is_narrow() {
            true => (
                f16::from_bits(register as u16).to_f32(),
                register & 0xffff,
                register as i16 as i32,
            ),
            false => (f32::from_bits(register), register, register as i32),
        };
        let (max, signed_max) = (ones(width) as u32, ones(width - 1) as i32);
        let scaled = |factor: u32| (f64::from(value) * f64::from(factor)).round_ties_even();
        max & match self.kind() {
            UINT => unsigned.min(max),
            SINT => signed.clamp(!signed_max, signed_max) as u32,
            UNORM => (scaled(max) as u32).min(max),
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
    let one = if word.is_integer() { 1 } else { word.to_register(1.0) };
    for (register, output) in outputs.iter_mut().enumerate() {
        let selection = word.selection(register);
        *output = match selection.checked_sub(4).and_then(|index| word.channel(index as usize)) {
            Some(Channel { dword, offset, width }) => inputs[1 + dword]
                .map(|bits| word.decode(bits >> offset & ones(width) as u32, width)),
            // A format with no alpha is opaque.
            None => [if matches!(selection, 1 | 7) { one } else { 0 }; MAX_LANES],
        };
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
            *bits |= word.encode(value, width) << offset;
        }
    }
}
