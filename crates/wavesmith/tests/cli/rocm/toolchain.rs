//! Building and running HIP programs with one version of ROCm.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::support::{Outcome, wavesmith_path};

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hip");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rocm {
    /// The one that is installed: on Debian 12, ROCm 5.2.3.
    System,
    /// The one in `$WAVESMITH_ROCM_ROOT`: ROCm 7.2.
    Recent,
}

impl Rocm {
    pub fn targets(self) -> &'static [&'static str] {
        match self {
            Self::System => &["gfx90a", "gfx1030"],
            Self::Recent => &["gfx90a", "gfx1030", "gfx942", "gfx1100", "gfx1201"],
        }
    }

    /// A command that sees this ROCm's programs and libraries.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = match self {
            Self::System => Command::new(program),
            Self::Recent => {
                let default = || std::env::home_dir().unwrap().join(".cache/wavesmith/rocm").into();
                let root = std::env::var_os("WAVESMITH_ROCM_ROOT").unwrap_or_else(default);
                let mut command =
                    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/rocm-root"));
                command.arg(root).arg("--exec").arg(program);
                command
            }
        };
        command.current_dir(env!("CARGO_TARGET_TMPDIR"));
        command
    }

    /// `wavesmith run OPTIONS --`. The time limit turns a hang into a failure with a report.
    pub fn run(self, options: &[&str]) -> Command {
        let mut command = self.command(wavesmith_path());
        command.arg("run").args(options);
        if !options.contains(&"--timeout") {
            command.args(["--timeout", "300"]);
        }
        command.arg("--");
        command
    }

    /// CDNA 3 has none.
    pub fn targets_with_images(self) -> Vec<&'static str> {
        self.targets().iter().copied().filter(|&name| name != "gfx942").collect()
    }

    /// Builds a source file for every target.
    pub fn build(self, source: &str, flags: &[&str]) -> PathBuf {
        self.build_for(self.targets(), source, flags)
    }

    /// Builds a source file, or finds the result of an earlier build of the same content.
    pub fn build_for(self, targets: &[&str], source: &str, flags: &[&str]) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        let read = |name| fs::read(Path::new(SOURCES).join(name)).unwrap();
        (self.version(), targets, flags, read(source), read("check.h")).hash(&mut hasher);
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("hip/{:016x}", hasher.finish()));
        fs::create_dir_all(&folder).unwrap();
        let lock = File::open(&folder).unwrap();
        lock.lock().unwrap();

        let output = folder.join(source).with_extension("");
        if !output.exists() {
            let partial = folder.join("partial");
            let mut hipcc = self.command("hipcc");
            hipcc.args(targets.iter().map(|target| format!("--offload-arch={target}")));
            hipcc.args(["-O2", "-std=c++17"]).arg(Path::new(SOURCES).join(source)).args(flags);
            Outcome::of(hipcc.arg("-o").arg(&partial)).succeeds();
            fs::rename(partial, &output).unwrap();
        }
        output
    }

    fn version(self) -> &'static str {
        static VERSIONS: [OnceLock<String>; 2] = [const { OnceLock::new() }; 2];
        VERSIONS[self as usize].get_or_init(|| {
            Outcome::of(self.command("hipcc").args(["--offload-arch=gfx90a", "--version"]))
                .succeeds()
                .stdout
        })
    }
}

/// A new folder that both versions of ROCm can see.
pub fn scratch_folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}
