//! The helpers of image instructions.
//!
//! All take the same dwords: the instruction's address (two), its [`Variant`], the [`Numbering`],
//! the type that it addresses or zero, the channel to gather, a format word, the descriptors of
//! the image and of the sampler, and the addresses.

use super::lookup::{self, Lookup, Variant};
use super::resource::{self, Numbering, Resource, Shape};
use super::sampler::Sampler;
use crate::ir::{Helper, HelperBody, Lanes, MAX_LANES, ReadLane, Type};
use crate::lift::memory::texel::Word;
use crate::set_bits;

/// Gives a texel's address, and whether there is such a texel.
pub static LOCATE: Helper = Helper {
    name: "locate_texel",
    result: Type::I32,
    body: HelperBody::Registers { outputs: 4, body: locate },
};

/// Gives the width, height and depth of a level, and the number of levels.
pub static DESCRIBE: Helper = Helper {
    name: "describe_image",
    result: Type::I32,
    body: HelperBody::Registers { outputs: 4, body: describe },
};

/// Gives the result of any instruction with a sampler.
pub static SAMPLE: Helper = Helper {
    name: "sample_image",
    result: Type::I32,
    body: HelperBody::Reader { outputs: 4, body: sample },
};

struct Arguments<'a> {
    variant: Variant,
    numbering: Numbering,
    shape: Shape,
    channel: usize,
    format: Word,
    resource: Resource,
    sampler: [u32; 4],
    addresses: &'a [Lanes],
}

impl Arguments<'_> {
    /// `None` if no image is bound.
    fn new(inputs: &[Lanes]) -> Option<Arguments<'_>> {
        const UNIFORM: usize = 11 + resource::DWORDS;
        let [_, _, variant, numbering, addressed, channel, format, words @ .., s0, s1, s2, s3]: [u32; UNIFORM] =
            std::array::from_fn(|index| inputs[index][0]);
        let (variant, format) = (Variant::from_bits_retain(variant), Word(format));
        let numbering = Numbering::ALL[numbering as usize];
        let resource = Resource::new(&words, numbering, format.bytes())?;
        let shape = Shape::from_type(addressed)
            .unwrap_or(resource.shape.with_layers(variant.contains(Variant::LAYERED)));
        let (channel, sampler, addresses) =
            (channel as usize, [s0, s1, s2, s3], &inputs[UNIFORM..]);
        Some(Arguments { variant, numbering, shape, channel, format, resource, sampler, addresses })
    }
}

/// Sets the outputs of the lanes of `mask`. With no image they are zero.
fn each_lane(
    inputs: &[Lanes],
    mask: u64,
    outputs: &mut [Lanes],
    mut results: impl FnMut(&Arguments<'_>, usize) -> [u32; 4],
) {
    outputs.fill([0; MAX_LANES]);
    let Some(arguments) = Arguments::new(inputs) else { return };
    for lane in set_bits(mask) {
        for (output, result) in outputs.iter_mut().zip(results(&arguments, lane)) {
            output[lane] = result;
        }
    }
}

fn locate(inputs: &[Lanes], outputs: &mut [Lanes]) {
    each_lane(inputs, u64::MAX, outputs, |it, lane| {
        let (coordinates, level) = lookup::whole(it.addresses, lane, it.shape, it.variant);
        let address = it.resource.address(level, coordinates);
        address.map_or([0; 4], |address| [address as u32, (address >> 32) as u32, 1, 0])
    });
}

fn describe(inputs: &[Lanes], outputs: &mut [Lanes]) {
    each_lane(inputs, u64::MAX, outputs, |Arguments { resource, addresses, variant, .. }, lane| {
        let ([level, ..], _) = lookup::whole(addresses, lane, Shape::Line, *variant);
        let &Resource { levels, layers, shape, .. } = resource;
        if level >= levels {
            return [0, 0, 0, levels];
        }
        let [width, height, depth] = resource.size(level);
        match shape {
            Shape::Lines => [width, layers, 1, levels],
            _ => [width, height, depth * layers, levels],
        }
    });
}

fn sample(inputs: &[Lanes], mask: u64, outputs: &mut [Lanes], read: &mut ReadLane<'_>) {
    const FORCES_SRGB: u32 = 1 << 20;
    const SKIPS_SRGB: u32 = 1 << 31;
    each_lane(inputs, mask, outputs, |it, lane| {
        let &Arguments { variant, numbering, shape, sampler: words, ref resource, .. } = it;
        let format = match words[0] {
            word if word & SKIPS_SRGB != 0 && numbering != Numbering::Gfx9 => {
                it.format.with_srgb(false)
            }
            word if word & FORCES_SRGB != 0 => it.format.with_srgb(true),
            _ => it.format,
        };
        let sampler =
            Sampler { words, resource, format: format.widened(), numbering, shape, variant };
        let lookup = Lookup::new(it.addresses, lane, shape, variant);
        let fetch = &mut |address| {
            let mut bytes = [0; 16];
            read(lane, address, &mut bytes[..format.bytes() as usize]);
            std::array::from_fn(|dword| u32::from_le_bytes(bytes.as_chunks().0[dword]))
        };
        if variant.contains(Variant::ONLY_LOD) {
            sampler.lod(&lookup)
        } else if variant.contains(Variant::GATHER) {
            sampler.gather(&lookup, it.channel, fetch).map(|value| format.narrowed(value))
        } else {
            sampler.sample(&lookup, fetch).map(|value| format.narrowed(value))
        }
    });
}
