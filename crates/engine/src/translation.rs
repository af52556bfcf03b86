//! A region on its way from the interpreter to generated code.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use wavesmith_semantics::Mode;
use wavesmith_semantics::region::Region;

use crate::interpreter::Layout;
use crate::jit::{Isa, Survey, Versions};
use crate::lock;

/// Compiling an instruction costs as much as interpreting it some seventy times. A few runs in the
/// interpreter add little to that, spare cold code the cost, and show the JIT its address patterns.
const WARM_UP_RUNS: i64 = 4;

/// Even a tiny region takes as long to compile as this many instructions take to interpret.
const WARM_UP_MINIMUM: i64 = 300;

/// What a region does before it is compiled.
pub struct WarmUp {
    /// The instructions that are still to be interpreted.
    pub left: i64,
    pub survey: Survey,
}

pub struct Translation {
    pub region: Region,
    layout: OnceLock<Layout>,
    pub compiled: OnceLock<Arc<Versions>>,
    mode: Mode,
    warm_up: Mutex<WarmUp>,
}

impl Translation {
    /// For a region that is entered in `mode`.
    pub fn new(region: Region, mode: Mode, warms_up: bool) -> Translation {
        let size = region.function.guest_instructions() as i64;
        let left = if warms_up { WARM_UP_MINIMUM + WARM_UP_RUNS * size } else { 0 };
        let warm_up = Mutex::new(WarmUp { left, survey: Survey::default() });
        Translation { layout: OnceLock::new(), region, compiled: OnceLock::new(), mode, warm_up }
    }

    pub fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::new(&self.region.function))
    }

    /// The warm-up, if it is still going on; otherwise makes sure that the region is compiled.
    pub fn warm_up(&self, isa: Isa) -> Option<MutexGuard<'_, WarmUp>> {
        let mut warm_up = lock(&self.warm_up);
        if warm_up.left > 0 {
            return Some(warm_up);
        }
        let (f, survey) = (&self.region.function, std::mem::take(&mut warm_up.survey));
        self.compiled.get_or_init(|| {
            Arc::new(Versions::new(f.clone(), self.mode, isa, survey.plans(f, isa)))
        });
        None
    }
}
