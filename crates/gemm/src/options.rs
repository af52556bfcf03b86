//! What a kernel computes, and the choices of how.

use std::fmt;
use std::str::FromStr;

use wavesmith_isa::Target;

use crate::DataType;
use crate::plan::MatrixInstruction;

/// Defines an enum whose variants are read and written as words.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$meta])* $variant,)*
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad([$($word),*][*self as usize])
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let words = [$($word),*];
                let found = words.iter().position(|word| word.eq_ignore_ascii_case(text.trim()));
                found.map(|at| Self::ALL[at]).ok_or(format!("expected one of {}", words.join(", ")))
            }
        }
    };
}

words! {
    /// Whether A and B are transposed, as in BLAS. `N` is column-major, as C and D always are.
    Layout {
        /// M is contiguous in A, and K in B.
        Nn = "NN",
        /// M is contiguous in A, and N in B.
        Nt = "NT",
        /// K is contiguous in both.
        Tn = "TN",
        /// K is contiguous in A, and N in B.
        Tt = "TT",
    }
}

impl Layout {
    /// Whether K is the contiguous dimension of A and of B.
    pub fn is_k_contiguous(self) -> [bool; 2] {
        [matches!(self, Self::Tn | Self::Tt), matches!(self, Self::Tn | Self::Nn)]
    }
}

words! {
    /// The E8M0 factors of A or B.
    Scale {
        /// There are none.
        None = "none",
        /// One for the whole matrix, which is a kernel argument.
        Single = "single",
        /// One for each [`SCALE_BLOCK`] elements along K, in a matrix whose K is contiguous.
        Block = "block",
    }
}

/// How many elements along K share a scale.
pub const SCALE_BLOCK: u32 = 32;

words! {
    /// How A or B gets from memory to the matrix instructions.
    LoadPath {
        /// Each wave loads what it multiplies straight into registers.
        Registers = "registers",
        /// The workgroup loads a tile into registers, and shares it through LDS.
        Lds = "lds",
        /// Buffer loads write LDS (CDNA).
        Direct = "direct",
        /// The tensor data mover writes LDS (gfx1250).
        Tensor = "tensor",
    }
}

words! {
    /// Whether tiles are rearranged in LDS.
    Swizzle {
        /// The generator searches for the arrangement with the fewest bank conflicts.
        Auto = "auto",
        /// Tiles lie in order, and each instruction takes consecutive values of K.
        None = "none",
    }
}

words! {
    /// How the steps along K of all tiles are shared among a fixed number of workgroups.
    StreamK {
        /// They are not: each workgroup has one whole tile.
        None = "none",
        /// Each workgroup has an equal run of all steps.
        Standard = "standard",
        /// Likewise for one to two tiles per workgroup; then the others are done whole.
        TwoTile = "two-tile",
        /// The same, with the whole tiles first.
        TwoTileWholeFirst = "two-tile-dp-first",
    }
}

/// Gaps in an LDS tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    /// The generator adds them where they save conflicts.
    Auto,
    /// There are none.
    None,
    /// After every `every` bytes come `bytes` unused ones.
    Fixed {
        /// The bytes between two gaps.
        every: u32,
        /// The bytes of a gap.
        bytes: u32,
    },
}

impl fmt::Display for Padding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::None => f.write_str("none"),
            Self::Fixed { every, bytes } => write!(f, "{every},{bytes}"),
        }
    }
}

impl FromStr for Padding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Self::Auto,
            "none" => Self::None,
            numbers => match parse_numbers(numbers) {
                Ok([_, 0]) => Self::None,
                Ok([every, bytes]) => Self::Fixed { every, bytes },
                Err(_) => return Err("expected auto, none or EVERY,BYTES".into()),
            },
        })
    }
}

/// The order in which workgroups take tiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mapping {
    /// Down each column of tiles in turn.
    None,
    /// Through bands of so many tiles along M, column by column.
    M(u32),
    /// Through bands of so many tiles along N, row by row.
    N(u32),
}

impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::M(tiles) => write!(f, "m,{tiles}"),
            Self::N(tiles) => write!(f, "n,{tiles}"),
        }
    }
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        match text.split_once(',').map(|(axis, tiles)| (axis.trim(), parse_numbers(tiles))) {
            Some(("m", Ok([tiles]))) => Ok(Self::M(tiles)),
            Some(("n", Ok([tiles]))) => Ok(Self::N(tiles)),
            None if text == "none" => Ok(Self::None),
            _ => Err("expected none, m,TILES or n,TILES".into()),
        }
    }
}

/// Reads `64,64,32` or `64x64x32`.
pub fn parse_numbers<const N: usize>(text: &str) -> Result<[u32; N], String> {
    let numbers: Result<Vec<u32>, _> =
        text.split([',', 'x', 'X']).map(|number| number.trim().parse()).collect();
    let numbers = numbers.ok().and_then(|numbers| numbers.try_into().ok());
    numbers.ok_or(format!("expected {N} whole numbers below 2^32, separated by commas"))
}

pub(crate) fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// A kernel for `D = alpha * A * B + beta * C`. What is `None` is the generator's to choose.
///
/// Pairs are for A and B unless they say otherwise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The GPU.
    pub target: Target,
    /// The kernel's symbol.
    pub name: String,
    /// The types of A and B.
    pub inputs: [DataType; 2],
    /// The types of C and D.
    pub results: [DataType; 2],
    /// Which of A and B are transposed.
    pub layout: Layout,
    /// Their scales.
    pub scales: [Scale; 2],
    /// The M, N and K that a workgroup covers in one step.
    pub tile: Option<[u32; 3]>,
    /// The M, N and K of the matrix instruction.
    pub instruction: Option<[u32; 3]>,
    /// The work-items of a workgroup.
    pub workgroup: Option<u32>,
    /// The waves of a workgroup along M and N.
    pub waves: Option<[u32; 2]>,
    /// The ways into registers.
    pub loads: [Option<LoadPath>; 2],
    /// The gaps in LDS. Unless given, they are searched for if the swizzle is.
    pub padding: [Option<Padding>; 2],
    /// The arrangement in LDS.
    pub swizzle: Swizzle,
    /// 0 loads a tile and then multiplies it; 1 loads ahead; 2 also has a second LDS buffer.
    pub prefetch: Option<u32>,
    /// Whether D goes through LDS, so that neighbouring lanes store neighbouring elements.
    pub store_via_lds: bool,
    /// The order of the tiles.
    pub mapping: Mapping,
    /// The dies that workgroups are dealt to in turn. Each gets consecutive tiles.
    pub xccs: Option<u32>,
    /// Whether workgroups share tiles.
    pub stream_k: StreamK,
}

impl Options {
    /// The defaults for A and B of one type.
    pub fn new(target: Target, input: DataType) -> Self {
        Self {
            target,
            name: "gemm".into(),
            inputs: [input; 2],
            results: [input.default_result(); 2],
            layout: Layout::Tn,
            scales: [Scale::None; 2],
            tile: None,
            instruction: None,
            workgroup: None,
            waves: None,
            loads: [None; 2],
            padding: [None; 2],
            swizzle: Swizzle::Auto,
            prefetch: None,
            store_via_lds: false,
            mapping: Mapping::M(8),
            xccs: None,
            stream_k: StreamK::None,
        }
    }

    /// The shapes of the target's matrix instructions for these types and scales.
    pub fn instruction_shapes(&self) -> Vec<[u32; 3]> {
        let all = MatrixInstruction::all(self.target, self.inputs, self.scales != [Scale::None; 2]);
        all.iter().map(MatrixInstruction::shape).collect()
    }

    /// The flags of `wavesmith gemm` that ask for these options, with `None` for those left out.
    pub fn flags(&self) -> Vec<(&'static str, Option<String>)> {
        fn text(value: impl ToString) -> Option<String> {
            Some(value.to_string())
        }
        vec![
            ("--gpu", text(self.target)),
            ("--name", text(&self.name)),
            ("--type", text(self.inputs[0])),
            ("--type-b", text(self.inputs[1])),
            ("--type-c", text(self.results[0])),
            ("--type-d", text(self.results[1])),
            ("--layout", text(self.layout)),
            ("--scale-a", text(self.scales[0])),
            ("--scale-b", text(self.scales[1])),
            ("--tile", self.tile.map(|tile| join(tile, ","))),
            ("--instruction", self.instruction.map(|shape| join(shape, ","))),
            ("--workgroup", self.workgroup.and_then(text)),
            ("--waves", self.waves.map(|waves| join(waves, ","))),
            ("--load-a", self.loads[0].and_then(text)),
            ("--load-b", self.loads[1].and_then(text)),
            ("--pad-a", self.padding[0].and_then(text)),
            ("--pad-b", self.padding[1].and_then(text)),
            ("--swizzle", text(self.swizzle)),
            ("--prefetch", self.prefetch.and_then(text)),
            ("--store", text(if self.store_via_lds { "lds" } else { "registers" })),
            ("--mapping", text(self.mapping)),
            ("--xccs", self.xccs.and_then(text)),
            ("--stream-k", text(self.stream_k)),
        ]
    }
}

/// Prints the flags of `wavesmith gemm`.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = self.flags().into_iter();
        f.write_str(&join(
            flags.filter_map(|(flag, value)| Some(format!("{flag} {}", value?))),
            " ",
        ))
    }
}
