//! The choice of engine.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use wavesmith_semantics::region::Instrument;

use crate::cache::Cache;
use crate::jit::Isa;
use crate::lock;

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

/// The translated code of one address space.
pub struct Engine {
    kind: EngineKind,
    warms_up: bool,
    instruments: Vec<Arc<dyn Instrument>>,
    cache: Mutex<Arc<Cache>>,
}

impl Engine {
    /// An engine with nothing translated yet.
    pub fn new(kind: EngineKind) -> Result<Engine, EngineError> {
        Ok(Engine {
            kind: kind.resolve()?,
            warms_up: kind == EngineKind::Auto,
            instruments: Vec::new(),
            cache: Mutex::new(Cache::new(false)),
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

    /// Whether code runs in the interpreter for a while before it is compiled.
    pub(crate) fn warms_up(&self) -> bool {
        self.warms_up
    }

    pub(crate) fn instruments(&self) -> Vec<&dyn Instrument> {
        self.instruments.iter().map(|instrument| &**instrument).collect()
    }

    /// The cache, which starts afresh if it is full.
    pub(crate) fn cache(&self) -> Arc<Cache> {
        let mut cache = lock(&self.cache);
        if cache.is_full() {
            *cache = Cache::new(true);
        }
        cache.clone()
    }
}
