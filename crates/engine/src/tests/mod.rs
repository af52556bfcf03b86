//! Runs seeded random IR on every engine, against plain per-lane models.

mod arithmetic;
mod memory;

use wavesmith_memory::{AddressSpace, MissPolicy};
use wavesmith_semantics::ir::Function;
use wavesmith_semantics::{Mode, Reg};

use crate::effects::Memory;
use crate::interpreter::{Interpreter, Layout};
use crate::jit::{Isa, Runtime, Versions};
use crate::worker::Budget;
use crate::{Engine, EngineKind, Fault, Wave, wave};

const VECTOR_REGISTERS: usize = 80;

/// How many seeds a test tries. A longer run sets `WAVESMITH_SEEDS`.
fn seeds(usually: u64) -> std::ops::Range<u64> {
    0..std::env::var("WAVESMITH_SEEDS").map_or(usually, |count| count.parse().unwrap())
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
    Compiled(Box<Versions>),
}

/// One function on one engine.
struct Runner<'a> {
    function: &'a Function,
    form: Form,
    runtime: Runtime,
    space: AddressSpace,
    view: wavesmith_memory::View,
}

impl<'a> Runner<'a> {
    fn new(function: &'a Function, kind: EngineKind) -> Self {
        let isa = Engine::new(kind).unwrap().isa();
        let form = match isa {
            Some(isa) => {
                Form::Compiled(Box::new(Versions::new(function, Mode(0), isa, Default::default())))
            }
            None => Form::Interpreted(Layout::new(function)),
        };
        let space = AddressSpace::new(MissPolicy::Fault);
        Runner {
            function,
            form,
            runtime: Runtime::new(isa.unwrap_or(Isa::Avx2)),
            view: space.view(),
            space,
        }
    }

    fn run(&mut self, state: &mut State) -> Result<(), Box<Fault>> {
        let State { lanes, words, lds, scratch } = state;
        let (lanes, wave_scratch_bytes) = (*lanes, scratch.len());
        let memory =
            Memory { view: &mut self.view, lds, scratch, wave_scratch_bytes, lanes, wave: 0 };
        let (wave, budget) =
            (Wave { words: &mut words[..], lanes }, &mut Budget { left: 0, penalties: 0 });
        let stop = self.runtime.with_session(memory, |session| match &self.form {
            Form::Compiled(versions) => {
                session.with_code((self.function, versions), budget, |call, budget| {
                    call.run(0, wave.words, budget)
                })
            }
            Form::Interpreted(layout) => Interpreter::default().run(
                (self.function, layout),
                wave,
                &mut session.memory,
                budget,
                &mut |_, _| (),
            ),
        });
        stop.map(|_| ())
    }
}
