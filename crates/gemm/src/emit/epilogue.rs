//! `D = alpha * sums + beta * C`.
//!
//! The descriptors drop the columns beyond the edge. A tile that lacks rows goes element by element,
//! with the addresses of the missing ones replaced by one that is out of range.

use wavesmith_isa::Role;

use super::Kernel;
use super::addresses::{Address, LdsAddresses, LdsBuffer, TileAddresses};
use super::builder::{Code, Regs, emit, scalar, vector};
use super::tiles::Work;
use super::window::{Part, Window, store_name};
use crate::DataType;
use crate::plan::has_instruction;
use crate::plan::output::{Exchange, Run};
use crate::plan::tile::Transfer;

/// A window is smaller than this.
const OUT_OF_RANGE: u32 = 1 << 31;

struct Epilogue<'a> {
    kernel: &'a Kernel<'a>,
    /// On C and D.
    windows: [Window; 2],
    alpha: Regs,
    beta: Regs,
    rows: Regs,
    /// Not zero if the tile lacks rows.
    is_cut: Regs,
    out_of_range: Regs,
    /// The registers of one sum.
    width: u32,
}

pub fn emit(code: &mut Code, kernel: &Kernel, work: &Work) {
    let plan = kernel.plan;
    code.comment("D = alpha * sums + beta * C");
    let [alpha, beta] = ["alpha", "beta"].map(|name| kernel.load(code, name));
    let windows = [0, 1].map(|at| {
        let (window, bits) = (Window::new(code), plan.options.results[at].bits());
        code.scope(|code| {
            let bytes = scalar!(code, "s_mul_i32", work.extent[0], bits / 8);
            let lines = scalar!(code, "s_mov_b32", work.extent[1]);
            if at == 0 {
                code.comment("C is not read if beta is zero: its window is then empty");
                let is_float = plan.options.results[at] != DataType::Int32;
                let top = beta.at(beta.count - 1);
                let bits = scalar!(code, "s_lshl_b32", top, u32::from(is_float));
                emit!(
                    code,
                    "s_or_b32",
                    bits,
                    bits,
                    if beta.count == 2 { beta.at(0) } else { bits }
                );
                emit!(code, "s_cselect_b32", lines, lines, 1);
                emit!(code, "s_cselect_b32", bytes, bytes, 0);
            }
            let ([element, line], batch) = (work.start, work.batch);
            let part = Part { batch, line, element, lines: lines.into(), bytes: bytes.into() };
            window.open(code, kernel, ["c", "d"][at], bits, &part);
        });
        window
    });
    let is_cut = scalar!(code, "s_sub_u32", plan.shape.tile[0], work.extent[0]);
    let out_of_range = vector!(code, "v_mov_b32", OUT_OF_RANGE);
    let (rows, width) = (work.extent[0], alpha.count);
    let epilogue = Epilogue { kernel, windows, alpha, beta, rows, is_cut, out_of_range, width };

    let output = &plan.output;
    let strip_dwords = plan.shape.repeats[0] * plan.result_dwords();
    let run_dwords = output.run_length * width;
    // Each run takes registers for its sums, for C, and for up to two addresses.
    let together =
        (code.vgprs.free().min(96).saturating_sub(12) / (2 * run_dwords + 2)).max(1) as usize;
    for strip in 0..plan.shape.repeats[1] {
        let sums = kernel.accumulators.slice(strip * strip_dwords, strip_dwords);
        if let Some(exchange) = &output.exchange {
            code.scope(|code| write_strip(code, kernel, exchange, sums));
        }
        for (batch, runs) in output.runs.chunks(together).enumerate() {
            code.scope(|code| {
                let (first, count) = (runs[0].first * width, runs.len() as u32 * run_dwords);
                let values = match &output.exchange {
                    Some(exchange) => {
                        read_runs(code, exchange, batch * together, runs.len(), (first, count))
                    }
                    None => kernel.in_vgprs(code, sums.slice(first, count)),
                };
                let moved = |run: &Run| Run {
                    column: &run.column + strip * plan.shape.span,
                    ..run.clone()
                };
                epilogue.finish(code, &runs.iter().map(moved).collect::<Vec<_>>(), values);
            });
        }
        if output.exchange.is_some() {
            code.barrier();
        }
    }
}

const EXCHANGE: LdsBuffer = LdsBuffer { matrix: "d", start: 0, id: 0 };

fn write_strip(code: &mut Code, kernel: &Kernel, exchange: &Exchange, sums: Regs) {
    for writes in exchange.writes.chunks(8) {
        code.scope(|code| {
            let writes: Vec<_> = writes.iter().flatten().collect();
            let addresses = LdsAddresses::new(code, writes.iter().map(|it| EXCHANGE.address(it)));
            for write in writes {
                code.scope(|code| {
                    let from = kernel.in_vgprs(code, sums.bytes(write.at, write.bytes));
                    addresses.write(code, &EXCHANGE, &write.placed_at(0), from);
                });
            }
        });
    }
    code.barrier();
}

/// Reads `count` runs from the `skipped`th on, which are `dwords` of the strip from `first` on.
fn read_runs(
    code: &mut Code,
    exchange: &Exchange,
    skipped: usize,
    count: usize,
    (first, dwords): (u32, u32),
) -> Regs {
    let values = code.vgprs(dwords);
    let reads = || exchange.reads[skipped..][..count].iter().flatten();
    code.scope(|code| {
        let addresses = LdsAddresses::new(code, reads().map(|read| EXCHANGE.address(read)));
        for read in reads() {
            addresses.read(code, &EXCHANGE, &read.placed_at(read.at - first * 4), values);
        }
    });
    values
}

impl Epilogue<'_> {
    /// Computes and stores some runs, whose sums lie one after another in `values`.
    fn finish(&self, code: &mut Code, runs: &[Run], values: Regs) {
        let [c_type, d_type] = self.kernel.plan.options.results;
        code.scope(|code| {
            let c = code.vgprs(values.count);
            code.scope(|code| self.load(code, runs, c, c_type));
            for at in (0..values.count).step_by(self.width as usize) {
                let (value, c) = (values.slice(at, self.width), c.slice(at, self.width));
                match d_type.accumulator() {
                    DataType::Int32 => {
                        emit!(code, "v_mul_lo_u32", value, self.alpha, value);
                        emit!(code, "v_mul_lo_u32", c, self.beta, c);
                        emit!(code, "v_add_u32", value, value, c)
                    }
                    DataType::F64 => {
                        emit!(code, "v_mul_f64", value, self.alpha, value);
                        emit!(code, "v_fma_f64", value, self.beta, c, value)
                    }
                    _ => {
                        emit!(code, "v_mul_f32", value, self.alpha, value);
                        emit!(code, "v_fma_f32", value, self.beta, c, value)
                    }
                };
            }
        });
        if d_type.bits() == 16 {
            code.scope(|code| narrow(code, d_type, values));
        }
        self.each_access(
            code,
            1,
            runs,
            |code, address, first, count| {
                let (at, bytes) = (first * d_type.bits() / 8, count * d_type.bits() / 8);
                let name = if at.is_multiple_of(4) {
                    store_name(bytes)
                } else {
                    "buffer_store_short_d16_hi"
                };
                let data = Some((Role::Data0, values.bytes(at, bytes)));
                self.windows[1].access(code, name, data, address, None, &[]);
            },
            |_, _| {},
        );
    }

    /// Loads C, as the type of the sums.
    fn load(&self, code: &mut Code, runs: &[Run], c: Regs, ty: DataType) {
        let length = self.kernel.plan.output.run_length;
        let load = |code: &mut Code, address, first: u32, count: u32| {
            let bytes = count * ty.bits() / 8;
            self.windows[0].load(code, c.bytes(first * self.width * 4, bytes), address, bytes);
        };
        // A run that was loaded whole is packed into its first registers.
        let widen = |code: &mut Code, is_by_element: bool| {
            for at in (0..c.count).rev().filter(|_| ty.bits() == 16) {
                let (first, within) =
                    if is_by_element { (at, 0) } else { (at - at % length, at % length) };
                let (to, from) = (c.at(at), c.at(first + within / 2));
                match (ty, within % 2) {
                    (DataType::Bf16, 0) => emit!(code, "v_lshlrev_b32", to, 16, from),
                    (DataType::Bf16, _) => emit!(code, "v_and_b32", to, 0xffff_0000, from),
                    (_, 0) => emit!(code, "v_cvt_f32_f16", to, from),
                    _ => {
                        emit!(code, "v_cvt_f32_f16", to, emit!(code, "v_lshrrev_b32", to, 16, from))
                    }
                };
            }
        };
        self.each_access(code, 0, runs, load, widen);
    }

    /// Calls `access` with the address, the first element and the length of each access to C or D,
    /// and then `after` with whether they were single elements.
    fn each_access(
        &self,
        code: &mut Code,
        matrix: usize,
        runs: &[Run],
        access: impl Fn(&mut Code, Address, u32, u32),
        after: impl Fn(&mut Code, bool),
    ) {
        let plan = self.kernel.plan;
        let (length, size) = (plan.output.run_length, plan.options.results[matrix].bits() / 8);
        let transfer = |run: &Run| Transfer {
            line: run.column.clone(),
            byte: &run.row * size,
            bytes: length * size,
            at: 0,
        };
        let transfers: Vec<_> = runs.iter().map(transfer).collect();
        let addresses = TileAddresses::new(code, self.windows[matrix].pitch, &transfers);
        code.either(self.is_cut, "cut", |code, is_cut| {
            let [left, checked] = [(); 2].map(|()| code.vgprs(1));
            let mut left_of = None;
            let step = if is_cut { 1 } else { length.min(16 / size) };
            for ((run, transfer), first) in
                runs.iter().zip(&transfers).zip((0..).step_by(length as usize))
            {
                let Address { register, offset } = addresses.find(transfer);
                if is_cut && left_of.is_none_or(|row| run.row.distance_from(row).is_none()) {
                    code.evaluate(&[(left, run.row.clone())]);
                    emit!(code, "v_sub_u32", left, self.rows, left);
                    left_of = Some(&run.row);
                }
                for within in (0..length).step_by(step as usize) {
                    let register = left_of.map_or(register, |row| {
                        let (vcc, ahead) = (code.vcc(), run.row.first().wrapping_sub(row.first()));
                        emit!(code, "v_cmp_lt_i32", vcc, ahead.wrapping_add(within), left);
                        emit!(code, "v_cndmask_b32", checked, self.out_of_range, register, vcc)
                    });
                    access(
                        code,
                        Address { register, offset: offset + within * size },
                        first + within,
                        step,
                    );
                }
            }
            after(code, is_cut || length == 1);
        });
    }
}

/// Rounds floats to 16 bits, to nearest even, and packs them into the first half of their registers.
fn narrow(code: &mut Code, ty: DataType, values: Regs) {
    const HIGH_HALVES: u32 = 0x0706_0302;
    const QUIET_NAN: u32 = 0x7fff_0000;
    let is_half = ty == DataType::F16;
    let packing = if is_half { "v_cvt_pk_f16_f32" } else { "v_cvt_pk_bf16_f32" };
    let pairs = (0..values.count)
        .step_by(2)
        .map(|at| (values.at(at / 2), values.at(at), values.at((at + 1).min(values.count - 1))));
    if has_instruction(code.target, packing) {
        pairs.for_each(|(to, low, high)| _ = emit!(code, packing, to, low, high));
        return;
    }
    let selector =
        scalar!(code, "s_mov_b32", if is_half { HIGH_HALVES - 0x0202_0202 } else { HIGH_HALVES });
    if is_half {
        (0..values.count)
            .for_each(|at| _ = emit!(code, "v_cvt_f16_f32", values.at(at), values.at(at)));
    } else {
        let (bias, nan) =
            (scalar!(code, "s_mov_b32", 0x7fff), vector!(code, "v_mov_b32", QUIET_NAN));
        let (rounded, vcc) = (code.vgprs(1), code.vcc());
        for value in (0..values.count).map(|at| values.at(at)) {
            emit!(code, "v_cmp_o_f32", vcc, value, value);
            emit!(code, "v_bfe_u32", rounded, value, 16, 1);
            emit!(code, "v_add3_u32", rounded, value, rounded, bias);
            emit!(code, "v_cndmask_b32", value, nan, rounded, vcc);
        }
    }
    pairs.for_each(|(to, low, high)| _ = emit!(code, "v_perm_b32", to, high, low, selector));
}
