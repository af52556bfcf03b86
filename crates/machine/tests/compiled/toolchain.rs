//! Compiles OpenCL C and runs it.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use wavesmith_machine::packet::Launch;
use wavesmith_machine::runtime::{Config, Runtime, Value};
use wavesmith_machine::{Device, EngineKind, Options};
use wavesmith_object::CodeObject;

/// The first six stand for their generations.
pub const TARGETS: [&str; 11] = [
    "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250", "gfx908", "gfx950", "gfx1010",
    "gfx1151", "gfx900",
];

/// The engines that this host has.
pub fn engines() -> impl Iterator<Item = EngineKind> + Clone {
    EngineKind::ALL.into_iter().filter(|&kind| kind != EngineKind::Auto && kind.is_available())
}

/// The work-items in a workgroup.
pub const GROUP: usize = 128;

/// A miscompiled loop may never end.
const PATIENCE: Duration = Duration::from_secs(600);

/// A count that the environment can raise for a long run.
pub fn effort(usual: u64) -> u64 {
    std::env::var("WAVESMITH_EFFORT").map_or(usual, |factor| usual * factor.parse::<u64>().unwrap())
}

/// What a command prints. It must succeed.
pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Clang, with arithmetic that means the same everywhere.
pub fn clang() -> Command {
    let mut command = Command::new("clang-22");
    command.args(["-w", "-fwrapv", "-ffp-contract=off"]);
    command
}

/// One build of a source.
pub struct Build {
    name: String,
    bytes: Vec<u8>,
    /// The workgroups in a cluster, if it runs in clusters.
    pub cluster: Option<u8>,
}

impl Build {
    /// Fails with the compiler's message.
    pub fn new(source: &Path, target: &str, flags: &[&str]) -> Result<Build, String> {
        let object = source.with_extension("hsaco");
        let mut command = clang();
        command
            .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-cl-std=CL2.0", "-cl-no-stdinc"])
            .args(["-cl-fp32-correctly-rounded-divide-sqrt", "-fno-crash-diagnostics"])
            .arg(format!("-mcpu={target}"))
            .args(flags)
            .args([source, Path::new("-o"), &object]);
        let outcome = command.output().expect("clang-22 is installed");
        if !outcome.status.success() {
            return Err(String::from_utf8_lossy(&outcome.stderr).into());
        }
        Ok(Build {
            name: format!("{target} {}", flags.join(" ")),
            bytes: std::fs::read(object).unwrap(),
            cluster: None,
        })
    }

    /// Runs `kernel(input, output)` for so many work-items, and gives the output or the fault.
    /// Specialised code must give the same.
    pub fn run(
        &self,
        engine: EngineKind,
        kernel: &str,
        items: usize,
        input: &[u64],
        output_len: usize,
    ) -> Result<Vec<u64>, String> {
        let run = |specialise_after: Option<u32>| {
            let options = Options { engine, specialise_after, ..Options::default() };
            self.run_with(&options, kernel, items, input, output_len)
        };
        let plain = run(None)?;
        match engine == EngineKind::Interpreter || run(Some(0))? == plain {
            true => Ok(plain),
            false => Err("specialised code gives another result".into()),
        }
    }

    fn run_with(
        &self,
        options: &Options,
        kernel: &str,
        items: usize,
        input: &[u64],
        output_len: usize,
    ) -> Result<Vec<u64>, String> {
        let object = CodeObject::parse(&self.bytes).unwrap();
        let mut runtime = Runtime::new(Device::for_target(object.target()), options).unwrap();
        let module = runtime.load(&object).unwrap();
        let mut bytes = vec![0; output_len * 8];
        let buffers = [&to_bytes(input), &bytes].map(|bytes| runtime.upload(bytes).unwrap());
        let config = Config::new([(items / GROUP) as u32, 1, 1], [GROUP as u16, 1, 1]);
        let launch =
            runtime.prepare(&module, kernel, &config, &buffers.map(Value::pointer)).unwrap();
        let launch = Launch { cluster: self.cluster.map(|size| [size, 1, 1]), ..launch };
        runtime.run(&launch, Some(Instant::now() + PATIENCE)).map_err(|error| error.to_string())?;
        runtime.space().read(buffers[1], &mut bytes).unwrap();
        Ok(from_bytes(&bytes))
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn from_bytes(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}
