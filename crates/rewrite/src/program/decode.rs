//! Decoding, with the spellings that shipped code has and LLVM does not.

use std::sync::LazyLock;

use wavesmith_isa::{Instruction, MAX_INSTRUCTION_SIZE, Target, WaveSize};

pub const WAVE_SIZE: WaveSize = WaveSize::Wave32;

/// The only target that has steppings.
pub fn target() -> Target {
    static GFX1250: LazyLock<Target> =
        LazyLock::new(|| "gfx1250".parse().expect("gfx1250 is a target"));
    *GFX1250
}

const TENSOR: u32 = 0xd031_0000;
const SCALE_PREFIXES: [u32; 2] = [0xcc35, 0xcc3a];
const WMMA_32X16: u32 = 0xcc88;

/// Whether an instruction's first dword opens a scaled matrix product.
pub fn is_scale_prefix(word: u32) -> bool {
    SCALE_PREFIXES.contains(&(word >> 16))
}

/// The instruction at the start of `bytes`, with its unused fields as LLVM sets them.
pub fn decode(bytes: &[u8]) -> Option<Instruction> {
    let mut padded = [0; MAX_INSTRUCTION_SIZE];
    let length = bytes.len().min(padded.len());
    padded[..length].copy_from_slice(&bytes[..length]);
    let words = padded.as_chunks_mut().0;
    let first = u32::from_le_bytes(words[0]);
    let mut change = |index: usize, edit: fn(u32) -> u32| {
        words[index] = edit(u32::from_le_bytes(words[index])).to_le_bytes();
    };
    let with_op_sel_hi = |word| if word >> 16 == WMMA_32X16 { word | 1 << 14 } else { word };
    if first & 0xffff_8001 == TENSOR {
        change(0, |word| word | 0x0040_0001);
        change(1, |word| word & 0x00ff_ffff | 0x7c00_0000);
    } else if is_scale_prefix(first) {
        change(1, |word| word & !(0x1ff << 18) | 0x100 << 18);
        change(2, with_op_sel_hi);
    } else {
        change(0, with_op_sel_hi);
    }
    wavesmith_isa::decode(target(), WAVE_SIZE, &padded[..length]).ok()
}
