//! Loads that can serve several workgroups at once. A0 cannot, so each loads for itself.

use wavesmith_isa::{Field, Kind, Register, Role, Value};

use super::synchronisation::SCC;
use super::{Draft, Outcome, Patch};
use crate::body::{Body, M0, Registers, emit};

/// `hwreg(HW_REG_IB_STS2, 6, 4)`, which is zero outside a cluster.
const CLUSTER_ID: i32 = 28 | 6 << 6 | 3 << 11;

/// Clears the low half of a register, which names the workgroups.
fn clear_mask(body: &mut Body, register: Register) {
    emit!(body, "s_pack_hh_b32_b16", register, 0, register);
}

fn is_cleared_already(d: &Draft, register: Register) -> bool {
    let mut clearing = Body::default();
    clear_mask(&mut clearing, register);
    clearing.finish().is_ok_and(|code| d.follows(&code))
}

pub fn cluster_load(d: &mut Draft) -> Outcome {
    let load = d.instruction;
    if is_cleared_already(d, M0) {
        return Ok(None);
    }
    if let Some(Ok(saved)) = load.operand(Role::Saddr).map(|_| d.sgpr()) {
        emit!(d, "s_mov_b32", saved, M0);
        clear_mask(d, M0);
        d.copy(&load);
        // A replay would read M0 again.
        emit!(d, "s_wait_xcnt"; Simm16 = 0);
        emit!(d, "s_mov_b32", M0, saved);
        return Ok(Some(Patch::ClusterMask));
    }
    // The operands keep their places, and so their banks, whichever those are.
    let operands: Vec<Value> = load.operands().map(|operand| operand.value).collect();
    let field = |slot: &wavesmith_isa::Slot| match slot.kind {
        Kind::Field(field) => Some((field, load.field_in(slot))),
        _ => None,
    };
    let fields: Vec<(Field, i32)> = load.template().slots().filter_map(field).collect();
    d.emit(&load.mnemonic().replacen("cluster", "global", 1), &operands, &fields);
    Ok(Some(Patch::ClusterLoad))
}

/// The first register of the descriptor's second group.
fn mask_register(d: &Draft) -> Result<Register, &'static str> {
    let groups: Vec<_> = d.instruction.operands().filter_map(|it| it.register()).collect();
    let mask = groups.get(1).ok_or("its descriptor has no second group")?.part(0, 1);
    if groups.iter().filter(|group| group.overlaps(mask)).count() > 1 {
        return Err("the register of its workgroup mask is also part of another group");
    }
    Ok(mask)
}

pub fn tensor_load(d: &mut Draft) -> Outcome {
    let (load, mask) = (d.instruction, mask_register(d)?);
    if is_cleared_already(d, mask) {
        return Ok(None);
    }
    let saved = match d.seems_live(mask).then(|| d.sgpr()) {
        Some(Ok(saved)) => Some(saved),
        Some(Err(reason)) if d.is_live(mask) => return Err(reason),
        _ => None,
    };
    match saved {
        Some(saved) => emit!(d, "s_mov_b32", saved, mask),
        None => d.discard(mask),
    }
    clear_mask(d, mask);
    d.copy(&load);
    if let Some(saved) = saved {
        emit!(d, "s_mov_b32", mask, saved);
    }
    Ok(Some(Patch::TensorMask))
}

fn clear_mask_outside_clusters(body: &mut Body, mask: Register, saved: Register) {
    emit!(body, "s_getreg_b32", mask; Simm16 = CLUSTER_ID);
    emit!(body, "s_cmp_eq_u32", mask, 0);
    emit!(body, "s_pack_hh_b32_b16", mask, 0, saved);
    emit!(body, "s_cselect_b32", mask, mask, saved);
}

/// B0 can multicast, but only within a cluster.
pub fn strict_tensor_load(d: &mut Draft) -> Outcome {
    let kernels = d.scratch.kernels();
    if d.function.is_self_contained() && kernels.iter().all(|kernel| kernel.is_unclustered) {
        return tensor_load(d);
    }
    let (load, mask) = (d.instruction, mask_register(d)?);
    let selection = d.function.offsets_before(d.span.start).next();
    let saved =
        selection.and_then(|at| d.function.instruction(at)?.operand(Role::Src1)?.register());
    let was_patched = saved.is_some_and(|saved| {
        let mut clearing = Body::default();
        clear_mask_outside_clusters(&mut clearing, mask, saved);
        clearing.finish().is_ok_and(|code| d.follows(&code))
    });
    if was_patched || is_cleared_already(d, mask) {
        return Ok(None);
    }
    let saved = d.sgpr()?;
    let condition = d.seems_live(SCC).then(|| d.sgpr()).transpose()?;
    match condition {
        Some(condition) => emit!(d, "s_cselect_b32", condition, 1, 0),
        None => d.discard(SCC),
    }
    emit!(d, "s_mov_b32", saved, mask);
    clear_mask_outside_clusters(d, mask, saved);
    d.copy(&load);
    emit!(d, "s_mov_b32", mask, saved);
    if let Some(condition) = condition {
        emit!(d, "s_cmp_lg_u32", condition, 0);
    }
    Ok(Some(Patch::StrictTensorMask))
}
