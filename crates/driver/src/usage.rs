//! How much device memory each process holds, for management tools in other processes to read.
//!
//! A driver keeps its own process's files up to date. A reader has them totalled first.

use std::io;
use std::path::{Path, PathBuf};
use std::{fs, process};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::Gpus;
use crate::files::{link, write_file};

/// Relative to `/sys`.
pub const PROCESSES: &str = "devices/virtual/kfd/kfd/proc";

/// The file for each GPU in this process's folder.
pub struct Usage(Vec<PathBuf>);

impl Usage {
    pub fn new(gpus: &Gpus, root: &Path) -> io::Result<Self> {
        let folder = root.join("sys").join(PROCESSES).join(process::id().to_string());
        write_file(&folder.join("pasid"), &format!("{}\n", process::id()))?;
        let usage = Self((0..gpus.count).map(|index| gpus.vram_file(&folder, index)).collect());
        (0..gpus.count).try_for_each(|index| usage.set(index, 0)).map(|()| usage)
    }

    pub fn set(&self, gpu: u32, bytes: u64) -> io::Result<()> {
        replace(&self.0[gpu as usize], bytes)
    }
}

impl Gpus {
    /// In the topology below `root`, drops the processes that have ended and adds up the others.
    pub fn total_usage(&self, root: &Path) -> io::Result<()> {
        let (sys, mut totals) = (root.join("sys"), vec![0; self.count as usize]);
        for entry in fs::read_dir(sys.join(PROCESSES))? {
            let folder = entry?.path();
            let id = || Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?);
            if id().is_some_and(|id| test_kill_process(id) == Err(Errno::SRCH)) {
                // Another reader may be doing the same.
                _ = fs::remove_dir_all(folder);
                continue;
            }
            for (index, total) in (0..).zip(&mut totals) {
                let text = fs::read_to_string(self.vram_file(&folder, index)).unwrap_or_default();
                *total += text.trim().parse().unwrap_or(0);
            }
        }
        (0..).zip(totals).try_for_each(|(index, total)| self.write_vram_used(&sys, index, total))
    }

    /// Makes the fresh topology below `root` list the same processes as the one below `other`.
    pub fn share_usage(root: &Path, other: &Path) -> io::Result<()> {
        let [own, shared] = [root, other].map(|root| root.join("sys").join(PROCESSES));
        fs::remove_dir(&own)?;
        link(&own, &std::path::absolute(shared)?)
    }

    pub(crate) fn write_vram_used(&self, sys: &Path, index: u32, bytes: u64) -> io::Result<()> {
        let folder = sys.join(self.pci_folder(index));
        replace(&folder.join("mem_info_vram_used"), bytes)?;
        replace(&folder.join("mem_info_vis_vram_used"), bytes)
    }

    fn vram_file(&self, process: &Path, index: u32) -> PathBuf {
        process.join(format!("vram_{}", self.gpu_id(index)))
    }
}

/// Readers see the old number or the new one.
fn replace(path: &Path, number: u64) -> io::Result<()> {
    let draft = path.with_file_name(format!(".{}", rustix::thread::gettid().as_raw_nonzero()));
    fs::write(&draft, format!("{number}\n"))?;
    fs::rename(draft, path)
}
