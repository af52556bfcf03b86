//! Tests of the `wavesmith` command, one module per topic. They share a binary, to link once.

mod checker;
mod gemm;
mod gpus;
mod launch;
mod opt;
mod rewrite;
mod rocm;
mod run;
mod support;
mod tools;
mod usage;
