//! Barriers, whole or split into a signal and a wait.
//!
//! At the workgroup's barrier a wave only notes its signal, and arrives when it waits. The engine
//! keeps the counts of the named barriers and of the cluster's.

use wavesmith_isa::{Field, Generation, Role};

use crate::ir::{Expr, Stop};
use crate::lift::{Lifter, Rule, rule};
use crate::{Cause, Reg, Request, Service};

pub fn find(name: &str) -> Option<Rule> {
    let meaning: fn(&Lifter<'_>) = match name {
        "s_barrier" => |l| l.pause(Stop::Barrier),
        "s_barrier_signal" => |l| signal(l, Service::Signal),
        "s_barrier_signal_isfirst" => |l| signal(l, Service::SignalFirst),
        "s_barrier_wait" => wait,
        "s_barrier_init" => |l| l.request(Service::Initialise, named(l)),
        "s_barrier_join" => |l| l.request(Service::Join, named(l)),
        "s_barrier_leave" => |l| l.request(Service::Leave, l.constant(0)),
        "s_get_barrier_state" => |l| l.request(Service::BarrierState, named(l)),
        "s_wakeup_barrier" => |l| l.request(Service::Wake, named(l)),
        // Earlier generations cannot sleep until they are woken.
        "s_wakeup" => |l| {
            if l.generation() >= Generation::Gfx12 {
                l.request(Service::Wake, l.constant(WORKGROUP));
            }
        },
        _ => return None,
    };
    rule(meaning)
}

const WORKGROUP: u32 = Request::WORKGROUP as u8 as u32;

/// The barrier that the source names. M0 can only name the named ones, but has a count too.
fn named<'a>(l: &Lifter<'a>) -> Expr<'a> {
    match l.operand(Role::Src0).and_then(|source| source.constant_bits()) {
        Some(number) => l.constant(number as u8 as u32),
        None => l.m0().field(0, 5) | l.m0().field(16, 7) << 8,
    }
}

fn signal(l: &Lifter<'_>, service: Service) {
    if named(l).constant() != Some(WORKGROUP.into()) {
        return l.request(service, named(l));
    }
    l.set(Reg::SIGNALLED, l.constant(u32::MAX));
    if service == Service::SignalFirst {
        // Any wave may be the first. Here it is always wave 0.
        l.set(Reg::SCC, l.builder.get(Reg::ttmp(8)).field(25, 5).equals(0));
    }
}

fn wait(l: &Lifter<'_>) {
    let barrier = (l.field(Field::Simm16) as i16).clamp(i8::MIN.into(), 1) as u8;
    if u32::from(barrier) != WORKGROUP {
        return l.request(Service::Wait, l.constant(barrier.into()));
    }
    let may_wait = l.builder.get(Reg::SIGNALLED) | l.builder.get(Reg::ALONE);
    l.builder.fault_if(may_wait.equals(0), Cause::Deadlock);
    l.set(Reg::SIGNALLED, l.constant(0));
    l.pause(Stop::Barrier);
}
