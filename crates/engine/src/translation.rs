//! A region on its way from the interpreter to generated code.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use wavesmith_semantics::Mode;
use wavesmith_semantics::ir::Op;
use wavesmith_semantics::region::Region;

use crate::interpreter::Layout;
use crate::jit::{Isa, Survey, Versions};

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
    pub layout: Layout,
    pub compiled: OnceLock<Box<Versions>>,
    mode: Mode,
    warm_up: Mutex<WarmUp>,
}

impl Translation {
    /// For a region that is entered in `mode`.
    pub fn new(region: Region, mode: Mode, warms_up: bool) -> Translation {
        let f = &region.function;
        let count = |value| if let Op::Count(count) = f[value].op { i64::from(count) } else { 0 };
        let size: i64 =
            f.blocks.iter().flat_map(|block| block.body.iter().copied().map(count)).sum();
        let left = if warms_up { WARM_UP_MINIMUM + WARM_UP_RUNS * size } else { 0 };
        let warm_up = Mutex::new(WarmUp { left, survey: Survey::default() });
        Translation { layout: Layout::new(f), region, compiled: OnceLock::new(), mode, warm_up }
    }

    /// The warm-up, if it is still going on; otherwise makes sure that the region is compiled.
    pub fn warm_up(&self, isa: Isa) -> Option<MutexGuard<'_, WarmUp>> {
        let mut warm_up = self.warm_up.lock().unwrap_or_else(PoisonError::into_inner);
        if warm_up.left > 0 {
            return Some(warm_up);
        }
        let (f, survey) = (&self.region.function, std::mem::take(&mut warm_up.survey));
        self.compiled
            .get_or_init(|| Box::new(Versions::new(f, self.mode, isa, survey.plans(f, isa))));
        None
    }
}
