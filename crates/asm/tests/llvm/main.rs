//! Holds the assembler and the disassembler against LLVM 22.

mod corpus;
mod files;
mod libraries;
mod oracle;
mod random;
mod round_trip;

use wavesmith_isa::Target;

/// One target of each instruction set that we promise.
fn targets() -> impl Iterator<Item = Target> {
    let names = "gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1151 gfx1201 gfx1250";
    names.split(' ').map(|name| name.parse().unwrap())
}

/// The seed of the random tests. `WAVESMITH_SEED` chooses another.
fn seed() -> u64 {
    std::env::var("WAVESMITH_SEED").map_or(1, |seed| seed.parse().unwrap())
}
