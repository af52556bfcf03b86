//! `wavesmith launch`, on kernels that clang compiles.

mod arguments;
mod bad_input;
mod benchmarks;
mod capture;
mod page;
mod profile;
mod progress;
mod rounding;
mod schedule;
mod trace;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Outcome, wavesmith};

/// One of each wave size and way of passing ids.
const TARGETS: [&str; 3] = ["gfx942", "gfx1100", "gfx1201"];

/// A folder to work in.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder in which `source`, after a few helpful macros, is compiled to `k.hsaco`.
    fn with_kernel(target: &str, source: &str) -> Self {
        const PRELUDE: &str = "
            #define LOCAL(axis) __builtin_amdgcn_workitem_id_##axis()
            #define GROUP(axis) __builtin_amdgcn_workgroup_id_##axis()
            #define LOAD(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
            #define ADD(p, v) __atomic_fetch_add(p, v, __ATOMIC_ACQ_REL)
            #define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, \"workgroup\"), \
                __builtin_amdgcn_s_barrier(), __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, \"workgroup\"))
        ";
        let folder = Self::new();
        folder.write("k.cl", format!("{PRELUDE}\n{source}"));
        folder.compile(&folder.path("k.cl"), target);
        folder
    }

    /// `target` may have more of clang's flags after it.
    pub fn compile(&self, source: &Path, target: &str) {
        let flags = "-cl-std=CL2.0 -target amdgcn-amd-amdhsa -nogpulib -O3 -o k.hsaco \
            -cl-fp32-correctly-rounded-divide-sqrt";
        Outcome::of(self.command(&format!("clang-22 {flags} -mcpu={target}")).arg(source))
            .succeeds();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0);
        command
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn words(&self, name: &str) -> Vec<u32> {
        self.read(name).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    #[track_caller]
    pub fn launch(&self, line: &str) -> Outcome {
        Outcome::of(wavesmith().arg("launch").args(line.split_whitespace()).current_dir(&self.0))
    }
}
