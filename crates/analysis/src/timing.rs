//! What instructions cost in LLVM 22's scheduling models (`SISchedule.td`). gfx1250's WMMAs have
//! the figures that LLVM has since given for its B0 stepping.

use std::sync::OnceLock;

use wavesmith_isa::{Field, Instruction, Operation};

use crate::Class;
use crate::class::fits;
use crate::platform::Family;

/// The cost of an instruction, in the model's cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    /// From its issue until its results can be used.
    pub latency: u16,
    /// How long it keeps others of its kind from issuing: matrix instructions, or LDS
    /// instructions. The model has no figure for the latter; callers that know bank conflicts may.
    pub occupancy: u16,
}

/// Latencies on gfx908 and earlier, later CDNA, gfx10, gfx11 and gfx12, and gfx1250.
type Latencies = [u16; 5];

/// The first row whose patterns fit an operation holds its latencies.
const LATENCIES: &[(&str, Latencies)] = &[
    ("v_rcp_f64 v_rsq_f64 v_sqrt_f64", [16, 4, 24, 40, 38]),
    ("v_s_*", [4, 4, 7, 7, 8]),
    ("v_rcp_* v_rsq_* v_sqrt_* v_exp_* v_log_* v_sin_* v_cos_* v_tanh_*", [4, 4, 10, 10, 7]),
    ("v_div_fmas_f64 v_div_scale_f64 v_mul_u64 v_trig_preop_f64", [16, 1, 22, 38, 32]),
    ("v_div_fmas_f32 v_div_scale_f32", [16, 1, 5, 5, 5]),
    ("v_cvt_*f64*", [4, 1, 22, 38, 32]),
    ("v_*shlrev_b64 v_*shrrev_*64 v_mov_b64 v_swap* v_cmp*_i64 v_cmp*_u64", [2, 1, 6, 6, 7]),
    ("v_*_f64 v_max_*64 v_min_*64", [8, 1, 22, 38, 32]),
    ("v_mad_*64_* v_mad_u32 v_mul_hi_i32 v_mul_hi_u32 v_mul_lo_i32 v_mul_lo_u32", [4, 1, 8, 8, 11]),
    ("v_mqsad_u32_u8 v_qsad_pk_u16_u8", [4, 4, 8, 8, 6]),
    ("v_cvt_f32_ubyte* v_cvt_scale*", [1, 1, 5, 5, 5]),
    ("v_cvt_f32_* v_cvt_f16_f32 v_cvt_*32_f32 v_cvt_*fp8* v_cvt_*bf8*", [4, 4, 5, 5, 5]),
    ("v_accvgpr_write_b32", [2, 1, 5, 5, 5]),
    ("v_*", [1, 1, 5, 5, 5]),
    ("ds_* s_load_* s_buffer_* s_store_* s_atomic_* s_mem*time s_sendmsg*", [5, 5, 20, 20, 20]),
    ("s_*_f32 s_*_f16 s_cvt_*", [1, 1, 2, 4, 4]),
    ("s_*", [1, 1, 2, 2, 2]),
    ("exp lds_*", [4, 4, 16, 16, 16]),
    ("*", [80, 80, 320, 320, 320]),
];

/// The last family that each column holds for.
const COLUMNS: [Family; 5] =
    [Family::CDNA1, Family::CDNA4, Family::RDNA2, Family::RDNA4, Family::GFX1250];

impl Timing {
    pub(crate) fn of(instruction: &Instruction, class: Class) -> Self {
        static KNOWN: [OnceLock<Latencies>; Operation::COUNT] = [const { OnceLock::new() }; _];
        let (operation, family) = (instruction.operation(), Family::of(instruction.target()));
        if class.contains(Class::MFMA) || class.contains(Class::WMMA) && family == Family::GFX1250 {
            let latency = matrix_latency(instruction, class, family);
            let runs_alone = class.contains(Class::WMMA) && !class.contains(Class::XDL);
            return Self { latency, occupancy: if runs_alone { 1 } else { latency } };
        }
        let latencies = KNOWN[operation.index()].get_or_init(|| {
            LATENCIES.iter().find(|row| fits(row.0, operation.name())).map_or([1; 5], |row| row.1)
        });
        Self {
            latency: latencies[COLUMNS.partition_point(|last| last.bits() < family.bits())],
            occupancy: 1,
        }
    }
}

pub(crate) const WMMA_FORMATS: [Field; 2] = [Field::MatrixAFormat, Field::MatrixBFormat];

/// Whether a multiplication of mixed formats has a factor of eight bits: format 0 or 1.
pub(crate) fn has_bytes(instruction: &Instruction, formats: [Field; 2]) -> bool {
    instruction.operation().name().ends_with("f8f6f4")
        && formats.iter().any(|&it| instruction.field(it).unwrap_or(0) <= 1)
}

fn matrix_latency(instruction: &Instruction, class: Class, family: Family) -> u16 {
    let name = instruction.operation().name();
    let shape = name.split('_').find(|word| word.contains('x')).unwrap_or_default();
    let mut sizes =
        shape.split(|c: char| !c.is_ascii_digit()).map(|size| size.parse().unwrap_or(0));
    let (rows, depth): (u16, u16) = (sizes.next().unwrap_or(0), sizes.nth(1).unwrap_or(0));
    if class.contains(Class::WMMA) {
        const FP4: Option<i32> = Some(4);
        let is_fp4 = WMMA_FORMATS.iter().all(|&it| instruction.field(it) == FP4);
        return match class.contains(Class::XDL) && !name.contains("_iu") {
            false => 16,
            true if is_fp4
                || depth == 64 && name.ends_with('8') && !class.contains(Class::SPARSE) =>
            {
                4
            }
            true => 8,
        };
    }
    match rows {
        4 if class.contains(Class::DGEMM) => 4,
        4 => 2,
        _ if class.contains(Class::DGEMM) && family == Family::CDNA4 => 16,
        _ if family.intersects(Family::CDNA1 | Family::CDNA2)
            || depth <= 4 && !name.ends_with("xf32")
            || has_bytes(instruction, [Field::Cbsz, Field::Blgp]) =>
        {
            rows / 2
        }
        _ => rows / 4,
    }
}
