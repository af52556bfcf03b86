//! StreamK: a fixed number of workgroups share the steps along K of all tiles.
//!
//! A workgroup goes through its run of steps backwards. So if the run ends within a tile, it
//! publishes that partial sum first, and the workgroup that has the tile's end collects it last.
//! Workgroups wait only for earlier ones, which the hardware has already started, and sums are added
//! in a fixed order. Each wave has a slot and a flag of its own, and so needs no barrier.

use wavesmith_analysis::Platform;
use wavesmith_analysis::waits::{Counter, Wait};
use wavesmith_isa::{Feature, Field, Generation, Role};

use super::addresses::Address;
use super::builder::{Code, Label, Regs, emit, scalar, vector};
use super::tiles::{Grid, Work};
use super::window::{Window, load_name, store_name};
use super::{Kernel, epilogue};
use crate::plan::Plan;
use crate::{DataType, StreamK};

/// A slot starts with its flag, on a cache line of its own.
const FLAG_BYTES: u32 = 256;

/// The bytes of the workspace for each wave.
pub fn slot_bytes(plan: &Plan) -> u32 {
    FLAG_BYTES + plan.accumulator_dwords() * plan.shape.lanes * 4
}

/// What a workgroup has to do. All are SGPRs.
struct Share {
    /// Its number.
    own: Regs,
    workgroups: Regs,
    steps_per_tile: Regs,
    /// Each workgroup has `each` steps, and the first `extra` one more.
    each: Regs,
    extra: Regs,
    /// The steps that are left of its run.
    begin: Regs,
    end: Regs,
    /// The next of the tiles that it does whole.
    whole: Regs,
}

impl Share {
    fn new(code: &mut Code, kernel: &Kernel, grid: &Grid, own: Regs) -> Self {
        let workgroups = kernel.load(code, "workgroups");
        let [steps_per_tile, begin, end, whole] = [(); 4].map(|()| code.sgprs(1));
        code.divide_up(steps_per_tile, kernel.sizes.at(2), kernel.plan.shape.tile[2]);
        emit!(code, "s_max_u32", steps_per_tile, steps_per_tile, 1);
        let streamed = emit!(code, "s_mov_b32", whole, grid.total);
        if kernel.plan.options.stream_k != StreamK::Standard {
            code.scope(|code| {
                let (_, rest) = code.divide(grid.total, workgroups);
                emit!(code, "s_add_u32", rest, rest, workgroups);
                emit!(code, "s_min_u32", streamed, streamed, rest);
            });
        }
        let steps = emit!(code, "s_mul_i32", end, streamed, steps_per_tile);
        let (each, extra) = code.divide(steps, workgroups);
        emit!(code, "s_add_u32", whole, streamed, own);
        emit!(code, "s_mul_i32", begin, own, each);
        emit!(code, "s_add_u32", begin, begin, emit!(code, "s_min_u32", end, own, extra));
        code.compare("lt_u32", own, extra);
        emit!(code, "s_addc_u32", end, begin, each);
        Self { own, workgroups, steps_per_tile, each, extra, begin, end, whole }
    }

    /// Takes the last tile of the run, or goes to `otherwise`.
    fn take_streamed(
        &self,
        code: &mut Code,
        kernel: &Kernel,
        [tile, k, k_end]: [Regs; 3],
        otherwise: Label,
    ) {
        let depth = kernel.plan.shape.tile[2];
        code.jump_if("eq_u32", self.begin, self.end, otherwise);
        code.scope(|code| {
            let last = scalar!(code, "s_sub_u32", self.end, 1);
            let (number, within) = code.divide(last, self.steps_per_tile);
            emit!(code, "s_mov_b32", tile, number);
            let first = emit!(code, "s_sub_u32", last, last, within);
            emit!(code, "s_max_u32", self.end, self.begin, first);
            emit!(code, "s_mul_i32", k, emit!(code, "s_sub_u32", k, self.end, first), depth);
            emit!(code, "s_mul_i32", k_end, emit!(code, "s_add_u32", k_end, within, 1), depth);
            emit!(code, "s_min_u32", k_end, k_end, kernel.sizes.at(2));
        });
    }

    /// Takes a whole tile, or goes to `otherwise`.
    fn take_whole(
        &self,
        code: &mut Code,
        kernel: &Kernel,
        grid: &Grid,
        [tile, k, k_end]: [Regs; 3],
        otherwise: Label,
    ) {
        code.jump_if("ge_u32", self.whole, grid.total, otherwise);
        emit!(code, "s_mov_b32", tile, self.whole);
        emit!(code, "s_add_u32", self.whole, self.whole, self.workgroups);
        emit!(code, "s_mov_b32", k, 0);
        emit!(code, "s_mov_b32", k_end, kernel.sizes.at(2));
    }
}

pub fn emit(code: &mut Code, kernel: &Kernel, grid: &Grid, own: Regs) {
    let share = Share::new(code, kernel, grid, own);
    let [next, second, taken, collect, done] =
        ["next_tile", "other_kind", "taken", "collect", "done"].map(|name| code.label(name));
    let item @ [tile, k, k_end] = [(); 3].map(|()| code.sgprs(1));
    code.place(next);
    let whole_first = kernel.plan.options.stream_k == StreamK::TwoTileWholeFirst;
    for (is_whole, otherwise) in [(whole_first, second), (!whole_first, done)] {
        match is_whole {
            true => share.take_whole(code, kernel, grid, item, otherwise),
            false => share.take_streamed(code, kernel, item, otherwise),
        }
        if otherwise == second {
            code.jump(taken);
            code.place(second);
        }
    }
    code.place(taken);
    let work = Work::new(code, kernel, grid, tile, [k, k_end]);
    let missing = emit!(code, "s_mov_b32", tile, k);
    kernel.sum(code, &work);

    code.jump_if("eq_u32", k_end, kernel.sizes.at(2), collect);
    code.comment("Publish the partial sums");
    code.scope(|code| Slot::new(code, kernel, own).publish(code));
    code.jump(next);

    code.comment("Add the partial sums of earlier workgroups");
    code.place(collect);
    let other = emit!(code, "s_mov_b32", k, share.own);
    let [more, collected] = ["collect_next", "collected"].map(|name| code.label(name));
    code.place(more);
    code.jump_if("eq_u32", missing, 0, collected);
    emit!(code, "s_sub_u32", other, other, 1);
    code.scope(|code| {
        code.compare("lt_u32", other, share.extra);
        let theirs = scalar!(code, "s_addc_u32", share.each, 0);
        emit!(code, "s_min_u32", theirs, theirs, share.steps_per_tile);
        emit!(code, "s_mul_i32", theirs, theirs, kernel.plan.shape.tile[2]);
        emit!(
            code,
            "s_sub_u32",
            missing,
            missing,
            emit!(code, "s_min_u32", theirs, theirs, missing)
        );
        Slot::new(code, kernel, other).collect(code);
    });
    code.jump(more);
    code.place(collected);
    code.scope(|code| epilogue::emit(code, kernel, &work));
    code.jump(next);
    code.place(done);
}

/// A wave's part of the workspace.
struct Slot<'a> {
    kernel: &'a Kernel<'a>,
    window: Window,
    /// The offset of the flag, and of the lane's first sums.
    flag: Address,
    sums: Address,
}

impl<'a> Slot<'a> {
    fn new(code: &mut Code, kernel: &'a Kernel, workgroup: Regs) -> Self {
        let (shape, bytes) = (&kernel.plan.shape, slot_bytes(kernel.plan));
        let window = Window::new(code);
        code.scope(|code| {
            emit!(code, "s_mov_b64", window.base, kernel.load(code, "workspace"));
            let (wave, first) = (
                code.uniform(&shape.wave),
                scalar!(code, "s_mul_i32", workgroup, shape.wave_count()),
            );
            emit!(code, "s_add_u32", wave, wave, first);
            code.add_product(window.base, wave, bytes);
            window.bound(code, bytes.into());
        });
        // Only lane 0 is in range. A second lane's store could land after the flag has been cleared.
        let flag = Address { register: code.evaluated(&(&shape.lane * bytes)), offset: 0 };
        let sums = Address { register: code.evaluated(&(&shape.lane * 16)), offset: FLAG_BYTES };
        Self { kernel, window, flag, sums }
    }

    /// An access that all of the GPU sees, past any cache that only a part of it shares.
    fn access(
        &self,
        code: &mut Code,
        role: Role,
        data: Regs,
        address: Address,
        offset: Option<Regs>,
    ) {
        const DEVICE: u32 = 2;
        let is_load = role == Role::Vdst;
        let policy = match code.generation() {
            Generation::Gfx12 | Generation::Gfx1250 => (Field::Scope, DEVICE),
            _ if code.target.has(Feature::Cdna3) => (Field::Scc, 1),
            _ => (Field::Glc, is_load.into()),
        };
        let name = if is_load { load_name(data.count * 4) } else { store_name(data.count * 4) };
        self.window.access(code, name, Some((role, data)), address, offset, &[policy]);
    }

    /// Loads or stores `data`, which stands for the accumulators from `first` on.
    fn transfer(&self, code: &mut Code, role: Role, data: Regs, first: u32) {
        for at in (0..data.count).step_by(4) {
            code.scope(|code| {
                let offset =
                    scalar!(code, "s_mov_b32", (first + at) * self.kernel.plan.shape.lanes * 4);
                self.access(code, role, data.slice(at, 4), self.sums, Some(offset));
            });
        }
    }

    /// Calls `body` with as many accumulators at a time as fit in VGPRs twice, and their number.
    fn in_batches(&self, code: &mut Code, body: impl Fn(&mut Code, Regs, u32)) {
        let (all, size) = (self.kernel.accumulators, (code.vgprs.free() / 10).clamp(1, 8) * 4);
        for first in (0..all.count).step_by(size as usize) {
            code.scope(|code| body(code, all.slice(first, size.min(all.count - first)), first));
        }
    }

    fn publish(&self, code: &mut Code) {
        self.in_batches(code, |code, sums, first| {
            let sums = self.kernel.in_vgprs(code, sums);
            self.transfer(code, Role::Data0, sums, first);
        });
        let stored = Wait::drain(&[Counter::Store.on(code.target)]);
        for instruction in stored.instructions(Platform::new(code.target)) {
            code.push(instruction);
        }
        let one = vector!(code, "v_mov_b32", 1);
        self.access(code, Role::Data0, one, self.flag, None);
    }

    fn collect(&self, code: &mut Code) {
        let (poll, flag) = (code.label("poll"), code.vgprs(1));
        code.place(poll);
        code.build("s_sleep", &[], &[(Field::Simm16, 1)]);
        self.access(code, Role::Vdst, flag, self.flag, None);
        let is_set = scalar!(code, "v_readfirstlane_b32", flag);
        code.jump_if("eq_u32", is_set, 0, poll);
        code.comment("Leave the workspace ready for the next launch");
        self.access(code, Role::Data0, self.flag.register, self.flag, None);
        let (add, width) = match self.kernel.plan.options.inputs[0].accumulator() {
            DataType::F64 => ("v_add_f64", 2),
            DataType::Int32 => ("v_add_u32", 1),
            _ => ("v_add_f32", 1),
        };
        self.in_batches(code, |code, sums, first| {
            let theirs = code.vgprs(sums.count);
            self.transfer(code, Role::Vdst, theirs, first);
            let ours = self.kernel.in_vgprs(code, sums);
            for at in (0..sums.count).step_by(width as usize) {
                emit!(
                    code,
                    add,
                    ours.slice(at, width),
                    ours.slice(at, width),
                    theirs.slice(at, width)
                );
            }
            if ours != sums {
                code.copy(sums, ours);
            }
        });
    }
}
