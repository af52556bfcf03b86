//! A temporary folder that goes away however this process ends.

use std::io::{self, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, WaitOptions};
use tempfile::TempDir;

/// A second process removes the folder when its pipe closes, so even SIGKILL leaves nothing.
pub struct SessionFolder {
    path: PathBuf,
    cleaner: Pid,
    pipe: Option<PipeWriter>,
}

impl SessionFolder {
    /// Must be called before this process starts any thread.
    pub fn create() -> io::Result<Self> {
        let (mut reader, writer) = io::pipe()?;
        // On a journalled disk, making and removing the topology can take 100 ms.
        let folder = TempDir::with_prefix_in("wavesmith-", "/dev/shm")
            .or_else(|_| TempDir::with_prefix("wavesmith-"))?;
        // SAFETY: there is one thread, so the child may do anything. It never returns.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                // Leave the process group, which may be killed as a whole.
                _ = rustix::process::setsid();
                for inherited in [0, 1, 2, writer.as_raw_fd()] {
                    // SAFETY: the child does not use these again.
                    unsafe { libc::close(inherited) };
                }
                _ = reader.read_to_end(&mut Vec::new());
                drop(folder);
                // SAFETY: ending the process has no preconditions.
                unsafe { libc::_exit(0) }
            }
            child => {
                let cleaner = Pid::from_raw(child).expect("a child's id is positive");
                Ok(Self { path: folder.keep(), cleaner, pipe: Some(writer) })
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The child process that will remove the folder.
    pub fn cleaner(&self) -> Pid {
        self.cleaner
    }
}

impl Drop for SessionFolder {
    fn drop(&mut self) {
        self.pipe = None;
        _ = rustix::process::waitpid(Some(self.cleaner), WaitOptions::empty());
    }
}
