//! Cuts a block into stretches in which the strips need nothing from each other.
//!
//! A phase ends before an instruction that needs all strips of one of its values, and between
//! accesses whose order other lanes could notice.

use rustc_hash::FxHashMap;
use wavesmith_semantics::ir::{Op, Space, Value};

use super::Lowering;

/// The memories that lanes share, as bits.
fn shared_memories(space: Space) -> u8 {
    match space {
        Space::Scratch => 0,
        Space::Global => 1,
        Space::Lds => 2,
        Space::Flat => 3,
    }
}

impl<'a> Lowering<'a> {
    /// The varying arguments of which an instruction needs every strip at once.
    pub(super) fn taken_whole(&self, value: Value) -> impl Iterator<Item = Value> + use<'a> {
        let (f, args) = (self.f, &self.f[value].args[..]);
        let count = match f[value].op {
            Op::ToBits | Op::Any | Op::Permute => 1,
            _ if self.is_outcall(value) => args.len(),
            _ => 0,
        };
        args[..count].iter().copied().filter(move |&arg| f[arg].varying)
    }

    pub(super) fn phases(&self, body: &[Value]) -> Vec<Vec<Value>> {
        let mut phases = vec![Vec::new()];
        let mut phase_of = FxHashMap::<Value, usize>::default();
        let (mut current, mut loaded, mut stored) = (0, 0, 0);
        for &value in body {
            let inst = &self.f[value];
            let is_outcall = self.is_outcall(value);
            let available = inst.args.iter().filter_map(|arg| phase_of.get(arg).copied());
            let available = available
                .chain(self.taken_whole(value).filter_map(|arg| Some(phase_of.get(&arg)? + 1)));
            let (loads, stores) = match inst.op {
                Op::Fence | Op::Hook(_) => (0, u8::MAX),
                Op::Call(_) if inst.op.has_effect() && inst.varying => (0, u8::MAX),
                // An earlier access that faults in a later strip is the one to report.
                Op::FaultIf(_) if self.f.is_ones(inst.args[0]) => (0, u8::MAX),
                // An outcall does all strips at once, so even scratch must be in order.
                Op::Load(_) | Op::Store(_) | Op::Atomic(..) if is_outcall => (0, u8::MAX),
                Op::Load(access) => (shared_memories(access.space) | ANY, 0),
                Op::Store(access) | Op::Atomic(access, _) => (ANY, shared_memories(access.space)),
                _ => (0, 0),
            };
            let conflicts = (loads | stores) & stored != 0 || stores & loaded != 0;
            let phase = available.fold(current + usize::from(conflicts), usize::max);
            // Pure scalar work can wait for the next phase without ending this one.
            let can_wait = !inst.op.has_effect() || matches!(inst.op, Op::Tally(_));
            if phase > current && (inst.varying || !can_wait) {
                (current, loaded, stored) = (phase, 0, 0);
            }
            (loaded, stored) = (loaded | loads, stored | stores);
            phases.resize(phases.len().max(phase + 1), Vec::new());
            phases[phase].push(value);
            phase_of.insert(value, phase);
        }
        phases
    }
}

/// A bit that every access sets among its loads, and that only fences and outcalls conflict with.
const ANY: u8 = 4;
