//! Runs a few instructions on one wave.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use wavesmith_engine::{Engine, EngineKind, Fault, Outcome, Precision, Shape, Worker, Workgroup};
use wavesmith_isa::{Feature, Target, WaveSize};
use wavesmith_memory::{AddressSpace, MissPolicy};
use wavesmith_semantics::{Context, Mode, Reg, VectorRegisters};

const CODE: u64 = 0x10_0000;
const CODE_BYTES: u64 = 0x1_0000;

/// The address of the only other memory.
pub const DATA: u64 = 0x7000_0000;
pub const DATA_BYTES: usize = 0x4000;

/// What compilers ask for: round to nearest, keep denormals, IEEE and DX10 clamp.
pub const USUAL_MODE: Mode = Mode(0x3f0);

/// The engines that this host has.
pub fn engines() -> impl Iterator<Item = EngineKind> {
    EngineKind::ALL
        .into_iter()
        .rev()
        .filter(|&kind| kind != EngineKind::Auto && kind.is_available())
}

/// The context of a wave with 128 VGPRs, and as many accumulators if the target has any.
pub fn context(target: Target, wave_size: WaveSize) -> Context {
    let count = if target.has(Feature::Accumulators) { 256 } else { 128 };
    Context {
        target,
        wave_size,
        registers: VectorRegisters { count, first_accumulator: 128 },
        stepping: Default::default(),
        exact_matrices: false,
    }
}

/// Assembles with LLVM. There can be no labels.
pub fn assemble(context: &Context, source: &str) -> Vec<u8> {
    let mut assembler = Command::new("llvm-mc-22")
        .args(["-triple=amdgcn-amd-amdhsa", "-show-encoding"])
        .arg(format!("-mcpu={}", context.target))
        .arg(format!("-mattr=+wavefrontsize{}", context.wave_size.lanes()))
        .args((context.target.version().0 >= 11).then_some("-mattr=+real-true16"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("llvm-mc-22 is installed");
    assembler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = assembler.wait_with_output().unwrap();
    assert!(output.status.success(), "{} rejects {source}", context.target);
    let listing = String::from_utf8(output.stdout).unwrap();
    let encodings =
        listing.lines().filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'));
    encodings
        .flat_map(|bytes| bytes.split(','))
        .map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap())
        .collect()
}

/// All that instructions can change.
#[derive(Clone)]
pub struct State {
    pub group: Workgroup,
    pub data: Vec<u8>,
}

impl State {
    /// Zeros, with all lanes active.
    pub fn new(context: Context, precision: Precision) -> State {
        let shape = Shape {
            context,
            precision,
            waves: 1,
            lds_bytes: 0x2000,
            scratch_bytes: 256,
            named_barriers: 4,
            has_dynamic_vgprs: true,
        };
        let mut state = State { group: Workgroup::new(shape), data: vec![0; DATA_BYTES] };
        let lanes = state.lanes();
        state.group.start(1);
        let mut wave = state.group.wave_mut(0);
        wave.set_pc(CODE);
        wave.set_mode(USUAL_MODE);
        wave.set_exec(u64::MAX >> (64 - lanes));
        state
    }

    pub fn context(&self) -> Context {
        self.group.shape().context
    }

    pub fn lanes(&self) -> usize {
        self.context().wave_size.lanes() as usize
    }

    /// A register's value in each lane, or the one value of a scalar register.
    pub fn get(&self, reg: Reg) -> Vec<u32> {
        self.group.wave(0).register(reg).to_vec()
    }

    pub fn set(&mut self, reg: Reg, mut of_lane: impl FnMut(usize) -> u32) {
        for (lane, value) in self.group.wave_mut(0).register_mut(reg).iter_mut().enumerate() {
            *value = of_lane(lane);
        }
    }

    /// Names the first thing that is not the same in both.
    pub fn difference(&self, other: &State) -> Option<String> {
        let scalars = (0..Reg::SCALARS).map(|index| Reg::sgpr(0).plus(index));
        let vectors = (0..self.context().registers.count.into()).map(Reg::vgpr);
        let (mine, theirs) = (self.group.wave(0), other.group.wave(0));
        for reg in scalars.chain(vectors) {
            let pairs = mine.register(reg).iter().zip(theirs.register(reg));
            if let Some((lane, (a, b))) = pairs.enumerate().find(|(_, (a, b))| a != b) {
                return Some(format!("{reg:?} in lane {lane}: {a:#x} or {b:#x}"));
            }
        }
        let others = [
            ("the program counter", mine.pc() == theirs.pc()),
            ("the mode", mine.mode() == theirs.mode()),
            ("LDS", self.group.lds() == other.group.lds()),
            ("memory", self.data == other.data),
        ];
        others.into_iter().find(|(_, is_same)| !is_same).map(|(name, _)| name.to_owned())
    }
}

/// One engine with its memory.
pub struct Rig {
    pub kind: EngineKind,
    space: AddressSpace,
    worker: Worker,
}

impl Rig {
    pub fn new(kind: EngineKind) -> Rig {
        let space = AddressSpace::new(MissPolicy::Fault);
        space.allocate(CODE, CODE_BYTES, true).unwrap();
        space.allocate(DATA, DATA_BYTES as u64, true).unwrap();
        let worker = Worker::new(Arc::new(Engine::new(kind).unwrap()), space.view());
        Rig { kind, space, worker }
    }

    pub fn all() -> Vec<Rig> {
        engines().map(Rig::new).collect()
    }

    pub fn load(&mut self, code: &[u8]) {
        self.space.write(CODE, code).unwrap();
        self.space.code_changed();
    }

    pub fn has_polled(&mut self) -> bool {
        self.worker.take_counters().has_polled
    }

    /// Runs to the end, or one instruction if that is the state's precision.
    pub fn run(&mut self, mut state: State) -> Result<State, Box<Fault>> {
        self.space.write(DATA, &state.data).unwrap();
        let steps = state.group.shape().precision == Precision::Step;
        while self.worker.run(&mut state.group)? != Outcome::Finished && !steps {}
        self.space.read(DATA, &mut state.data).unwrap();
        Ok(state)
    }
}

/// A program on every engine.
pub struct Program {
    source: String,
    context: Context,
    rigs: Vec<Rig>,
}

impl Program {
    /// `target` may end in `/64` to ask for that wave size. Semicolons separate instructions.
    pub fn new(target: &str, source: &str) -> Program {
        let (name, is_wide) =
            target.strip_suffix("/64").map_or((target, false), |name| (name, true));
        let target: Target = name.parse().unwrap();
        let context =
            context(target, if is_wide { WaveSize::Wave64 } else { target.default_wave_size() });
        let code = assemble(&context, &format!("{}\ns_endpgm\n", source.replace(';', "\n")));
        let mut rigs = Rig::all();
        rigs.iter_mut().for_each(|rig| rig.load(&code));
        Program { source: format!("{source} on {target}"), context, rigs }
    }

    pub fn start(&self) -> State {
        State::new(self.context, Precision::Exact)
    }

    /// The outcome, which must be the same on all engines.
    pub fn try_run(&mut self, start: &State) -> Result<State, String> {
        let mut outcomes = self
            .rigs
            .iter_mut()
            .map(|rig| (rig.kind, rig.run(start.clone()).map_err(|fault| fault.to_string())));
        let (_, first) = outcomes.next().unwrap();
        for (kind, outcome) in outcomes {
            let difference = match (&first, &outcome) {
                (Ok(first), Ok(other)) => first.difference(other),
                (first, other) => {
                    (first.as_ref().err() != other.as_ref().err()).then(|| "the fault".to_owned())
                }
            };
            assert_eq!(difference, None, "{kind} differs from the interpreter: {}", self.source);
        }
        first
    }

    pub fn run(&mut self, start: &State) -> State {
        self.try_run(start).unwrap_or_else(|fault| panic!("{}: {fault}", self.source))
    }
}

/// A count that the environment can raise for a long run.
pub fn effort(usual: usize) -> usize {
    std::env::var("WAVESMITH_EFFORT")
        .map_or(usual, |factor| usual * factor.parse::<usize>().unwrap())
}
