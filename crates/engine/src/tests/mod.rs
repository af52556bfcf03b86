//! Runs seeded random IR on every engine, against plain per-lane models.

mod arithmetic;
mod memory;

use std::sync::Arc;

use wavesmith_memory::{AddressSpace, MissPolicy};
use wavesmith_semantics::ir::Function;
use wavesmith_semantics::{Mode, Reg};

use crate::cache::FIRST_LINK;
use crate::effects::Memory;
use crate::interpreter::{Interpreter, Layout};
use crate::jit::{Isa, Runtime, Survey, Versions};
use crate::worker::{Budget, Waves};
use crate::workgroup::Turns;
use crate::{Engine, EngineKind, Fault, Wave, wave};

const VECTOR_REGISTERS: usize = 80;

/// How many seeds a test tries. A longer run sets `WAVESMITH_SEED_COUNT`.
fn seeds(usually: u64) -> std::ops::Range<u64> {
    0..std::env::var("WAVESMITH_SEED_COUNT").map_or(usually, |count| count.parse().unwrap())
}

fn engines() -> impl Iterator<Item = EngineKind> {
    EngineKind::ALL[1..].iter().copied().filter(|kind| kind.is_available())
}

/// A wave's registers and its memories.
#[derive(Clone, PartialEq)]
struct State {
    lanes: usize,
    words: Vec<u32>,
    lds: Vec<u8>,
    scratch: Vec<u8>,
}

impl State {
    fn new(lanes: usize) -> State {
        let words = vec![0; wave::VECTORS + VECTOR_REGISTERS * lanes];
        State { lanes, words, lds: Vec::new(), scratch: Vec::new() }
    }

    fn register(&mut self, reg: Reg) -> &mut [u32] {
        let len = if reg.is_vector() { self.lanes } else { 1 };
        &mut self.words[wave::place(reg, self.lanes)..][..len]
    }
}

enum Form {
    Interpreted(Layout),
    Compiled(Arc<Versions>),
}

/// One function on one engine.
struct Runner<'a> {
    function: &'a Arc<Function>,
    form: Form,
    isa: Isa,
    survey: Survey,
    runtime: Runtime,
    space: AddressSpace,
    view: wavesmith_memory::View,
}

impl<'a> Runner<'a> {
    fn new(function: &'a Arc<Function>, kind: EngineKind) -> Self {
        let mut runner = Runner::surveying(function, kind);
        if kind != EngineKind::Interpreter {
            runner.compile();
        }
        runner
    }

    /// A runner that interprets until it is told to compile.
    fn surveying(function: &'a Arc<Function>, kind: EngineKind) -> Self {
        let isa = Engine::new(kind).unwrap().isa().unwrap_or(Isa::Avx2);
        let (form, space) =
            (Form::Interpreted(Layout::new(function)), AddressSpace::new(MissPolicy::Fault));
        let (runtime, survey) = (Runtime::new(isa), Survey::default());
        Runner { function, form, isa, survey, runtime, view: space.view(), space }
    }

    fn run(&mut self, state: &mut State) -> Result<(), Box<Fault>> {
        let State { lanes, words, lds, scratch } = state;
        let (lanes, wave_scratch_bytes) = (*lanes, scratch.len());
        let memory = Memory {
            view: &mut self.view,
            arguments: &[],
            lds,
            scratch,
            wave_scratch_bytes,
            lanes,
            wave: 0,
            attachments: &mut Default::default(),
        };
        let (budget, turns) = (
            &mut Budget { waves: 1, ..Budget::default() },
            &mut Turns { ready: 1, ..Turns::default() },
        );
        self.runtime.with_session(memory, |session| match &self.form {
            Form::Compiled(versions) => {
                let barriers = &mut bytemuck::Zeroable::zeroed();
                let mut waves =
                    Waves { wave_words: words.len(), registers: words, lanes, turns, barriers };
                waves.words(0)[wave::LINK] = FIRST_LINK;
                session.link(FIRST_LINK, versions);
                let result = session.run(&mut waves, 0, budget).map(drop);
                waves.words(0)[wave::LINK] = 0;
                result
            }
            Form::Interpreted(layout) => {
                let (code, wave) =
                    ((&**self.function, layout), Wave { words: &mut words[..], lanes });
                let mut observe = |value, operands: &_| {
                    self.survey.observe(self.function, value, operands, self.isa)
                };
                Interpreter::default()
                    .run(code, wave, &mut session.memory, budget, &mut observe)
                    .map(drop)
            }
        })
    }

    /// Compiles with the plans that the runs so far suggest.
    fn compile(&mut self) {
        let plans = std::mem::take(&mut self.survey).plans(self.function, self.isa);
        self.form = Form::Compiled(Arc::new(Versions::new(
            self.function.clone(),
            Mode(0),
            self.isa,
            plans,
        )));
    }
}
