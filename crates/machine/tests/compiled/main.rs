//! Compiled kernels give the results that the same source gives on the CPU.

mod barriers;
mod generate;
mod maths;
mod programs;
mod toolchain;
