//! Moves dwords between lanes.

use arrayvec::ArrayVec;
use iced_x86::Code::*;
use wavesmith_semantics::ir::{Op, Value};

use super::Lowering;
use super::tabled::EVEN_AND_ODD;
use crate::jit::Isa;
use crate::jit::mir::{Class, VReg};
use crate::jit::opcodes::{Both, SHL_BY};
use crate::jit::quarters::QUARTER;

const PERMUTE: Both = (EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32, VEX_Vpermd_ymm_ymm_ymmm256);

impl Lowering<'_> {
    /// A vector whose every lane comes from the source and lane that `pick` names, or is
    /// unspecified.
    pub(super) fn shuffle(
        &mut self,
        sources: &[VReg],
        pick: impl Fn(usize) -> Option<(usize, usize)>,
    ) -> VReg {
        let picks: ArrayVec<_, 16> = (0..self.width)
            .map(|lane| pick(lane).map(|(source, from)| (sources[source], from)))
            .collect();
        if let Some(moved) = self.move_halves(&picks) {
            return moved;
        }
        let mut used: ArrayVec<VReg, 16> = ArrayVec::new();
        for &(source, _) in picks.iter().flatten() {
            if !used.contains(&source) {
                used.push(source);
            }
        }
        let mut result = None;
        for group in used.chunks(self.isa.pick(2, 1)) {
            let width = self.width;
            let index = |lane: usize| {
                let (source, from) = picks[lane]?;
                Some(group.iter().position(|&member| member == source)? * width + from)
            };
            let is_in_place = (0..width).all(|lane| index(lane).is_none_or(|from| from == lane));
            let part = if is_in_place {
                group[0]
            } else {
                let indices = self.constant(|lane| index(lane).unwrap_or(0) as u32);
                self.permute_within(group, indices)
            };
            result = Some(match (result, self.isa) {
                (None, _) => part,
                (Some(rest), Isa::Avx512) => {
                    let mask = self.constant_mask(|lane| index(lane).is_some());
                    self.blend(mask, part, rest)
                }
                (Some(rest), Isa::Avx2) => {
                    let mask: i32 =
                        (0..width).map(|lane| i32::from(index(lane).is_some()) << lane).sum();
                    self.op(
                        Class::Vector,
                        VEX_Vpblendd_ymm_ymm_ymmm256_imm8,
                        &[rest.into(), part.into(), mask.into()],
                    )
                }
            });
        }
        result.unwrap_or(sources[0])
    }

    /// With AVX2, a shuffle that takes each half of its result from some half as it is.
    fn move_halves(&mut self, picks: &[Option<(VReg, usize)>]) -> Option<VReg> {
        let half = |picks: &[Option<(VReg, usize)>]| {
            let (source, first) = picks[0].filter(|pick| pick.1 % QUARTER == 0)?;
            let follows = |place: usize| picks[place] == Some((source, first + place));
            (0..QUARTER).all(follows).then_some((source, (first / QUARTER) as i32))
        };
        let (low, high) = (self.isa == Isa::Avx2).then(|| picks.split_at(QUARTER))?;
        let ((first, low), (second, high)) = (half(low)?, half(high)?);
        if (first, low, high) == (second, 0, 1) {
            return Some(first);
        }
        let operands = [first.into(), second.into(), (low | (2 + high) << 4).into()];
        Some(self.op(Class::Vector, VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, &operands))
    }

    /// Looks lanes up in as many vectors as one instruction can: one, or two with AVX-512.
    fn permute_within(&mut self, table: &[VReg], indices: VReg) -> VReg {
        match *table {
            [first, second] => self.tied(
                EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32,
                indices,
                &[first.into(), second.into()],
            ),
            _ => self.binary(PERMUTE, indices, table[0]),
        }
    }

    /// One of the vectors in which each lane's dwords, one from each of `fields`, lie side by side.
    pub(super) fn interleave(&mut self, fields: &[VReg], vector: usize) -> VReg {
        let start = vector * self.width;
        if let (Isa::Avx2, [_, _]) = (self.isa, fields) {
            let pairs = self.in_quarters(fields);
            return self
                .shuffle(&pairs, |lane| Some((lane / QUARTER, vector * QUARTER + lane % QUARTER)));
        }
        self.shuffle(fields, |lane| {
            Some(((start + lane) % fields.len(), (start + lane) / fields.len()))
        })
    }

    /// The inverse of [`Self::interleave`].
    pub(super) fn deinterleave(&mut self, vectors: &[VReg], field: usize) -> VReg {
        let width = self.width;
        if let (Isa::Avx2, &[low, high]) = (self.isa, vectors) {
            let pairs = self.pick(low, high, EVEN_AND_ODD[field]);
            return self.op(
                Class::Vector,
                VEX_Vpermq_ymm_ymmm256_imm8,
                &[pairs.into(), 0xd8.into()],
            );
        }
        self.shuffle(vectors, |lane| {
            let dword = lane * vectors.len() + field;
            Some((dword / width, dword % width))
        })
    }

    /// One strip of [`Op::Permute`].
    pub(super) fn permute(&mut self, value: Value, lane: Value, strip: usize) -> VReg {
        let (f, width, sources) = (self.f, self.width, self.registers(value, true));
        let at = |from: u32| Some((from as usize % f.lanes / width, from as usize % width));
        match f[lane].op {
            Op::Const(from) => return self.shuffle(&sources, |_| at(from as u32)),
            Op::Table(table) => {
                return self
                    .shuffle(&sources, |lane| at(f.tables[table as usize][strip * width + lane]));
            }
            _ => {}
        }
        let (indices, reach) = (self.vector(lane, strip), self.isa.pick(2, 1));
        let mut found: Vec<_> =
            sources.chunks(reach).map(|table| self.permute_within(table, indices)).collect();
        // Each further bit of the index halves the candidates.
        for bit in (reach * width).ilog2()..f.lanes.ilog2() {
            let in_sign = self.vector_op(SHL_BY, &[indices.into(), (31 - bit as i32).into()]);
            let is_upper = self.signs(in_sign);
            found = found.chunks(2).map(|pair| self.blend(is_upper, pair[1], pair[0])).collect();
        }
        found[0]
    }
}
