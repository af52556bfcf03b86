//! Clauses and the cluster's barrier.

use wavesmith_isa::{Register, Role, Special, Value};

use super::{Draft, Outcome, Patch};
use crate::body::emit;

pub const SCC: Register = Register::special(Special::Scc, 1);

pub fn clause(d: &mut Draft) -> Outcome {
    emit!(d, "s_nop"; Simm16 = 0);
    Ok(Some(Patch::Clause))
}

/// A0 may leave SCC stale. Nothing else says which workgroup came first, so it must not matter.
pub fn cluster_barrier(d: &mut Draft) -> Outcome {
    const CLUSTER: Value = Value::Integer(-3);
    if d.value(Role::Src0) != Ok(CLUSTER) {
        return Ok(None);
    }
    if d.is_live(SCC) {
        return Err("the code uses its SCC, and A0 cannot tell which workgroup signalled first");
    }
    emit!(d, "s_barrier_signal", CLUSTER);
    d.discard(SCC);
    Ok(Some(Patch::ClusterBarrier))
}
