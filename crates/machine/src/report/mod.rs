//! What people are told when a kernel faults or hangs.

mod fault;
mod images;
mod namer;
mod waves;

use std::fmt;

pub use fault::{Fault, FaultKind, WaveFault};
pub(crate) use images::Images;
pub(crate) use namer::DebugInfos;
pub use namer::Namer;
pub use waves::WaveReport;
use wavesmith_object::{LoadedImage, Source};

/// The name of the kernel whose descriptor, or whose code, is at `address`.
pub(crate) fn kernel_symbol(image: &LoadedImage, address: u64) -> Option<&str> {
    image.kernel(address).or_else(|| Some(&image.function(address)?.name))
}

/// An instruction of a running kernel.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct CodeLocation {
    /// Its address.
    pub pc: u64,
    /// The symbol of the function that it is in, or else of the kernel.
    pub symbol: String,
    /// Its distance from that symbol.
    pub offset: i64,
    /// Its text, if it can be read and decoded.
    pub instruction: Option<String>,
    /// Its source lines, where the code object has debug information.
    pub source: Source,
}

impl fmt::Display for CodeLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// No code object is larger, so an address further from the kernel is a wild jump.
        const NEAR: i64 = 1 << 30;
        let symbol = printable(&self.symbol);
        match self.offset {
            offset @ 0..NEAR => write!(f, "{symbol}+{offset:#x}")?,
            offset if (-NEAR..0).contains(&offset) => {
                write!(f, "{symbol}-{:#x}, in a function that it calls", -offset)?;
            }
            _ => write!(f, "{:#x}", self.pc)?,
        }
        self.instruction.iter().try_for_each(|text| write!(f, ": {text}"))?;
        if self.source.0.is_empty() { Ok(()) } else { write!(f, " ({})", self.source) }
    }
}

/// A name from a guest's file, made safe for a terminal.
pub fn printable(name: &str) -> String {
    name.replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::CodeLocation;

    #[test]
    fn a_place_outside_the_kernel_says_so() {
        let at = |offset| CodeLocation {
            pc: 0x1234,
            symbol: "k".into(),
            offset,
            instruction: None,
            source: Default::default(),
        };
        assert_eq!(at(8).to_string(), "k+0x8");
        assert_eq!(at(-8).to_string(), "k-0x8, in a function that it calls");
        assert_eq!(at(i64::MIN).to_string(), "0x1234");
    }
}
