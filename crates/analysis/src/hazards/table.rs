//! The hazards of every target.
//!
//! They follow LLVM 22's `GCNHazardRecognizer` and the tables of required wait states in the ISA
//! manuals. A rule is disputed if only StinkyTofu has it, if LLVM and a manual's table of wait
//! states differ, or if later LLVM has dropped it. The errata of RDNA, which no manual lists, are taken from LLVM.

use wavesmith_isa::{Encoding, Field, Register, RegisterFile, Role, Special, WaveSize};

use super::matrix;
use super::rule::Gap::{Fixed, Matrix};
use super::rule::*;
use crate::class::any_of;
use crate::platform::Family;
use crate::waits::{Counter, Wait};
use crate::{Class, Span, Step};

const GFX9: Family = Family::VEGA.through(Family::CDNA4);
const CDNA2_ON: Family = Family::CDNA2.through(Family::CDNA4);
const CDNA3_ON: Family = Family::CDNA3.through(Family::CDNA4);
const GFX11: Family = Family::RDNA3.through(Family::RDNA35);

const ANYTHING: Class = Class::all();
const VECTOR_MEMORY: Class = any_of!(VMEM | LDS);
const VECTOR_UNITS: Class = any_of!(VALU | VMEM | LDS | EXPORT);
const VALUS: Measure = Measure::Instructions(Class::VALU);
const VM_VSRC: Remedy = Remedy::Wait(Wait::drain(&[Counter::VmVsrc]));
const VA_VDST: Remedy = Remedy::Wait(Wait::drain(&[Counter::VaVdst]));

const MODE: u16 = 1;

fn hardware_register(step: &Step) -> u16 {
    step.immediate() & 63
}

fn drains(step: &Step, counters: &[Counter]) -> bool {
    step.wait.implies(Wait::drain(counters))
}

/// A rule that holds between a vector ALU instruction and a later one, unless it says otherwise.
macro_rules! rules {
    ($($name:literal, $description:literal { $($field:ident: $value:expr),* $(,)? })*) => {
        &[$(Rule { name: $name, description: $description, $($field: $value,)* ..Rule::USUAL },)*]
    };
}

#[rustfmt::skip]
pub(super) static RULES: &[Rule] = rules! {
    // Vega and CDNA.
    "valu-sgpr-vmem", "a memory instruction reads an SGPR that a VALU has just written" {
        on: GFX9, second: any(Class::VMEM), links: &[(scalar_result, source)], gap: Fixed(5),
    }
    "valu-exec-vmem", "a memory instruction runs under an EXEC that a VALU has just written" {
        on: GFX9, second: any(Class::VMEM), links: &[(scalar_result, scalar_source)], gap: Fixed(5),
        is_disputed: true,
    }
    "valu-vgpr-dpp", "DPP reads a VGPR that a VALU has just written" {
        on: GFX9, second: any(Class::DPP), links: &[(vgpr_result, pure_source)], gap: Fixed(2),
    }
    "valu-vgpr-dpp-result", "DPP keeps lanes of a VGPR that a VALU has just written" {
        on: GFX9, second: any(Class::DPP), links: &[(vgpr_result, source)], gap: Fixed(2),
        is_disputed: true,
    }
    "valu-exec-dpp", "DPP runs under an EXEC that a VALU has just written" {
        on: GFX9, second: any(Class::DPP), links: &[(exec_result, exec_source)], gap: Fixed(5),
    }
    "valu-vcc-div-fmas", "v_div_fmas reads a VCC that a VALU has just written" {
        on: GFX9, second: any(Class::DIV_FMAS), links: &[(scalar_result, mask_source)], gap: Fixed(4),
    }
    "valu-mask-zero", "a VALU reads VCCZ or EXECZ of a mask that a VALU has just written" {
        on: GFX9, links: &[(scalar_result, scalar_source)], when: tests_fresh_mask, gap: Fixed(5),
        is_disputed: true,
    }
    "valu-sgpr-lane", "a lane is selected by an SGPR that a VALU has just written" {
        on: GFX9, second: any(Class::ONE_LANE), links: &[(scalar_result, second_source)], gap: Fixed(4),
    }
    "setreg", "a hardware register is used just after s_setreg wrote it" {
        on: GFX9, first: any(Class::SETREG), second: any(any_of!(SETREG | GETREG)), gap: Fixed(2),
        when: |first, second| hardware_register(first) == hardware_register(second),
    }
    "salu-m0", "M0 is used just after it was written" {
        on: GFX9, first: any(Class::SALU), second: any(Class::EARLY_M0),
        links: &[(m0_result, scalar_source)], gap: Fixed(1),
        when: |_, second| !second.class.contains(any_of!(BUFFER | LOAD)),
    }
    "salu-m0-buffer", "a buffer load to LDS uses M0 just after it was written" {
        on: GFX9, first: any(Class::SALU), second: any(Class::EARLY_M0),
        links: &[(m0_result, scalar_source)], gap: Fixed(1), is_disputed: true,
    }
    "store-data", "a VALU overwrites the data of a wide store" {
        on: Family::VEGA.through(Family::CDNA2), first: any(Class::WIDE_STORE),
        links: &[(data, result)], gap: Fixed(1),
    }
    "store-data", "a VALU overwrites the data of a wide store" {
        on: CDNA3_ON, first: any(Class::WIDE_STORE), links: &[(data, result)], gap: Fixed(2),
        until: Some(|step| drains(step, &[Counter::Load])),
    }
    "smem-replay", "a run of scalar loads overwrites its own sources, so it cannot be replayed" {
        on: GFX9.union(Family::RDNA1), first: any(Class::SMEM), second: any(Class::SMEM),
        when: spoils_replay, gap: Fixed(19), until: Some(|step| !step.is(Class::SMEM)),
        remedy: Remedy::Break, needs_xnack: true, is_disputed: true,
    }
    "vmem-replay", "a run of loads overwrites its own sources, so it cannot be replayed" {
        on: GFX9, first: any(Class::VMEM), second: any(Class::VMEM),
        when: spoils_replay, gap: Fixed(19), until: Some(|step| !step.is(Class::VMEM)),
        remedy: Remedy::Break, needs_xnack: true, is_disputed: true,
    }

    // CDNA 1's accumulators.
    "valu-exec-mfma", "the matrix unit runs under an EXEC that a VALU has just written" {
        on: Family::CDNA1, second: any(any_of!(MFMA | ACC_WRITE)),
        links: &[(exec_result, exec_source)], gap: Fixed(4),
    }
    "valu-vgpr-mfma", "an MFMA reads a VGPR that a VALU has just written" {
        on: Family::CDNA1, second: any(Class::MFMA), links: &[(vgpr_result, source)], gap: Fixed(2),
    }
    "valu-vgpr-accvgpr", "v_accvgpr_write reads a VGPR that a VALU has just written" {
        on: Family::CDNA1, second: any(Class::ACC_WRITE), links: &[(vgpr_result, source)], gap: Fixed(2),
    }
    "mfma-factor", "an MFMA multiplies the result of an unfinished one" {
        on: Family::CDNA1, first: any(Class::MFMA), second: any(Class::MFMA),
        links: &[(result, factor)], gap: Fixed(4),
    }
    "mfma-addend", "an MFMA adds to a part of the result of an unfinished one" {
        on: Family::CDNA1, first: any(Class::MFMA), second: any(Class::MFMA),
        links: &[(result, addend)], gap: Fixed(2), when: |first, second| !matrix::is_chain(first, second),
    }
    "mfma-read", "the result of an unfinished MFMA is read" {
        on: Family::CDNA1, first: any(Class::MFMA), second: any(Class::ACC_READ),
        links: &[(result, source)], gap: Matrix(|first, _, _| matrix::passes(first) + 2),
    }
    "mfma-overwrite", "the result of an unfinished MFMA is overwritten" {
        on: Family::CDNA1, first: any(Class::MFMA), second: any(Class::ACC_WRITE),
        links: &[(result, result)], gap: Matrix(|first, _, _| matrix::passes(first) - 1),
    }
    "mfma-overwrite-addend", "the matrix C of an unfinished MFMA is overwritten" {
        on: Family::CDNA1, first: any(Class::MFMA), second: any(Class::ACC_WRITE),
        links: &[(addend, result)], gap: Matrix(|first, _, _| matrix::passes(first).saturating_sub(3)),
    }
    "accvgpr-addend", "an MFMA adds to an AGPR that has just been written" {
        on: Family::CDNA1, first: any(Class::ACC_WRITE), second: any(Class::MFMA),
        links: &[(result, addend)], gap: Fixed(1),
    }
    "accvgpr-read", "an AGPR is read that has just been written" {
        on: Family::CDNA1, first: any(Class::ACC_WRITE), second: any(any_of!(MFMA | ACC_READ)),
        links: &[(result, factor)], gap: Fixed(3),
    }
    "accvgpr-memory", "a memory instruction reads what v_accvgpr_read has just written" {
        on: Family::CDNA1, first: any(Class::ACC_READ), second: any(VECTOR_MEMORY), is_disputed: true,
        links: &[(result, source)], gap: Fixed(2),
    }
    "valu-accvgpr-memory", "an AGPR move lies between a VALU and the memory instruction that it feeds" {
        on: Family::CDNA1, first: (Class::VALU, any_of!(MFMA | ACC_READ)), second: any(VECTOR_MEMORY),
        links: &[(vgpr_result, source)], gap: Fixed(2), between: Between::One(any_of!(ACC_READ | ACC_WRITE)),
        is_disputed: true,
    }

    // CDNA 2 and later.
    "valu-exec-mfma", "an MFMA runs under an EXEC that a VALU has just written" {
        on: CDNA2_ON, second: any(Class::MFMA), links: &[(exec_result, exec_source)], gap: Fixed(4),
    }
    "valu-vgpr-mfma", "an MFMA reads a register that a VALU has just written" {
        on: CDNA2_ON, first: (Class::VALU, any_of!(MFMA | DOT)), second: any(Class::MFMA),
        links: &[(vector_result, source)], gap: Fixed(2),
    }
    "mfma-addend", "an MFMA adds to the result of an unfinished one" {
        on: CDNA2_ON, first: any(Class::MFMA), second: any(Class::MFMA),
        links: &[(result, addend)], gap: Matrix(matrix::result_to_addend),
    }
    "mfma-factor", "an MFMA multiplies the result of an unfinished one" {
        on: CDNA2_ON, first: any(Class::MFMA), second: any(Class::MFMA),
        links: &[(result, factor_or_scale)], gap: Matrix(matrix::result_to_reader),
    }
    "mfma-read", "the result of an unfinished MFMA is read" {
        on: CDNA2_ON, first: any(Class::MFMA), second: (VECTOR_UNITS, Class::MFMA),
        links: &[(result, source)], gap: Matrix(matrix::result_to_reader),
    }
    "mfma-overwrite", "the result of an unfinished MFMA is overwritten" {
        on: CDNA2_ON, first: any(Class::MFMA), second: (VECTOR_UNITS, Class::MFMA),
        links: &[(result, result)], gap: Matrix(matrix::result_to_writer),
    }
    "mfma-overwrite-addend", "the matrix C of an unfinished MFMA is overwritten" {
        on: CDNA2_ON, first: any(Class::XDL), second: (VECTOR_UNITS, Class::MFMA),
        links: &[(addend, result)], gap: Matrix(|first, _, _| matrix::passes(first) - 1),
    }
    "dgemm-fma", "a double-precision FMA follows a double-precision MFMA" {
        on: CDNA2_ON, first: any(Class::DGEMM), second: any(Class::DOUBLE), gap: Fixed(2),
        when: |_, second| matches!(second.name(), "v_fma_f64" | "v_fmac_f64"),
    }
    "valu-dgemm-memory", "a double-precision MFMA lies between a VALU and the memory instruction that it feeds" {
        on: Family::CDNA2, second: any(VECTOR_MEMORY), links: &[(vector_result, source)], gap: Fixed(2),
        between: Between::One(Class::DGEMM),
    }
    "dot-factor", "a dot product multiplies the result of an unfinished one" {
        on: CDNA2_ON, first: any(Class::DOT), second: any(Class::DOT), links: &[(result, factor)], gap: Fixed(3),
    }
    "dot-result", "another kind of instruction uses the result of an unfinished dot product" {
        on: CDNA2_ON, first: any(Class::DOT), second: (VECTOR_UNITS, Class::MFMA),
        links: &[(result, vector)], gap: Fixed(3), when: |first, second| first.name() != second.name(),
    }
    "dot-mfma", "an MFMA reads the result of an unfinished dot product" {
        on: CDNA2_ON, first: any(Class::DOT), second: any(Class::MFMA), links: &[(result, source)],
        gap: Fixed(3), is_disputed: true,
    }

    // CDNA 3 and later.
    "trans-use", "a VALU reads the result of a transcendental at once" {
        on: CDNA3_ON, first: any(Class::TRANS), second: (Class::VALU, Class::TRANS),
        links: &[(result, source)], gap: Fixed(1),
    }
    "shifted-result", "a VALU uses at once a result that op_sel or SDWA has moved" {
        on: CDNA3_ON, first: any(Class::SHIFTED_RESULT), links: &[(vector_result, source)], gap: Fixed(1),
    }
    "shifted-result-overwrite", "a VALU overwrites at once a result that op_sel or SDWA has moved" {
        on: CDNA3_ON, first: any(Class::SHIFTED_RESULT), links: &[(vector_result, result)], gap: Fixed(1),
        is_disputed: true,
    }
    "valu-sgpr-valu", "a VALU reads an SGPR that a VALU has just written" {
        on: CDNA3_ON, links: &[(scalar_result, constant_source)], gap: Fixed(2),
    }
    "valu-mask-valu", "a VALU reads a mask or a carry that a VALU has just written" {
        on: CDNA3_ON, links: &[(scalar_result, mask_source)], gap: Fixed(2), is_disputed: true,
    }
    "valu-vgpr-lane", "one lane is read of a VGPR that a VALU has just written" {
        on: CDNA3_ON, second: any(Class::ONE_LANE), links: &[(vgpr_result, pure_source)], gap: Fixed(1),
    }
    "valu-exec-lane", "one lane is read or written just after a VALU wrote EXEC" {
        on: CDNA3_ON, second: any(Class::ONE_LANE), when: |first, _| first.writes_exec(), gap: Fixed(4),
    }
    "cmpx-permlane", "v_permlane runs under an EXEC that v_cmpx has just written" {
        on: Family::CDNA4, first: any(Class::CMPX), second: any(Class::PERMLANE), gap: Fixed(4),
    }
    "valu-vgpr-permlane", "v_permlane reads a VGPR that a VALU has just written" {
        on: Family::CDNA4, second: any(Class::PERMLANE), links: &[(vgpr_result, source)], gap: Fixed(2),
    }

    // RDNA 1 and 2.
    "vmem-sgpr-overwrite", "an SGPR is overwritten that a memory instruction has yet to read" {
        on: Family::RDNA1, first: any(VECTOR_MEMORY), second: any(any_of!(SALU | SMEM)),
        links: &[(scalar_source, result)], remedy: VM_VSRC,
        until: Some(|step| step.is(Class::VALU) || drains(step, &[Counter::Load, Counter::Ds])),
    }
    "smem-sgpr-overwrite", "a VALU overwrites an SGPR that a scalar load has yet to read" {
        on: Family::RDNA1, first: any(Class::SMEM), links: &[(scalar_source, scalar_result)],
        remedy: Remedy::ScalarWork, until: Some(|step| is_scalar_work(step) || drains(step, &[Counter::Ds])),
    }
    "exec-overwrite", "a VALU overwrites an EXEC that another unit has yet to read" {
        on: Family::RDNA1, first: (ANYTHING, Class::VALU), links: &[(exec_source, exec_result)],
        remedy: Remedy::Wait(Wait::drain(&[Counter::SaSdst])),
        until: Some(|step| step.is(Class::VALU) && step.uses.iter().any(scalar_result)),
    }
    "lds-branch-vmem", "a branch lies between an LDS and a memory instruction" {
        on: Family::RDNA1, first: any(Class::LDS), second: any(Class::VMEM),
        between: Between::One(Class::BRANCH), remedy: Remedy::Wait(Wait::drain(&[Counter::Store])),
        until: Some(|step| step.is(VECTOR_MEMORY)),
    }
    "vmem-branch-lds", "a branch lies between a memory and an LDS instruction" {
        on: Family::RDNA1, first: any(Class::VMEM), second: any(Class::LDS),
        between: Between::One(Class::BRANCH), remedy: Remedy::Wait(Wait::drain(&[Counter::Store])),
        until: Some(|step| step.is(VECTOR_MEMORY)),
    }
    "image-buffer", "a buffer instruction with an unaligned offset follows a long image instruction" {
        on: Family::RDNA1, first: (Class::VMEM, Class::BUFFER), second: any(Class::BUFFER), gap: Fixed(1),
        when: |first, second| {
            first.instruction.is_some_and(|it| it.size() >= 16)
                && second.instruction.and_then(|it| it.field(Field::Offset)).is_some_and(|it| it & 6 != 0)
        },
    }
    "atomic-denorm-mode", "s_denorm_mode follows a floating-point atomic" {
        on: Family::RDNA1.union(Family::RDNA2), first: (Class::ATOMIC, Class::LDS), second: any(Class::PINNED),
        when: |first, second| second.name() == "s_denorm_mode" && first.name().contains("_atomic_f"),
        gap: Fixed(3), until: Some(|step| step.is(any_of!(VALU | WAIT))),
    }
    "cmpx-permlane", "v_permlane is the first VALU after v_cmpx" {
        on: Family::RDNA1.union(Family::RDNA3.through(Family::GFX1250)),
        first: any(Class::CMPX), second: any(Class::PERMLANE), remedy: Remedy::VectorWork,
        until: Some(|step| step.is(Class::VALU) && !step.is(Class::V_NOP)),
    }

    // RDNA 3 and later.
    "trans-use", "a VALU reads the result of an unfinished transcendental" {
        on: Family::RDNA3, first: any(Class::TRANS), links: &[(vector_result, pure_source)],
        gap: Fixed(6), measure: VALUS, between: Between::AtMostOne(Class::TRANS), remedy: VA_VDST,
        until: Some(|step| step.is(any_of!(VMEM | LDS | EXPORT))),
    }
    "partial-forwarding", "a VALU reads two fresh results, with a write of EXEC between them" {
        on: GFX11, links: &[(vector_result, pure_source)], gap: Fixed(8), measure: VALUS,
        between: Between::ExecAndResult, remedy: VA_VDST,
        when: |first, _| first.instruction.is_some_and(|it| it.wave_size() == WaveSize::Wave64),
        until: Some(|step| step.is(any_of!(VMEM | LDS | EXPORT))),
    }
    "wmma-factor", "a WMMA multiplies the result of the one just before it" {
        on: Family::RDNA3.through(Family::GFX1250), first: any(Class::WMMA), second: any(Class::WMMA),
        links: &[(result, factor)], gap: Fixed(1), measure: VALUS, remedy: Remedy::VectorNops,
    }

    "deallocate", "the VGPRs are freed without an s_nop before" {
        on: Family::RDNA3.through(Family::RDNA4), first: any(Class::STORE), second: any(Class::MESSAGE),
        when: |_, second| second.name() == "s_sendmsg" && second.immediate() == 3,
        until: Some(|step| step.is(Class::S_NOP)), remedy: Remedy::Break, is_disputed: true,
    }

    // gfx1250.
    "wmma-factor", "a WMMA multiplies the result of an unfinished one" {
        on: Family::GFX1250, first: any(Class::XDL), second: any(Class::XDL), links: &[(result, factor)],
        gap: Matrix(|first, _, _| matrix::slots(first) + 1), measure: VALUS, remedy: Remedy::VectorNops,
    }
    "wmma-factor-a0", "a WMMA multiplies the result of one that the A0 stepping has not finished" {
        on: Family::GFX1250, first: any(Class::XDL), second: any(Class::XDL), links: &[(result, factor)],
        gap: Matrix(|first, _, _| matrix::early_slots(first) + 1), measure: VALUS, remedy: Remedy::VectorNops,
        is_disputed: true,
    }
    "wmma-valu", "a VALU uses the result, or overwrites a factor, of an unfinished WMMA" {
        on: Family::GFX1250, first: any(Class::XDL), second: (Class::VALU, any_of!(TRANS | WMMA)),
        links: &[(result, vector), (factor, result)],
        gap: Matrix(|first, _, _| matrix::slots(first)), measure: VALUS, remedy: Remedy::VectorNops,
    }
    "wmma-any-valu", "a VALU uses the result, or overwrites any source, of an unfinished WMMA" {
        on: Family::GFX1250, first: any(Class::XDL), second: (Class::VALU, Class::XDL),
        links: &[(result, vector), (vector_source, result)], is_disputed: true,
        gap: Matrix(|first, _, _| matrix::early_slots(first)), measure: VALUS, remedy: Remedy::VectorNops,
    }
    "trans-use", "a VALU reads the result, or overwrites a source, of the transcendental before it" {
        on: Family::GFX1250, first: any(Class::TRANS), second: (Class::VALU, Class::TRANS),
        links: &[(vector_result, pure_source), (pure_source, vector_result)],
        gap: Fixed(1), measure: VALUS, remedy: Remedy::VectorNops,
    }
    "trans-trans", "a transcendental reads the result, or overwrites a source, of the one before it" {
        on: Family::GFX1250, first: any(Class::TRANS), links: &[(result, source), (source, result)],
        gap: Fixed(1), measure: VALUS, remedy: Remedy::VectorNops, is_disputed: true,
    }
    "double-wmma", "a WMMA reads the result of the slow instruction before it" {
        on: Family::GFX1250, first: (any_of!(DOUBLE | WMMA), Class::XDL), second: any(Class::XDL),
        links: &[(result, source)], gap: Fixed(1), measure: VALUS, remedy: Remedy::VectorNops, is_disputed: true,
    }
    "lookup-use", "a VALU uses the registers of an unfinished v_perm_pk16" {
        on: Family::GFX1250, first: any(Class::LOOKUP), links: &[(result, vector), (vector_source, result)],
        gap: Fixed(3), measure: VALUS, remedy: Remedy::VectorNops, is_disputed: true,
    }
    "getreg-idle", "s_getreg reads a status register while the wave is busy" {
        on: Family::GFX1250, first: (ANYTHING, any_of!(WAIT | WAIT_ALU | DELAY)), second: any(Class::GETREG),
        when: |_, second| matches!(hardware_register(second), 2 | 4 | 17 | 18),
        remedy: Remedy::Wait(Wait::drain(&[
            Counter::VaVdst, Counter::VaSdst, Counter::VaSsrc, Counter::Hold, Counter::VmVsrc,
            Counter::VaVcc, Counter::SaSdst,
        ])),
    }
    "valu-setreg-mode", "MODE is written while a VALU may still use it" {
        on: Family::GFX1250, first: (Class::VALU, Class::V_NOP), second: any(Class::SETREG),
        when: |_, second| hardware_register(second) == MODE, gap: Fixed(2),
        measure: Measure::Instructions(Class::V_NOP), remedy: Remedy::VectorNops, is_disputed: true,
    }
    "setreg-banks", "s_set_vgpr_msb follows a write of MODE at once" {
        on: Family::GFX1250, first: any(Class::SETREG), second: any(Class::SET_BANKS), gap: Fixed(1),
        when: |first, _| hardware_register(first) == MODE, is_disputed: true,
    }
    "async-barrier", "ds_atomic_async_barrier_arrive_b64 overlaps another memory instruction" {
        on: Family::GFX1250, first: any(VECTOR_MEMORY), second: any(VECTOR_MEMORY), remedy: VM_VSRC,
        when: |first, second| [first, second].iter().any(|it| it.class.contains(any_of!(LDS | ASYNC))),
        until: Some(|step| step.is(VECTOR_MEMORY)),
    }
    "scratch-base", "the scratch base is read while a write of s102 or s103 may be forwarded" {
        on: Family::GFX1250, first: any(any_of!(SALU | VALU)), second: any(Class::SCRATCH_BASE),
        when: |first, _| first.writes(Span::of(Register::new(RegisterFile::Sgpr, 102, 2))),
        gap: Fixed(10), measure: Measure::ScalarResults,
        remedy: Remedy::Wait(Wait::drain(&[Counter::SaSdst, Counter::VaSdst])),
    }
};

fn tests_fresh_mask(first: &Step, second: &Step) -> bool {
    let operands = second.instruction.iter().flat_map(|it| it.operands());
    operands.filter_map(|it| it.register()).any(|it| match it.file {
        RegisterFile::Special(Special::Vccz) => first.writes(Span::special(Special::Vcc)),
        RegisterFile::Special(Special::Execz) => first.writes_exec(),
        _ => false,
    })
}

fn is_scalar_work(step: &Step) -> bool {
    step.is(Class::SALU)
        && !step.is(Class::WAIT)
        && step.instruction.is_some_and(|it| it.encoding() != Encoding::Sopp)
}

/// Whether running both again, after `first` or both have written their results, could differ.
fn spoils_replay(first: &Step, second: &Step) -> bool {
    let results = |step: &Step| step.span(Role::Vdst).or(step.span(Role::Sdst));
    let is_source = |span: Span| {
        let mut uses = first.uses.iter().chain(&second.uses);
        uses.any(|it| {
            it.reads && it.file != RegisterFile::Special(Special::Exec) && it.span.overlaps(span)
        })
    };
    results(first).is_some_and(|span| second.is(Class::STORE) || is_source(span))
        || results(second)
            .is_some_and(|span| first.reads(span) || results(first).is_some() && is_source(span))
}
