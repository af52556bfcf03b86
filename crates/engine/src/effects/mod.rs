//! Memory accesses and helper calls, one lane at a time.
//!
//! This is all that the interpreter does for them, and where generated code turns whenever its
//! fast paths do not apply.

mod global;

use std::sync::atomic::{Ordering, fence};

use wavesmith_isa::Operation;
use wavesmith_memory::View;
use wavesmith_semantics::ir::{
    Access, Atomic, Attachments, Function, Helper, HelperBody, HookCall, HookSite, Inst, Lanes,
    MAX_HELPER_INPUTS, MAX_HELPER_OUTPUTS, MAX_HOOK_SCALARS, MAX_LANES, Op, ReadLane, Space, Value,
};
use wavesmith_semantics::{aperture, set_bits};

use crate::{Fault, FaultKind};

/// What a fence costs a wave's budget, in instructions. A wave that polls memory fences each time
/// round, and so soon lets the wave that it waits for run.
pub const POLL_COST: i64 = 1 << 10;

/// What a sleep costs it. A wave that sleeps surely waits, so it yields after a few dozen.
const SLEEP_COST: i64 = 1 << 15;

/// Keeps a turn of such slow products to a fraction of a second.
const EXACT_PRODUCT_COST: i64 = 1 << 10;

/// The arguments and results of one operation, by lane. Uniform ones are in lane 0.
#[repr(C, align(64))]
pub struct Operands {
    /// A helper's arguments; for an access, `low`, `high` and the data.
    pub dwords: [Lanes; MAX_HELPER_INPUTS],
    /// The dwords of the result.
    pub results: [Lanes; MAX_HELPER_OUTPUTS],
    /// The lanes that take part.
    pub mask: u64,
    /// An access's `base`.
    pub base: u64,
    /// By operation, 1 once [`Op::Note`] has named it.
    pub noted: [u8; Operation::COUNT],
    /// A hook's uniform arguments.
    pub scalars: [u64; MAX_HOOK_SCALARS],
}

impl Default for Operands {
    fn default() -> Self {
        Operands {
            dwords: [[0; MAX_LANES]; _],
            results: [[0; MAX_LANES]; _],
            mask: 0,
            base: 0,
            noted: [0; _],
            scalars: [0; _],
        }
    }
}

impl Operands {
    /// The memory that a lane accesses, which is never flat, and the address there.
    #[inline]
    pub fn address(&self, access: &Access, lane: usize) -> (Space, u64) {
        let index = u64::from(self.dwords[1][lane]) << 32 | u64::from(self.dwords[0][lane]);
        let address =
            self.base.wrapping_add(index << access.scale).wrapping_add_signed(access.offset.into());
        let space = match (access.space, address & !u64::from(u32::MAX)) {
            (Space::Flat, aperture::LDS) => Space::Lds,
            (Space::Flat, aperture::SCRATCH) => Space::Scratch,
            (Space::Flat, _) => Space::Global,
            (space, _) => space,
        };
        (space, if space == Space::Global { address } else { address & u64::from(u32::MAX) })
    }

    /// Calls a helper.
    fn call(&mut self, helper: &Helper, arity: usize, lanes: usize, read: &mut ReadLane<'_>) {
        let mut results = [0; MAX_LANES];
        match helper.body {
            HelperBody::Registers { outputs, body } => {
                return body(&self.dwords[..arity], &mut self.results[..outputs]);
            }
            HelperBody::Reader { outputs, body } => {
                return body(&self.dwords[..arity], self.mask, &mut self.results[..outputs], read);
            }
            HelperBody::Lane(function) => {
                for lane in set_bits(self.mask) {
                    results[lane] = function(&std::array::from_fn(|arg| {
                        if arg < arity { self.dwords[arg][lane] } else { 0 }
                    }));
                }
            }
            HelperBody::Wave(function) => {
                function(&self.dwords[..arity], self.mask, &mut results[..lanes]);
            }
            HelperBody::Volatile(function) => results[0] = function(),
        }
        self.results[0] = results.map(|result| result as u32);
        self.results[1] = results.map(|result| (result >> 32) as u32);
    }
}

/// All the memory that a workgroup can reach.
pub struct Memory<'a> {
    pub view: &'a mut View,
    /// What [`Op::Argument`] reads.
    pub arguments: &'a [u32],
    pub lds: &'a mut [u8],
    /// Every wave's scratch.
    pub scratch: &'a mut [u8],
    pub wave_scratch_bytes: usize,
    pub lanes: usize,
    /// The wave that runs.
    pub wave: usize,
    pub attachments: &'a mut Attachments,
}

/// What an access does with each lane's bytes.
#[derive(Clone, Copy, PartialEq)]
enum Action {
    Load,
    Store,
    /// With the number of dwords that its operands have.
    Update(Atomic, usize),
}

/// One lane's data. An atomic's second operand follows its first.
type Data<const N: usize> = [[u8; N]; 2];

impl Action {
    /// Acts on memory that only this thread uses.
    #[inline(always)]
    fn apply<const N: usize>(self, memory: &mut [u8; N], data: &mut Data<N>) {
        match self {
            Action::Load => data[0] = *memory,
            Action::Store => *memory = data[0],
            Action::Update(atomic, _) => {
                let new = atomic.apply(widen(memory), widen(&data[0]), widen(&data[1]));
                data[0] = std::mem::replace(memory, narrow(new));
            }
        }
    }
}

#[inline(always)]
fn widen<const N: usize>(bytes: &[u8; N]) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)))
}

#[inline(always)]
fn narrow<const N: usize>(bits: u64) -> [u8; N] {
    std::array::from_fn(|index| bits.to_le_bytes().get(index).copied().unwrap_or(0))
}

impl Memory<'_> {
    /// Calls the hook of an instruction that has `args` arguments.
    #[inline(always)]
    pub fn hook(&mut self, f: &Function, site: HookSite, args: usize, operands: &mut Operands) {
        let scalars = usize::from(site.scalars);
        f.hooks[site.index as usize].run(HookCall {
            wave: self.wave,
            scalars: &operands.scalars[..scalars],
            vectors: &operands.dwords[..args - 1 - scalars],
            outputs: &mut operands.results[..site.outputs.into()],
            lds: self.lds,
            attachments: self.attachments,
        });
    }

    /// Performs a call, load, store or atomic.
    pub fn perform(&mut self, inst: &Inst, operands: &mut Operands) -> Result<(), Box<Fault>> {
        let (op, dwords) = (inst.op, dword_args(inst).len());
        let (access, action) = match op {
            Op::Call(helper) => return self.call(helper.0, dwords, operands),
            Op::Load(access) => (access, Action::Load),
            Op::Store(access) => (access, Action::Store),
            Op::Atomic(access, atomic) => (access, Action::Update(atomic, dwords - 2)),
            _ => unreachable!("{op:?} has no operands"),
        };
        let result = match access.bytes {
            1 => self.each_lane::<1>(&access, action, operands, 0),
            2 => self.each_lane::<2>(&access, action, operands, 0),
            4 => self.each_lane::<4>(&access, action, operands, 0),
            8 => self.each_lane::<8>(&access, action, operands, 0),
            12 => self.each_lane::<12>(&access, action, operands, 0),
            16 => self.each_lane::<16>(&access, action, operands, 0),
            _ => (0..access.dwords()).try_for_each(|dword| {
                let offset = access.offset.wrapping_add(4 * dword as i32);
                self.each_lane::<4>(&Access { offset, ..access }, action, operands, dword)
            }),
        };
        result.map_err(|(lane, kind)| {
            let lane = (!access.scalar).then_some(lane);
            Box::new(Fault { wave: self.wave, pc: access.pc, lane, kind })
        })
    }

    fn call(
        &mut self,
        helper: &Helper,
        arity: usize,
        operands: &mut Operands,
    ) -> Result<(), Box<Fault>> {
        let mut failure = None;
        operands.call(helper, arity, self.lanes, &mut |lane, address, bytes| {
            failure = failure.or_else(|| Some((lane, self.view.read(address, bytes).err()?)));
        });
        let Some((lane, error)) = failure else { return Ok(()) };
        let pc = u64::from(operands.dwords[1][0]) << 32 | u64::from(operands.dwords[0][0]);
        Err(Box::new(Fault { wave: self.wave, pc, lane: Some(lane), kind: error.into() }))
    }

    /// Accesses `N` bytes for each lane, and puts what it reads in the results from `first` on.
    fn each_lane<const N: usize>(
        &mut self,
        access: &Access,
        action: Action,
        operands: &mut Operands,
        first: usize,
    ) -> Result<(), (usize, FaultKind)> {
        let dwords = N.div_ceil(4);
        let given = match action {
            Action::Load => 0,
            Action::Store => 1,
            Action::Update(_, operand_dwords) => operand_dwords / dwords,
        };
        global::for_each_lane(operands.mask, |lane, global| {
            let mut data = [[0; N]; 2];
            for (operand, bytes) in data.iter_mut().enumerate().take(given) {
                for (dword, chunk) in bytes.chunks_mut(4).enumerate() {
                    let bits = operands.dwords[2 + operand * dwords + dword][lane];
                    chunk.copy_from_slice(&bits.to_le_bytes()[..chunk.len()]);
                }
            }
            match operands.address(access, lane) {
                (Space::Lds, offset) => self.access_lds(offset as usize, action, &mut data),
                (Space::Scratch, offset) => {
                    self.access_scratch(lane, offset as u32, action, &mut data)?
                }
                (_, address) => global.access(self.view, address, action, &mut data)?,
            }
            if action != Action::Store {
                for (dword, chunk) in data[0].chunks(4).enumerate() {
                    let mut bytes = [0; 4];
                    bytes[..chunk.len()].copy_from_slice(chunk);
                    operands.results[first + dword][lane] = u32::from_le_bytes(bytes);
                }
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn access_lds<const N: usize>(&mut self, offset: usize, action: Action, data: &mut Data<N>) {
        let inside = self.lds.get_mut(offset..).unwrap_or_default();
        match inside.first_chunk_mut() {
            Some(memory) => action.apply(memory, data),
            None => {
                let mut padded = [0; N];
                padded[..inside.len()].copy_from_slice(inside);
                action.apply(&mut padded, data);
                inside.copy_from_slice(&padded[..inside.len()]);
            }
        }
    }

    fn access_scratch<const N: usize>(
        &mut self,
        lane: usize,
        offset: u32,
        action: Action,
        data: &mut Data<N>,
    ) -> Result<(), FaultKind> {
        let size = self.wave_scratch_bytes / self.lanes;
        if offset as usize + N > size {
            return Err(FaultKind::Scratch { offset, size });
        }
        let (start, lanes) = (self.wave * self.wave_scratch_bytes + lane * 4, self.lanes);
        let place = |byte: usize| {
            let offset = offset as usize + byte;
            start + (offset & !3) * lanes + offset % 4
        };
        let mut bytes = std::array::from_fn(|byte| self.scratch[place(byte)]);
        action.apply(&mut bytes, data);
        if action != Action::Load {
            bytes.into_iter().enumerate().for_each(|(byte, bits)| self.scratch[place(byte)] = bits);
        }
        Ok(())
    }
}

/// The arguments of a call or an access that go in [`Operands::dwords`].
pub fn dword_args(inst: &Inst) -> &[Value] {
    &inst.args[if matches!(inst.op, Op::Call(_)) { 1 } else { 2 }..]
}

/// What an operation costs a wave's budget, beyond its instruction.
pub fn penalty_of(op: Op) -> i64 {
    match op {
        Op::Fence => POLL_COST,
        Op::Sleep => SLEEP_COST,
        Op::Product(product) if product.0.is_exact() => EXACT_PRODUCT_COST,
        Op::Atomic(access, _) if access.space != Space::Lds => POLL_COST,
        _ => 0,
    }
}

/// Performs [`Op::Fence`].
pub fn full_fence() {
    fence(Ordering::SeqCst);
}
