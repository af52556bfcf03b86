//! AMD GPU targets, instruction tables, decoding and encoding.

mod target;

pub use target::{Feature, Generation, Target, UnknownTarget, WaveSize};
