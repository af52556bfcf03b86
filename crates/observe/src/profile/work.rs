//! What kind of work an instruction is, and how much arithmetic.

use serde::{Deserialize, Serialize};
use wavesmith_analysis::Class;
use wavesmith_isa::{Field, Instruction, Role};

/// What executes an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Vector,
    Matrix,
    VectorMemory,
    Lds,
    Scalar,
    ScalarMemory,
    Branch,
    /// Waits, barriers, no-ops and hints.
    Wait,
}

impl Unit {
    pub fn of(class: Class) -> Self {
        let hints = Class::S_NOP | Class::DELAY | Class::CLAUSE;
        let units = [
            (Class::MATRIX, Self::Matrix),
            (Class::VALU, Self::Vector),
            (Class::VMEM, Self::VectorMemory),
            (Class::LDS, Self::Lds),
            (Class::SMEM, Self::ScalarMemory),
            (Class::BRANCH | Class::CALL | Class::END, Self::Branch),
            (Class::WAIT | Class::WAIT_ALU | Class::BARRIER | hints, Self::Wait),
        ];
        units.iter().find(|row| class.intersects(row.0)).map_or(Self::Scalar, |row| row.1)
    }

    /// Whether it works on lanes.
    pub fn is_vector(self) -> bool {
        self < Self::Scalar
    }
}

/// Arithmetic that has a peak rate of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arithmetic {
    F64,
    F32,
    /// With bf16.
    F16,
    MatrixF64,
    MatrixF32,
    /// f16 and bf16.
    #[serde(rename = "matrix_16_bit")]
    Matrix16,
    /// Floats and integers.
    #[serde(rename = "matrix_8_bit")]
    Matrix8,
    /// With 6 bits.
    #[serde(rename = "matrix_4_bit")]
    Matrix4,
}

impl Arithmetic {
    /// The instruction's kind, and its operations: a wave's for a matrix instruction, else a lane's.
    pub fn of(instruction: &Instruction) -> Option<(Self, u32)> {
        if let Some(halves) = instruction.halves() {
            let counted = halves.iter().filter_map(Self::of);
            return counted.reduce(|(kind, first), (_, second)| (kind, first + second));
        }
        let (class, name) = (Class::of(instruction), instruction.operation().name());
        if class.intersects(Class::MATRIX) {
            return matrix(instruction, class);
        }
        let name = name.strip_prefix("v_")?.trim_start_matches("dual_");
        let (name, packed) = name.strip_prefix("pk_").map_or((name, 1), |rest| (rest, 2));
        let operations = match name.split('_').next()? {
            "add" | "sub" | "subrev" | "mul" => 1,
            "fma" | "fmac" | "fmaak" | "fmamk" | "mad" | "mac" | "madak" | "madmk" => 2,
            "div" if name.starts_with("div_fmas") => 2,
            "dot2" | "dot2c" | "dot2acc" => 4,
            _ if class.contains(Class::TRANS) && !name.starts_with("s_") => 1,
            _ => return None,
        };
        let kind = name.rsplit('_').find_map(|word| match word {
            "f64" => Some(Self::F64),
            "f32" => Some(Self::F32),
            "f16" | "bf16" => Some(Self::F16),
            _ => None,
        });
        Some((kind?, packed * operations))
    }

    pub fn is_matrix(self) -> bool {
        self >= Self::MatrixF64
    }
}

fn matrix(instruction: &Instruction, class: Class) -> Option<(Arithmetic, u32)> {
    let name = instruction.operation().name();
    // As in `v_mfma_f32_32x32x8f16` or `v_wmma_f32_16x16x16_f16`.
    let (before, rest) = name.split_once('x')?;
    let (columns, rest) = rest.split_once('x')?;
    let (depth, input) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
    let sizes = [before.rsplit('_').next()?, columns, depth].map(|size| size.parse::<u32>().ok());
    let (mut outputs, depth) = (sizes[0]? * sizes[1]?, sizes[2]?);
    if class.contains(Class::MFMA) {
        // The smaller shapes multiply several blocks at once.
        let dwords = u32::from(instruction.operand(Role::Vdst)?.dwords) * 64;
        outputs = if class.contains(Class::DGEMM) { dwords / 2 } else { dwords };
    }
    // The formats 0 and 1 have eight bits.
    let formats = [Field::Cbsz, Field::Blgp, Field::MatrixAFormat, Field::MatrixBFormat];
    let has_bytes = formats.iter().any(|&it| instruction.field(it).is_some_and(|it| it <= 1));
    let kind = match input {
        _ if input.ends_with("f8f6f4") && has_bytes => Arithmetic::Matrix8,
        _ if input.ends_with("f64") => Arithmetic::MatrixF64,
        _ if input.ends_with('4') => Arithmetic::Matrix4,
        _ if input.ends_with('8') => Arithmetic::Matrix8,
        _ if input.ends_with("f32") && !input.ends_with("xf32") => Arithmetic::MatrixF32,
        _ => Arithmetic::Matrix16,
    };
    // Half of a sparse operand is zeros, which are not multiplied.
    Some((kind, outputs * depth * if class.contains(Class::SPARSE) { 1 } else { 2 }))
}

#[cfg(test)]
mod tests {
    use wavesmith_asm::{Options, StatementKind};

    use super::Arithmetic::*;
    use super::*;

    #[test]
    fn operations_are_counted_as_the_vendors_rates_count_them() {
        #[rustfmt::skip]
        let cases = [
            ("gfx942", "v_add_f64 v[0:1], v[0:1], v[2:3]", Some((F64, 1))),
            ("gfx942", "v_pk_fma_f32 v[0:1], v[0:1], v[2:3], v[4:5]", Some((F32, 4))),
            ("gfx942", "v_rcp_f32 v0, v1", Some((F32, 1))),
            ("gfx942", "v_dot2_f32_f16 v0, v1, v2, v3", Some((F16, 4))),
            ("gfx942", "v_add_u32 v0, v1, v2", None),
            ("gfx942", "v_mad_u32_u24 v0, v1, v2, v3", None),
            ("gfx942", "v_cvt_f32_f16 v0, v1", None),
            ("gfx1100", "v_dual_fmac_f32 v0, v1, v2 :: v_dual_mul_f32 v3, v4, v5", Some((F32, 3))),
            ("gfx942", "v_mfma_f32_32x32x8_f16 v[0:15], v[0:1], v[2:3], 0", Some((Matrix16, 16384))),
            ("gfx942", "v_mfma_f32_4x4x1_16b_f32 v[0:3], v0, v1, 0", Some((MatrixF32, 512))),
            ("gfx90a", "v_mfma_f32_32x32x4bf16_1k v[0:31], v[0:1], v[2:3], 0", Some((Matrix16, 16384))),
            ("gfx90a", "v_mfma_f64_16x16x4f64 v[0:7], v[0:1], v[2:3], 0", Some((MatrixF64, 2048))),
            ("gfx942", "v_mfma_i32_16x16x32_i8 v[0:3], v[0:1], v[2:3], 0", Some((Matrix8, 16384))),
            ("gfx950", "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[0:3], v[4:7], 0 cbsz:4 blgp:4", Some((Matrix4, 65536))),
            ("gfx1100", "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]", Some((Matrix16, 8192))),
        ];
        for (target, text, expected) in cases {
            let options = Options { target: target.parse().ok(), ..Options::default() };
            let kind = &wavesmith_asm::read(text, &options).statements[0].kind;
            let StatementKind::Instruction { instruction, .. } = kind else { panic!("{text}") };
            assert_eq!(Arithmetic::of(instruction), expected, "{text}");
        }
    }
}
