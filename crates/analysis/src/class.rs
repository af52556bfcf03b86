//! The kinds of instruction that rules speak of.

use std::sync::OnceLock;

use wavesmith_isa::{Encoding, Field, Generation, Instruction, Operation, Role, Traits};

use crate::Control;

macro_rules! classes {
    ($($(#[doc = $doc:literal])* $name:ident,)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Bit { $($name,)* }

        bitflags::bitflags! {
            /// The kinds that an instruction belongs to.
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
            pub struct Class: u64 {
                $($(#[doc = $doc])* const $name = 1 << Bit::$name as u64;)*
            }
        }
    };
}

classes! {
    /// Scalar arithmetic and program control.
    SALU,
    /// Vector arithmetic, matrix instructions included.
    VALU,
    /// Scalar memory.
    SMEM,
    /// A DS instruction.
    LDS,
    /// Any buffer, flat, global, scratch, image or tensor instruction.
    VMEM,
    /// A buffer instruction.
    BUFFER,
    /// An instruction in the encoding of images.
    IMAGE,
    /// An access through a generic address, which may lead to LDS.
    FLAT,
    /// An image instruction that goes through the sampler.
    SAMPLE,
    /// A ray intersection.
    BVH,
    /// An export, or a parameter load, which shares its counter.
    EXPORT,
    /// It reads memory.
    LOAD,
    /// It writes memory.
    STORE,
    /// An atomic, which is also a load and a store.
    ATOMIC,
    /// It copies between memory and LDS: a load writes LDS and a store reads it.
    TRANSFER,
    /// A transfer counted by `tensorcnt`.
    TENSOR,
    /// It is counted by `asynccnt`.
    ASYNC,
    /// It goes to the global data share.
    GDS,
    /// Its cache policy lets it communicate with other waves.
    COHERENT,
    /// It invalidates a cache.
    INVALIDATE,
    /// It writes a cache back.
    WRITE_BACK,
    /// A prefetch, which nothing waits for.
    PREFETCH,
    /// A store that reads its data over more than one cycle.
    WIDE_STORE,
    /// It loads only the low half of a register.
    LOW_HALF,
    /// It loads or stores only the high half of a register.
    HIGH_HALF,
    /// A transcendental.
    TRANS,
    /// Double-precision arithmetic.
    DOUBLE,
    /// A dot product.
    DOT,
    /// A CDNA matrix multiplication.
    MFMA,
    /// An RDNA or gfx1250 matrix multiplication.
    WMMA,
    /// A matrix multiplication that runs beside the vector ALU.
    XDL,
    /// A double-precision MFMA.
    DGEMM,
    /// A sparse matrix multiplication.
    SPARSE,
    /// It has a DPP lane pattern.
    DPP,
    /// It writes its result to a part of the destination other than the lowest.
    SHIFTED_RESULT,
    /// `v_permlane*`
    PERMLANE,
    /// It reads or writes one lane.
    ONE_LANE,
    /// `v_cmpx_*`
    CMPX,
    /// `v_div_fmas_*`
    DIV_FMAS,
    /// `v_accvgpr_read_b32`
    ACC_READ,
    /// `v_accvgpr_write_b32`
    ACC_WRITE,
    /// `v_perm_pk16_*`
    LOOKUP,
    /// It reads M0 too early for a result to be forwarded.
    EARLY_M0,
    /// It reads the base of globally addressable scratch.
    SCRATCH_BASE,
    /// `v_nop`
    V_NOP,
    /// `s_nop`
    S_NOP,
    /// It waits for memory counters.
    WAIT,
    /// `s_wait_alu`, or `s_waitcnt_depctr`.
    WAIT_ALU,
    /// `s_delay_alu`
    DELAY,
    /// `s_clause`
    CLAUSE,
    /// `s_set_vgpr_msb`
    SET_BANKS,
    /// `s_setreg_*`
    SETREG,
    /// `s_getreg_b32`
    GETREG,
    /// Any barrier instruction.
    BARRIER,
    /// It tells the other waves that this one has reached a barrier.
    SIGNAL,
    /// It sends a message.
    MESSAGE,
    /// A jump or a branch.
    BRANCH,
    /// A call.
    CALL,
    /// The end of the program.
    END,
    /// It has an effect, or an input, that its registers do not show.
    PINNED,
    /// M0 selects among its registers, or it changes which registers later instructions touch.
    INDEXED,
    /// Text that is not understood, and so may do anything.
    OPAQUE,
}

/// Unites classes in a constant.
macro_rules! any_of {
    ($($name:ident)|+) => { $crate::Class::empty()$(.union($crate::Class::$name))+ };
}
pub(crate) use any_of;

impl Class {
    /// Anything that goes to a memory unit.
    pub const MEMORY: Self = any_of!(SMEM | LDS | VMEM);
    /// Any matrix multiplication.
    pub const MATRIX: Self = any_of!(MFMA | WMMA);
}

/// Patterns of operation names, and the classes that they add.
const NAMED: &[(&str, Class)] = &[
    ("*_load* ds_read* image_sample* image_gather* image_get_* image_bvh*", Class::LOAD),
    ("*_store* ds_write*", Class::STORE),
    ("*_atomic_* ds_add* ds_*sub* ds_inc* ds_dec* ds_min* ds_max* ds_and* ds_or_* ds_xor*", ATOMIC),
    (
        "ds_mskor* ds_cmpst* ds_*xchg* ds_wrap* ds_pk_* ds_append ds_consume ds_bvh* ds_*_src2*",
        ATOMIC,
    ),
    ("*_load_lds_* *_store_lds_* *_to_lds* *_from_lds*", Class::TRANSFER),
    ("*_d16", Class::LOW_HALF),
    ("*_d16_hi", Class::HIGH_HALF),
    ("tensor_*", Class::TENSOR),
    ("*_async_*", Class::ASYNC),
    ("ds_gws_* ds_ordered_count", any_of!(GDS | PINNED)),
    ("image_sample* image_gather* image_get_lod image_msaa_load", Class::SAMPLE),
    ("image_bvh*", Class::BVH),
    ("buffer_*inv* global_inv s_dcache_inv* s_gl1_inv", any_of!(INVALIDATE | PINNED)),
    ("buffer_wbl2 global_wb* s_dcache_wb* s_dcache_discard*", any_of!(WRITE_BACK | PINNED)),
    ("*_prefetch_* s_atc_probe*", Class::PREFETCH),
    ("v_rcp_* v_rsq_* v_sqrt_* v_exp_* v_log_* v_sin_* v_cos_* v_tanh_* v_s_*", Class::TRANS),
    ("v_*_f64 v_cvt_f64_*", Class::DOUBLE),
    ("v_*mfma*x*", Class::MFMA),
    ("v_*wmma*x*", Class::WMMA),
    ("v_mfma_f64_*", Class::DGEMM),
    ("v_smfmac_* v_swmmac_*", Class::SPARSE),
    ("v_permlane*", Class::PERMLANE),
    ("v_readlane_b32 v_readfirstlane_b32 v_writelane_b32", Class::ONE_LANE),
    ("v_cmpx_*", Class::CMPX),
    ("v_div_fmas_*", Class::DIV_FMAS),
    ("v_accvgpr_read_b32", Class::ACC_READ),
    ("v_accvgpr_write_b32", Class::ACC_WRITE),
    ("v_perm_pk16_*", Class::LOOKUP),
    ("v_cvt_scalef32_sr_pk_fp4_*", Class::SHIFTED_RESULT),
    ("s_movrel* ds_*_addtid_b32 s_sendmsg s_sendmsghalt s_ttracedata v_interp_*", Class::EARLY_M0),
    ("v_nop", Class::V_NOP),
    ("s_nop", Class::S_NOP),
    ("s_wait*cnt s_wait_idle", Class::WAIT),
    ("s_waitcnt_depctr", Class::WAIT_ALU),
    ("s_delay_alu", Class::DELAY),
    ("s_clause", Class::CLAUSE),
    ("s_set_vgpr_msb", Class::SET_BANKS),
    ("s_setreg_*", any_of!(SETREG | PINNED)),
    ("s_getreg_b32", any_of!(GETREG | PINNED)),
    ("s_*barrier*", any_of!(BARRIER | PINNED)),
    ("s_barrier s_barrier_signal*", Class::SIGNAL),
    ("s_sendmsg*", any_of!(MESSAGE | PINNED)),
    ("s_getpc_b64 s_*_pc_rel s_mem*time s_set_gpr_idx_* s_alloc_vgpr", Class::PINNED),
    ("s_sleep_var v_pipeflush v_clrexcp v_illegal ds_nop tensor_save tensor_stop", Class::PINNED),
    ("*_load_block *_store_block *_monitor_* ds_atomic_*barrier*", Class::PINNED),
    ("*_movrel* v_swaprel_b32 s_setvskip", any_of!(INDEXED | PINNED)),
];

const ATOMIC: Class = any_of!(ATOMIC | LOAD | STORE);

/// Whether `name` fits one of some patterns, in which `*` stands for any text.
pub(crate) fn fits(patterns: &str, name: &str) -> bool {
    patterns.split(' ').any(|pattern| {
        let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let inner = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
        let after = |name, part| str::split_once(name, part).map(|halves| halves.1);
        inner.and_then(|inner| middle.split('*').try_fold(inner, after)).is_some()
    })
}

impl Class {
    fn of_operation(instruction: &Instruction) -> Self {
        static KNOWN: [OnceLock<Class>; Operation::COUNT] = [const { OnceLock::new() }; _];
        let operation = instruction.operation();
        *KNOWN[operation.index()].get_or_init(|| {
            let rows = NAMED.iter().filter(|row| fits(row.0, operation.name()));
            let control = match Control::of(instruction) {
                Control::Next => Self::empty(),
                Control::Jump | Control::Branch => Self::BRANCH,
                Control::Call => Self::CALL,
                Control::End => Self::END,
            };
            rows.fold(control, |class, row| class | row.1)
        })
    }

    /// The classes of an instruction.
    pub fn of(instruction: &Instruction) -> Self {
        use Encoding::*;
        let mut class = Self::of_operation(instruction);
        class |= match instruction.encoding() {
            // Program control that no rule knows may do anything.
            Sopp if class.is_empty() => Self::SALU | Self::PINNED,
            Sop1 | Sop2 | Sopc | Sopk | Sopp => Self::SALU,
            Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Vopd => Self::VALU,
            Interp => Self::VALU | Self::PINNED,
            Smem => Self::SMEM,
            Ds => Self::LDS,
            Mubuf | Mtbuf => Self::VMEM | Self::BUFFER,
            Flat => Self::VMEM | Self::FLAT,
            Image => Self::VMEM | Self::IMAGE,
            Global | Scratch => Self::VMEM,
            Export | LdsDirect => Self::EXPORT | Self::PINNED,
        };
        if class.contains(Self::VALU) {
            class.refine_vector(instruction);
        } else if class.intersects(Self::MEMORY) {
            class.refine_memory(instruction);
        } else {
            class -= Self::LOAD | Self::STORE;
        }
        class
    }

    fn refine_vector(&mut self, instruction: &Instruction) {
        let name = instruction.operation().name();
        self.set(Self::DOT, instruction.template().is(Traits::DOT));
        if self.intersects(Self::MATRIX) {
            let is_single = name.ends_with("f32") && !name.ends_with("xf32");
            let is_first_cdna = instruction.target().version() < (9, 4, 0);
            self.set(Self::XDL, !self.contains(Self::DGEMM) && (is_first_cdna || !is_single));
        }
        for slot in instruction.template().slots() {
            let wavesmith_isa::Kind::Field(field) = slot.kind else { continue };
            match field {
                Field::DppCtrl | Field::Dpp8 => *self |= Self::DPP,
                Field::DstSel if instruction.field_in(slot) != Field::WHOLE_DWORD => {
                    *self |= Self::SHIFTED_RESULT
                }
                Field::OpSel if instruction.encoding() == Encoding::Vop3 => {
                    // Conversions to small floats select the byte with two bits.
                    let selects_byte = fits("v_cvt*_sr_*8_* v_cvt_scalef32_pk_fp4_*", name);
                    if instruction.field_in(slot) & if selects_byte { 12 } else { 8 } != 0 {
                        *self |= Self::SHIFTED_RESULT;
                    }
                }
                _ => {}
            }
        }
    }

    fn refine_memory(&mut self, instruction: &Instruction) {
        if instruction.flag(Field::Lds) {
            *self |= Self::TRANSFER;
        }
        if instruction.flag(Field::Gds) {
            *self |= Self::GDS | Self::PINNED;
        }
        if self.intersects(Self::TRANSFER | Self::GDS) {
            *self |= Self::EARLY_M0;
        }
        let policy: &[Field] = match instruction.target().generation() {
            Generation::Gfx12 | Generation::Gfx1250 => &[Field::Scope],
            _ => &[Field::Glc, Field::Scc],
        };
        self.set(Self::COHERENT, policy.iter().any(|&field| instruction.flag(field)));
        let is_wide = self.contains(Self::VMEM | Self::STORE)
            && instruction.encoding() != Encoding::Image
            && instruction.operand(Role::Data0).is_some_and(|data| data.dwords > 2)
            && instruction.operand(Role::Soffset).is_none_or(|offset| offset.register().is_none());
        self.set(Self::WIDE_STORE, is_wide);
    }
}
