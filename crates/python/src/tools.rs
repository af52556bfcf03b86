//! The tools, with the words of their command lines as options.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::{Args, Command};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde_json::{Value, json};
use wavesmith_isa::Feature;
use wavesmith_machine::Device;
use wavesmith_output::OutputFile;
use wavesmith_tools::Console;
use wavesmith_tools::check::{CheckOptions, Checker};
use wavesmith_tools::gemm::{self, GemmOptions, ProblemOptions};
use wavesmith_tools::info::InfoOptions;
use wavesmith_tools::input::{Input, SourceOptions};
use wavesmith_tools::listing::ListingOptions;
use wavesmith_tools::optimise::OptimiseOptions;
use wavesmith_tools::rewrite::RewriteOptions;

use crate::errors;

/// A file's name, and its bytes unless they are to be read.
#[derive(FromPyObject)]
pub struct Source(PathBuf, Option<PyBackedBytes>);

impl Source {
    pub fn read(self) -> Result<Input> {
        self.1.map_or_else(|| Input::read(&self.0), |bytes| Ok(Input::new(&self.0, bytes)))
    }
}

#[derive(Default)]
struct Transcript(Mutex<String>);

impl Console for Transcript {
    fn say(&self, lines: &str) {
        self.0.lock().push_str(lines);
    }
}

/// Runs a tool without the GIL. Returns its result and what it said.
fn transcribe<T: Send>(
    py: Python<'_>,
    tool: impl FnOnce(&dyn Console) -> Result<T> + Send,
) -> PyResult<(T, String)> {
    let transcript = Transcript::default();
    let (outcome, said) = (py.detach(|| tool(&transcript)), transcript.0.into_inner());
    Ok((outcome.map_err(|error| errors::of_tool(&error, &said))?, said))
}

/// Likewise, for a tool that says only warnings.
pub fn run<T: Send>(
    py: Python<'_>,
    tool: impl FnOnce(&dyn Console) -> Result<T> + Send,
) -> PyResult<T> {
    let (result, said) = transcribe(py, tool)?;
    if !said.is_empty() {
        py.import("warnings")?.call_method1("warn", (said.trim_end(), py.None(), 2))?;
    }
    Ok(result)
}

fn parse<T: Args>(words: &[String]) -> Result<T> {
    let command = T::augment_args(Command::new("wavesmith").no_binary_name(true));
    let parsed = command.try_get_matches_from(words).and_then(|it| T::from_arg_matches(&it));
    parsed.map_err(|error| {
        // The rest is about `--help`.
        let text = error.to_string();
        anyhow!("{}", text.split("\n\n").next().unwrap_or(&text).trim_start_matches("error: "))
    })
}

/// The code object, and its lines.
#[pyfunction]
pub fn assemble(py: Python<'_>, source: Source, words: Vec<String>) -> PyResult<(Vec<u8>, String)> {
    run(py, |console| {
        let input = source.read()?;
        let mut options = parse::<SourceOptions>(&words)?.for_file(&input.path);
        options.lines = true;
        let assembled = input.assemble(&options, console)?;
        Ok((assembled.object, serde_json::to_string(&assembled.lines)?))
    })
}

#[pyfunction]
pub fn disassemble(py: Python<'_>, source: Source, words: Vec<String>) -> PyResult<String> {
    run(py, |console| {
        let mut text = Vec::new();
        parse::<ListingOptions>(&words)?.write(source.read()?, &mut text, console)?;
        Ok(String::from_utf8(text)?)
    })
}

#[pyfunction]
pub fn info(py: Python<'_>, source: Source, words: Vec<String>) -> PyResult<String> {
    run(py, |console| {
        Ok(serde_json::to_string(
            &parse::<InfoOptions>(&words)?.describe(source.read()?, console)?,
        )?)
    })
}

#[pyfunction]
pub fn check(py: Python<'_>, source: Source, words: Vec<String>) -> PyResult<String> {
    run(py, |console| {
        let options = parse::<CheckOptions>(&words)?;
        let mut checker = Checker::new(&options, console);
        let findings = checker.check(&source.read()?)?;
        checker.finish()?;
        Ok(json!(Vec::from_iter(findings.iter().map(|it| (it, it.to_string())))).to_string())
    })
}

/// The new text, and the report.
#[pyfunction]
pub fn optimise(py: Python<'_>, source: Source, words: Vec<String>) -> PyResult<(String, String)> {
    transcribe(py, |console| {
        parse::<OptimiseOptions>(&words)?.optimise(&source.read()?, None, console)
    })
}

/// The new file, and the report as text and as JSON.
#[pyfunction]
pub fn rewrite(
    py: Python<'_>,
    source: Source,
    words: Vec<String>,
) -> PyResult<(Vec<u8>, Vec<u8>, Vec<u8>)> {
    run(py, |console| {
        let (bytes, report) = parse::<RewriteOptions>(&words)?.rewrite(source.read()?, console)?;
        let (mut summary, mut data) = (Vec::new(), Vec::new());
        report.write_text(&mut summary, true)?;
        report.write_json(&mut data, false)?;
        Ok((bytes, summary, data))
    })
}

fn describe(device: &Device) -> Value {
    json!({
        "name": device.to_string(),
        "product": device.product,
        "family": device.family,
        "target": device.target.name(),
        "wave_size": device.target.default_wave_size().lanes(),
        "compute_units": device.compute_units,
        "waves_per_cu": device.waves_per_cu,
        "vgprs_per_cu": device.target.vgprs_per_simd(device.target.default_wave_size()) * device.simds_per_cu,
        "lds_bytes": device.lds_bytes,
        "vram_bytes": device.vram_bytes,
        "clock_mhz": device.clock_mhz,
        "has_fnuz": device.target.has(Feature::Fp8Fnuz),
    })
}

#[pyfunction]
pub fn gpu(name: &str) -> PyResult<String> {
    Ok(describe(&name.parse().map_err(errors::of_input)?).to_string())
}

#[pyfunction]
pub fn gpus() -> String {
    Value::from_iter(Device::presets().map(|device| describe(&device))).to_string()
}

/// The file appears whole or not at all.
#[pyfunction]
pub fn write_file(py: Python<'_>, path: PathBuf, bytes: &[u8]) -> PyResult<()> {
    run(py, |_| OutputFile::create(&path)?.commit_bytes(bytes))
}

/// A generated kernel.
#[pyclass(frozen)]
pub struct Gemm {
    kernel: wavesmith_gemm::Kernel,
    gpu: Device,
    #[pyo3(get)]
    code: Vec<u8>,
}

#[pymethods]
impl Gemm {
    #[new]
    fn new(py: Python<'_>, words: Vec<String>) -> PyResult<Self> {
        run(py, |_| {
            let options = parse::<GemmOptions>(&words)?;
            let kernel = wavesmith_gemm::generate(&options.options())?;
            Ok(Self { code: kernel.code_object(), kernel, gpu: options.gpu })
        })
    }

    fn assembly(&self) -> String {
        self.kernel.assembly()
    }

    fn lds_report(&self) -> String {
        json!(self.kernel.lds_report()).to_string()
    }

    /// What a caller has to know to pass matrices.
    fn signature(&self) -> String {
        let (options, arguments) = (self.kernel.options(), self.kernel.arguments());
        let types = [options.inputs, options.results].concat();
        json!({
            "name": options.name,
            "types": Vec::from_iter(types.iter().map(|it| (it.to_string(), it.bits()))),
            "k_contiguous": options.layout.is_k_contiguous(),
            "arguments": Vec::from_iter(arguments.iter().map(|it| (&it.name, it.ty))),
        })
        .to_string()
    }

    /// The workgroups, their size and the bytes of the workspace.
    fn geometry(&self, size: [u32; 3], batch: u32) -> PyResult<(u32, u32, u64)> {
        let workgroups = Some(self.gpu.compute_units);
        let problem =
            wavesmith_gemm::Problem { batch, workgroups, ..wavesmith_gemm::Problem::new(size) };
        let it = self.kernel.geometry(&problem).map_err(errors::of_input)?;
        Ok((it.workgroups, it.workgroup_size, it.workspace_bytes))
    }

    fn summary(&self, py: Python<'_>) -> PyResult<String> {
        run(py, |_| {
            let problem = parse::<ProblemOptions>(&[])?.on(&self.gpu);
            Ok(gemm::summarise(&self.kernel, &problem, self.kernel.geometry(&problem)?))
        })
    }

    fn verify(
        &self,
        py: Python<'_>,
        words: Vec<String>,
        threads: Option<NonZeroUsize>,
    ) -> PyResult<()> {
        run(py, |_| {
            let problem = parse::<ProblemOptions>(&words)?.on(&self.gpu);
            gemm::verify(&self.kernel, &self.code, &problem, threads)
        })
    }
}
