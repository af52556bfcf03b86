//! Generating GEMM kernels, and verifying them.

mod summary;

use std::num::NonZeroUsize;

use anyhow::{Context, Result, ensure};
use wavesmith_gemm::{
    DataType, Kernel, Layout, LoadPath, Mapping, Options, Padding, Problem, Scale, StreamK,
    Swizzle, parse_numbers,
};
use wavesmith_machine::Device;

pub use self::summary::summarise;
use crate::Unverified;

/// The kernel to generate.
#[derive(clap::Args)]
pub struct GemmOptions {
    /// A target, a product or a family
    #[arg(long)]
    pub gpu: Device,

    #[command(flatten)]
    operation: Operation,

    #[command(flatten)]
    tuning: Tuning,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What the kernel computes")]
struct Operation {
    /// The type of A and B: f64, f32, f16, bf16, int8, fp8, bf8, fp6, bf6 or fp4
    #[arg(long = "type", visible_alias = "type-a", value_name = "TYPE")]
    input: DataType,

    /// Another type for B, among the floats of 8 bits or fewer
    #[arg(long, value_name = "TYPE")]
    type_b: Option<DataType>,

    /// The type of C [default: D's]
    #[arg(long, value_name = "TYPE")]
    type_c: Option<DataType>,

    /// The type of D [default: A's; int32 for int8, and f32 for the small floats]
    #[arg(long, value_name = "TYPE")]
    type_d: Option<DataType>,

    /// Whether A and B are transposed, as in BLAS: NN, NT, TN or TT
    #[arg(long, default_value = "TN")]
    layout: Layout,

    /// The E8M0 scales of A and B: none, single, or block (one for 32 elements along K)
    #[arg(long, default_value = "none")]
    scale: Scale,

    /// Those of A alone
    #[arg(long, value_name = "SCALE")]
    scale_a: Option<Scale>,

    /// Those of B alone
    #[arg(long, value_name = "SCALE")]
    scale_b: Option<Scale>,

    /// The kernel's name
    #[arg(long, default_value = "gemm")]
    name: String,
}

#[derive(clap::Args)]
#[command(next_help_heading = "How it does that (by default, as suits the GPU and the types)")]
struct Tuning {
    /// What a workgroup covers in one step
    #[arg(long, value_name = "M,N,K", value_parser = parse_numbers::<3>)]
    tile: Option<[u32; 3]>,

    /// The shape of the matrix instruction
    #[arg(long, value_name = "M,N,K", value_parser = parse_numbers::<3>)]
    instruction: Option<[u32; 3]>,

    /// The work-items of a workgroup
    #[arg(long, value_name = "N")]
    workgroup: Option<u32>,

    /// Its waves along M and N
    #[arg(long, value_name = "M,N", value_parser = parse_numbers::<2>)]
    waves: Option<[u32; 2]>,

    /// How A and B are loaded: registers, lds (through registers), direct (to LDS) or tensor
    #[arg(long, value_name = "PATH")]
    load: Option<LoadPath>,

    /// How A alone is
    #[arg(long, value_name = "PATH")]
    load_a: Option<LoadPath>,

    /// How B alone is
    #[arg(long, value_name = "PATH")]
    load_b: Option<LoadPath>,

    /// Gaps in A's LDS tile: auto, none, or EVERY,BYTES [default: as --swizzle]
    #[arg(long, value_name = "PADDING")]
    pad_a: Option<Padding>,

    /// Gaps in B's
    #[arg(long, value_name = "PADDING")]
    pad_b: Option<Padding>,

    /// auto searches for the LDS layout with the fewest bank conflicts; none keeps tiles in order
    #[arg(long, default_value = "auto")]
    swizzle: Swizzle,

    /// 0 loads a tile and then multiplies it; 1 loads ahead; 2 also has a second LDS buffer
    #[arg(long, value_name = "N")]
    prefetch: Option<u32>,

    /// Where D is stored from
    #[arg(long, default_value = "registers", value_parser = ["registers", "lds"], ignore_case = true)]
    store: String,

    /// The order of the tiles: none, or bands of m,TILES or n,TILES
    #[arg(long, default_value = "m,8")]
    mapping: Mapping,

    /// Give each of this many dies consecutive tiles [default: the GPU's]
    #[arg(long, value_name = "N")]
    xccs: Option<u32>,

    /// Share tiles among workgroups: none, standard, two-tile or two-tile-dp-first
    #[arg(long, value_name = "MODE", num_args = 0..=1, default_value = "none", default_missing_value = "standard")]
    stream_k: StreamK,
}

/// The sizes and factors of one product.
#[derive(clap::Args)]
#[command(next_help_heading = "The problem to launch and verify (the kernel takes any)")]
pub struct ProblemOptions {
    /// A is M by K, and B is K by N
    #[arg(long, value_name = "M,N,K", value_parser = parse_numbers::<3>, default_value = "512,512,512")]
    size: [u32; 3],

    /// The number of products
    #[arg(long, value_name = "N", default_value_t = 1)]
    batch: u32,

    /// The factor of A * B
    #[arg(long, default_value_t = 2.0, allow_negative_numbers = true)]
    alpha: f64,

    /// The factor of C
    #[arg(long, default_value_t = 0.5, allow_negative_numbers = true)]
    beta: f64,

    /// Make each leading dimension this many elements longer than it has to be
    #[arg(long, value_name = "N", default_value_t = 0)]
    slack: u32,

    /// The workgroups of a StreamK launch [default: the GPU's compute units]
    #[arg(long, value_name = "N")]
    workgroups: Option<u32>,
}

impl GemmOptions {
    /// The generator's options.
    pub fn options(&self) -> Options {
        let (what, how) = (&self.operation, &self.tuning);
        let d = what.type_d.or(what.type_c).unwrap_or(what.input.default_result());
        Options {
            target: self.gpu.target,
            name: what.name.clone(),
            inputs: [what.input, what.type_b.unwrap_or(what.input)],
            results: [what.type_c.unwrap_or(d), d],
            layout: what.layout,
            scales: [what.scale_a, what.scale_b].map(|scale| scale.unwrap_or(what.scale)),
            tile: how.tile,
            instruction: how.instruction,
            workgroup: how.workgroup,
            waves: how.waves,
            loads: [how.load_a, how.load_b].map(|path| path.or(how.load)),
            padding: [how.pad_a, how.pad_b],
            swizzle: how.swizzle,
            prefetch: how.prefetch,
            store_via_lds: how.store.eq_ignore_ascii_case("lds"),
            mapping: how.mapping,
            xccs: how.xccs.or(Some(self.gpu.xccs)),
            stream_k: how.stream_k,
        }
    }
}

impl ProblemOptions {
    /// The problem, as it would be launched on `gpu`.
    pub fn on(&self, gpu: &Device) -> Problem {
        let &Self { size, batch, alpha, beta, slack, workgroups } = self;
        let workgroups = workgroups.or(Some(gpu.compute_units));
        Problem { batch, alpha, beta, slack, workgroups, ..Problem::new(size) }
    }
}

/// Checks a kernel's waits, and runs its code `object` to check its result and its LDS addresses.
pub fn verify(
    kernel: &Kernel,
    object: &[u8],
    problem: &Problem,
    threads: Option<NonZeroUsize>,
) -> Result<()> {
    let check = || {
        let complaints = kernel.complaints();
        ensure!(complaints.is_empty(), "the static check fails: {}", complaints[0]);
        let options = wavesmith_machine::Options { threads, ..Default::default() };
        kernel.verify(object, problem, &options)?;
        Ok(kernel.verify_lds_model(object)?)
    };
    check().context(Unverified)
}
