//! Barriers, whole or split into a signal and a wait.

use wavesmith_isa::{Feature, Field, Role};

use super::hardware::is_in_cluster;
use crate::ir::Stop;
use crate::lift::{Lifter, Rule, rule};
use crate::{Cause, Reg};

const WORKGROUP: i16 = -1;
const CLUSTER: i16 = -3;

/// A wave arrives only when it waits. That delays the others, but cannot change what they compute.
pub fn find(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name {
        "s_barrier" => |l| l.pause(Stop::Barrier),
        "s_barrier_signal" => |l| _ = signal(l),
        // Any wave may be the first. Here it is always wave 0.
        "s_barrier_signal_isfirst" => |l| {
            if signal(l) {
                l.set(Reg::SCC, l.builder.get(Reg::ttmp(8)).field(25, 5).equals(0));
            }
        },
        "s_barrier_wait" => |l| {
            if is_workgroups(l, Some(l.field(Field::Simm16) as i16)) {
                let may_wait = l.builder.get(Reg::SIGNALLED) | l.builder.get(Reg::ALONE);
                l.builder.fault_if(may_wait.equals(0), Cause::Deadlock);
                l.set(Reg::SIGNALLED, l.constant(0));
                l.pause(Stop::Barrier);
            }
        },
        _ => return None,
    };
    rule(meaning)
}

/// Notes a signal of the workgroup's barrier, and says whether it is one.
fn signal(l: &Lifter<'_>) -> bool {
    let is_workgroups = is_workgroups(l, signalled(l));
    if is_workgroups {
        l.set(Reg::SIGNALLED, l.constant(u32::MAX));
    }
    is_workgroups
}

/// M0 can only name the further barriers that a kernel allocates.
fn signalled(l: &Lifter<'_>) -> Option<i16> {
    l.operand(Role::Src0)?.constant_bits().map(|number| number as i16)
}

/// Outside a cluster, the cluster's barrier does nothing. Every other one is a fault.
fn is_workgroups(l: &Lifter<'_>, barrier: Option<i16>) -> bool {
    match barrier {
        Some(WORKGROUP) => return true,
        Some(CLUSTER) if l.has(Feature::Clusters) => {
            l.builder.fault_if(is_in_cluster(l), l.unmodelled_cause("the barrier of a cluster"));
        }
        _ => l.unmodelled("a named barrier"),
    }
    false
}
