//! `wavesmith gemm`

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wavesmith_gemm::{
    DataType, Geometry, Kernel, Layout, LoadPath, Mapping, Options, Padding, Problem, Scale,
    StreamK, Swizzle, generate, parse_numbers,
};
use wavesmith_machine::Device;

use crate::output::OutputFile;

/// Generate a kernel for D = alpha * A * B + beta * C
#[derive(clap::Args)]
pub struct Gemm {
    /// A target, a product or a family
    #[arg(long)]
    gpu: Device,

    #[command(flatten)]
    operation: Operation,

    #[command(flatten)]
    tuning: Tuning,

    #[command(flatten)]
    problem: ProblemArgs,

    #[command(flatten)]
    outputs: Outputs,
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

#[derive(clap::Args)]
#[command(next_help_heading = "The problem to launch and verify (the kernel takes any)")]
struct ProblemArgs {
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

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct Outputs {
    /// Write a code object, or assembly if the name ends in .s
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Write a HIP program that launches the code object and checks its result
    #[arg(long, value_name = "FILE")]
    host: Option<PathBuf>,

    /// Write the addresses and bank conflicts of each LDS instruction as JSON
    #[arg(long, value_name = "FILE")]
    lds_report: Option<PathBuf>,

    /// Run the kernel on the emulator, and check its result and its LDS addresses
    #[arg(long)]
    verify: bool,

    /// The emulator's threads [default: one per core]
    #[arg(long, value_name = "N", requires = "verify")]
    threads: Option<NonZeroUsize>,
}

impl Gemm {
    fn options(&self) -> Options {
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

    pub fn execute(self) -> Result<ExitCode> {
        let Outputs { output, host, lds_report, verify, threads } = &self.outputs;
        let files = [output, host, lds_report].map(|path| path.as_deref().map(OutputFile::create));
        let [code_file, host_file, report_file] = files.map(Option::transpose);
        let files = [code_file?, host_file?, report_file?];
        for (at, file) in files.iter().flatten().enumerate() {
            let is_repeated = files.iter().flatten().take(at).any(|it| it.replaces_same(file));
            ensure!(!is_repeated, "{} is named for two results", file.path().display());
        }

        let start = Instant::now();
        let kernel = generate(&self.options())?;
        let (object, elapsed) = (kernel.code_object(), start.elapsed());
        let ProblemArgs { size, batch, alpha, beta, slack, workgroups } = self.problem;
        let workgroups = workgroups.or(Some(self.gpu.compute_units));
        let problem = Problem { batch, alpha, beta, slack, workgroups, ..Problem::new(size) };
        let mut summary = summarise(&kernel, &problem, kernel.geometry(&problem)?);
        summary += &format!("generated in {:.1} ms\n", elapsed.as_secs_f64() * 1e3);
        let report = kernel.lds_report();
        if !report.instructions.is_empty() {
            summary += &format!("\n{report}");
        }
        if *verify {
            ensure!(
                kernel.complaints().is_empty(),
                "the static check fails: {}",
                kernel.complaints()[0]
            );
            let options = wavesmith_machine::Options { threads: *threads, ..Default::default() };
            kernel.verify(&object, &problem, &options).context("verification failed")?;
            kernel.verify_lds_model(&object).context("verification failed")?;
            summary += "\nverified on the emulator: D matches the reference, and LDS addresses the model\n";
        }

        let is_text =
            |path: &PathBuf| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("s"));
        let contents: [&dyn Fn() -> Result<Vec<u8>>; 3] = [
            &|| {
                Ok(if output.iter().any(is_text) {
                    kernel.assembly().into()
                } else {
                    object.clone()
                })
            },
            &|| Ok(kernel.host_example(size).into()),
            &|| Ok((serde_json::to_string(&report)? + "\n").into()),
        ];
        for (file, contents) in files.into_iter().zip(contents) {
            let Some(mut file) = file else { continue };
            file.write_all(&contents()?)
                .with_context(|| format!("cannot write {}", file.path().display()))?;
            file.commit()?;
        }
        std::io::stdout().write_all(summary.as_bytes()).context("cannot write the summary")?;
        Ok(ExitCode::SUCCESS)
    }
}

fn summarise(kernel: &Kernel, problem: &Problem, geometry: Geometry) -> String {
    let (options, main_loop) = (kernel.options(), kernel.main_loop());
    let choice = |flag| {
        options.flags().into_iter().find(|it| it.0 == flag).and_then(|it| it.1).unwrap_or_default()
    };
    let ([a, b], [m, n, k]) = (options.inputs, problem.size);
    let Geometry { workgroups, workgroup_size, workspace_bytes } = geometry;
    let mut launch = format!(
        "{workgroups} workgroups of {workgroup_size} for {m}x{n}x{k}, batch {}",
        problem.batch
    );
    if workspace_bytes > 0 {
        launch += &format!("; a zeroed workspace of {workspace_bytes} bytes");
    }
    let arguments: Vec<_> = kernel.arguments().iter().map(|it| it.name.as_str()).collect();
    let mut rows = vec![
        (
            "kernel".into(),
            format!(
                "{}: {a} by {b} to {}, {}, on {}",
                options.name, options.results[1], options.layout, options.target
            ),
        ),
        (
            "tile".into(),
            format!(
                "{} in {} waves of {}",
                choice("--tile"),
                choice("--waves"),
                kernel.matrix_instruction()
            ),
        ),
        (
            "loads".into(),
            format!(
                "A {}, B {}, prefetch {}",
                choice("--load-a"),
                choice("--load-b"),
                choice("--prefetch")
            ),
        ),
    ];
    rows.extend(
        kernel
            .lds_layouts()
            .into_iter()
            .map(|(matrix, layout)| (format!("{matrix} in LDS"), layout)),
    );
    let (vgprs, agprs, sgprs, lds) = (kernel.vgprs, kernel.agprs, kernel.sgprs, kernel.lds_bytes());
    rows.extend([
        ("resources".into(), format!("{vgprs} VGPRs, {agprs} AGPRs, {sgprs} SGPRs, {lds} bytes of LDS; {} waves per SIMD", kernel.waves_per_simd())),
        ("main loop".into(), format!("{} instructions ({} matrix) and about {} cycles per tile", main_loop.instructions, main_loop.matrix_instructions, main_loop.cycles)),
        ("arguments".into(), arguments.join(", ")),
        ("launch".into(), launch),
    ]);
    rows.iter().map(|(title, text): &(String, String)| format!("{title:10} {text}\n")).collect()
}
