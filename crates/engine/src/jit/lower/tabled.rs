//! Accesses whose lanes lie at constant offsets from a uniform base.
//!
//! Nothing about their lanes needs testing. Where no few vectors cover a strip, each lane's bytes
//! move by themselves, between a constant displacement and their place in a 16-byte quarter.

use arrayvec::ArrayVec;
use iced_x86::Code::*;
use wavesmith_semantics::ir::Space;
use wavesmith_semantics::set_bits;

use super::Lowering;
use super::memory::Reach;
use crate::jit::mir::{Operand, VReg};
use crate::jit::opcodes::Both;
use crate::jit::plan::{Distances, Plan, Windows};
use crate::jit::quarters::*;

/// For 1, 2 and 4 bytes.
const STORE_ELEMENT: [Both; 3] = [
    (EVEX_Vpextrb_r32m8_xmm_imm8, VEX_Vpextrb_r32m8_xmm_imm8),
    (EVEX_Vpextrw_r32m16_xmm_imm8, VEX_Vpextrw_r32m16_xmm_imm8),
    (EVEX_Vpextrd_rm32_xmm_imm8, VEX_Vpextrd_rm32_xmm_imm8),
];
const UNPACK: [Both; 2] = [
    (EVEX_Vunpcklps_zmm_k1z_zmm_zmmm512b32, VEX_Vunpcklps_ymm_ymm_ymmm256),
    (EVEX_Vunpckhps_zmm_k1z_zmm_zmmm512b32, VEX_Vunpckhps_ymm_ymm_ymmm256),
];
const SHUFFLE: Both = (EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8, VEX_Vshufps_ymm_ymm_ymmm256_imm8);
/// What [`Lowering::pick`] takes for every other dword.
pub(super) const EVEN_AND_ODD: [i32; 2] = [0x88, 0xdd];

impl Lowering<'_> {
    /// The strip's distances from its first lane that may be active, and the access moved there.
    /// Lanes that are surely not are put in the same place.
    fn rebased(&self, reach: &Reach) -> (Reach, Distances) {
        let offset = |lane: usize| {
            let lane = if reach.lanes >> lane & 1 != 0 { lane } else { reach.first_lane() };
            reach.shape.lane_offset(self.f, reach.strip * self.width + lane)
        };
        let first = offset(reach.first_lane());
        let distance = |lane: usize| if lane < self.width { offset(lane) - first } else { 0 };
        (reach.moved(first), std::array::from_fn(distance))
    }

    /// Whether a few vectors serve a strip in fewer instructions than its lanes one by one.
    fn suits_windows(
        &self,
        reach: &Reach,
        space: Space,
        distances: &Distances,
        may_share: bool,
    ) -> bool {
        let (bytes, dwords) = (reach.access.bytes, reach.access.dwords());
        let windows = || Windows::new(&distances[..self.width], bytes).map(|it| it.starts.len());
        reach.shape.can_fix(space, distances, may_share)
            && (dwords == 1 || windows().is_some_and(|windows| windows <= dwords.max(3)))
    }

    /// Whether the second strip of a pair loads just what the first does, as in a row of a tile.
    pub(super) fn repeats_last_strip(&self, reach: &Reach) -> bool {
        let offset = |lane: usize| reach.shape.lane_offset(self.f, lane);
        let mut lanes = reach.strip * self.width..(reach.strip + 1) * self.width;
        // A flat address may be in each lane's own scratch.
        reach.strip % 2 == 1
            && reach.access.space != Space::Flat
            && matches!(reach.plan, Plan::Tabled(_))
            && self.f.is_ones(self.f[reach.value].args[0])
            && lanes.all(|lane| offset(lane) == offset(lane - self.width))
    }

    pub(super) fn load_tabled(
        &mut self,
        reach: &Reach,
        space: Space,
        dwords: &[usize],
    ) -> Vec<VReg> {
        let (reach, distances) = self.rebased(reach);
        if self.suits_windows(&reach, space, &distances, true) {
            return self.load_fixed(&reach, space, &distances, dwords);
        }
        let count = reach.access.dwords().next_power_of_two();
        let vectors = (0..count).map(|vector| {
            let at = |quarter: usize, place: usize| {
                reach.at(distances[quarter * QUARTER + vector * QUARTER / count + place])
            };
            let mut whole = self.load_quarter(count, |place| at(0, place));
            for quarter in 1..self.width / QUARTER {
                let part = match count {
                    4 => at(quarter, 0),
                    _ => self.load_quarter(count, |place| at(quarter, place)).into(),
                };
                whole = self.vector_op(INSERT_16, &[whole.into(), part, (quarter as i32).into()]);
            }
            whole
        });
        let vectors: ArrayVec<VReg, 4> = vectors.collect();
        let fields = self.fields_of(vectors);
        dwords.iter().map(|&dword| self.low_bytes(fields[dword], reach.access.bytes)).collect()
    }

    /// Each dword of the lanes' data, from vectors that hold the data in quarters.
    pub(super) fn fields_of(&mut self, vectors: ArrayVec<VReg, 4>) -> ArrayVec<VReg, 4> {
        match vectors[..] {
            [a, b] => EVEN_AND_ODD.map(|picks| self.pick(a, b, picks)).into_iter().collect(),
            [a, b, c, d] => self.transpose([a, b, c, d]).into(),
            _ => vectors,
        }
    }

    /// The inverse of [`Self::fields_of`].
    pub(super) fn in_quarters(&mut self, data: &[VReg]) -> ArrayVec<VReg, 4> {
        match *data {
            [a, b] => UNPACK.map(|half| self.binary(half, a, b)).into_iter().collect(),
            [a, b, c] | [a, b, c, _] => self.transpose([a, b, c, data[data.len() - 1]]).into(),
            _ => data.iter().copied().collect(),
        }
    }

    /// 16 bytes, from as many lanes as they hold if each has so many dwords.
    fn load_quarter(&mut self, dwords: usize, at: impl Fn(usize) -> Operand) -> VReg {
        let first = self.vector_op([LOAD_4, LOAD_8, LOAD_16][dwords / 2], &[at(0)]);
        (1..QUARTER / dwords).fold(first, |rest, place| match dwords {
            2 => self.vector_op(LOAD_HIGH_8, &[rest.into(), at(place)]),
            _ => self.vector_op(INSERT_4, &[rest.into(), at(place), (place as i32).into()]),
        })
    }

    /// In each quarter, two dwords of `a` and two of `b`.
    pub(super) fn pick(&mut self, a: VReg, b: VReg, picks: i32) -> VReg {
        self.vector_op(SHUFFLE, &[a.into(), b.into(), picks.into()])
    }

    /// Transposes the 4 x 4 dwords in each quarter.
    fn transpose(&mut self, [a, b, c, d]: [VReg; 4]) -> [VReg; 4] {
        let [ab, cd] = [(a, b), (c, d)].map(|(x, y)| UNPACK.map(|half| self.binary(half, x, y)));
        std::array::from_fn(|row| self.pick(ab[row / 2], cd[row / 2], [0x44, 0xee][row % 2]))
    }

    pub(super) fn store_tabled(
        &mut self,
        reach: &Reach,
        space: Space,
        mask: Operand,
        data: &[VReg],
    ) {
        let (moved, distances) = self.rebased(reach);
        // Which of the lanes that share an address wins is known only under a constant mask.
        let is_sure = reach.is_mask_constant;
        if self.suits_windows(&moved, space, &distances, is_sure)
            && !self.is_better_lane_by_lane(&moved, &distances)
        {
            return self.store_fixed(&moved, space, &distances[..self.width], data);
        }
        if is_sure {
            return self.store_lane_by_lane(&moved, &distances, data);
        }
        let (f, first_lane) = (self.f, reach.strip * self.width);
        let offsets = self.constant(|lane| reach.shape.lane_offset(f, first_lane + lane) as u32);
        self.store_scattered(&reach.with_offsets(offsets), mask, data);
    }

    /// Whether a store that windows could serve has few lanes, or leaves gaps between wide ones. Masked
    /// stores that overlap recent ones are many times slower than narrow stores.
    pub(super) fn is_better_lane_by_lane(&self, reach: &Reach, distances: &Distances) -> bool {
        let (lanes, dwords) = (reach.lanes.count_ones() as usize, reach.access.dwords());
        let windows = Windows::new(&distances[..self.width], reach.access.bytes);
        let has_gaps =
            |windows: Windows| windows.starts.len() > (lanes * dwords).div_ceil(self.width);
        reach.is_mask_constant && lanes <= 2 || dwords > 1 && windows.is_none_or(has_gaps)
    }

    pub(super) fn store_lane_by_lane(
        &mut self,
        reach: &Reach,
        distances: &Distances,
        data: &[VReg],
    ) {
        let vectors = self.in_quarters(data);
        let (bytes, each) = (reach.access.bytes, QUARTER / vectors.len());
        let mut quarters = [[None; 4]; 4];
        for lane in set_bits(reach.lanes.into()) {
            let (quarter, vector, place) = (lane / QUARTER, lane % QUARTER / each, lane % each);
            let (whole, to) = (vectors[vector], reach.at(distances[lane]));
            let from = *quarters[vector][quarter].get_or_insert_with(|| match quarter {
                0 => whole,
                _ => self.vector_op(EXTRACT_16, &[whole.into(), (quarter as i32).into()]),
            });
            let code = match bytes {
                16 => STORE_16,
                8 | 12 => [STORE_8, STORE_HIGH_8][place],
                _ => STORE_ELEMENT[bytes.ilog2() as usize],
            };
            let element = (4 * place as i32 / i32::from(bytes)).into();
            self.effect(
                self.code(code),
                &[to, from.into(), element][..if bytes < 8 { 3 } else { 2 }],
            );
            if bytes == 12 {
                let third = [reach.at(distances[lane] + 8), from.into(), 2.into()];
                self.effect(self.code(STORE_ELEMENT[2]), &third);
            }
        }
    }
}
