//! Asks for the memory that a load will probably read when its wave runs it again.
//!
//! A wave tends to move on by the same stride each time: round a loop, or from one workgroup to the
//! next. So much else runs in between that the processor does not find those strides by itself.

use iced_x86::Code::*;
use wavesmith_semantics::ir::Space;
use wavesmith_semantics::set_bits;

use super::Lowering;
use super::memory::Reach;
use crate::jit::mir::{Class, Operand, VReg};
use crate::jit::plan::Plan;
use crate::wave;

const CACHE_LINE: i32 = 64;

impl Lowering<'_> {
    /// Prefetches the lines of one strip of a load. Only specialised code has run enough to pay for it.
    pub(super) fn prefetch(&mut self, reach: &Reach) {
        let (f, first_lane) = (self.f, reach.strip * self.width);
        let distance = |lane: usize| match reach.plan {
            _ if !f.is_specialised => None,
            Plan::Tabled(Space::Global) => Some(reach.shape.lane_offset(f, first_lane + lane)),
            Plan::Fixed(Space::Global, distances, Some(_)) => Some(distances[lane]),
            _ => None,
        };
        if distance(0).is_none() {
            return;
        }
        // Strips are woven together later, so the first defines this even if it has no lanes.
        let group = self.local.groups.index_of(reach.value);
        let known = self.local.ahead.get(&group).copied();
        let ahead = known.unwrap_or_else(|| self.look_ahead(reach.pointer()));
        self.local.ahead.insert(group, ahead);
        for distance in set_bits(reach.lanes.into()).filter_map(distance) {
            let bytes = reach.displacement() + distance;
            if self.local.prefetched.insert((group, bytes.div_euclid(CACHE_LINE))) {
                self.effect(Prefetcht0_m8, &[Operand::at(ahead, bytes)]);
            }
        }
    }

    /// Where a host pointer will be four steps on, if it moves as it has since last time.
    fn look_ahead(&mut self, pointer: VReg) -> VReg {
        let last = Operand::wave(wave::POINTERS.start + self.strides % wave::POINTERS.len());
        self.strides += 1;
        let stride = self.tied(Sub_r32_rm32, pointer, &[last]);
        self.effect(Mov_rm32_r32, &[last, pointer.into()]);
        let stride = self.op(Class::Gpr, Movsxd_r64_rm32, &[stride.into()]);
        let distance = self.tied(Shl_rm64_imm8, stride, &[2.into()]);
        self.tied(Add_r64_rm64, distance, &[pointer.into()])
    }
}
