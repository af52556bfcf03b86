//! The sizes and types of a matrix instruction, from its name.

use wavesmith_isa::{Generation, Operation, Target, WaveSize};

use super::{Format, Small};

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    /// A float of 16 bits or more.
    Float(Format),
    /// An f32 of which only ten fraction bits count.
    Xf32,
    /// A float of 8 bits or fewer.
    Small(Small),
    /// An integer of so many bits: signed in MFMA, and in WMMA if `neg_lo` says so.
    Integer(u32),
}

impl Element {
    /// The bits of a slot.
    pub fn bits(self) -> u32 {
        match self {
            Element::Float(format) => format.bits(),
            Element::Xf32 => 32,
            Element::Small(small) => small.bits(),
            Element::Integer(bits) => bits,
        }
    }

    fn parse(word: &str) -> Option<Element> {
        match word {
            "xf32" => Some(Element::Xf32),
            "f8f6f4" => Some(Element::Small(Small::FP8)),
            _ if word.starts_with('i') => {
                word.trim_start_matches(['i', 'u']).parse().ok().map(Element::Integer)
            }
            _ => Format::parse(word).map(Element::Float).or(Small::parse(word).map(Element::Small)),
        }
    }
}

/// A matrix instruction on one target: for each block, `D = A * B + C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    /// The rows of A, C and D.
    pub m: u32,
    /// The columns of B, C and D.
    pub n: u32,
    /// The columns of A and rows of B.
    pub k: u32,
    /// How many independent products there are.
    pub blocks: u32,
    /// The elements of A and B. The layout follows a change, as [`Matrix::chooses_formats`] allows.
    pub inputs: [Element; 2],
    /// The elements of C.
    pub addend: Element,
    /// The elements of D.
    pub result: Element,
    /// Whether A holds only two of every four elements of a row.
    pub is_sparse: bool,
    /// Whether the encoding chooses the inputs among [`Small::ALL`], by their places there.
    pub chooses_formats: bool,
    /// How many elements along K share a scale, if there are scales.
    pub scale_block: Option<u32>,
    pub(super) generation: Generation,
    pub(super) lanes: u32,
}

impl Matrix {
    /// What an operation multiplies, if it is a matrix instruction.
    pub fn of(operation: Operation, target: Target, wave_size: WaveSize) -> Option<Matrix> {
        Name::parse(operation.name()).map(|name| name.on(target, wave_size))
    }
}

/// A matrix instruction that is on no target yet.
#[derive(Clone, Copy)]
pub struct Name(Matrix);

impl Name {
    /// Parses `v_FAMILY[_SCALE]_RESULT_MxNxK[_]INPUT[_INPUT]`.
    pub fn parse(name: &str) -> Option<Name> {
        let (family, rest) = name.strip_prefix("v_")?.split_once('_')?;
        let is_sparse = match family {
            "mfma" | "wmma" => false,
            "smfmac" | "swmmac" => true,
            _ => return None,
        };
        let (scale_block, rest) = match rest.split_once('_')? {
            ("scale", rest) => (Some(32), rest),
            ("scale16", rest) => (Some(16), rest),
            _ => (None, rest),
        };
        let (outputs, rest) = rest.split_once('_')?;
        let (result, addend) =
            if outputs == "bf16f32" { ("bf16", "f32") } else { (outputs, outputs) };
        let [m, n, rest] = rest.splitn(3, 'x').collect::<Vec<_>>()[..] else { return None };
        let (k, inputs) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
        let (m, n, k): (u32, u32, u32) = (m.parse().ok()?, n.parse().ok()?, k.parse().ok()?);
        let inputs = inputs.trim_start_matches('_').trim_end_matches("_1k");
        let (a, b) = inputs.split_once('_').unwrap_or((inputs, inputs));
        // Where K is too short to occupy all lanes, they work on further blocks.
        let per_lane = match a {
            "f16" | "i8" => 4,
            "bf16" => {
                if name.ends_with("_1k") {
                    4
                } else {
                    2
                }
            }
            _ => 1,
        };
        Some(Name(Matrix {
            m,
            n,
            k,
            blocks: if family == "mfma" { (64 * per_lane / (m * k)).max(1) } else { 1 },
            inputs: [Element::parse(a)?, Element::parse(b)?],
            addend: Element::parse(addend)?,
            result: Element::parse(result)?,
            is_sparse,
            chooses_formats: a == "f8f6f4",
            scale_block,
            generation: Generation::Gfx9,
            lanes: 64,
        }))
    }

    pub fn is_of_floats(self) -> bool {
        !matches!(self.0.result, Element::Integer(_))
    }

    pub fn on(self, target: Target, wave_size: WaveSize) -> Matrix {
        let inputs = self.0.inputs.map(|element| match element {
            Element::Small(small) => Element::Small(small.on(target)),
            other => other,
        });
        Matrix { inputs, generation: target.generation(), lanes: wave_size.lanes(), ..self.0 }
    }
}
