//! Encodes instructions and links their labels.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use super::forms::{Form, forms};
use super::mir::{Base, Cond, Operand};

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
        self.branch(cond.into().map_or(Code::Jmp_rel32_64, Cond::jump), target);
    }

    pub fn call(&mut self, target: Label) {
        self.branch(Code::Call_rel32_64, target);
    }

    fn branch(&mut self, code: Code, target: Label) {
        self.encode(&Instruction::with_branch(code, 0).expect("it takes a target"));
        self.jumps.push((self.len, target));
    }

    pub fn op(&mut self, code: Code, operands: &[Operand]) {
        self.masked(code, operands, None);
    }

    /// Encodes an instruction on allocated operands. Registers take the width that `code` asks for.
    pub fn masked(&mut self, code: Code, operands: &[Operand], mask: Option<u8>) {
        let mut inst = Instruction::default();
        inst.set_code(code);
        let kinds = forms(code);
        assert_eq!(kinds.len(), operands.len(), "the operands of {code:?}");
        for (index, (&operand, &kind)) in (0..).zip(operands.iter().zip(kinds)) {
            let mut memory = |base: Register, displacement: i32| {
                inst.set_op_kind(index, OpKind::Memory);
                inst.set_memory_base(base);
                inst.set_memory_displacement64(i64::from(displacement) as u64);
                // 1 lets the encoder choose the shortest.
                inst.set_memory_displ_size(if base == Register::RIP { 8 } else { 1 });
            };
            match (operand, kind) {
                (Operand::Register(_, number), Form::Register { first, .. }) => {
                    inst.set_op_register(index, register(first, number));
                }
                (Operand::Memory(Base::Pool, offset), _) => memory(Register::RIP, offset),
                (Operand::Memory(Base::Register(base), displacement), _) => {
                    memory(register(Register::RAX, base), displacement);
                }
                (Operand::Indexed { base, index, scale, displacement }, _) => {
                    memory(register(Register::RAX, base), displacement);
                    inst.set_memory_index(register(Register::RAX, index));
                    inst.set_memory_index_scale(scale.into());
                }
                (Operand::Immediate(bits), Form::Immediate(kind)) => {
                    inst.set_op_kind(index, kind);
                    inst.set_immediate_i64(index, bits);
                }
                _ => unreachable!("{operand:?} does not suit {code:?}"),
            }
        }
        if let Some(mask) = mask {
            inst.set_op_mask(register(Register::K0, mask));
            let writes_vector = inst.op0_kind() == OpKind::Register
                && matches!(kinds[0], Form::Register { first: Register::ZMM0, .. });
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
            let distance = i32::try_from(self.labels[label]).expect("it is bound") - end as i32;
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
