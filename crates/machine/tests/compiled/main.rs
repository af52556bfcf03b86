//! Compiled kernels give the results that the same source gives on the CPU.

mod generate;
mod maths;
mod programs;
mod toolchain;
