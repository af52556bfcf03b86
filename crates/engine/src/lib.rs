//! Wave state, and the interpreter and JIT that run the wave IR.
