//! The ways into generated code and out of it: all of the JIT's assembly.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use wavesmith_semantics::Reg;
use wavesmith_semantics::ir::Stop;

use super::Isa;
use super::frame::{self, Batch, Frame};
use crate::wave;
use crate::worker::BUDGET;

/// Generated code returns a place in this list. [`enter`] counts on the first two.
pub const STOPS: [Stop; 6] =
    [Stop::End, Stop::Barrier, Stop::Jump, Stop::Yield, Stop::Interrupt, Stop::Request];

/// What generated code returns, instead of a `Stop`, when an outcall has failed.
pub const FAULTED: u32 = u32::MAX;

/// What it returns after a host fault on guest memory.
pub const VANISHED: u32 = u32::MAX - 1;

/// Runs generated code on a wave, and returns its `eax`.
///
/// The waves of a workgroup mostly go the same way. So while one ends or arrives at a barrier and
/// the next is where it was, that runs too, for a few instructions and not a trip through the
/// scheduler. [`Batch`](super::frame::Batch) says how far to go, and then how far it went.
///
/// # Safety
/// `code` must have been generated for this host, and the batch's waves must have the registers
/// that its region names. `frame` must start an arena, with its spans backed and its `outcall` and
/// `call` set.
#[inline(always)]
pub unsafe fn enter(code: usize, wave: *mut u32, frame: *mut Frame, budget: &mut i64) -> u32 {
    const fn batch(field: usize) -> i32 {
        frame::BATCH + field as i32
    }
    let result: usize;
    // SAFETY: generated code keeps to the registers that `frame` describes and to the memory that
    // the caller vouches for. It may change every other register but `rsp`.
    unsafe {
        asm!(
            "push rbx",
            "push rbp",
            "push rax",
            "push rax",
            "mov rbx, rdi",
            "mov rbp, rsi",
            "2:",
            "call [rsp]",
            "cmp eax, 1",
            "ja 3f",
            "mov rcx, [rbp + {wave}]",
            "lea rdx, [rcx + 1]",
            "cmp rdx, [rbp + {end}]",
            "je 3f",
            "add rbx, [rbp + {wave_bytes}]",
            // rsi becomes zero if the next wave has the same key.
            "mov edi, [rbx + {exec} + 4]",
            "or edi, [rbp + {missing_lanes}]",
            "and edi, [rbx + {exec}]",
            "xor esi, esi",
            "inc edi",
            "setz sil",
            "xor rsi, [rbp + {full_exec}]",
            "mov rdi, [rbx + {pc}]",
            "xor rdi, [rbp + {key_pc}]",
            "or rsi, rdi",
            "mov rdi, [rbx + {mode}]",
            "xor rdi, [rbp + {key_mode}]",
            "or rsi, rdi",
            "jnz 3f",
            "sub r15, {budget}",
            "sub [rbp + {spent}], r15",
            "mov r15, {budget}",
            "shlx rax, rax, rcx",
            "or [rbp + {at_barrier}], rax",
            "mov [rbp + {wave}], rdx",
            "mov rax, [rbp + {scratch_bytes}]",
            "add [rbp + {scratch}], rax",
            "jmp 2b",
            "3:",
            "vzeroupper",
            "add rsp, 16",
            "pop rbp",
            "pop rbx",
            wave = const batch(offset_of!(Batch, wave)),
            end = const batch(offset_of!(Batch, end)),
            at_barrier = const batch(offset_of!(Batch, at_barrier)),
            key_pc = const batch(offset_of!(Batch, pc)),
            key_mode = const batch(offset_of!(Batch, mode)),
            full_exec = const batch(offset_of!(Batch, full_exec)),
            missing_lanes = const batch(offset_of!(Batch, missing_lanes)),
            wave_bytes = const batch(offset_of!(Batch, wave_bytes)),
            scratch_bytes = const batch(offset_of!(Batch, scratch_bytes)),
            scratch = const frame::SCRATCH + frame::SPAN_HOST,
            exec = const 4 * Reg::EXEC.index(),
            pc = const 4 * wave::PC,
            mode = const 4 * wave::MODE,
            budget = const BUDGET,
            spent = const batch(offset_of!(Batch, spent)),
            in("rdi") wave,
            in("rsi") frame.byte_add(frame::BELOW),
            inlateout("rax") code => result,
            inout("r15") *budget,
            out("r12") _,
            out("r13") _,
            out("r14") _,
            clobber_abi("sysv64"),
        );
    }
    result as u32
}

/// Where generated code resumes after a host fault. It keeps nothing on the stack.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn vanished() {
    naked_asm!("mov eax, {}", "ret", const VANISHED)
}

/// Where a routine that generated code has called resumes after a host fault. It blames the call.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn vanished_in_routine() {
    naked_asm!("pop rax", "dec rax", "mov [rbp + {}], rax", "jmp {}", const frame::VANISHED_AT, sym vanished)
}

/// Defines a routine that serves the request in `eax` and keeps every allocatable register. If the
/// request fails, it returns from the generated code that called it.
macro_rules! outcall {
    ($name:ident, $vector:literal, $numbers:literal, $masks:literal) => {
        #[unsafe(naked)]
        unsafe extern "sysv64" fn $name() {
            naked_asm!(
                ".irp r, rdx, rsi, rdi, r8, r9, r10, r11, rbx", "push \\r", ".endr",
                "mov rbx, rsp",
                "sub rsp, 33 * 64",
                "and rsp, -64",
                concat!(".irp n, ", $numbers),
                concat!("vmovups [rsp + \\n * 64], ", $vector, "\\n"),
                ".endr",
                concat!(".if ", $masks), ".irp n, 1, 2, 3, 4, 5, 6, 7",
                "kmovw [rsp + 32 * 64 + \\n * 2], k\\n",
                ".endr", ".endif",
                "vzeroupper",
                "lea rdi, [rbp + {frame}]",
                "mov esi, eax",
                "call {serve}",
                concat!(".irp n, ", $numbers),
                concat!("vmovups ", $vector, "\\n, [rsp + \\n * 64]"),
                ".endr",
                concat!(".if ", $masks), ".irp n, 1, 2, 3, 4, 5, 6, 7",
                "kmovw k\\n, [rsp + 32 * 64 + \\n * 2]",
                ".endr", ".endif",
                "mov rsp, rbx",
                ".irp r, rbx, r11, r10, r9, r8, rdi, rsi, rdx", "pop \\r", ".endr",
                "test al, al",
                "jnz 2f",
                "pop rax",
                "mov eax, {faulted}",
                "2: ret",
                frame = const frame::START,
                serve = sym super::runtime::serve,
                faulted = const FAULTED,
            )
        }
    };
}

outcall!(
    outcall_avx512,
    "zmm",
    "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
    1
);
outcall!(outcall_avx2, "ymm", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14", 0);

/// The address of the outcall routine.
pub fn outcall(isa: Isa) -> usize {
    isa.pick(outcall_avx512 as *const (), outcall_avx2 as *const ()).addr()
}
