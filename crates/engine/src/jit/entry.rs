//! The ways into generated code and out of it: all of the JIT's assembly.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use wavesmith_semantics::ir::Stop;

use super::Isa;
use super::frame::{self, Batch, Frame};
use crate::cache::MAX_LINKS;
use crate::wave;
use crate::worker::BUDGET;

/// Generated code returns a place in this list. [`enter`] counts on the first three.
pub const STOPS: [Stop; 6] =
    [Stop::End, Stop::Barrier, Stop::Jump, Stop::Yield, Stop::Interrupt, Stop::Request];

/// What generated code returns, instead of a `Stop`, when an outcall has failed.
pub const FAULTED: u32 = u32::MAX;

/// What it returns after a host fault on guest memory.
pub const VANISHED: u32 = u32::MAX - 1;

/// Runs the frame's [`Batch`] from its first wave. Returns the `eax` of the last wave that ran, and
/// the address of that wave.
///
/// The waves of a workgroup mostly go the same way. So this follows their links, goes on to the next
/// wave while each stops as the first did, and starts another round when all are at a barrier. That
/// takes a few instructions, and no trip through the scheduler. A wave whose link has no code is
/// returned as if it had jumped.
///
/// # Safety
/// `frame` must start an arena, with its spans backed and its `outcall`, `session` and `batch` set.
/// Each wave's link must be zero in `entries`, or lead to code that was generated for this host and
/// for the waves' shape, and that stays alive.
#[inline(always)]
pub unsafe fn enter(frame: *mut Frame, budget: &mut i64) -> (u32, usize) {
    const fn batch(field: usize) -> i32 {
        frame::BATCH + field as i32
    }
    let (result, wave): (u32, usize);
    // SAFETY: generated code keeps to the registers that `frame` describes and to the memory that
    // the caller vouches for. It may change every other register but `rsp`.
    unsafe {
        asm!(
            "push rbx",
            "push rbp",
            "mov rbp, rsi",
            "mov rbx, [rbp + {first}]",
            "jmp 3f",
            // The wave before has stopped as expected.
            ".p2align 6",
            "2:",
            "add rbx, [rbp + {wave_bytes}]",
            "mov rax, [rbp + {scratch_bytes}]",
            "add [rbp + {scratch}], rax",
            "22:",
            "sub r15, {budget}",
            "sub [rbp + {spent}], r15",
            "mov r15, {budget}",
            "3:",
            "mov eax, [rbx + {link}]",
            "and eax, {last_link}",
            "mov [rbp + {running}], eax",
            "mov rcx, [rbp + 8 * rax + {entries}]",
            "test rcx, rcx",
            "jz 8f",
            "call rcx",
            "cmp eax, [rbp + {stop}]",
            "jne 6f",
            "4:",
            "cmp rbx, [rbp + {last}]",
            "jne 2b",
            // The round is over.
            "cmp eax, {barrier}",
            "jne 9f",
            "mov rcx, [rbp + {spent}]",
            "cmp rcx, [rbp + {allowance}]",
            "jge 9f",
            "mov [rbp + {has_gone_on}], eax",
            "mov rbx, [rbp + {first}]",
            "mov rax, [rbp + {first_scratch}]",
            "mov [rbp + {scratch}], rax",
            "jmp 22b",
            // It has stopped in another way. The first of a round may.
            "6:",
            "cmp eax, {jump}",
            "ja 9f",
            "je 7f",
            "cmp rbx, [rbp + {first}]",
            "jne 9f",
            "mov [rbp + {stop}], eax",
            "jmp 4b",
            "7:",
            "mov [rbp + {has_gone_on}], eax",
            "test r15, r15",
            "jns 3b",
            "8:",
            "mov eax, {jump}",
            "9:",
            "vzeroupper",
            "mov rsi, rbx",
            "pop rbp",
            "pop rbx",
            first = const batch(offset_of!(Batch, first)),
            last = const batch(offset_of!(Batch, last)),
            first_scratch = const batch(offset_of!(Batch, first_scratch)),
            wave_bytes = const batch(offset_of!(Batch, wave_bytes)),
            scratch_bytes = const batch(offset_of!(Batch, scratch_bytes)),
            spent = const batch(offset_of!(Batch, spent)),
            allowance = const batch(offset_of!(Batch, allowance)),
            stop = const batch(offset_of!(Batch, stop)),
            has_gone_on = const batch(offset_of!(Batch, has_gone_on)),
            scratch = const frame::SCRATCH + frame::SPAN_HOST,
            running = const frame::RUNNING,
            entries = const frame::ENTRIES,
            link = const 4 * wave::LINK,
            last_link = const MAX_LINKS - 1,
            budget = const BUDGET,
            barrier = const 1,
            jump = const 2,
            inout("rsi") frame.byte_add(frame::BELOW).expose_provenance() => wave,
            out("eax") result,
            inout("r15") *budget,
            out("r12") _,
            out("r13") _,
            out("r14") _,
            clobber_abi("sysv64"),
        );
    }
    (result, wave)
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
                "mov rdx, [rbx]",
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

/// Serves the request in `eax`, a strip's dwords of LDS, and keeps every allocatable register. The
/// access's offset is the first of the frame's `offsets`.
///
/// It makes an outcall instead if a lane is outside LDS, or if there is no credit. So an access
/// that breaks its pattern in too many strips is noticed, and gets another plan.
#[unsafe(naked)]
unsafe extern "sysv64" fn serve_ring<const IS_STORE: bool>() {
    naked_asm!(
        "cmp qword ptr [rbp + {credit}], {cost}",
        "jb 4f",
        "sub qword ptr [rbp + {credit}], {cost}",
        ".irp r, rdx, rsi, rdi", "push \\r", ".endr",
        "shlx rcx, [rbp + {mask}], rax",
        "mov edi, [rbp + {offset}]",
        "add edi, [rbp + {base}]",
        "2:",
        "tzcnt rdx, rcx",
        "mov esi, [rbp + 4 * rdx + {addresses}]",
        "add esi, edi",
        "add rsi, 4",
        "cmp rsi, [rbp + {len}]",
        "ja 3f",
        "add rsi, [rbp + {host}]",
        ".if {is_store}",
        "mov edx, [rbp + 4 * rdx + {data}]",
        "mov [rsi - 4], edx",
        ".else",
        "mov esi, [rsi - 4]",
        "mov [rbp + 4 * rdx + {results}], esi",
        ".endif",
        "blsr rcx, rcx",
        "jnz 2b",
        "3:",
        ".irp r, rdi, rsi, rdx", "pop \\r", ".endr",
        "jnz 4f",
        "ret",
        "4:",
        "jmp [rbp + {outcall}]",
        // A ring's slow path costs what the scattered plan adds to this many strips.
        cost = const 8,
        credit = const frame::RING_CREDIT,
        mask = const frame::MASK,
        offset = const frame::OFFSETS,
        base = const frame::BASE,
        addresses = const frame::argument(0, 0),
        data = const frame::argument(2, 0),
        results = const frame::result(0, 0),
        len = const frame::LDS + frame::SPAN_LEN,
        host = const frame::LDS + frame::SPAN_HOST,
        outcall = const frame::OUTCALL,
        is_store = const IS_STORE as u8,
    )
}

/// The address of the slow path for the loads or the stores of a ring.
pub fn ring(is_store: bool) -> usize {
    if is_store { serve_ring::<true> as *const () } else { serve_ring::<false> as *const () }.addr()
}
