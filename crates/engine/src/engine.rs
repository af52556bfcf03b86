//! The choice of engine, and the translations that all workers share.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use wavesmith_memory::View;
use wavesmith_semantics::region::{Entry, Instrument, Region};

use crate::jit::Isa;
use crate::translation::Translation;

/// How the IR is run. Every kind gives the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EngineKind {
    /// The fastest that the host has, once code has run a few times in the interpreter.
    #[default]
    Auto,
    /// Compiled for AVX-512.
    Avx512,
    /// Compiled for AVX2.
    Avx2,
    /// Interpreted.
    Interpreter,
}

impl EngineKind {
    /// Every kind, with the real ones from fastest to slowest.
    pub const ALL: [EngineKind; 4] = [Self::Auto, Self::Avx512, Self::Avx2, Self::Interpreter];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Avx512 => "avx512",
            Self::Avx2 => "avx2",
            Self::Interpreter => "interpreter",
        }
    }

    /// Whether this host can run it.
    pub fn is_available(self) -> bool {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        match self {
            Self::Avx512 => {
                Self::Avx2.is_available() && has!("avx512f" "avx512bw" "avx512dq" "avx512vl")
            }
            Self::Avx2 => has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "popcnt"),
            Self::Auto | Self::Interpreter => true,
        }
    }

    /// The kind that really runs when this one is asked for.
    pub fn resolve(self) -> Result<EngineKind, EngineError> {
        let fits = |kind: &EngineKind| (self == Self::Auto || self == *kind) && kind.is_available();
        Self::ALL[1..].iter().copied().find(fits).ok_or(EngineError::Unavailable(self))
    }
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for EngineKind {
    type Err = EngineError;

    fn from_str(name: &str) -> Result<Self, EngineError> {
        let known = Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| EngineError::Unknown(name.to_owned()))
    }
}

/// An engine that cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EngineError {
    /// There is none of that name.
    #[error("unknown engine {0:?}: the engines are auto, avx512, avx2 and interpreter")]
    Unknown(String),
    /// The host lacks its instructions.
    #[error("this CPU cannot run the {0} engine")]
    Unavailable(EngineKind),
}

/// A translation, and the code epoch in which memory was last seen to hold its code.
type Checked = (Arc<Translation>, AtomicU64);

/// When the cached translations have this many IR instructions, some 300 MB with their code, the
/// cache starts afresh.
const CACHE_LIMIT: usize = 2 << 20;

#[derive(Default)]
struct Cache {
    /// A worker that finds an empty cell waits for the one that is filling it.
    cells: FxHashMap<Entry, Arc<OnceLock<Checked>>>,
    size: usize,
}

/// The translated code of one address space.
pub struct Engine {
    kind: EngineKind,
    warms_up: bool,
    instruments: Vec<Arc<dyn Instrument>>,
    cache: Mutex<Cache>,
}

impl Engine {
    /// An engine with nothing translated yet.
    pub fn new(kind: EngineKind) -> Result<Engine, EngineError> {
        Ok(Engine {
            kind: kind.resolve()?,
            warms_up: kind == EngineKind::Auto,
            instruments: Vec::new(),
            cache: Mutex::default(),
        })
    }

    /// Has these add to the code of the workgroups that have [hooks](crate::Workgroup::add_hooks).
    pub fn with_instruments(self, instruments: Vec<Arc<dyn Instrument>>) -> Engine {
        Engine { instruments, ..self }
    }

    /// What it runs on; never [`EngineKind::Auto`].
    pub fn kind(&self) -> EngineKind {
        self.kind
    }

    pub(crate) fn isa(&self) -> Option<Isa> {
        match self.kind {
            EngineKind::Avx512 => Some(Isa::Avx512),
            EngineKind::Avx2 => Some(Isa::Avx2),
            EngineKind::Auto | EngineKind::Interpreter => None,
        }
    }

    fn cache(&self) -> std::sync::MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The translation of the code that is at `entry` in the given code epoch.
    ///
    /// A new epoch rarely touches the code that has run, so translations are compared with memory
    /// and kept. A library that loads its code objects one by one compiles nothing twice.
    pub(crate) fn translation(
        &self,
        entry: &Entry,
        view: &mut View,
        epoch: u64,
    ) -> Arc<Translation> {
        let mut read_code = |address: u64, bytes: &mut [u8]| match view.read(address, bytes) {
            Ok(()) => bytes.len(),
            Err(error) => error.address.wrapping_sub(address) as usize,
        };
        loop {
            let cell = self.cache().cells.entry(*entry).or_default().clone();
            let (translation, checked) = cell.get_or_init(|| {
                let instruments = Vec::from_iter(self.instruments.iter().map(|it| &**it));
                let region = Region::translate(entry, &mut read_code, &instruments);
                let mut cache = self.cache();
                cache.size += region.function.insts.len();
                if cache.size > CACHE_LIMIT {
                    *cache = Cache::default();
                }
                drop(cache);
                (Arc::new(Translation::new(region, entry.mode, self.warms_up)), epoch.into())
            });
            if checked.load(Relaxed) >= epoch || translation.region.is_current(&mut read_code) {
                checked.fetch_max(epoch, Relaxed);
                return translation.clone();
            }
            self.cache().cells.remove(entry);
        }
    }
}
