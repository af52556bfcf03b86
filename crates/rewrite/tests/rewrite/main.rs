//! Rewriting code that LLVM assembles, and running it on both steppings.

mod bad_input;
mod patches;
mod placement;
mod support;
mod verification;
