//! Where stepping A0 of gfx1250 would corrupt data or hang, which here is a fault instead.

use wavesmith_isa::{Field, Instruction, Register, RegisterFile, Role, Value};

use super::Lifter;
use crate::ir::Expr;
use crate::{Cause, Mode};

/// Raises the fault of one instruction, or of one half of a pair.
pub fn check(l: &Lifter<'_>) {
    const CLUSTER_BARRIER: Value = Value::Integer(-3);
    let name = l.instruction.mnemonic();
    let fail = |what| l.fail(Cause::Erratum(what));
    let fault_if = |condition: Expr<'_>, what| l.builder.fault_if(condition, Cause::Erratum(what));
    let is_k128 = name.contains("_16x16x128_") && name.ends_with('8');
    if name.starts_with("v_wmma_")
        && (is_k128 || name.contains("_32x16x") || name.contains("_scale16_f32"))
    {
        fail("lacks this matrix instruction");
    } else if name.starts_with("cluster_load_") {
        fault_if(l.m0().has(0xffff), "cannot multicast, but M0 names workgroups");
    } else if name == "tensor_load_to_lds" {
        if let Some(group) = l.instruction.operands().nth(1) {
            let mask = l.read_operand(&group, 0);
            fault_if(mask.has(0xffff), "hangs when a tensor descriptor names workgroups");
        }
    } else if name.starts_with("ds_") && name.contains("_2addr_") {
        let low_bits = if name.ends_with("b64") { 7 } else { 3 };
        let misaligned = l.read(Role::Vaddr, 0).has(low_bits) & l.exec();
        fault_if(misaligned.any(), "corrupts LDS when two addresses are not aligned");
    } else if name.starts_with("ds_") && name.contains("_addtid_") {
        fault_if(l.m0().has(0xf_0000), "uses only 16 bits of the LDS address in M0");
    } else if name == "s_barrier_signal_isfirst" {
        if l.operand(Role::Src0).is_some_and(|barrier| barrier.value == CLUSTER_BARRIER) {
            fail("cannot tell who signals the cluster's barrier first");
        }
    } else if matches!(name, "v_cvt_pk_fp8_f32" | "v_cvt_sr_fp8_f32" | "v_cvt_f32_fp8")
        && l.flag(Field::Clamp)
    {
        fail("lacks the E5M3 format");
    }
}

/// An integer matrix instruction that is still at work. It lives in bits 32 to 61 of the mode, so
/// it is followed at translation time.
#[derive(Clone, Copy)]
struct Busy {
    /// The first registers of D, A and B.
    operands: [u16; 3],
    /// How many more vector instructions must leave them alone, less one.
    slots: u64,
}

impl Busy {
    const SLOTS: u64 = 8;
    const OPERAND_DWORDS: u8 = 8;

    fn of(mode: Mode) -> Option<Self> {
        let bits = mode.0 >> 32;
        let operands = [3, 12, 21].map(|at| (bits >> at & 0x1ff) as u16 * 2);
        (bits != 0 && bits >> 30 == 0).then_some(Self { operands, slots: bits & 7 })
    }

    fn kept_in(self, mode: Mode) -> Mode {
        let [d, a, b] = self.operands.map(|first| u64::from(first / 2));
        Mode(mode.unpinned().0 | (self.slots | d << 3 | a << 12 | b << 21) << 32)
    }

    /// Whether `register` is part of the first `count` operands.
    fn holds(self, count: usize, register: &Register) -> bool {
        register.file == RegisterFile::Vgpr
            && self.operands[..count].iter().any(|&first| {
                register.index < first + u16::from(Self::OPERAND_DWORDS)
                    && first < register.index + u16::from(register.dwords)
            })
    }
}

/// Counts the vector instructions after an integer matrix instruction, of which A0 needs more.
pub fn follow_matrices(instruction: &Instruction, mode: &mut Mode) -> Result<(), Cause> {
    let name = instruction.mnemonic();
    if name.contains("wmma") && name.contains("_iu") {
        let first = |role| instruction.operand(role).and_then(|it| it.register());
        let operands = [Role::Vdst, Role::Src0, Role::Src1].map(first);
        let operands = operands.map(|register| register.map_or(0, |it| it.index));
        *mode = Busy { operands, slots: Busy::SLOTS - 1 }.kept_in(*mode);
    } else if let Some(busy) = Busy::of(*mode).filter(|_| name.starts_with("v_")) {
        let (effects, is_matrix) = (instruction.effects(), name.contains("wmma"));
        let conflicts = effects.reads.iter().any(|register| busy.holds(1, register))
            || effects.writes.iter().any(|register| busy.holds(3, register));
        if conflicts && !is_matrix {
            return Err(Cause::Erratum(
                "needs 8 vector instructions between an integer matrix product and this one",
            ));
        }
        *mode = match busy.slots.checked_sub(1).filter(|_| !is_matrix) {
            Some(slots) => Busy { slots, ..busy }.kept_in(*mode),
            None => mode.unpinned(),
        };
    }
    Ok(())
}
