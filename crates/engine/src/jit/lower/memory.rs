//! The fast paths of loads and stores.

use arrayvec::ArrayVec;
use iced_x86::Code::*;
use smallvec::SmallVec;
use wavesmith_semantics::ir::{Access, Alu, Op, Space, Type, Value};
use wavesmith_semantics::set_bits;

use super::Lowering;
use super::guard::Guarded;
use crate::jit::mir::{Class, Inst, Kind, Operand, Request, Ring, Transfer, VReg};
use crate::jit::opcodes::{AND, BROADCAST, MASK_AND, OR, WIDEN_WORDS, shifts};
use crate::jit::plan::{Distances, MAX_WINDOWS, Plan, Shape, Windows};
use crate::jit::quarters::{QUARTER, STORE_8, STORE_16};
use crate::jit::{Isa, frame};

/// One strip of an access whose guard has been lowered.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub value: Value,
    pub strip: usize,
    pub shape: Shape,
    pub access: Access,
    /// The lanes that may be active, as bits, and whether all of those are.
    pub lanes: u32,
    pub is_mask_constant: bool,
    pub plan: Plan,
    guarded: Guarded,
    request: Request,
}

impl Reach {
    fn windows(&self, distances: &[i32]) -> Windows {
        Windows::new(distances, self.access.bytes).expect("a fixed plan has windows")
    }

    /// Whether another core could tear a lane's data if its dwords were moved one by one. Compilers
    /// make no atomic access a scalar one.
    fn could_tear(&self) -> bool {
        let Access { bytes, scalar, .. } = self.access;
        let is_global =
            matches!(self.plan, Plan::Tabled(Space::Global) | Plan::Fixed(Space::Global, ..));
        is_global && !scalar && matches!(bytes, 8 | 16)
    }

    fn may_miss(&self) -> bool {
        self.lanes != 0 && !self.guarded.is_certain
    }

    pub fn first_lane(&self) -> usize {
        self.lanes.trailing_zeros() as usize
    }

    pub fn pointer(&self) -> VReg {
        self.guarded.pointer
    }

    pub fn displacement(&self) -> i32 {
        self.guarded.displacement
    }

    pub fn moved(mut self, bytes: i32) -> Reach {
        self.guarded.displacement += bytes;
        self
    }

    pub fn with_offsets(mut self, offsets: VReg) -> Reach {
        self.guarded.offsets = Some(offsets);
        self
    }

    pub fn at(&self, bytes: i32) -> Operand {
        Operand::at(self.guarded.pointer, self.guarded.displacement + bytes)
    }
}

impl Lowering<'_> {
    pub(super) fn load_vector(&mut self, from: Operand, mask: Option<VReg>) -> VReg {
        let inst = match (self.isa, mask) {
            (Isa::Avx512, _) => Inst {
                mask: mask.map(Operand::from),
                ..Inst::new(Kind::X86(EVEX_Vmovups_zmm_k1z_zmmm512), &[from])
            },
            (Isa::Avx2, None) => Inst::new(Kind::X86(VEX_Vmovups_ymm_ymmm256), &[from]),
            (Isa::Avx2, Some(mask)) => {
                Inst::new(Kind::X86(VEX_Vpmaskmovd_ymm_ymm_m256), &[mask.into(), from])
            }
        };
        self.push(Class::Vector, inst)
    }

    pub(super) fn store_vector(&mut self, to: Operand, from: VReg, mask: Option<VReg>) {
        match (self.isa, mask) {
            (Isa::Avx512, _) => self.store_masked(EVEX_Vmovups_zmmm512_k1z_zmm, to, from, mask),
            (Isa::Avx2, None) => self.effect(VEX_Vmovups_ymmm256_ymm, &[to, from.into()]),
            (Isa::Avx2, Some(mask)) => {
                self.effect(VEX_Vpmaskmovd_m256_ymm_ymm, &[to, mask.into(), from.into()])
            }
        }
    }

    /// A masked store to a whole vector of memory that no other thread uses. With AVX2, writing the
    /// other lanes back is several times faster.
    fn merge_vector(&mut self, to: Operand, from: VReg, mask: VReg) {
        if self.isa == Isa::Avx512 {
            return self.store_vector(to, from, Some(mask));
        }
        let old = self.load_vector(to, None);
        let merged = self.blend(mask, from, old);
        self.store_vector(to, merged, None);
    }

    /// With AVX2, stores the low 1 or 2 bytes of every lane side by side.
    fn store_narrowed(&mut self, reach: &Reach, bytes: u8, dwords: VReg) {
        let (picks, store) = match bytes {
            1 => ([0x0c08_0400; 2], STORE_8),
            _ => ([0x0504_0100, 0x0d0c_0908], STORE_16),
        };
        let (picks, each) = (self.constant(|lane| picks[lane % 2]), usize::from(bytes));
        let halves =
            self.op(Class::Vector, VEX_Vpshufb_ymm_ymm_ymmm256, &[dwords.into(), picks.into()]);
        let packed = self.shuffle(&[halves], |lane| {
            (lane < 2 * each).then_some((0, lane / each * QUARTER + lane % each))
        });
        self.effect(store.1, &[reach.at(0), packed.into()]);
    }

    fn store_masked(&mut self, code: iced_x86::Code, to: Operand, from: VReg, mask: Option<VReg>) {
        let inst = Inst::new(Kind::X86(code), &[to, from.into()]);
        self.local.insts.push(Inst { mask: mask.map(Operand::from), ..inst });
    }

    /// Lowers the guard and all that the slow path needs, which is returned, so that nothing else
    /// comes between the fast path and the slow one.
    fn reach(&mut self, value: Value, strip: usize) -> (Reach, SmallVec<[Operand; 8]>) {
        let inst = &self.f[value];
        let (Some(shape @ Shape { access, .. }), Some(plan)) =
            (Shape::new(self.f, value, self.isa), self.plan(value))
        else {
            unreachable!("it is an access")
        };
        let full = if inst.varying { (1 << self.width) - 1 } else { 1 };
        let mask =
            self.partial_mask(inst.args[0], strip).map_or(Operand::from(full), Operand::from);
        let mut operands = SmallVec::from_slice(&[mask, mask, self.gpr(inst.args[1]).into()]);
        for &dword in &inst.args[2..] {
            operands.push(
                if inst.varying { self.vector(dword, strip) } else { self.gpr(dword) }.into(),
            );
        }
        let is_store = matches!(inst.op, Op::Store(_));
        let ring = self.is_ring(value).then_some(Ring { is_store, offset: access.offset });
        let mut guarded = self.guard(value, &access, strip);
        if let (Plan::Tabled(_), false) = (plan, inst.varying) {
            guarded.displacement += shape.lane_offset(self.f, 0);
        }
        operands[0] = guarded.pointer.into();
        let request = Request { ring, ..self.request(value, strip, Some(&guarded)) };
        self.local.insts.push(Inst::new(Kind::Mark(request.site), &[]));
        // Under another plan, inactive lanes are part of the pattern.
        let is_tabled = matches!(plan, Plan::Tabled(_));
        let possible = if is_tabled { self.possible_in_strip(value, strip) } else { u32::MAX };
        let lanes = possible & full as u32;
        let is_mask_constant =
            self.f.is_ones(inst.args[0]) || is_tabled && self.f.table(inst.args[0]).is_some();
        let reach =
            Reach { value, strip, shape, access, lanes, is_mask_constant, plan, guarded, request };
        (reach, operands)
    }

    /// The lanes of a strip that an access's mask may have, as bits.
    fn possible_in_strip(&self, access: Value, strip: usize) -> u32 {
        let lanes = self.possible_lanes(self.f[access].args[0]) >> (strip * self.width);
        lanes as u32 & ((1 << self.width) - 1)
    }

    /// Whether a strip is known to have no active lane, as most have after `if (threadIdx.x == 0)`.
    /// The first is lowered all the same, since it defines what the strips share.
    fn is_idle(&self, access: Value, strip: usize) -> bool {
        strip > 0 && self.possible_in_strip(access, strip) == 0
    }

    /// Lowers one strip of a load and defines its parts, unless that has been done.
    pub(super) fn load(&mut self, value: Value, strip: usize) {
        if self.known(value, strip).is_some() {
            return;
        }
        let parts = self.parts.get(&value).cloned().unwrap_or_default();
        if self.is_idle(value, strip) {
            let zero = self.constant(|_| 0);
            self.define(value, strip, [zero; 2]);
            return parts.into_iter().for_each(|(_, part)| _ = self.define(part, strip, [zero; 2]));
        }
        let (reach, operands) = self.reach(value, strip);
        self.define(value, strip, [reach.guarded.pointer; 2]);
        if self.repeats_last_strip(&reach) {
            for (_, part) in parts {
                let same = self.strip(part, strip - 1);
                self.define(part, strip, same);
            }
            return;
        }
        let dwords: SmallVec<[usize; 4]> = parts.iter().map(|&(dword, _)| dword).collect();
        if !self.f[value].varying {
            // The slow path puts a uniform load's data in the sink.
            self.on_miss(&reach, &operands);
            let whole = reach
                .could_tear()
                .then(|| self.load_windows(&reach, &[0; 16][..self.width], &dwords));
            for (index, (dword, part)) in parts.into_iter().enumerate() {
                let loaded = match &whole {
                    Some(vectors) => self.first_lane(vectors[index], Type::I32),
                    None => self.load_scalar(&reach, dword),
                };
                self.define(part, 0, [loaded; 2]);
            }
            return;
        }
        let loaded = match reach.plan {
            _ if reach.lanes == 0 => vec![self.constant(|_| 0); dwords.len()],
            Plan::Tabled(space) => self.load_tabled(&reach, space, &dwords),
            Plan::Fixed(space, distances, _) => self.load_fixed(&reach, space, &distances, &dwords),
            _ => self.load_scattered(&reach, &dwords),
        };
        self.prefetch(&reach);
        let mut request = Some(reach.request);
        for (&(dword, part), fast) in parts.iter().zip(loaded) {
            if !reach.may_miss() {
                self.define(part, strip, [fast; 2]);
                continue;
            }
            let operands = if request.is_some() { &operands[..] } else { &operands[..1] };
            let kind = Kind::OnMiss {
                request: request.take(),
                replacement: frame::result(dword, strip * self.width),
            };
            let right =
                self.push(Class::Vector, Inst { tied: Some(fast), ..Inst::new(kind, operands) });
            self.define(part, strip, [right; 2]);
        }
        if request.is_some() {
            // Nothing reads the data, but a bad address is still a fault.
            self.on_miss(&reach, &operands);
        }
    }

    fn on_miss(&mut self, reach: &Reach, operands: &[Operand]) {
        if reach.may_miss() {
            let kind = Kind::OnMiss { request: Some(reach.request), replacement: 0 };
            self.local.insts.push(Inst::new(kind, operands));
        }
    }

    fn load_scalar(&mut self, reach: &Reach, dword: usize) -> VReg {
        let code = match reach.access.bytes {
            1 => Movzx_r32_rm8,
            2 => Movzx_r32_rm16,
            _ => Mov_r32_rm32,
        };
        self.op(Class::Gpr, code, &[reach.at(4 * dword as i32)])
    }

    /// The guard has vouched for inactive lanes too, so they are loaded with the rest.
    pub(super) fn load_fixed(
        &mut self,
        reach: &Reach,
        space: Space,
        distances: &Distances,
        dwords: &[usize],
    ) -> Vec<VReg> {
        let (bytes, is_broadcast) = (reach.access.bytes, *distances == [0; 16]);
        if reach.could_tear() || !(is_broadcast || bytes < 4 && reach.shape.is_dense(distances)) {
            return self.load_windows(reach, &distances[..self.width], dwords);
        }
        let load_dword = |&dword: &usize| match bytes {
            _ if space == Space::Scratch => {
                self.load_vector(reach.at((4 * dword * self.f.lanes) as i32), None)
            }
            1 | 2 if is_broadcast => {
                let loaded = self.load_scalar(reach, 0);
                self.broadcast(loaded, Type::I32)
            }
            1 => self.vector_op(
                (EVEX_Vpmovzxbd_zmm_k1z_xmmm128, VEX_Vpmovzxbd_ymm_xmmm64),
                &[reach.at(0)],
            ),
            2 => self.vector_op(WIDEN_WORDS, &[reach.at(0)]),
            _ => self.vector_op(BROADCAST, &[reach.at(4 * dword as i32)]),
        };
        dwords.iter().map(load_dword).collect()
    }

    /// Whether the lanes' data fills whole halves of the windows. AVX2 then moves those and transposes
    /// within them, since it has no quick shuffle of two vectors across halves.
    fn goes_by_quarters(&self, reach: &Reach, distances: &[i32]) -> bool {
        let is_aligned = |lanes: &[i32]| (lanes[0] - distances[0]) % 16 == 0;
        self.isa == Isa::Avx2
            && match reach.access.bytes {
                8 => distances.chunks(2).all(|pair| is_aligned(pair) && pair[1] == pair[0] + 8),
                16 => distances.chunks(1).all(is_aligned),
                _ => false,
            }
    }

    fn load_windows(&mut self, reach: &Reach, distances: &[i32], dwords: &[usize]) -> Vec<VReg> {
        let (bytes, windows) = (reach.access.bytes, reach.windows(distances));
        let load_window = |&start: &i32| {
            let is_needed = |place: usize| start + (place as i32) < windows.end;
            let mask = (!is_needed(self.width - 1)).then(|| self.constant_mask(is_needed));
            self.load_vector(reach.at(windows.origin + 4 * start), mask)
        };
        let vectors: ArrayVec<VReg, MAX_WINDOWS> = windows.starts.iter().map(load_window).collect();
        if self.goes_by_quarters(reach, distances) && dwords.len() > 1 {
            let (count, each) = (reach.access.dwords(), QUARTER / reach.access.dwords());
            let in_quarters = (0..count).map(|vector| {
                self.shuffle(&vectors, |place| {
                    let (quarter, place) = (place / QUARTER, place % QUARTER);
                    let lane = quarter * QUARTER + vector * each + place / count;
                    Some(windows.locate(distances[lane] + 4 * (place % count) as i32))
                })
            });
            let in_quarters = in_quarters.collect();
            let fields = self.fields_of(in_quarters);
            return dwords.iter().map(|&dword| fields[dword]).collect();
        }
        let dword_at = |l: &mut Self, byte: i32| {
            l.shuffle(&vectors, |lane| {
                (reach.lanes >> lane & 1 != 0).then(|| windows.locate(distances[lane] + byte))
            })
        };
        if bytes >= 4 {
            return dwords.iter().map(|&dword| dword_at(self, 4 * dword as i32)).collect();
        }
        let bit = |lane: usize| (distances[lane] - windows.origin) as u32 % 4 * 8;
        let (first, down) = (dword_at(self, 0), self.constant(bit));
        let mut data = self.binary(shifts(Alu::Shr)[1], first, down);
        if bytes == 2 && (0..self.width).any(|lane| bit(lane) == 24) {
            let (second, up) =
                (dword_at(self, 1), self.constant(|lane| if bit(lane) == 24 { 8 } else { 32 }));
            let upper = self.binary(shifts(Alu::Shl)[1], second, up);
            data = self.binary(OR, data, upper);
        }
        vec![self.low_bytes(data, bytes)]
    }

    pub(super) fn low_bytes(&mut self, dwords: VReg, bytes: u8) -> VReg {
        if bytes >= 4 {
            return dwords;
        }
        let ones = self.constant(|_| (1 << (8 * bytes)) - 1);
        self.binary(AND, dwords, ones)
    }

    fn each_lane(
        &mut self,
        reach: &Reach,
        mask: Operand,
        transfer: Transfer,
        bytes: u8,
        skip: i32,
    ) {
        let offsets = reach.guarded.offsets.expect("the plan is scattered");
        self.store_vector(Operand::frame(frame::OFFSETS), offsets, None);
        let kind =
            Kind::EachLane { transfer, bytes, displacement: reach.guarded.displacement + skip };
        self.push(Class::Gpr, Inst::new(kind, &[reach.guarded.pointer.into(), mask]));
    }

    fn staged(&self, vector: usize) -> Operand {
        Operand::frame(frame::STAGED + (4 * vector * self.width) as i32)
    }

    /// Data is put together in registers. Reading a vector back from narrower stores would wait for
    /// every earlier store, cache misses included.
    fn load_scattered(&mut self, reach: &Reach, dwords: &[usize]) -> Vec<VReg> {
        let (bytes, Guarded { pointer, displacement, offsets, .. }) =
            (reach.access.bytes, reach.guarded);
        let offsets = offsets.expect("the plan is scattered");
        let active = self.partial_mask(self.f[reach.value].args[0], reach.strip);
        // Inactive lanes read the start of the span.
        let zero = self.constant(|_| 0);
        let offsets = active.map_or(offsets, |active| self.blend(active, offsets, zero));
        self.store_vector(Operand::frame(frame::OFFSETS), offsets, None);
        let operands = [pointer.into(), active.map_or(Operand::from(1), Operand::from)];
        let collect = |l: &mut Self, bytes: u8, vector: u8, skip: usize| {
            let (first_lane, displacement) = (vector * 16 / bytes, displacement + skip as i32);
            l.push(
                Class::Vector,
                Inst::new(Kind::Collect { bytes, first_lane, displacement }, &operands),
            )
        };
        if bytes <= 4 || reach.plan == Plan::Scattered(Space::Scratch) {
            let load_dword = |&dword: &usize| {
                let loaded = collect(self, 4, 0, 4 * dword * self.f.lanes);
                self.low_bytes(loaded, bytes)
            };
            return dwords.iter().map(load_dword).collect();
        }
        let bytes = bytes.next_power_of_two();
        let vectors = (0..bytes / 4).map(|vector| collect(self, bytes, vector, 0)).collect();
        let fields = self.fields_of(vectors);
        dwords.iter().map(|&dword| fields[dword]).collect()
    }

    /// Lowers one strip of a store, or of an atomic whose result is unused.
    pub(super) fn store(&mut self, value: Value, strip: usize) {
        if self.is_idle(value, strip) {
            return;
        }
        let (reach, operands) = self.reach(value, strip);
        let f = self.f;
        let data: ArrayVec<VReg, 4> =
            f[value].args[4..].iter().map(|&dword| self.vector(dword, strip)).collect();
        match reach.plan {
            _ if reach.lanes == 0 => {}
            Plan::Tabled(space) => self.store_tabled(&reach, space, operands[1], &data),
            Plan::Fixed(space, distances, _)
                if reach.is_mask_constant
                    && space != Space::Scratch
                    && self.is_better_lane_by_lane(&reach, &distances) =>
            {
                self.store_lane_by_lane(&reach, &distances, &data)
            }
            Plan::Fixed(space, distances, _) => {
                self.store_fixed(&reach, space, &distances[..self.width], &data)
            }
            _ => self.store_scattered(&reach, operands[1], &data),
        }
        self.on_miss(&reach, &operands);
    }

    pub(super) fn store_fixed(
        &mut self,
        reach: &Reach,
        space: Space,
        distances: &[i32],
        data: &[VReg],
    ) {
        let active = self.partial_mask(self.f[reach.value].args[0], reach.strip);
        match reach.access.bytes {
            _ if space == Space::Scratch => {
                for (dword, &from) in data.iter().enumerate() {
                    let to = reach.at((4 * dword * self.f.lanes) as i32);
                    match active {
                        Some(active) => self.merge_vector(to, from, active),
                        None => self.store_vector(to, from, None),
                    }
                }
            }
            bytes @ (1 | 2) if self.isa == Isa::Avx2 => self.store_narrowed(reach, bytes, data[0]),
            1 => self.store_masked(EVEX_Vpmovdb_xmmm128_k1z_zmm, reach.at(0), data[0], active),
            2 => self.store_masked(EVEX_Vpmovdw_ymmm256_k1z_zmm, reach.at(0), data[0], active),
            _ => self.store_windows(
                reach,
                space,
                distances,
                data,
                active.filter(|_| !reach.is_mask_constant),
            ),
        }
    }

    fn store_windows(
        &mut self,
        reach: &Reach,
        space: Space,
        distances: &[i32],
        data: &[VReg],
        active: Option<VReg>,
    ) {
        let (windows, width) = (reach.windows(distances), self.width);
        // For each place in each window, the dword and the lane that go there.
        let mut contents = [[None; 16]; MAX_WINDOWS];
        for (lane, dword) in set_bits(reach.lanes.into())
            .flat_map(|lane| (0..data.len()).map(move |dword| (lane, dword)))
        {
            let (window, place) = windows.locate(distances[lane] + 4 * dword as i32);
            contents[window][place] = Some((dword, lane));
        }
        let in_quarters = self.goes_by_quarters(reach, distances).then(|| self.in_quarters(data));
        for (&start, contents) in windows.starts.iter().zip(&contents) {
            let lane_at = |place: usize| contents[place].map(|(_, lane)| lane);
            let filled = (0..width)
                .any(|place| contents[place].is_none())
                .then(|| self.constant_mask(|place| contents[place].is_some()));
            let active = active.map(|mask| {
                if (0..width).all(|place| lane_at(place) == Some(place)) {
                    return mask;
                }
                let lanes = self.mask_to_vector(mask);
                let places = self.shuffle(&[lanes], |place| Some((0, lane_at(place)?)));
                self.signs(places)
            });
            let mask = active
                .zip(filled)
                .map(|(active, filled)| self.binary(MASK_AND, active, filled))
                .or(active)
                .or(filled);
            let vector = match &in_quarters {
                Some(vectors) => self.shuffle(vectors, |place| {
                    let ((dword, lane), each) = (contents[place]?, QUARTER / data.len());
                    let from = lane / QUARTER * QUARTER + lane % each * data.len() + dword;
                    Some((lane % QUARTER / each, from))
                }),
                None => self.shuffle(data, |place| contents[place]),
            };
            let to = reach.at(windows.origin + 4 * start);
            match mask.filter(|_| space != Space::Global && start + width as i32 <= windows.end) {
                Some(mask) => self.merge_vector(to, vector, mask),
                None if let (Isa::Avx2, Some(mask), true) =
                    (self.isa, mask, reach.could_tear()) =>
                {
                    self.effect(VEX_Vpmaskmovq_m256_ymm_ymm, &[to, mask.into(), vector.into()])
                }
                None => self.store_vector(to, vector, mask),
            }
        }
    }

    pub(super) fn store_scattered(&mut self, reach: &Reach, mask: Operand, data: &[VReg]) {
        let bytes = reach.access.bytes;
        if reach.plan == Plan::Scattered(Space::Scratch) {
            for (dword, &from) in data.iter().enumerate() {
                self.store_vector(self.staged(0), from, None);
                self.each_lane(
                    reach,
                    mask,
                    Transfer::Store,
                    bytes.min(4),
                    (4 * dword * self.f.lanes) as i32,
                );
            }
            return;
        }
        if let (
            8 | 16,
            Operand::Immediate(_),
            Guarded { pointer, displacement, offsets: Some(offsets), .. },
        ) = (bytes, mask, reach.guarded)
        {
            self.store_vector(Operand::frame(frame::OFFSETS), offsets, None);
            let operands = [pointer].into_iter().chain(self.in_quarters(data)).map(Operand::from);
            return self
                .local
                .insts
                .push(Inst::new(Kind::Deposit { displacement }, &Vec::from_iter(operands)));
        }
        let is_atomic = matches!(self.f[reach.value].op, Op::Atomic(..));
        let count = reach.access.dwords().next_power_of_two();
        let fields: Vec<_> = data.iter().copied().cycle().take(count).collect();
        for vector in 0..count {
            let interleaved = self.interleave(&fields, vector);
            self.store_vector(self.staged(vector), interleaved, None);
        }
        self.each_lane(
            reach,
            mask,
            if is_atomic { Transfer::Add } else { Transfer::Store },
            bytes,
            0,
        );
    }
}
