//! Runs a kernel whose arguments we know nothing about.
//!
//! Integers are small, and memory is full of seeded numbers. Wherever the original touches memory
//! that is not there, a window of it is added and the run starts again.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use wavesmith_engine::{Precision, Workgroup};
use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::runtime::{Config, Error, Runtime, Value};
use wavesmith_machine::{
    Device, DispatchInfo, DispatchObserver, Instrument, Observer, Options, WorkgroupId,
};
use wavesmith_object::CodeObject;
use wavesmith_object::descriptor::{GROUP_SEGMENT_FIXED_SIZE, KERNARG_SIZE};
use wavesmith_object::metadata::Argument;
use wavesmith_semantics::Reg;

const WINDOW: u64 = 256 << 10;
const MAX_WINDOWS: usize = 96;
/// Where the buffers of pointer arguments lie, and how far apart.
const BUFFERS: u64 = 0x7000 << 32;
const BUFFER_STRIDE: u64 = 1 << 36;
/// How much CPU time the original may take. The result gets ten times as much.
const PATIENCE: Duration = Duration::from_secs(2);

/// A kernel in a code object.
pub(super) struct Subject<'a> {
    pub object: &'a [u8],
    pub kernel: &'a str,
    /// Whether all its registers are inputs.
    pub is_fragment: bool,
    /// Whether they are results too.
    pub shows_registers: bool,
}

/// Each place that can be compared, with its name and its dwords.
type Parts = Vec<(String, Vec<u32>)>;

/// All that a run has left behind.
pub(super) struct Outcome {
    parts: Parts,
    pub changed: u64,
}

impl Outcome {
    pub fn difference(&self, other: &Self) -> Option<String> {
        self.parts.iter().zip(&other.parts).find_map(|((name, ours), (_, theirs))| {
            let (index, (was, is)) =
                ours.iter().zip(theirs).enumerate().find(|(_, (a, b))| a != b)?;
            Some(format!("dword {index} of {name} was {was:#010x} and is now {is:#010x}"))
        })
    }
}

/// A dword that is a modest number as a float, or as two of either 16-bit kind; or a small index.
fn datum(seed: u64, random: &mut fastrand::Rng) -> u32 {
    match seed % 3 {
        1 => random.u32(..64) * 4,
        _ => random.u32(..) & 0x83ff_83ff | 0x3c00_3c00,
    }
}

fn contents(seed: u64, window: u64) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(seed ^ window);
    (0..WINDOW / 4).map(|_| datum(seed, &mut random)).collect()
}

/// A size, a stride or a count.
fn integer(seed: u64) -> u32 {
    [64, 1, 200][seed as usize % 3]
}

fn value(argument: &Argument, position: u64, seed: u64) -> Value {
    let names = [&argument.name, &argument.type_name].map(|it| it.as_deref().unwrap_or_default());
    let is_float = names.iter().any(|it| matches!(*it, "float" | "double" | "alpha" | "beta"));
    let mut bytes = match (argument.kind.as_str(), argument.size) {
        ("dynamic_shared_pointer", _) => return Value::Lds(4096),
        ("global_buffer", _) => {
            (BUFFERS + position * BUFFER_STRIDE + WINDOW / 4).to_le_bytes().to_vec()
        }
        (_, 8) if is_float => 1.5f64.to_le_bytes().to_vec(),
        _ if is_float => 1.5f32.to_le_bytes().to_vec(),
        (_, size) => {
            u64::from(integer(seed)).to_le_bytes().repeat(size.div_ceil(8).min(1 << 17) as usize)
        }
    };
    bytes.resize(argument.size.min(1 << 20) as usize, 0);
    Value::Bytes(bytes)
}

/// Seeds LDS and a fragment's registers, and keeps them as they are at the start and at the end.
struct Recorder {
    seed: u64,
    is_fragment: bool,
    states: Mutex<Vec<Parts>>,
}

fn registers(group: &Workgroup) -> impl Iterator<Item = (String, Reg)> + use<> {
    let scalars = (0..102).map(|index| (format!("s{index}"), Reg::sgpr(index)));
    let vectors = (0..group.shape().context.registers.count.into())
        .map(|index| (format!("v{index}"), Reg::vgpr(index)));
    scalars.chain(vectors)
}

impl Recorder {
    fn record(&self, group: &Workgroup) {
        let named = [
            ("vcc_lo", Reg::VCC),
            ("vcc_hi", Reg::VCC.plus(1)),
            ("m0", Reg::M0),
            ("exec_lo", Reg::EXEC),
            ("exec_hi", Reg::EXEC.plus(1)),
            ("scc", Reg::SCC),
        ];
        let all = registers(group).chain(named.map(|(name, reg)| (name.to_owned(), reg)));
        let lds = group.lds().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        let state = std::iter::once(("LDS".into(), lds))
            .chain(all.map(|(name, reg)| (name, group.wave(0).register(reg).to_vec())));
        self.states.lock().unwrap_or_else(PoisonError::into_inner).push(state.collect());
    }
}

impl Instrument for Recorder {}

impl Observer for Recorder {
    fn dispatch_started(self: Arc<Self>, _: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        Some(self)
    }
}

impl DispatchObserver for Recorder {
    fn workgroup_started(&self, _: WorkgroupId, group: &mut Workgroup) {
        let mut random = fastrand::Rng::with_seed(self.seed);
        group
            .lds_mut()
            .as_chunks_mut()
            .0
            .iter_mut()
            .for_each(|word| *word = datum(self.seed, &mut random).to_le_bytes());
        if self.is_fragment {
            for (_, reg) in registers(group) {
                // Scalars may be addresses or trip counts. In the last state, they are not.
                let kind = if reg.is_vector() || self.seed == 2 { self.seed } else { 1 };
                group.wave_mut(0).register_mut(reg).fill_with(|| datum(kind, &mut random));
            }
            self.record(group);
        }
    }

    fn workgroup_finished(&self, _: WorkgroupId, group: &mut Workgroup) {
        if self.is_fragment {
            self.record(group);
        }
    }
}

impl Subject<'_> {
    /// Runs it, adding to `windows` until it has all the memory that it wants.
    pub fn explore(&self, seed: u64, windows: &mut Vec<u64>) -> Result<Outcome, String> {
        loop {
            let error = match self.attempt(seed, windows, false) {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            let window = if let Error::Fault(fault) = &error {
                fault.address().map(|it| it & !(WINDOW - 1))
            } else {
                None
            };
            match window.filter(|it| windows.len() < MAX_WINDOWS && !windows.contains(it)) {
                Some(window) => windows.push(window),
                None => return Err(first_line(&error)),
            }
        }
    }

    pub fn run(&self, seed: u64, windows: &[u64]) -> Result<Outcome, String> {
        self.attempt(seed, &mut windows.to_vec(), true)
            .map_err(|error| format!("it no longer finishes: {}", first_line(&error)))
    }

    fn attempt(
        &self,
        seed: u64,
        windows: &mut Vec<u64>,
        is_patient: bool,
    ) -> Result<Outcome, Error> {
        let object = CodeObject::parse(self.object)?;
        let recorder =
            Arc::new(Recorder { seed, is_fragment: self.is_fragment, states: Mutex::default() });
        let precision = if self.is_fragment { Precision::Exact } else { Precision::Live };
        let options =
            Options { precision, observers: vec![recorder.clone()], ..Options::default() };
        let mut runtime = Runtime::stepped(Device::for_target(object.target()), &options)?;
        let module = runtime.load(&object)?;
        let kernel = module
            .kernels
            .iter()
            .find(|it| it.name == self.kernel)
            .ok_or_else(|| Error::NoKernel(self.kernel.into()))?;
        let metadata = module.metadata.kernel(self.kernel);
        let pointer = |_| Argument {
            name: None,
            type_name: None,
            offset: 0,
            size: 8,
            kind: "global_buffer".into(),
            pointee_align: None,
        };
        let unlisted = (0..u64::from(kernel.descriptor.get(KERNARG_SIZE) / 8).min(64)).map(pointer);
        let listed =
            metadata.and_then(|it| it.arguments.clone()).unwrap_or_else(|| unlisted.collect());
        let arguments: Vec<Value> = listed
            .iter()
            .filter(|it| !it.is_hidden())
            .zip(0..)
            .map(|(it, position)| value(it, position, seed))
            .collect();
        if windows.is_empty() {
            let buffers = listed
                .iter()
                .filter(|it| !it.is_hidden())
                .zip(0..)
                .filter(|it| it.0.kind == "global_buffer");
            windows.extend(buffers.map(|(_, position)| BUFFERS + position * BUFFER_STRIDE));
        }
        let mut before = Vec::new();
        for &window in windows.iter() {
            let words = contents(seed, window);
            runtime
                .space()
                .allocate(window, WINDOW, true)
                .map_err(|error| Error::Memory(WINDOW, error))?;
            runtime.space().write(window, bytemuck::cast_slice(&words))?;
            before.push(words);
        }

        let lanes = kernel.descriptor.wave_size(object.target()).lanes();
        let usual = if self.is_fragment {
            lanes
        } else {
            metadata.and_then(|it| it.max_workgroup_size).unwrap_or(lanes).min(256)
        };
        let block = metadata
            .and_then(|it| it.required_workgroup_size)
            .filter(|it| !it.contains(&0))
            .unwrap_or([usual, 1, 1]);
        let grid = metadata
            .and_then(|it| it.required_cluster_size)
            .filter(|it| !it.contains(&0))
            .unwrap_or([1; 3]);
        let spare = object
            .target()
            .lds_bytes()
            .saturating_sub(kernel.descriptor.get(GROUP_SEGMENT_FIXED_SIZE));
        let has_lds_arguments = arguments.iter().any(|it| matches!(it, Value::Lds(_)));
        let config = Config {
            grid,
            block: block.map(|it| it as u16),
            dynamic_lds_bytes: if has_lds_arguments { 0 } else { spare },
        };
        let launch = runtime.prepare(&module, self.kernel, &config, &arguments)?;
        run_for(&mut runtime, &launch, PATIENCE * if is_patient { 10 } else { 1 })?;

        let mut parts = Vec::new();
        for &window in windows.iter() {
            let mut words = vec![0u32; WINDOW as usize / 4];
            runtime.space().read(window, bytemuck::cast_slice_mut(&mut words))?;
            parts.push((format!("the memory at {window:#x}"), words));
        }
        if let [start, end] = &recorder.states.lock().unwrap_or_else(PoisonError::into_inner)[..] {
            let count = if self.shows_registers { end.len() } else { 1 };
            before.extend(start[..count].iter().map(|it| it.1.clone()));
            parts.extend_from_slice(&end[..count]);
        }
        let changed = before
            .iter()
            .zip(&parts)
            .map(|(old, new)| old.iter().zip(&new.1).filter(|(a, b)| a != b).count() as u64)
            .sum();
        Ok(Outcome { parts, changed })
    }
}

/// Runs on this thread for at most `allowance` of its CPU time, so that a busy host changes nothing.
fn run_for(runtime: &mut Runtime, launch: &Launch, allowance: Duration) -> Result<(), Error> {
    let spent = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let (stream, completion) = (runtime.create_stream()?, runtime.create_signal(1)?);
    stream
        .submit(runtime.machine(), &Packet { command: Command::Dispatch(*launch), completion })?;
    let limit = spent() + allowance;
    loop {
        match runtime.wait(completion, Some(Instant::now() + allowance / 8)) {
            Err(Error::Timeout(_)) if spent() < limit => {}
            outcome => return outcome,
        }
    }
}

fn first_line(error: &Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
