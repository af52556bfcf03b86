//! A kernel's arguments, and the size of its launch.

use serde::Serialize;

use crate::plan::Plan;
use crate::{DataType, Scale, StreamK};

/// What an argument holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ArgumentType {
    /// An address in GPU memory.
    Pointer,
    /// An unsigned dword.
    U32,
    /// Two of them.
    U64,
    /// A signed dword.
    I32,
    /// A float.
    F32,
    /// A double.
    F64,
}

impl ArgumentType {
    /// Its size, which is also its alignment.
    pub fn bytes(self) -> u32 {
        match self {
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::Pointer | Self::U64 | Self::F64 => 8,
        }
    }

    /// Its name in C.
    pub fn c_name(self) -> &'static str {
        ["void*", "uint32_t", "uint64_t", "int32_t", "float", "double"][self as usize]
    }
}

/// One argument of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Argument {
    /// `m`, `alpha`, `a`, `lda`, `stride_a` and so on.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub ty: ArgumentType,
    /// Its place among the arguments' bytes.
    pub offset: u32,
}

/// The names of a matrix's address, its leading dimension and its stride between batches.
pub fn matrix_arguments(matrix: &str) -> [String; 3] {
    let separator = if matrix.len() == 1 { "" } else { "_" };
    [matrix.into(), format!("ld{separator}{matrix}"), format!("stride_{matrix}")]
}

pub fn list(plan: &Plan) -> Vec<Argument> {
    use ArgumentType::*;
    let options = &plan.options;
    let scalar = match options.inputs[0].accumulator() {
        DataType::F64 => F64,
        DataType::Int32 => I32,
        _ => F32,
    };
    let matrix = |name| matrix_arguments(name).into_iter().zip([Pointer, U32, U64]);
    let mut all: Vec<(String, _)> = ["m", "n", "k", "batch"].map(|it| (it.into(), U32)).into();
    all.extend(["alpha", "beta"].map(|name| (name.into(), scalar)));
    all.extend(["a", "b", "c", "d"].into_iter().flat_map(matrix));
    for (name, scale) in ["scale_a", "scale_b"].into_iter().zip(options.scales) {
        match scale {
            Scale::None => {}
            Scale::Single => all.push((name.into(), U32)),
            Scale::Block => all.extend(matrix(name)),
        }
    }
    if options.stream_k != StreamK::None {
        all.extend([("workspace".into(), Pointer), ("workgroups".into(), U32)]);
    }
    let mut end = 0u32;
    let place = |(name, ty): (String, ArgumentType)| {
        let offset = end.next_multiple_of(ty.bytes());
        end = offset + ty.bytes();
        Argument { name, ty, offset }
    };
    all.into_iter().map(place).collect()
}
