//! Encodes instructions and links their labels.

use iced_x86::{Code, Encoder, Instruction, OpCodeOperandKind, OpKind, Register};

use super::mir::{Base, Cond, Operand};

/// Whether an operand of an instruction may be in memory.
pub fn accepts_memory(code: Code, operand: usize) -> bool {
    use OpCodeOperandKind::*;
    let kind = code.op_code().op_kind(operand as u32);
    matches!(kind, r32_or_mem | r64_or_mem | xmm_or_mem | ymm_or_mem | zmm_or_mem | k_or_mem)
}

/// Whether an operand of an instruction is a whole general register.
pub fn is_64_bit(code: Code, operand: usize) -> bool {
    first_register(code.op_code().op_kind(operand as u32)) == Register::RAX
}

/// Register 0 of the width that an operand has.
fn first_register(kind: OpCodeOperandKind) -> Register {
    use OpCodeOperandKind::*;
    match kind {
        r8_or_mem | r8_reg => Register::AL,
        r16_or_mem | r16_reg => Register::AX,
        r32_or_mem | r32_reg | r32_rm | r32_opcode | r32_vvvv => Register::EAX,
        r64_or_mem | r64_reg | r64_rm | r64_opcode | r64_vvvv => Register::RAX,
        xmm_or_mem | xmm_reg | xmm_rm | xmm_vvvv | xmm_is4 => Register::XMM0,
        ymm_or_mem | ymm_reg | ymm_rm | ymm_vvvv | ymm_is4 => Register::YMM0,
        zmm_or_mem | zmm_reg | zmm_rm | zmm_vvvv => Register::ZMM0,
        k_or_mem | k_reg | k_rm | k_vvvv => Register::K0,
        _ => Register::None,
    }
}

fn register(first: Register, number: u8) -> Register {
    // AH to BH come between BL and SPL.
    let skipped = if first == Register::AL && number >= 4 { 4 } else { 0 };
    first + u32::from(number + skipped)
}

/// A place in the code.
#[derive(Clone, Copy, PartialEq)]
pub struct Label(usize);

pub struct Assembler {
    encoder: Encoder,
    len: usize,
    labels: Vec<usize>,
    /// The end of each jump, and its target.
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    /// Starts after the constants.
    pub fn new(pool: Vec<u8>) -> Assembler {
        let (mut encoder, len) = (Encoder::new(64), pool.len());
        encoder.set_buffer(pool);
        Assembler { encoder, len, labels: Vec::new(), jumps: Vec::new() }
    }

    pub fn position(&self) -> usize {
        self.len
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(usize::MAX);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.len;
    }

    /// A label for the next instruction.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    /// Jumps if the condition holds, or without one always.
    pub fn jump(&mut self, cond: impl Into<Option<Cond>>, target: Label) {
        let code = cond.into().map_or(Code::Jmp_rel32_64, Cond::jump);
        self.encode(&Instruction::with_branch(code, 0).expect("it is a jump"));
        self.jumps.push((self.len, target));
    }

    pub fn op(&mut self, code: Code, operands: &[Operand]) {
        self.masked(code, operands, None);
    }

    /// Encodes an instruction on allocated operands. Registers take the width that `code` asks for.
    pub fn masked(&mut self, code: Code, operands: &[Operand], mask: Option<u8>) {
        let mut inst = Instruction::default();
        inst.set_code(code);
        let kinds = code.op_code().op_kinds();
        assert_eq!(kinds.len(), operands.len(), "the operands of {code:?}");
        for (index, (&operand, &kind)) in (0..).zip(operands.iter().zip(kinds)) {
            let mut memory = |base: Register, displacement: i32| {
                inst.set_op_kind(index, OpKind::Memory);
                inst.set_memory_base(base);
                inst.set_memory_displacement64(i64::from(displacement) as u64);
                // 1 lets the encoder choose the shortest.
                inst.set_memory_displ_size(if base == Register::RIP { 8 } else { 1 });
            };
            match operand {
                Operand::Register(_, number) => {
                    inst.set_op_register(index, register(first_register(kind), number));
                }
                Operand::Memory(Base::Pool, offset) => memory(Register::RIP, offset),
                Operand::Memory(Base::Register(base), displacement) => {
                    memory(register(Register::RAX, base), displacement);
                }
                Operand::Indexed { base, index, scale, displacement } => {
                    memory(register(Register::RAX, base), displacement);
                    inst.set_memory_index(register(Register::RAX, index));
                    inst.set_memory_index_scale(scale.into());
                }
                Operand::Immediate(bits) => {
                    inst.set_op_kind(index, immediate_kind(kind));
                    inst.set_immediate_i64(index, bits);
                }
                _ => unreachable!("{operand:?} has not been allocated"),
            }
        }
        if let Some(mask) = mask {
            inst.set_op_mask(register(Register::K0, mask));
            let writes_vector =
                inst.op0_kind() == OpKind::Register && first_register(kinds[0]) == Register::ZMM0;
            inst.set_zeroing_masking(writes_vector && !is_blend(code));
        }
        self.encode(&inst);
    }

    fn encode(&mut self, inst: &Instruction) {
        let encoded = self.encoder.encode(inst, self.len as u64);
        self.len += encoded.unwrap_or_else(|error| panic!("{:?}: {error}", inst.code()));
    }

    /// The constants and the code.
    pub fn finish(mut self) -> Vec<u8> {
        let mut bytes = self.encoder.take_buffer();
        for (end, Label(label)) in self.jumps {
            let distance = self.labels[label] as i32 - end as i32;
            bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
        }
        bytes
    }
}

/// A blend's mask chooses between its operands.
fn is_blend(code: Code) -> bool {
    use Code::*;
    matches!(code, EVEX_Vpblendmd_zmm_k1z_zmm_zmmm512b32 | EVEX_Vpblendmq_zmm_k1z_zmm_zmmm512b64)
}

fn immediate_kind(kind: OpCodeOperandKind) -> OpKind {
    match kind {
        OpCodeOperandKind::imm8 => OpKind::Immediate8,
        OpCodeOperandKind::imm32 => OpKind::Immediate32,
        OpCodeOperandKind::imm32sex64 => OpKind::Immediate32to64,
        OpCodeOperandKind::imm64 => OpKind::Immediate64,
        other => unreachable!("{other:?} is no immediate that the JIT uses"),
    }
}
