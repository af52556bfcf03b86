//! Feeds arbitrary bytes to each parser, queue and engine. A target panics if wavesmith is at fault.

mod configs;
mod instructions;
mod objects;
mod packets;
mod sandbox;
mod text;

use std::path::Path;

use wavesmith_isa::Target;
use wavesmith_tools::Console;
use wavesmith_tools::input::Input;

/// One kind of input.
pub struct FuzzTarget {
    /// Its name for `scripts/fuzz`, and that of its folder in `finds`.
    pub name: &'static str,
    /// Takes an input, and says whether it was accepted.
    pub run: fn(&[u8]) -> bool,
    /// Makes inputs that are accepted, to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: [FuzzTarget; 6] = [
    FuzzTarget { name: "assembly", run: text::assembly, seeds: text::assembly_seeds },
    FuzzTarget { name: "stir", run: text::stir, seeds: text::stir_seeds },
    FuzzTarget { name: "objects", run: objects::run, seeds: objects::seeds },
    FuzzTarget { name: "configs", run: configs::run, seeds: configs::seeds },
    FuzzTarget { name: "packets", run: packets::run, seeds: packets::seeds },
    FuzzTarget { name: "instructions", run: instructions::run, seeds: instructions::seeds },
];

const GPUS: [&str; 10] = [
    "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
    "gfx1250",
];

/// The target that an input's byte chooses.
fn gpu(byte: u8) -> Target {
    GPUS[usize::from(byte) % GPUS.len()].parse().expect("it is known")
}

struct Silence;

impl Console for Silence {
    fn say(&self, _: &str) {}
}

fn input(name: &str, bytes: &[u8]) -> Input {
    Input::new(Path::new(name), bytes.to_vec())
}

/// A tool's options, from the words of its command line.
fn options<T: clap::Args>(words: &[&str]) -> T {
    let command = T::augment_args(clap::Command::new("tool").no_binary_name(true));
    T::from_arg_matches(&command.get_matches_from(words)).expect("they are its options")
}
