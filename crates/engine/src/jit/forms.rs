//! The operands that each x86 instruction takes.
//!
//! They are read from its name, such as `VEX_Vpaddd_ymm_ymm_ymmm256`. iced-x86 has a table of them,
//! but takes two milliseconds to build it, which is more than compiling a small kernel does.

use std::sync::OnceLock;

use arrayvec::ArrayVec;
use iced_x86::{Code, OpKind, Register};

/// What one operand may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// A register of the same width as this one, the first; or memory too.
    Register {
        first: Register,
        or_memory: bool,
    },
    Memory,
    Immediate(OpKind),
}

pub fn forms(code: Code) -> &'static [Form] {
    static KNOWN: [OnceLock<ArrayVec<Form, 4>>; 8192] = [const { OnceLock::new() }; _];
    KNOWN[code as usize].get_or_init(|| parse(&format!("{code:?}")))
}

fn parse(name: &str) -> ArrayVec<Form, 4> {
    let words = name.trim_start_matches("EVEX_").trim_start_matches("VEX_").split('_').skip(1);
    let operand = |word: &str| {
        let register = |first: Register, or_memory: bool| Some(Form::Register { first, or_memory });
        match (word, word.get(..3)) {
            ("imm8", _) => Some(Form::Immediate(OpKind::Immediate8)),
            ("imm32", _) if name.contains("64_") => Some(Form::Immediate(OpKind::Immediate32to64)),
            ("imm32", _) => Some(Form::Immediate(OpKind::Immediate32)),
            ("imm64", _) => Some(Form::Immediate(OpKind::Immediate64)),
            ("r8" | "rm8", _) => register(Register::AL, word == "rm8"),
            ("r16" | "rm16", _) => register(Register::AX, word == "rm16"),
            ("r32" | "rm32" | "r32m8" | "r32m16", _) => register(Register::EAX, word != "r32"),
            ("r64" | "rm64", _) => register(Register::RAX, word == "rm64"),
            ("kr" | "km16", _) => register(Register::K0, word == "km16"),
            (_, Some("xmm")) => register(Register::XMM0, word.len() > 3),
            (_, Some("ymm")) => register(Register::YMM0, word.len() > 3),
            (_, Some("zmm")) => register(Register::ZMM0, word.len() > 3),
            ("k1" | "k1z" | "er" | "sae", _) => None,
            _ if word.starts_with('m') => Some(Form::Memory),
            _ => unreachable!("{name} has an operand that the JIT does not use"),
        }
    };
    words.filter_map(operand).collect()
}
