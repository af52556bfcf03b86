//! A region's machine code, and its replacements as plans improve.

use std::io::Write;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};

use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;
use wavesmith_semantics::Mode;
use wavesmith_semantics::ir::{Function, Value};

use super::lower::{Site, lower};
use super::plan::{Plans, Shape, Sighting};
use super::{Isa, allocate, emit, prune};
use crate::lock;

/// How often a region is compiled at most. Branches that run late can each bring new surprises.
const MAX_VERSIONS: usize = 8;

/// A slow path costs about as much as 400 instructions. Surprises that are further apart than this
/// many are not worth a slower pattern: they are probably the edges of a regular access.
const RARE: u64 = 3000;

/// Giving up only the steps costs little, and pays until surprises are this far apart.
const VERY_RARE: u64 = 50_000;

/// One compilation.
pub struct Code {
    pub function: Arc<Function>,
    _memory: Mmap,
    /// The addresses of its constants and instructions.
    extent: Range<usize>,
    /// The address of the first instruction.
    pub entry: usize,
    pub sites: Vec<Site>,
    marks: Vec<(usize, u32)>,
    routines: usize,
    version: usize,
}

impl Code {
    /// If a host instruction is part of this code, whether it is in a routine that the rest calls.
    pub fn is_in_routine(&self, rip: usize) -> Option<bool> {
        self.extent.contains(&rip).then(|| rip - self.extent.start >= self.routines)
    }

    /// The access whose fast path holds a host instruction.
    pub fn site_at(&self, rip: usize) -> &Site {
        let offset = rip - self.extent.start;
        let (_, site) = self.marks[self.marks.partition_point(|&(start, _)| start <= offset) - 1];
        &self.sites[site as usize]
    }
}

/// Makes code executable, and gives its address. It starts in its page where the last one ended in
/// its own. Otherwise small regions would all compete for the same few sets of the host's caches.
fn install(bytes: &[u8]) -> (Mmap, usize) {
    const PAGE: usize = 4096;
    static END: AtomicUsize = AtomicUsize::new(0);
    let offset = END.fetch_add(bytes.len().next_multiple_of(64), Relaxed) % PAGE;
    let mut memory =
        MmapMut::map_anon(offset + bytes.len()).expect("there is memory for generated code");
    memory[offset..].copy_from_slice(bytes);
    let start = memory.as_ptr().addr() + offset;
    (memory.make_exec().expect("this process may run generated code"), start)
}

#[derive(Default)]
struct Profile {
    /// The version that `plans` are for.
    version: usize,
    plans: Plans,
    /// Since the last compilation: what each access's surprises had in common.
    sightings: FxHashMap<Value, Sighting>,
    surprises: u64,
    /// The instructions that ran between them.
    elapsed: u64,
}

/// Old versions stay, because other workers may be running them.
pub struct Versions {
    function: Arc<Function>,
    isa: Isa,
    mode: Mode,
    codes: [OnceLock<Code>; MAX_VERSIONS],
    latest: AtomicUsize,
    profile: Mutex<Profile>,
}

impl Versions {
    /// Compiles a function that is entered in `mode`.
    pub fn new(function: Arc<Function>, mode: Mode, isa: Isa, plans: Plans) -> Versions {
        let versions = Versions {
            function,
            isa,
            mode,
            codes: Default::default(),
            latest: 0.into(),
            profile: Mutex::new(Profile { plans: plans.clone(), ..Profile::default() }),
        };
        versions.codes[0].get_or_init(|| versions.compile(&plans, 0));
        versions
    }

    #[inline]
    pub fn latest(&self) -> &Code {
        self.codes[self.latest.load(Acquire) % MAX_VERSIONS]
            .get()
            .expect("it is set before it is announced")
    }

    fn compile(&self, plans: &Plans, version: usize) -> Code {
        let f = &*self.function;
        let (mut program, sites) = lower(f, self.mode, self.isa, plans);
        prune::prune(&mut program);
        let allocation = allocate::allocate(&mut program, self.isa);
        let emit::MachineCode { bytes, entry, routines, marks } =
            emit::emit(program, &allocation, self.isa);
        let (memory, start) = install(&bytes);
        if let Some(folder) = std::env::var_os("WAVESMITH_JIT_DUMP") {
            let name = std::path::Path::new(&folder).join(format!("{:x}", start + entry));
            let plans: String =
                plans.iter().map(|(value, plan)| format!("{value:?}: {plan:?}\n")).collect();
            let written = std::fs::write(name.with_extension("ir"), format!("{f}{plans}"))
                .and_then(|()| std::fs::write(name.with_extension("bin"), &bytes[entry..]));
            written.unwrap_or_else(|error| {
                _ = writeln!(std::io::stderr(), "wavesmith: {}: {error}", name.display())
            });
        }
        let (function, entry, extent) =
            (self.function.clone(), start + entry, start..start + bytes.len());
        Code { function, entry, _memory: memory, extent, sites, marks, routines, version }
    }

    /// Notes that a guard in `code` met what its plan did not foresee, `elapsed` instructions after
    /// the worker's last such surprise. Once they have cost as much as compiling does, returns
    /// better plans, which the caller must pass to [`Versions::recompile`].
    pub fn learn(
        &self,
        code: &Code,
        site: &Site,
        sighting: Sighting,
        elapsed: u64,
    ) -> Option<Plans> {
        let mut profile = lock(&self.profile);
        if code.version != profile.version || code.version + 1 == MAX_VERSIONS {
            return None;
        }
        let common = profile.sightings.entry(site.value).or_insert(sighting);
        *common = common.meet(sighting);
        profile.surprises += 1;
        profile.elapsed += elapsed.min(4 * VERY_RARE);
        if profile.surprises < 64 + code.extent.len() as u64 / 32 {
            return None;
        }
        let spacing = std::mem::take(&mut profile.elapsed) / std::mem::take(&mut profile.surprises);
        let mut has_changed = false;
        for (value, sighting) in std::mem::take(&mut profile.sightings) {
            let shape =
                Shape::new(&self.function, value, self.isa).expect("only accesses have guards");
            let learnt = profile.plans.get(&value);
            let (old, new) = (
                learnt.copied().unwrap_or_else(|| shape.first_guess()),
                shape.improve(learnt, sighting),
            );
            if spacing < if old.without_steps() == new { VERY_RARE } else { RARE } {
                has_changed |= new != old;
                profile.plans.insert(value, new);
            }
        }
        if !has_changed {
            return None;
        }
        profile.version += 1;
        Some(profile.plans.clone())
    }

    /// Makes the next version. Until it is done, other workers go on with the last.
    pub fn recompile(&self, plans: &Plans) {
        let version = self.latest.load(Relaxed) + 1;
        self.codes[version].get_or_init(|| self.compile(plans, version));
        self.latest.store(version, Release);
    }
}
