//! The loop over what the whole tiles leave of K.
//!
//! Elements beyond the end of K have to be zero in both factors, since anything else may be a NaN.
//! Where K counts lines, the descriptor sees to that; where it runs along them, masks do.
//!
//! The hardware checks bounds by dwords. If a line starts or ends within one, the last dword of a
//! matrix would be lost or read in full, so such matrices end in loads of single elements.

use super::Kernel;
use super::addresses::{LdsAddresses, TileAddresses};
use super::builder::{Arg, Code, Regs, emit, scalar, vector};
use super::multiply::Fragments;
use super::staging::{self, Writer};
use super::tiles::Work;
use super::window::Window;
use crate::arguments::matrix_arguments;
use crate::index::Index;
use crate::plan::copy::Block;
use crate::plan::operand::{Operand, Route};
use crate::plan::tile::Transfer;

/// The labels around the loop, by which it is found in the finished code.
pub const LABELS: [&str; 2] = ["tail", "tail_end"];

/// The values of K that are left to this loop when lines end within dwords. The main loop reads up
/// to six bytes beyond a line, and a line may have only one.
pub const RAGGED_RESERVE: u32 = 8;

/// An SGPR that is not zero if lines of A or B start or end within a dword, where they can.
pub fn is_ragged(code: &mut Code, kernel: &Kernel) -> Option<Regs> {
    let factors = &kernel.plan.operands[..2];
    if factors[0].tile.bits >= 32 {
        return None;
    }
    let flag = scalar!(code, "s_mov_b32", 0);
    code.scope(|code| {
        let leading = [0, 1].map(|at| kernel.load(code, &matrix_arguments(factors[at].name)[1]));
        for (Operand { tile, side, .. }, leading) in factors.iter().zip(leading) {
            let length = kernel.sizes.at(if tile.is_k_contiguous { 2 } else { *side as u32 });
            emit!(code, "s_or_b32", leading, leading, length);
            emit!(code, "s_mul_i32", leading, leading, tile.bits);
            emit!(code, "s_or_b32", flag, flag, leading);
        }
    });
    Some(emit!(code, "s_and_b32", flag, flag, 31))
}

pub fn emit(code: &mut Code, kernel: &Kernel, work: &Work) {
    let plan = kernel.plan;
    let [start, multiplied, end] =
        [LABELS[0], "tail_multiplied", LABELS[1]].map(|it| code.label(it));
    code.comment("The rest of K");
    code.place(start);
    code.jump_if("ge_u32", work.k, work.k_end, end);
    let depth = scalar!(code, "s_sub_u32", work.k_end, work.k);
    emit!(code, "s_min_u32", depth, depth, plan.shape.tile[2]);

    for (at, operand, shared) in plan.shared() {
        code.scope(|code| {
            Edge::new(code, kernel, work, operand, depth).copy(code, at, &shared.blocks)
        });
    }
    let loaded = plan.operands.iter().enumerate().map(|(at, operand)| {
        let Route::Registers(loads) = &operand.route else { return Vec::new() };
        let sets = Fragments::sets(code, plan, at, plan.groups);
        let dwords = operand.fragment_dwords;
        let fragments = sets.iter().zip(loads).flat_map(|(set, loads)| {
            (0..)
                .zip(loads)
                .map(move |(repeat, loads)| (&loads[..], set.slice(repeat * dwords, dwords)))
        });
        let jobs: Vec<_> = fragments.collect();
        code.scope(|code| Edge::new(code, kernel, work, operand, depth).load(code, &jobs));
        sets
    });
    let loaded = loaded.collect();
    kernel.barrier(code);

    let fragments = Fragments::new(code, kernel, 1, loaded);
    let mut schedule = fragments.read_alone(code);
    for group in 1..plan.groups {
        let done = group * plan.shape.tile[2] / plan.groups;
        let exit = code.capture(|code| code.jump_if("le_u32", depth, done, multiplied));
        schedule.at(group * fragments.per_group(), exit);
    }
    fragments.multiply(code, 0, schedule);
    code.place(multiplied);
    kernel.barrier(code);
    emit!(code, "s_add_u32", work.k, work.k, depth);
    code.jump(start);
    code.place(end);
}

/// A partial tile of one operand.
struct Edge<'a> {
    kernel: &'a Kernel<'a>,
    operand: &'a Operand,
    window: Window,
    /// The bits of each line that lie within K, if K runs along lines.
    valid_bits: Option<Regs>,
}

impl<'a> Edge<'a> {
    fn new(
        code: &mut Code,
        kernel: &'a Kernel,
        work: &Work,
        operand: &'a Operand,
        depth: Regs,
    ) -> Self {
        let (window, tile, elements) = (Window::new(code), operand.tile, code.sgprs(1));
        emit!(code, "s_add_u32", elements, depth, operand.k_per_element - 1);
        emit!(code, "s_lshr_b32", elements, elements, operand.k_per_element.ilog2());
        code.scope(|code| {
            let part = work.part(code, operand, Some(elements));
            window.open(code, kernel, operand.name, tile.bits, &part);
        });
        let valid_bits =
            tile.is_k_contiguous.then(|| emit!(code, "s_mul_i32", elements, elements, tile.bits));
        Self { kernel, operand, window, valid_bits }
    }

    /// Copies the tile to LDS, with as many blocks in flight as there are registers for.
    fn copy(&self, code: &mut Code, at: usize, blocks: &[Block]) {
        let (buffer, block) = (self.kernel.buffer(at, 0), &blocks[0]);
        let writer = Writer::new(code, block, self.operand.tile.bits);
        let each = block.dwords + (block.loads.len() + block.writes.len()) as u32;
        let together = (code.vgprs.free().min(96).saturating_sub(20) / each).max(1);
        for blocks in blocks.chunks(together as usize) {
            code.scope(|code| {
                let jobs: Vec<_> =
                    blocks.iter().map(|it| (&it.loads[..], code.vgprs(it.dwords))).collect();
                code.scope(|code| self.load(code, &jobs));
                let writes = blocks.iter().flat_map(|block| block.writes.iter().flatten());
                let addresses = LdsAddresses::new(code, writes.map(|write| buffer.address(write)));
                for (block, &(_, loaded)) in blocks.iter().zip(&jobs) {
                    writer.write(code, &addresses, &buffer, block, loaded);
                }
            });
        }
    }

    /// Loads transfers into their registers, with zeros beyond the end of K.
    fn load(&self, code: &mut Code, jobs: &[(&[Transfer], Regs)]) {
        let transfers =
            || jobs.iter().flat_map(|&(loads, to)| loads.iter().map(move |it| (it, to)));
        let addresses = TileAddresses::new(code, self.window.pitch, transfers().map(|it| it.0));
        let element_bytes = self.operand.tile.bits.div_ceil(8);
        let load = |code: &mut Code, is_ragged: bool| {
            let unit = if is_ragged { element_bytes } else { u32::MAX };
            for &(loads, to) in jobs {
                staging::load(code, self.window, &addresses, loads, to, unit);
            }
        };
        let is_by_element = transfers().all(|it| it.0.bytes <= element_bytes);
        match self.kernel.is_ragged {
            _ if is_by_element || self.operand.k_per_element > 1 => load(code, true),
            Some(flag) => code.either(flag, "tail_ragged", load),
            None => load(code, false),
        }

        let Some(valid_bits) = self.valid_bits else { return };
        let mut places: Vec<(Index, Vec<Regs>)> = Vec::new();
        for (transfer, to) in transfers() {
            let registers = to.bytes(transfer.at, transfer.bytes);
            match places.iter_mut().find(|it| it.0.distance_from(&transfer.byte) == Some(0)) {
                Some(place) => place.1.push(registers),
                None => places.push((transfer.byte.clone(), vec![registers])),
            }
        }
        for (byte, registers) in places {
            code.scope(|code| mask(code, valid_bits, &byte, &registers));
        }
    }
}

/// Clears what lies beyond `valid_bits` in runs of registers that all start at `byte` of a line.
fn mask(code: &mut Code, valid_bits: Regs, byte: &Index, runs: &[Regs]) {
    let (left, vcc) = (code.evaluated(&(byte * 8)), code.vcc());
    emit!(code, "v_sub_u32", left, valid_bits, left);
    for dword in 0..runs[0].count {
        code.scope(|code| {
            if dword > 0 {
                emit!(code, "v_subrev_u32", left, 32, left);
            }
            let mask = vector!(code, "v_max_i32", 0, left);
            emit!(code, "v_bfm_b32", mask, mask, 0);
            emit!(code, "v_cmp_gt_i32", vcc, 32, left);
            emit!(code, "v_cndmask_b32", mask, Arg::Constant(u32::MAX), mask, vcc);
            for run in runs {
                emit!(code, "v_and_b32", run.at(dword), mask, run.at(dword));
            }
        });
    }
}
