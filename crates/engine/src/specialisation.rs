//! Translations of one kernel that count on how it is launched.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use wavesmith_semantics::Reg;
use wavesmith_semantics::ir::{Argument, Function, MAX_ARGUMENTS, Op, Stop};
use wavesmith_semantics::region::{Entry, Fact, Place, Premises, Specifics};

use crate::cache::{Cache, Target};
use crate::{Shape, lock};

/// Each doubt has the code translated anew. After so many, no more are heard: see [`Line::after`].
const MAX_DOUBTS: usize = 8;

/// What a specialisation's code has turned out to be like.
#[derive(Clone, Default)]
pub struct Findings {
    /// The IR instructions in the region at each address.
    lengths: BTreeMap<u64, u64>,
    /// The [arguments](Op::Argument) that they read.
    pub arguments: BTreeSet<u16>,
}

impl Findings {
    /// About how many IR instructions the kernel comes to.
    pub fn length(&self) -> u64 {
        self.lengths.values().sum()
    }
}

/// What all the whole workgroups of some dispatches have in common when they start.
pub struct Specialisation {
    pub(crate) shape: Shape,
    pub(crate) hooks: u32,
    place: Place,
    arguments: Vec<Argument>,
    /// Waves that start under the same premises share their code.
    starts: Vec<Premises>,
    start_of_wave: Vec<usize>,
    /// For each start, the instructions at which assumptions have often failed.
    doubts: Mutex<Vec<Arc<[u64]>>>,
    /// Changes with the doubts.
    version: AtomicU32,
    findings: Mutex<Findings>,
}

impl Specialisation {
    /// For workgroups with these hooks whose waves start at `place`, each under its premises, which name EXEC.
    ///
    /// With `shares_code`, waves whose work-item ids differ by a constant run the same code.
    pub fn new(
        (shape, hooks, place): (Shape, u32, Place),
        waves: Vec<Premises>,
        arguments: Vec<Argument>,
        shares_code: bool,
    ) -> Specialisation {
        assert!(waves.len() <= shape.waves && arguments.len() <= MAX_ARGUMENTS);
        let mut starts = Vec::<Premises>::new();
        let start_of = |wave: Premises| {
            let loses_nothing =
                |start: &Premises| start.meet(&wave).iter().count() == wave.iter().count();
            let start = starts.iter().position(loses_nothing).filter(|_| shares_code);
            match start {
                Some(start) => starts[start] = starts[start].meet(&wave),
                None => starts.push(wave),
            }
            start.unwrap_or(starts.len() - 1)
        };
        let start_of_wave = waves.into_iter().map(start_of).collect();
        let doubts = Mutex::new(vec![Arc::default(); starts.len()]);
        let (version, findings) = Default::default();
        Specialisation {
            shape,
            hooks,
            place,
            arguments,
            starts,
            start_of_wave,
            doubts,
            version,
            findings,
        }
    }

    /// What its translations have shown so far.
    pub fn findings(&self) -> Findings {
        lock(&self.findings).clone()
    }

    #[inline]
    pub(crate) fn version(&self) -> u32 {
        self.version.load(Relaxed)
    }

    /// The link with which each wave starts.
    pub(crate) fn links(self: &Arc<Self>, cache: &Cache) -> Vec<u32> {
        let (Shape { context, precision, .. }, Place { pc, mode }) = (self.shape, self.place);
        let entry = Entry { context, precision, pc, mode, full_exec: false, hooks: self.hooks };
        let link = |(start, doubts): (usize, &Arc<[u64]>)| {
            let (specialisation, doubts) = (self.clone(), doubts.clone());
            let line = Line { specialisation, start, doubts, is_trusting: true }.after(Stop::Jump);
            let premises = self.starts[start].clone();
            let is_ones =
                |reg: Reg| premises.iter().any(|it| it == (reg, &Fact::Constant(u32::MAX)));
            let is_full = (0..self.shape.lanes() / 32).all(|half| is_ones(Reg::EXEC.plus(half)));
            cache.link(Target::Code(entry, Some((line, premises)))) + u32::from(is_full)
        };
        let links: Vec<u32> = lock(&self.doubts).iter().enumerate().map(link).collect();
        self.start_of_wave.iter().map(|&start| links[start]).collect()
    }
}

/// The code that follows from one start of a specialisation, with the doubts that there were then.
#[derive(Clone)]
pub(crate) struct Line {
    specialisation: Arc<Specialisation>,
    start: usize,
    doubts: Arc<[u64]>,
    /// Whether it makes assumptions.
    is_trusting: bool,
}

impl Line {
    fn identity(&self) -> (*const Specialisation, usize, usize, bool) {
        (Arc::as_ptr(&self.specialisation), self.start, self.doubts.len(), self.is_trusting)
    }

    pub fn hears_doubts(&self) -> bool {
        self.doubts.len() < MAX_DOUBTS
    }

    /// The line on which a wave goes on after a stop. A wave that loops round a barrier may belie
    /// every assumption at some time, and still bear them out in most rounds. So with too many
    /// doubts, the region after each barrier assumes everything, and the others nothing.
    pub fn after(&self, stop: Stop) -> Line {
        Line { is_trusting: self.hears_doubts() || stop == Stop::Barrier, ..self.clone() }
    }

    pub fn specifics<'a>(&'a self, premises: &'a Premises) -> Specifics<'a> {
        let Specialisation { shape, arguments, .. } = &*self.specialisation;
        let doubts =
            self.is_trusting.then_some(if self.hears_doubts() { &self.doubts[..] } else { &[] });
        Specifics { premises, arguments, lds_bytes: shape.lds_bytes, doubts }
    }

    /// How many waves of a workgroup run it.
    pub fn waves(&self) -> u64 {
        self.specialisation.start_of_wave.iter().filter(|&&start| start == self.start).count()
            as u64
    }

    /// Takes note of a region that has been translated for it.
    pub fn note(&self, pc: u64, f: &Function) {
        let mut findings = lock(&self.specialisation.findings);
        findings.lengths.insert(pc, f.blocks.iter().map(|block| block.body.len() as u64).sum());
        findings.arguments.extend(f.floating.iter().filter_map(|&value| match f[value].op {
            Op::Argument(index) => Some(index),
            _ => None,
        }));
    }

    /// Has later waves start a new line, which assumes nothing for the instruction at `pc`.
    pub fn give_up(&self, pc: u64) {
        let doubts = &mut lock(&self.specialisation.doubts)[self.start];
        if doubts.len() < MAX_DOUBTS && !doubts.contains(&pc) {
            *doubts = doubts.iter().copied().chain([pc]).collect();
            self.specialisation.version.fetch_add(1, Relaxed);
        }
    }
}

impl PartialEq for Line {
    fn eq(&self, other: &Line) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Line {}

impl Hash for Line {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
