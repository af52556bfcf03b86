//! `wavesmith gemm`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use wavesmith_gemm::generate;
use wavesmith_opt::Format;
use wavesmith_output::Outputs;
use wavesmith_tools::gemm::{self, GemmOptions, ProblemOptions, summarise};

use crate::terminal::{print, with_progress};

/// Generate a kernel for D = alpha * A * B + beta * C
#[derive(clap::Args)]
#[command(after_help = "Example:
  wavesmith gemm --gpu mi300x --type f16 --tile 128,128,64 --verify -o gemm.hsaco")]
pub struct Gemm {
    #[command(flatten)]
    kernel: GemmOptions,

    #[command(flatten)]
    problem: ProblemOptions,

    #[command(flatten)]
    results: Results,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct Results {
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
    pub fn execute(self) -> Result<ExitCode> {
        let Results { output, host, lds_report, verify, threads } = &self.results;
        let mut outputs = Outputs::default();
        let [code_file, host_file, report_file] =
            [output, host, lds_report].map(|path| outputs.optional(path.as_deref()));
        let files = [code_file?, host_file?, report_file?];

        let start = Instant::now();
        let kernel = generate(&self.kernel.options())?;
        let (object, elapsed) = (kernel.code_object(), start.elapsed());
        let problem = self.problem.on(&self.kernel.gpu);
        let mut summary = summarise(&kernel, &problem, kernel.geometry(&problem)?);
        summary += &format!("generated in {:.1} ms\n", elapsed.as_secs_f64() * 1e3);
        let report = kernel.lds_report();
        if !report.instructions.is_empty() {
            summary += &format!("\n{report}");
        }
        if *verify {
            with_progress("verifying", || gemm::verify(&kernel, &object, &problem, *threads))?;
            summary += "\nverified on the emulator: D matches the reference, and LDS addresses the model\n";
        }

        let is_text = |path: &PathBuf| Format::of(path) == Some(Format::Assembly);
        let contents: [&dyn Fn() -> Result<Vec<u8>>; 3] = [
            &|| {
                Ok(if output.iter().any(is_text) {
                    kernel.assembly().into()
                } else {
                    object.clone()
                })
            },
            &|| Ok(kernel.host_example(problem.size).into()),
            &|| Ok((serde_json::to_string(&report)? + "\n").into()),
        ];
        for (file, contents) in files.into_iter().zip(contents) {
            file.map_or(Ok(()), |file| file.commit_bytes(&contents()?))?;
        }
        print(&summary).context("cannot write the summary")?;
        Ok(ExitCode::SUCCESS)
    }
}
