//! An image's descriptor, and where its texels lie.
//!
//! A tiled image is kept in plain rows, whatever its tiling, and each layer's levels follow each
//! other. Runtimes reach such images only through kernels, and so cannot tell.

use wavesmith_isa::{Feature, Generation, Target};

use crate::lift::bits::ones;

/// How much of a descriptor matters here.
pub const DWORDS: usize = 7;

/// The type of a line in a descriptor. An instruction's `dim` counts from there.
pub const FIRST_TYPE: u32 = 8;

/// The layouts of descriptors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Numbering {
    Gfx9,
    Rdna1,
    Rdna2,
    Gfx11,
    Gfx12,
}

impl Numbering {
    pub const ALL: [Self; 5] = [Self::Gfx9, Self::Rdna1, Self::Rdna2, Self::Gfx11, Self::Gfx12];

    pub fn of(target: Target) -> Self {
        match target.generation() {
            Generation::Gfx9 => Self::Gfx9,
            Generation::Gfx10 if target.has(Feature::Rdna2) => Self::Rdna2,
            Generation::Gfx10 => Self::Rdna1,
            Generation::Gfx11 => Self::Gfx11,
            _ => Self::Gfx12,
        }
    }

    /// The offset and width of the format's number in the second dword.
    pub fn format_field(self) -> (u32, u32) {
        match self {
            Self::Gfx9 => (20, 10),
            Self::Rdna1 | Self::Rdna2 => (20, 9),
            Self::Gfx11 => (20, 8),
            Self::Gfx12 => (17, 8),
        }
    }
}

/// The offset and width of a field of a descriptor.
pub type Place = (u32, u32);

pub fn field(words: &[u32], (offset, width): Place) -> u32 {
    let word = |index: u32| u64::from(words.get(index as usize).copied().unwrap_or(0));
    ((word(offset / 32 + 1) << 32 | word(offset / 32)) >> (offset % 32) & ones(width)) as u32
}

/// A type of image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Line,
    Plane,
    Volume,
    Cube,
    Lines,
    Planes,
}

impl Shape {
    pub fn from_type(number: u32) -> Option<Shape> {
        use Shape::*;
        [Line, Plane, Volume, Cube, Lines, Planes]
            .get(number.checked_sub(FIRST_TYPE)? as usize)
            .copied()
    }

    /// How many of its coordinates are in space.
    pub fn axes(self) -> usize {
        match self {
            Shape::Line | Shape::Lines => 1,
            Shape::Volume => 3,
            _ => 2,
        }
    }

    /// Whether a further coordinate names a layer or a face.
    pub fn has_layers(self) -> bool {
        matches!(self, Shape::Cube | Shape::Lines | Shape::Planes)
    }

    /// What gfx9 addresses, where an instruction only says whether it has layers.
    pub fn with_layers(self, has_layers: bool) -> Shape {
        match (self, has_layers) {
            (Shape::Line | Shape::Lines, _) => {
                if has_layers {
                    Shape::Lines
                } else {
                    Shape::Line
                }
            }
            (Shape::Plane | Shape::Planes, _) => {
                if has_layers {
                    Shape::Planes
                } else {
                    Shape::Plane
                }
            }
            _ => self,
        }
    }
}

/// A view of an image. Levels and layers count from the view's first.
pub struct Resource {
    pub shape: Shape,
    pub levels: u32,
    pub layers: u32,
    /// The least level of detail that may be sampled.
    pub min_lod: f32,
    base: u64,
    texel_bytes: u64,
    /// The width, height and depth of the image's first level.
    size: [u32; 3],
    first_level: u32,
    first_layer: u32,
    /// The bytes of a row of the first level, and what those of the others are multiples of.
    pitch: u64,
    row_alignment: u64,
    layer_bytes: u64,
}

impl Resource {
    /// `None` for one that is unbound, or no image.
    pub fn new(words: &[u32], numbering: Numbering, texel_bytes: u32) -> Option<Resource> {
        use Numbering::*;
        let get = |place| field(words, place);
        #[rustfmt::skip]
        let [width, height, first_level, last_level, stored_level, first_layer, min_lod] = match numbering {
            Gfx9 => [(64, 14), (78, 14), (108, 4), (112, 4), (188, 4), (160, 13), (40, 12)],
            Rdna1 | Rdna2 => [(62, 14), (78, 14), (108, 4), (112, 4), (164, 4), (144, 13), (40, 12)],
            Gfx11 => [(62, 14), (78, 14), (108, 4), (112, 4), (48, 4), (144, 13), (187, 12)],
            Gfx12 => [(62, 16), (78, 16), (57, 5), (111, 5), (44, 5), (144, 13), (186, 13)],
        }.map(get);
        let (shape, last) = (Shape::from_type(get((124, 4)))?, get((128, 13)));
        let first_layer = if shape.has_layers() { first_layer } else { 0 };
        // On gfx9, ROCm gives lines the greatest height.
        let height = if shape.axes() == 1 { 0 } else { height };

        // An image without depth may keep its pitch in that field.
        let is_flat = matches!(shape, Shape::Line | Shape::Plane);
        let (given_pitch, row_alignment) = match numbering {
            _ if get((116, 5)) != 0 => (0, 1),
            Gfx9 => (get((141, 16)), 256),
            Rdna2 | Gfx11 if is_flat => (get((128, 14)), 256),
            Rdna1 | Rdna2 | Gfx11 => (0, 256),
            Gfx12 => (if is_flat { get((128, 16)) } else { 0 }, 128),
        };
        let bytes = |texels: u32| u64::from(texels + 1) * u64::from(texel_bytes);
        let mut resource = Resource {
            shape,
            levels: last_level.saturating_sub(first_level) + 1,
            layers: if shape.has_layers() { last.saturating_sub(first_layer) + 1 } else { 1 },
            min_lod: min_lod as f32 / 256.0 - first_level as f32,
            base: (u64::from(get((32, 8))) << 32 | u64::from(words[0])) << 8,
            texel_bytes: texel_bytes.into(),
            size: [width + 1, height + 1, if shape == Shape::Volume { last + 1 } else { 1 }],
            first_level,
            first_layer,
            pitch: match given_pitch {
                0 => bytes(width).next_multiple_of(row_alignment),
                _ => bytes(given_pitch),
            },
            row_alignment,
            layer_bytes: 0,
        };
        resource.layer_bytes = resource.start_of(stored_level.max(last_level) + 1);
        Some(resource).filter(|_| texel_bytes != 0)
    }

    /// The width, height and depth of a level.
    pub fn size(&self, level: u32) -> [u32; 3] {
        self.stored_size(self.first_level + level)
    }

    fn stored_size(&self, level: u32) -> [u32; 3] {
        self.size.map(|size| (size >> level).max(1))
    }

    fn row_bytes(&self, level: u32) -> u64 {
        let dense = u64::from(self.stored_size(level)[0]) * self.texel_bytes;
        if level == 0 { self.pitch } else { dense.next_multiple_of(self.row_alignment) }
    }

    /// Where a level starts within its layer.
    fn start_of(&self, level: u32) -> u64 {
        let bytes = |earlier| {
            let [_, height, depth] = self.stored_size(earlier).map(u64::from);
            self.row_bytes(earlier) * height * depth
        };
        (0..level).map(bytes).sum()
    }

    /// The address of a texel, if there is one. The last coordinate is the layer, if it has any.
    pub fn address(&self, level: u32, [x, y, z]: [u32; 3]) -> Option<u64> {
        let [width, height, depth] = (level < self.levels).then(|| self.size(level))?;
        let (layer, z) = if self.shape.has_layers() { (z, 0) } else { (0, z) };
        (x < width && y < height && z < depth && layer < self.layers).then(|| {
            let (level, row) =
                (self.first_level + level, u64::from(z) * u64::from(height) + u64::from(y));
            self.base
                + u64::from(self.first_layer + layer) * self.layer_bytes
                + self.start_of(level)
                + row * self.row_bytes(level)
                + u64::from(x) * self.texel_bytes
        })
    }
}
