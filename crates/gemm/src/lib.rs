//! Kernels for `D = alpha * A * B + beta * C`, with a model of their every LDS address.
//!
//! [`generate`] completes the [`Options`], *plans* who moves which element where, and *emits*
//! instructions from the plan. The plan's addresses are index expressions, which yield both the
//! kernel's arithmetic and the addresses of the [`LdsReport`]. The optimiser then adds the waits.
//!
//! ```
//! use wavesmith_gemm::{DataType, Options, Problem, generate};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let kernel = generate(&Options::new("gfx1201".parse()?, DataType::F16))?;
//! let object = kernel.code_object();
//! kernel.verify(&object, &Problem::new([100, 17, 33]), &Default::default())?;
//! # Ok(())
//! # }
//! ```

mod arguments;
mod choose;
mod data_type;
mod emit;
mod error;
mod host;
mod index;
mod kernel;
mod nearest;
mod options;
mod plan;
mod problem;
mod report;
mod text;
mod verify;

pub use arguments::{Argument, ArgumentType};
pub use choose::generate;
pub use data_type::DataType;
pub use error::{Error, Limit};
pub use kernel::{Kernel, MainLoop};
pub use options::{
    Layout, LoadPath, Mapping, Options, Padding, SCALE_BLOCK, Scale, StreamK, Swizzle,
    parse_numbers,
};
pub use problem::{Geometry, Problem};
pub use report::{LdsInstruction, LdsReport, Section};
pub use verify::VerifyError;
