//! Proving a rewrite by running it.
//!
//! The new code is cut into bodies, jumps and moved instructions. Each body runs on its stepping
//! from the same seeded states as the instruction that it replaces does on B0. Each jump must arrive
//! and change nothing. Registers may differ only if the rewriter says that it borrowed them, and the
//! original code cannot read them again.

mod compare;
mod machine;
mod states;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wavesmith_isa::{Instruction, Register, Role};
use wavesmith_object::CodeObject;

pub use self::compare::Bound;
use self::compare::difference;
use self::machine::Machine;
use self::states::{Generator, register};
use crate::program::{Program, target};
use crate::report::{Clobbers, Passage};
use crate::scratch::{Scratch, Usage};
use crate::{Error, Patch, Result, Rewritten, Site, Stepping, rewrite};

/// What [`verify`] has shown.
#[derive(Clone, Debug, Default)]
pub struct Proof {
    /// The sites whose results were equal, bit for bit.
    pub exact: usize,
    /// The sites that round differently, by their bound.
    pub rounded: BTreeMap<Bound, Rounded>,
    /// The jumps that were run.
    pub jumps: usize,
}

/// Sites that stayed within one [`Bound`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Rounded {
    /// How many.
    pub sites: usize,
    /// The largest error, as a share of the bound.
    pub worst: f64,
}

impl Proof {
    /// Adds the proof of another code object.
    pub fn add(&mut self, other: &Self) {
        self.exact += other.exact;
        self.jumps += other.jumps;
        other.rounded.iter().for_each(|(&bound, &rounded)| self.add_rounded(bound, rounded));
    }

    fn add_rounded(&mut self, bound: Bound, Rounded { sites, worst }: Rounded) {
        let all = self.rounded.entry(bound).or_default();
        *all = Rounded { sites: all.sites + sites, worst: all.worst.max(worst) };
    }
}

/// What must hold for a stretch of new code.
enum Claim<'c> {
    Site(&'c Site),
    Passage(&'c Passage),
}

/// An instruction with its banks, its body, and the registers that this has and borrows.
type Case = (Instruction, Vec<u8>, usize, Clobbers);
type Verdict<T = ()> = std::result::Result<T, String>;

struct Verifier {
    before: Machine,
    after: Machine,
    generator: Generator,
    states: usize,
    /// Unrolled code repeats its sites exactly. These have been run, with this worst error.
    cases: FxHashMap<Case, f64>,
    proof: Proof,
}

/// Proves that `rewritten` does what `original` does on B0, from so many states for each site, and
/// that it has no site left.
pub fn verify(original: &[u8], rewritten: &Rewritten, states: usize) -> Result<Proof> {
    let (program, result) = (Program::read(original)?, CodeObject::parse(&rewritten.bytes)?);
    let kernels: FxHashMap<u64, _> =
        result.kernels()?.into_iter().map(|it| (it.address, it)).collect();
    let mut verifier = Verifier {
        before: Machine::new(&program.object, Stepping::B0)?,
        after: Machine::new(&result, rewritten.options.target)?,
        generator: Generator::new(),
        states,
        cases: FxHashMap::default(),
        proof: Proof::default(),
    };
    let mut claims: Vec<(u64, Claim)> = Vec::new();
    for site in &rewritten.sites {
        claims.push((site.address, Claim::Site(site)));
        if site.patch != Patch::EntryStub {
            // The emulator decodes strictly, so it gets the usual spelling of unused fields.
            let words = site.instruction.words().iter().flat_map(|word| word.to_le_bytes());
            verifier.before.write(site.address, &words.collect::<Vec<u8>>());
        }
    }
    claims.extend(rewritten.passages.iter().map(|passage| match passage {
        Passage::Jump { address, .. } => (*address, Claim::Passage(passage)),
        Passage::Moved { from, .. } => (from.start, Claim::Passage(passage)),
    }));
    claims.sort_by_key(|claim| claim.0);

    let (mut claims, mut usage) = (claims.into_iter().peekable(), Usage::new(&program));
    for function in &program.functions {
        let mut scratch = Scratch::new(&program, function, &mut usage);
        let new_kernels: Vec<_> =
            scratch.kernels().iter().filter_map(|it| kernels.get(&it.kernel.address)).collect();
        let allocations = new_kernels.iter().map(|kernel| kernel.descriptor.vgprs(target()));
        let vgprs = allocations.min().unwrap_or(target().addressable_vgprs()) as usize;
        while let Some((address, claim)) = claims.next_if(|it| function.offset_of(it.0).is_some()) {
            let offset = (address - function.address) as usize;
            match claim {
                Claim::Site(site) if site.patch == Patch::EntryStub => {
                    verifier.proof.exact += 1;
                    let is_used =
                        new_kernels.iter().all(|kernel| kernel.entry() == site.body.start);
                    is_used.then_some(()).ok_or("the kernel does not start at its stub".into())
                }
                Claim::Site(site) => verifier.site(&mut scratch, offset, site, vgprs),
                Claim::Passage(passage) => verifier.passage(&mut scratch, offset, passage),
            }
            .map_err(|reason| Error::Mismatch(function.location(offset), reason))?;
        }
    }
    check_nothing_is_left(rewritten)?;
    Ok(verifier.proof)
}

/// This also covers what no single site shows, such as the slots after an integer product.
fn check_nothing_is_left(rewritten: &Rewritten) -> Result<()> {
    let again = rewrite(&rewritten.bytes, &rewritten.options)?;
    let Some(site) = again.sites.first() else { return Ok(()) };
    let program = Program::read(&rewritten.bytes)?;
    let (function, offset) = program.find(site.address).expect("sites lie in functions");
    let reason = format!("the result still needs the patch {}", site.patch.name());
    Err(Error::Mismatch(program.functions[function].location(offset), reason))
}

/// Checks that nothing can read `clobbers` from `offset` on.
fn check_dead(scratch: &mut Scratch, offset: usize, clobbers: &[Register]) -> Verdict {
    for &register in clobbers {
        if !scratch.is_unused(register) && scratch.live(offset).overlaps(register) {
            return Err(format!(
                "it changes {:?} {}, which is live",
                register.file, register.index
            ));
        }
    }
    Ok(())
}

impl Verifier {
    fn passage(&mut self, scratch: &mut Scratch, offset: usize, passage: &Passage) -> Verdict {
        match passage {
            Passage::Moved { from, to } => {
                let len = (from.end - from.start) as usize;
                let is_copy = self.before.read(from.start, len) == self.after.read(*to, len);
                is_copy.then_some(()).ok_or("it was changed when it moved to the pool".into())
            }
            Passage::Jump { from, to, clobbers, .. } => {
                check_dead(scratch, offset, clobbers)?;
                let old = self.generator.noise(
                    0,
                    target().vgpr_granule(crate::program::WAVE_SIZE) as usize,
                    0,
                );
                let mut new = old.clone();
                self.after.run(&mut new, *from, *to)?;
                self.proof.jumps += 1;
                difference(&old, &new, clobbers)
                    .map_or(Ok(()), |it| Err(format!("after a jump, {it}")))
            }
        }
    }

    fn site(&mut self, scratch: &mut Scratch, offset: usize, site: &Site, vgprs: usize) -> Verdict {
        check_dead(scratch, offset + site.instruction.size(), &site.scratch)?;
        let banks = scratch.banks(offset).get().unwrap_or(0);
        let instruction = site.instruction.with_vgpr_banks(banks);
        let body = self.after.read(site.body.start, (site.body.end - site.body.start) as usize);
        let case =
            (instruction, body.ok_or("its body is not loaded")?, vgprs, site.scratch.clone());
        let bound = Bound::of(site.patch, &instruction);
        let worst = match self.cases.get(&case) {
            Some(&worst) => worst,
            None => (0..self.states).try_fold(0.0, |worst: f64, number| {
                let error = self.run_both(site, &instruction, number, (vgprs, banks), bound);
                error
                    .map(|error| worst.max(error))
                    .map_err(|it| format!("from state {number}, {it}"))
            })?,
        };
        self.cases.insert(case, worst);
        match bound {
            Some(bound) => self.proof.add_rounded(bound, Rounded { sites: 1, worst }),
            None => self.proof.exact += 1,
        }
        Ok(())
    }

    /// Gives the error as a share of the bound.
    fn run_both(
        &mut self,
        site: &Site,
        instruction: &Instruction,
        number: usize,
        (vgprs, banks): (usize, u8),
        bound: Option<Bound>,
    ) -> Verdict<f64> {
        let mut start = self.generator.noise(number, vgprs, banks);
        self.generator.prepare(&mut start, number, instruction, site.patch);
        let mut run_original = |mut state| {
            let ran =
                self.before.run(&mut state, site.address, site.address + instruction.size() as u64);
            ran.map(|()| state).map_err(|reason| format!("the original does not run: {reason}"))
        };
        let old = run_original(start.clone())?;
        let sums = bound.map(|_| run_original(Bound::of_magnitudes(start.clone(), instruction)));
        let mut new = start;
        self.after.run(&mut new, site.body.start, site.body.end)?;

        let mut ignored = site.scratch.clone();
        ignored.extend(bound.and(register(instruction, Role::Vdst)));
        if let Some(difference) = difference(&old, &new, &ignored) {
            return Err(difference);
        }
        let Some((bound, sums)) = bound.zip(sums.transpose()?) else { return Ok(0.0) };
        match bound.worst(instruction, [&old, &new, &sums]) {
            (share @ ..=1.0, _) => Ok(share),
            (_, difference) => Err(format!("{difference}, which rounding cannot explain")),
        }
    }
}
