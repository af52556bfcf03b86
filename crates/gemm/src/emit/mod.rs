//! Turning a plan into typed instructions. Waits and hazards are left to the optimiser.

mod addresses;
mod arithmetic;
pub mod builder;
mod epilogue;
mod feed;
pub mod main_loop;
mod multiply;
mod staging;
pub mod stream_k;
pub mod tail;
mod tiles;
mod window;

use wavesmith_isa::{Feature, Field, RegisterFile, Role};

use self::addresses::LdsBuffer;
use self::builder::{Code, Line, Regs, emit, scalar, vector};
use self::tiles::{Grid, Work};
use crate::plan::Plan;
use crate::{Argument, Limit, Scale, StreamK};

/// The E8M0 code of 1.
const UNIT_SCALE: u32 = 127;
/// The registers that an operand can name, in one file or bank.
const FILE_SIZE: u32 = 256;

/// A kernel's instructions, and the registers that they use.
pub struct Emitted {
    pub lines: Vec<Line>,
    pub labels: Vec<&'static str>,
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
}

/// What all parts of a kernel refer to.
pub struct Kernel<'a> {
    plan: &'a Plan,
    arguments: &'a [Argument],
    /// The address of the arguments.
    kernarg: Regs,
    /// M, N, K and the number of batches.
    sizes: Regs,
    accumulators: Regs,
    /// The sets of registers for fragments from LDS. With two, reads run a whole group ahead.
    sets: u32,
    /// The scales of A and B, where the instruction has them and one value serves all blocks.
    single_scales: [Option<Regs>; 2],
    /// See [`tail::is_ragged`].
    is_ragged: Option<Regs>,
}

/// Emits a kernel whose fragments have so many `sets` of registers.
pub fn emit(plan: &Plan, arguments: &[Argument], sets: u32) -> Result<Emitted, Limit> {
    let (target, dwords) = (plan.options.target, plan.accumulator_dwords());
    let budget = plan.shape.register_budget();
    // The accumulators have a file of their own on CDNA, and on gfx1250 banks if they are many.
    let apart = match target.has(Feature::Accumulators) {
        true => Some((RegisterFile::Agpr, 0)),
        false if target.has(Feature::VgprBanks) && dwords > 64 && budget > FILE_SIZE => {
            Some((RegisterFile::Vgpr, FILE_SIZE))
        }
        false => None,
    };
    let (vgpr_limit, accumulator_limit) = match apart {
        Some((RegisterFile::Agpr, _)) if target.has(Feature::UnifiedAccumulators) => {
            (budget.saturating_sub(dwords) / 4 * 4, FILE_SIZE.min(budget))
        }
        Some((_, first)) => (budget, budget.min(target.addressable_vgprs()) - first),
        None => (budget, u32::MAX),
    };
    let fits = |kind, needed, available| match needed > available {
        true => Err(Limit::Registers { kind, needed, available }),
        false => Ok(needed),
    };
    fits("accumulator", dwords, accumulator_limit)?;

    let mut code = Code::new(target, vgpr_limit.min(FILE_SIZE));
    code.vgprs(1);
    let accumulators = match apart {
        Some((file, first)) => Regs { file, first, count: dwords },
        None => code.vgprs(dwords),
    };
    emit_body(&mut code, plan, arguments, accumulators, sets);
    let vgprs = fits("vector", code.vgprs.peak, code.vgprs.limit)?;
    let sgprs = fits("scalar", code.sgprs.peak, code.sgprs.limit)?;
    let (vgprs, agprs) = match accumulators.file {
        RegisterFile::Agpr => (vgprs, dwords),
        _ => (vgprs.max(accumulators.first + dwords), 0),
    };
    Ok(Emitted { lines: code.lines, labels: code.labels, sgprs, vgprs, agprs })
}

fn emit_body(code: &mut Code, plan: &Plan, arguments: &[Argument], accumulators: Regs, sets: u32) {
    let (kernarg, workgroup) = (code.sgprs(2), code.sgprs(1));
    if code.target.has(Feature::ArchitectedSgprs) {
        emit!(code, "s_mov_b32", workgroup, Regs { file: RegisterFile::Ttmp, first: 9, count: 1 });
    }
    let sizes = code.sgprs(4);
    let (single_scales, is_ragged) = ([None; 2], None);
    let mut kernel =
        Kernel { plan, arguments, kernarg, sizes, accumulators, sets, single_scales, is_ragged };
    kernel.load_at(code, sizes, 0);
    kernel.is_ragged = tail::is_ragged(code, &kernel);
    kernel.single_scales = [0, 1].map(|side| kernel.single_scale(code, side));

    code.comment("Find the tile");
    let grid = Grid::new(code, &kernel);
    if plan.options.stream_k == StreamK::None {
        let done = code.label("done");
        code.jump_if("ge_u32", workgroup, grid.total, done);
        let k = [scalar!(code, "s_mov_b32", 0), sizes.at(2)];
        let work = Work::new(code, &kernel, &grid, workgroup, k);
        kernel.sum(code, &work);
        epilogue::emit(code, &kernel, &work);
        code.place(done);
    } else {
        stream_k::emit(code, &kernel, &grid, workgroup);
    }
    code.build("s_endpgm", &[], &[]);
}

impl Kernel<'_> {
    fn load_at(&self, code: &mut Code, to: Regs, offset: u32) {
        let name = ["s_load_dword", "s_load_dwordx2", "s_load_dwordx4"][to.count.ilog2() as usize];
        let operands = [(Role::Sdst, to.into()), (Role::Sbase, self.kernarg.into())];
        code.build(name, &operands, &[(Field::Offset, offset)]);
    }

    /// An argument, in new SGPRs.
    fn load(&self, code: &mut Code, name: &str) -> Regs {
        let argument = self.arguments.iter().find(|it| it.name == name).expect("it is listed");
        let to = code.sgprs(argument.ty.bytes() / 4);
        self.load_at(code, to, argument.offset);
        to
    }

    /// The scale in each byte of a VGPR.
    fn single_scale(&self, code: &mut Code, side: usize) -> Option<Regs> {
        const EACH_BYTE: u32 = 0x0101_0101;
        self.plan.instruction.matrix.scale_block?;
        match self.plan.options.scales[side] {
            Scale::Block => None,
            Scale::None => Some(vector!(code, "v_mov_b32", UNIT_SCALE * EACH_BYTE)),
            Scale::Single => {
                let register = code.vgprs(1);
                Some(code.scope(|code| {
                    let scale = self.load(code, ["scale_a", "scale_b"][side]);
                    emit!(code, "s_and_b32", scale, scale, 0xff);
                    emit!(
                        code,
                        "v_mov_b32",
                        register,
                        emit!(code, "s_mul_i32", scale, scale, EACH_BYTE)
                    )
                }))
            }
        }
    }

    /// The LDS buffer of an operand's `tile`th tile.
    fn buffer(&self, operand: usize, tile: u32) -> LdsBuffer {
        let (matrix, id) = (self.plan.operands[operand].name, tile % self.plan.buffers());
        LdsBuffer { matrix, start: self.plan.lds_start(operand, tile), id: 2 * operand as u32 + id }
    }

    /// A barrier, if A or B goes through LDS.
    fn barrier(&self, code: &mut Code) {
        if self.plan.shared().next().is_some() {
            code.barrier();
        }
    }

    /// Some accumulators, or a copy where ordinary instructions cannot name them.
    fn in_vgprs(&self, code: &mut Code, sums: Regs) -> Regs {
        if sums.file == RegisterFile::Vgpr && sums.first < FILE_SIZE {
            return sums;
        }
        let copy = code.vgprs(sums.count);
        code.copy(copy, sums);
        copy
    }

    /// Leaves the sums over the work's part of K in the accumulators.
    fn sum(&self, code: &mut Code, work: &Work) {
        let depth = self.plan.shape.tile[2];
        code.copy(self.accumulators, 0);
        let skip = code.label("whole_tiles_done");
        code.scope(|code| {
            code.comment("Count the whole tiles along K");
            let (count, after) = (code.sgprs(1), code.sgprs(1));
            code.scope(|code| {
                let end = scalar!(code, "s_mov_b32", work.k_end);
                let has_loose_lines = self.plan.operands.iter().any(|it| !it.tile.is_k_contiguous);
                if let Some(is_ragged) = self.is_ragged.filter(|_| has_loose_lines) {
                    code.compare("lg_u32", is_ragged, 0);
                    let safe = scalar!(code, "s_cselect_b32", tail::RAGGED_RESERVE, 0);
                    emit!(code, "s_sub_i32", safe, self.sizes.at(2), safe);
                    emit!(code, "s_max_i32", end, emit!(code, "s_min_i32", end, end, safe), work.k);
                }
                emit!(code, "s_sub_u32", after, end, work.k);
                let (tiles, rest) = code.divide(after, depth);
                emit!(code, "s_mov_b32", count, tiles);
                emit!(code, "s_sub_u32", after, end, rest);
            });
            code.jump_if("eq_u32", count, 0, skip);
            main_loop::emit(code, self, work, count);
            emit!(code, "s_mov_b32", work.k, after);
        });
        code.place(skip);
        code.scope(|code| tail::emit(code, self, work));
    }
}
