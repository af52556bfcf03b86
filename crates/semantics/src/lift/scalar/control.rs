//! Branches, calls, messages and the instructions that only affect timing.

use wavesmith_isa::{Field, Generation, Role};

use super::hardware::real_time;
use crate::ir::{Expr, Op, Stop};
use crate::lift::name::Integer;
use crate::lift::{Flow, Lifter, Rule, rule};
use crate::{Cause, Reg, Service};

/// `llvm.debugtrap`, which the trap handler ignores unless a debugger is attached.
const DEBUG_TRAP: u32 = 3;

const MESSAGE_INTERRUPT: u32 = 1;
const MESSAGE_DEALLOCATE_VGPRS: u32 = 3;
const MESSAGE_GET_REAL_TIME: u32 = 131;
const MESSAGE_GET_SHADER_ENGINE: u32 = 135;

pub fn find(name: &str) -> Option<Rule> {
    if only_affects_timing(name) {
        return rule(|_| {});
    }
    let meaning: fn(&Lifter<'_>) = match name {
        "s_branch" => |l| branch(l, l.builder.bool(true)),
        "s_cbranch_scc0" => |l| branch(l, !l.scc()),
        "s_cbranch_scc1" => |l| branch(l, l.scc()),
        "s_cbranch_vccz" => |l| branch(l, !l.builder.get_mask(Reg::VCC).any()),
        "s_cbranch_vccnz" => |l| branch(l, l.builder.get_mask(Reg::VCC).any()),
        "s_cbranch_execz" => |l| branch(l, !l.exec().any()),
        "s_cbranch_execnz" => |l| branch(l, l.exec().any()),
        // Only a debugger sets the flags that these test.
        _ if name.starts_with("s_cbranch_cdbg") => |l| branch(l, l.builder.bool(false)),
        "s_getpc_b64" => save_next_address,
        "s_setpc_b64" => jump,
        "s_swappc_b64" => |l| {
            save_next_address(l);
            jump(l);
        },
        "s_call_b64" => |l| {
            save_next_address(l);
            l.leave(Stop::Jump, l.builder.u64(destination(l)));
        },
        "s_add_pc_i64" => |l| {
            let distance = l.integer(0, Integer { bits: 64, signed: true }, None);
            l.leave(Stop::Jump, distance.sign_extend() + l.span.end);
        },
        "s_endpgm" | "s_endpgm_saved" | "s_endpgm_ordered_ps" => |l| l.pause(Stop::End),
        "s_setkill" => |l| {
            if l.bit(Field::Simm16, 0) {
                l.pause(Stop::End);
            }
        },
        "s_sleep" => |l| match l.generation() >= Generation::Gfx12 && l.bit(Field::Simm16, 15) {
            true => l.request(Service::Sleep, l.constant(0)),
            false => sleep(l),
        },
        "s_sleep_var" | "s_monitor_sleep" => sleep,
        "s_icache_inv" => |l| l.request(Service::InvalidateCode, l.constant(0)),
        "s_get_waveid_in_workgroup" => |l| l.request(Service::WaveNumber, l.constant(0)),
        "s_alloc_vgpr" => |l| l.request(Service::Allocate, l.source(0).field(0, 9)),
        "s_sethalt" => |l| {
            if l.bit(Field::Simm16, 0) {
                halt(l);
            }
        },
        "s_sendmsghalt" => halt,
        "v_illegal" => |l| illegal(l, ""),
        "s_code_end" => |l| illegal(l, " that marks the end of the code"),
        _ if is_for_trap_handlers(name) => |l| illegal(l, " outside a trap handler"),
        "s_trap" => |l| match l.field(Field::Simm16) & 0xff {
            DEBUG_TRAP => {}
            number => l.fail(Cause::Trap(number as u16)),
        },
        "s_sendmsg" => send_message,
        // No exception is ever recorded.
        "v_clrexcp" => |_| {},
        "s_sendmsg_rtn_b32" => |l| l.set_result(ask(l).low()),
        "s_sendmsg_rtn_b64" => |l| l.set_result(ask(l)),
        _ => return None,
    };
    rule(meaning)
}

/// Everything takes effect at issue, so there is nothing to wait for, order or fetch early.
fn only_affects_timing(name: &str) -> bool {
    const FAMILIES: [&str; 6] =
        ["s_wait", "s_prefetch_", "s_setprio", "s_atc_probe", "s_ttracedata", "s_buffer_prefetch_"];
    const OTHERS: [&str; 12] = [
        "s_nop",
        "v_nop",
        "ds_nop",
        "s_clause",
        "s_delay_alu",
        "s_inst_prefetch",
        "s_incperflevel",
        "s_decperflevel",
        "s_version",
        "v_pipeflush",
        "flat_prefetch_b8",
        "global_prefetch_b8",
    ];
    FAMILIES.iter().any(|family| name.starts_with(family)) || OTHERS.contains(&name)
}

/// The last two are for switching contexts. No manual describes them.
fn is_for_trap_handlers(name: &str) -> bool {
    matches!(name, "s_rfe_b64" | "s_rfe_restore_b64" | "tensor_save" | "tensor_stop")
}

fn illegal(l: &Lifter<'_>, why: &'static str) {
    l.fail(Cause::Illegal(l.instruction.mnemonic(), why));
}

fn halt(l: &Lifter<'_>) {
    l.fail(Cause::Halted(l.instruction.mnemonic()));
}

fn sleep(l: &Lifter<'_>) {
    l.builder.op(Op::Sleep, &[]);
}

pub(super) fn destination(l: &Lifter<'_>) -> u64 {
    l.span.start.wrapping_add_signed(l.instruction.branch_offset().unwrap_or_default())
}

pub fn branch<'a>(l: &Lifter<'a>, condition: Expr<'a>) {
    l.set_flow(Flow::Branch { condition, target: destination(l) });
}

fn save_next_address(l: &Lifter<'_>) {
    l.set_result(l.builder.u64(l.span.end));
}

fn jump(l: &Lifter<'_>) {
    l.leave(Stop::Jump, l.read_pair(Role::Src0, 0));
}

fn send_message(l: &Lifter<'_>) {
    let is_recent = l.generation() >= Generation::Gfx11;
    match l.field(Field::Simm16) & if is_recent { 0xff } else { 0xf } {
        MESSAGE_INTERRUPT => l.pause(Stop::Interrupt),
        MESSAGE_DEALLOCATE_VGPRS if is_recent => {}
        message => l.unmodelled(&format!("message {message}")),
    }
}

fn ask<'a>(l: &Lifter<'a>) -> Expr<'a> {
    match l.field(Field::Simm16) & 0xff {
        MESSAGE_GET_REAL_TIME => return real_time(l),
        // Every wave is in the first shader engine.
        MESSAGE_GET_SHADER_ENGINE if l.generation() >= Generation::Gfx12 => {}
        message => l.unmodelled(&format!("message {message}")),
    }
    l.builder.u64(0)
}
