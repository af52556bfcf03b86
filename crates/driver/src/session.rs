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
use wavesmith_isa::Feature;
use wavesmith_machine::{Device, EngineKind};
use wavesmith_object::TargetId;

use crate::{report, topology};

/// The environment variable that names the session's folder.
pub const FOLDER_VARIABLE: &str = "WAVESMITH_SESSION";
/// The most GPUs that a session can have.
pub const MAX_GPUS: u32 = 32;

const CONFIG_FILE: &str = "config.json";

/// The GPUs to present, and how to run them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    /// The model of every GPU.
    #[serde(with = "as_text")]
    pub device: Device,
    /// How many there are.
    pub gpus: u32,
    /// The ECC mode that the GPUs report, if they have one.
    pub sramecc: bool,
    /// The minor number of the first GPU's render node.
    pub first_render_minor: u32,
    /// Worker threads in each process, or one per core.
    pub threads: Option<NonZeroUsize>,
    /// What executes the instructions.
    #[serde(with = "as_text")]
    pub engine: EngineKind,
    /// Whether to report every dispatch.
    pub statistics: bool,
    /// Whether to report that a kernel of the program's own has run.
    pub require_dispatch: bool,
    /// Whether the supervisor may ask where the waves are.
    pub may_time_out: bool,
}

impl Config {
    /// Fills a session's folder, and returns the socket that its processes will connect to.
    pub fn create_session(&self, folder: &Path) -> io::Result<UnixListener> {
        fs::write(folder.join(CONFIG_FILE), serde_json::to_vec(self)?)?;
        topology::write(self, folder)?;
        with_socket_path(folder, UnixListener::bind)
    }

    /// The GPUs' target, with their modes.
    pub fn target_id(&self) -> TargetId {
        let target = self.device.target;
        TargetId {
            processor: target.name().into(),
            sramecc: target.has(Feature::SramEcc).then_some(self.sramecc),
            xnack: target.has(Feature::Xnack).then_some(self.device.xnack),
        }
    }

    /// Whether a runtime would load code that was built for `code` onto these GPUs.
    pub fn runs(&self, code: &TargetId) -> bool {
        let is_portable = code.processor == "amdgcnspirv";
        (is_portable || code.target().is_some_and(|code| self.device.target.runs(code)))
            && code.sramecc.is_none_or(|on| on == self.sramecc)
            && code.xnack.is_none_or(|on| on == self.device.xnack)
    }

    /// KFD's id for the GPU with this index.
    pub(crate) fn gpu_id(index: u32) -> u32 {
        1001 + index
    }

    pub(crate) fn gpu_index(&self, gpu_id: u32) -> Option<u32> {
        gpu_id.checked_sub(Self::gpu_id(0)).filter(|&index| index < self.gpus)
    }
}

/// The first of `count` render nodes in a row that the host does not have. Its own stay usable.
pub fn free_render_minor(count: u32) -> u32 {
    let is_free = |minor| !Path::new(&format!("/dev/dri/renderD{minor}")).exists();
    (128..=256 - count).find(|&first| (first..first + count).all(is_free)).unwrap_or(128)
}

/// The folder of the session that this process is in.
pub(crate) fn folder() -> Option<&'static Path> {
    static FOLDER: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from));
    FOLDER.as_deref()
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

mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(
        value: &impl Display,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.collect_str(value)
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
        input: D,
    ) -> Result<T, D::Error> {
        String::deserialize(input)?.parse().map_err(de::Error::custom)
    }
}
