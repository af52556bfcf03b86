//! What a supervisor tells the processes under it.
//!
//! A session is a folder, named by an environment variable. It holds the configuration, the
//! supervisor's socket, and the files that stand in for the host's `/dev`, `/proc` and `/sys`.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use wavesmith_driver::Gpus;
use wavesmith_isa::Target;
use wavesmith_machine::EngineKind;

use crate::{disguise, report};

/// The environment variable that names the session's folder.
pub const FOLDER_VARIABLE: &str = "WAVESMITH_SESSION";

const CONFIG_FILE: &str = "config.json";
/// The folder, within the session's, of the topology that shows the disguise.
const DISGUISE_FOLDER: &str = "disguise";

/// The GPUs to present, and how to run them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    /// The hardware.
    pub gpus: Gpus,
    /// What they pass for in a process whose runtime does not know them, if they can.
    pub disguise: Option<Gpus>,
    /// Worker threads in each process, or one per core.
    pub threads: Option<NonZeroUsize>,
    /// What decides the order of work, unless that is to be the fastest.
    pub schedule_seed: Option<u64>,
    /// What executes the instructions.
    #[serde(with = "wavesmith_machine::as_text")]
    pub engine: EngineKind,
    /// Whether matrix instructions round as the hardware's do.
    pub exact_matrices: bool,
    /// Whether the waves of a workgroup take turns after every instruction.
    pub lockstep: bool,
    /// Whether to report every dispatch.
    pub statistics: bool,
    /// Whether to report that a kernel of the program's own has run.
    pub require_dispatch: bool,
    /// Whether each process names the program's kernels as they finish.
    pub show_dispatches: bool,
    /// Whether the supervisor may ask where the waves are.
    pub may_time_out: bool,
    /// Whether to rewrite code objects for A0 as they load.
    pub rewrite: bool,
    /// What to observe.
    pub observe: wavesmith_observe::Options,
}

impl Config {
    /// The disguise, if this process needs it.
    pub(crate) fn disguise_here(&self) -> Option<&Gpus> {
        self.disguise.as_ref().filter(|_| disguise::is_needed())
    }

    /// The GPUs as this process's runtime sees them. It loads code for an overriding target, so
    /// that is what they must run.
    pub(crate) fn gpus_here(&self) -> Gpus {
        let mut gpus = self.disguise_here().unwrap_or(&self.gpus).clone();
        gpus.device.target = overriding_target().unwrap_or(gpus.device.target);
        gpus
    }

    /// Fills a session's folder, and returns the socket that its processes will connect to.
    pub fn create_session(&self, folder: &Path) -> io::Result<UnixListener> {
        fs::write(folder.join(CONFIG_FILE), serde_json::to_vec(self)?)?;
        self.gpus.write_topology(folder)?;
        if let Some(disguise) = &self.disguise {
            let root = folder.join(DISGUISE_FOLDER);
            disguise.write_topology(&root)?;
            Gpus::share_usage(&root, folder)?;
        }
        with_socket_path(folder, UnixListener::bind)
    }
}

/// The target that `HSA_OVERRIDE_GFX_VERSION` tells ROCr to take every GPU for.
pub fn overriding_target() -> Option<Target> {
    let version = std::env::var("HSA_OVERRIDE_GFX_VERSION").ok()?;
    let numbers: Vec<u32> =
        version.split('.').map(|number| number.trim().parse().ok()).collect::<Option<_>>()?;
    Target::all().find(|target| <[u32; 3]>::from(target.version()) == numbers[..])
}

/// The folder of the session that this process is in.
pub(crate) fn folder() -> Option<&'static Path> {
    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from));
    FOLDER.as_deref()
}

/// The folder with the topology that this process sees.
pub(crate) fn topology() -> Option<PathBuf> {
    let folder = folder()?;
    let is_disguised = config().and_then(Config::disguise_here).is_some();
    Some(if is_disguised { folder.join(DISGUISE_FOLDER) } else { folder.into() })
}

/// The configuration of the session that this process is in.
pub(crate) fn config() -> Option<&'static Config> {
    static CONFIG: LazyLock<Option<Config>> = LazyLock::new(|| {
        let path = folder()?.join(CONFIG_FILE);
        let read = || io::Result::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        let explain = |error: &io::Error| {
            report::warn(format!("there is no GPU: cannot read {path:?}: {error}"))
        };
        read().inspect_err(explain).ok()
    });
    CONFIG.as_ref()
}

pub(crate) fn connect() -> Option<UnixStream> {
    with_socket_path(folder()?, UnixStream::connect).ok()
}

/// A socket's path can have only 107 bytes, and the folder's own may be longer.
fn with_socket_path<T>(folder: &Path, action: fn(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    action(format!("/proc/self/fd/{}/supervisor", folder.as_raw_fd()))
}
