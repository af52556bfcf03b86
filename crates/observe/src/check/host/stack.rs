//! The host's calls that led to an allocation or a launch.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavesmith_machine::printable;
use wavesmith_object::demangle;

const MAX_CAPTURED: usize = 48;
const MAX_SHOWN: usize = 16;

/// The libraries between a program's call and our hook.
const RUNTIMES: [&str; 3] = ["libhsa-runtime64", "libamdhip64", "libamdocl64"];

/// Return addresses, which are given names only if a finding needs them.
#[derive(Clone, Default)]
pub struct Stack(Option<Arc<[usize]>>);

/// One call, or one inlined function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    /// Its file and line.
    pub source: Option<(String, u32)>,
    /// The program or library, and the offset in it.
    pub module: (String, usize),
}

impl Stack {
    /// This thread's calls.
    pub fn capture() -> Self {
        let mut addresses = Vec::with_capacity(MAX_CAPTURED);
        backtrace::trace(|frame| {
            addresses.push(frame.ip().addr());
            addresses.len() < MAX_CAPTURED
        });
        Self(Some(addresses.into()))
    }

    /// The calls from the program's call of the runtime outwards, up to `main`.
    pub(crate) fn frames(&self) -> Vec<Frame> {
        let addresses = self.0.as_deref().unwrap_or_default();
        let ours = addresses.first().map(|&address| module_of(address).0);
        let is_inner = |address: &&usize| {
            let module = module_of(**address).0;
            RUNTIMES.iter().any(|name| module.starts_with(name)) || Some(module) == ours
        };
        let inner = addresses.iter().take_while(is_inner).count();
        let mut frames = Vec::new();
        for (index, &address) in addresses.iter().enumerate().skip(inner.saturating_sub(1)) {
            let (module, before) = (module_of(address), frames.len());
            backtrace::resolve(address as *mut c_void, |symbol| {
                let function = symbol.name().and_then(|name| name.as_str()).map(demangle);
                let file = symbol.filename().map(|path| path.display().to_string());
                frames.push(Frame {
                    function,
                    source: file.zip(symbol.lineno()),
                    module: module.clone(),
                });
            });
            if frames.len() == before && index >= inner && address != 0 {
                frames.push(Frame { function: None, source: None, module });
            }
        }
        let main = frames.iter().position(|frame| frame.function.as_deref() == Some("main"));
        frames.truncate(main.map_or(MAX_SHOWN, |main| MAX_SHOWN.min(main + 1)));
        frames
    }
}

/// The file name of the program or library that holds an address, and the offset there.
fn module_of(address: usize) -> (String, usize) {
    // SAFETY: `dladdr` only looks the address up. The name that it gives is the loader's.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address as *const c_void, &mut info) == 0 || info.dli_fname.is_null() {
            return (String::new(), address);
        }
        let path = CStr::from_ptr(info.dli_fname).to_string_lossy();
        let name = Path::new(&*path).file_name().unwrap_or_default().to_string_lossy();
        (name.into_owned(), address - info.dli_fbase.addr())
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.function.iter().try_for_each(|name| write!(f, "{} ", printable(name)))?;
        match &self.source {
            Some((file, line)) => write!(f, "at {}:{line}", printable(file)),
            None => write!(f, "({}+{:#x})", printable(&self.module.0), self.module.1),
        }
    }
}
