//! Decides when a kernel has run enough to pay for specialised code.
//!
//! The first specialisation knows the work-item ids, and shows how long the kernel is and which of
//! its arguments it reads. Each set of values of those that then recurs often enough gets one in which
//! they are constants. All this goes by counts and not by time, so that a run can be repeated.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use wavesmith_engine::{Shape, Specialisation};
use wavesmith_memory::View;
use wavesmith_object::descriptor::KERNARG_SIZE;
use wavesmith_semantics::ir::{Argument, FIRST_ARGUMENT, MAX_ARGUMENTS};

use super::Dispatch;
use crate::machine::{Shared, lock};

/// How often an instruction runs before that has taken about as long as specialising it does.
const BREAK_EVEN: u32 = 30_000;

/// How many instructions a kernel is taken to have, until that is known.
const TYPICAL_LENGTH: u64 = 2000;

/// Up to so many IR instructions in all, each wave of a workgroup gets code of its own. More would not
/// stay in the processor's caches.
const MAX_UNSHARED_LENGTH: u64 = 10_000;

/// How many kernels a queue remembers, and how many sets of arguments for each.
const MAX_KERNELS: usize = 4096;
const MAX_ARGUMENT_SETS: usize = 64;

/// A specialisation, and the work that has been done for want of it.
#[derive(Default)]
struct Candidate {
    waves: u64,
    instructions: u64,
    specialisation: Option<Arc<Specialisation>>,
}

/// One kernel with one size of workgroup.
#[derive(Default)]
pub(crate) struct History {
    general: Candidate,
    /// By what is known of the arguments that it reads.
    particular: FxHashMap<Vec<(u16, Argument)>, Candidate>,
}

/// All that decides how a kernel's waves start: its descriptor's address and bytes, and the size,
/// shape and hooks of its workgroups.
type Start = (u64, [u8; 64], [u16; 3], Shape, Option<u32>);

/// A queue's kernels.
#[derive(Default)]
pub(super) struct Histories(FxHashMap<Start, Arc<Mutex<History>>>);

impl Histories {
    pub fn of(&mut self, dispatch: &Dispatch) -> Arc<Mutex<History>> {
        if self.0.len() > MAX_KERNELS {
            self.0.clear();
        }
        let Dispatch { launch, descriptor, shape, .. } = dispatch;
        let key = (launch.kernel, descriptor.to_bytes(), launch.workgroup, *shape, dispatch.hooks);
        self.0.entry(key).or_default().clone()
    }
}

/// One thread's choice of code for one dispatch.
#[derive(Default)]
pub(crate) struct Tuner {
    /// The specialisation and the kernel's arguments.
    pub choice: Option<(Arc<Specialisation>, Arc<[u32]>)>,
    /// The thread's waves and instructions when it last chose, and its instructions when it next will.
    counted: [u64; 2],
    pub next_review: u64,
}

impl Tuner {
    /// Counts the thread's work so far, and chooses again.
    pub fn review(
        &mut self,
        dispatch: &Dispatch,
        shared: &Shared,
        view: &mut View,
        work: [u64; 2],
    ) {
        self.next_review = u64::MAX;
        let Some(history) = &dispatch.history else { return };
        let [waves, instructions] = [0, 1].map(|index| work[index] - self.counted[index]);
        let break_even = u64::from(shared.specialise_after.unwrap_or(BREAK_EVEN));
        self.counted = work;
        let History { general, particular } = &mut *lock(history);
        general.waves += waves;
        general.instructions += instructions;
        self.next_review = work[1] + 32 * break_even;
        if general.waves < break_even && general.instructions < break_even * TYPICAL_LENGTH {
            return;
        }
        let known = self.choice.take().map(|(_, arguments)| arguments);
        let Some(arguments) = known.or_else(|| read_arguments(dispatch, view)) else {
            return;
        };
        let specialise = |constants: &[(u16, Argument)], shares_code: bool| {
            let mut known = vec![Argument::Unknown; arguments.len()];
            constants.iter().for_each(|&(index, argument)| known[usize::from(index)] = argument);
            let (place, waves) =
                dispatch.startup.premises(&dispatch.descriptor, &dispatch.shape, known.len());
            let start = (dispatch.shape, dispatch.hooks.unwrap_or(0), place);
            Arc::new(Specialisation::new(start, waves, known, shares_code))
        };
        let first = general.specialisation.get_or_insert_with(|| specialise(&[], true));
        let findings = first.findings();
        let (length, read) = (findings.length(), findings.arguments.into_iter());
        let constants =
            Vec::from_iter(read.map(|index| (index, to_rely_on(&arguments, index.into()))));
        if particular.len() >= MAX_ARGUMENT_SETS && !particular.contains_key(&constants) {
            particular.retain(|_, candidate| candidate.specialisation.is_some());
            if particular.len() > MAX_ARGUMENT_SETS / 2 {
                particular.clear();
            }
        }
        let second = particular.entry(constants.clone()).or_default();
        second.instructions += instructions;
        let unshared_length = length * dispatch.shape.waves as u64;
        let shares_code = unshared_length > MAX_UNSHARED_LENGTH;
        let cost = break_even * if shares_code { length } else { unshared_length };
        if length > 0 && second.instructions >= cost {
            second.specialisation.get_or_insert_with(|| specialise(&constants, shares_code));
        }
        self.choice = Some((second.specialisation.as_ref().unwrap_or(first).clone(), arguments));
    }
}

/// The address of the arguments, and their dwords.
fn read_arguments(dispatch: &Dispatch, view: &mut View) -> Option<Arc<[u32]>> {
    let address = Some(dispatch.launch.kernarg).filter(|address| address.is_multiple_of(4))?;
    let declared = dispatch.descriptor.get(KERNARG_SIZE) as usize / 4;
    let mut bytes = vec![0; 4 * (FIRST_ARGUMENT + declared).min(MAX_ARGUMENTS)];
    let (own, rest) = bytes.split_at_mut(4 * FIRST_ARGUMENT);
    own.copy_from_slice(&address.to_le_bytes());
    view.read(address, rest).ok()?;
    Some(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

/// What to count on of an argument. The next launch is unlikely to repeat what looks like an address.
fn to_rely_on(arguments: &[u32], index: usize) -> Argument {
    match arguments.as_chunks().0.get(index / 2) {
        _ if index < FIRST_ARGUMENT => Argument::Unknown,
        Some(&[low, high]) if low >> 16 != 0 && (1 << 8..1 << 16).contains(&high) => {
            Argument::NotZero
        }
        _ => Argument::Constant(arguments[index]),
    }
}
