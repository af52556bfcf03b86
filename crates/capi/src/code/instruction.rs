//! Single instructions.

use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use wavesmith_isa::{DecodeError, Instruction, MAX_INSTRUCTION_SIZE, Target, decode};

use super::{rj_code_target_id_t, target_with_id};
use crate::handle::{Count, counted, create};
use crate::status::*;

/// A word of machine code.
pub type rj_code_binary_inst_t = u32;

/// A decoded instruction.
pub struct rj_code_inst_t {
    instruction: Instruction,
    mnemonic: CString,
    /// Whether another of its basic block lies right after it in memory.
    has_next: bool,
}

impl rj_code_inst_t {
    pub(super) fn new(instruction: Instruction, has_next: bool) -> Self {
        let mnemonic = CString::new(instruction.mnemonic()).unwrap_or_default();
        Self { instruction, mnemonic, has_next }
    }
}

/// Decodes for one target, at its usual wave size.
pub struct rj_code_decoder_t {
    count: Count,
    target: Target,
}

counted!(rj_code_decoder_t, "rj_code_decoder");

/// Creates a decoder.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_decoder_create(
    target: rj_code_target_id_t,
    decoder: Option<&mut MaybeUninit<*mut rj_code_decoder_t>>,
) -> rj_status_t {
    call(|| {
        create(decoder, || {
            Ok(rj_code_decoder_t { count: Count::new(0), target: target_with_id(target)? })
        })
    })
}

/// Creates a decoder for a target, a family or a product, by name.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_decoder_create_for_target(
    target_id: rj_string_t,
    decoder: Option<&mut MaybeUninit<*mut rj_code_decoder_t>>,
) -> rj_status_t {
    call(|| {
        create(decoder, || {
            let name = target_id.text()?;
            let status = if name.is_empty() {
                ROCJITSU_STATUS_INVALID_ARGUMENT
            } else {
                ROCJITSU_STATUS_ERROR
            };
            let target = name.parse::<wavesmith_machine::Device>().or_status(status)?.target;
            Ok(rj_code_decoder_t { count: Count::new(0), target })
        })
    })
}

/// Decodes one instruction, reading no further than its end. Free it with `rj_code_inst_destroy`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_decoder_decode(
    decoder: Option<&rj_code_decoder_t>,
    binary_inst: *const rj_code_binary_inst_t,
    inst: Option<&mut MaybeUninit<*mut rj_code_inst_t>>,
) -> rj_status_t {
    call(|| {
        create(inst, || {
            let (target, mut len) = (required(decoder)?.target, 4);
            required((!binary_inst.is_null()).then_some(()))?;
            loop {
                // SAFETY: C promises a whole instruction, and its words so far ask for this many.
                let bytes = unsafe { slice::from_raw_parts(binary_inst.cast(), len) };
                match decode(target, target.default_wave_size(), bytes) {
                    Err(DecodeError::Truncated) if len < MAX_INSTRUCTION_SIZE => len += 4,
                    result => {
                        return Ok(rj_code_inst_t::new(
                            result.or_status(ROCJITSU_STATUS_ERROR)?,
                            false,
                        ));
                    }
                }
            }
        })
    })
}

/// Frees an instruction that came from `rj_code_decoder_decode`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_inst_destroy(inst: Option<Box<rj_code_inst_t>>) {
    drop(inst);
}

/// Its mnemonic, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_inst_mnemonic(inst: Option<&rj_code_inst_t>) -> *const c_char {
    inst.map_or(ptr::null(), |inst| inst.mnemonic.as_ptr())
}

/// Its size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_inst_size(inst: Option<&rj_code_inst_t>) -> u32 {
    inst.map_or(0, |inst| inst.instruction.size() as u32)
}

/// Prints it as LLVM does. Text that does not fit is cut, with `ROCJITSU_STATUS_OUT_OF_RESOURCES`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_inst_disassemble(
    inst: Option<&rj_code_inst_t>,
    buf: *mut c_char,
    buf_size: u32,
) -> rj_status_t {
    call(|| {
        let text = wavesmith_asm::print(&required(inst)?.instruction);
        let room = required((buf_size as usize).checked_sub(1).filter(|_| !buf.is_null()))?;
        let len = text.len().min(room);
        // SAFETY: C promises that `buf` has room for `buf_size` bytes.
        unsafe {
            buf.copy_from(text.as_ptr().cast(), len);
            buf.add(len).write(0);
        }
        if len < text.len() {
            return fail(
                ROCJITSU_STATUS_OUT_OF_RESOURCES,
                format!("the text needs {} bytes", text.len() + 1),
            );
        }
        Ok(())
    })
}

/// The next instruction of its basic block, or null.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_inst_next(inst: *const rj_code_inst_t) -> *const rj_code_inst_t {
    // SAFETY: C passes null or a live instruction.
    let has_next = unsafe { inst.as_ref() }.is_some_and(|inst| inst.has_next);
    if has_next { inst.wrapping_add(1) } else { ptr::null() }
}
