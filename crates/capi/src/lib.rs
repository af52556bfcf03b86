//! wavesmith as a C library, with rocjitsu's interface.
//!
//! `include/wavesmith.h` is generated from these files by a test. Pointers from C arrive as optional
//! references, so the usual promise of C, that a pointer is null or valid, is all that is needed.

#![allow(non_camel_case_types, reason = "the names are the header's")]

mod code;
mod handle;
mod status;
mod vm;
