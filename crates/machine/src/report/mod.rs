//! What people are told when a kernel faults or hangs.

mod fault;
mod waves;

use std::fmt;

pub use fault::{Fault, FaultKind, WaveFault};
pub use waves::WaveReport;
use wavesmith_isa::MAX_INSTRUCTION_SIZE;
use wavesmith_memory::AddressSpace;
use wavesmith_object::{LoadedImage, demangle};

use crate::dispatch::Dispatch;

/// The loaded code object that `address` is in.
pub(crate) fn image_at(space: &AddressSpace, address: u64) -> Option<LoadedImage> {
    let region = space.region(address)?;
    // Under a sparse policy every read succeeds, but an image has no holes.
    let is_mapped = |at| region.span.contains(at) || space.region(at).is_some();
    LoadedImage::find(address, |at, bytes| is_mapped(at) && space.read(at, bytes).is_ok())
}

/// The name of the kernel whose descriptor, or whose code, is at `address`.
pub(crate) fn kernel_symbol(image: &LoadedImage, address: u64) -> Option<&str> {
    image.kernel(address).or_else(|| Some(&image.function(address)?.name))
}

/// An instruction of a running kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeLocation {
    /// Its address.
    pub pc: u64,
    /// The symbol of the function that it is in, or else of the kernel.
    pub symbol: String,
    /// Its distance from that symbol.
    pub offset: i64,
    /// Its text, if it can be read and decoded.
    pub instruction: Option<String>,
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
        self.instruction.iter().try_for_each(|text| write!(f, ": {text}"))
    }
}

/// A name from a guest's file, made safe for a terminal.
pub(crate) fn printable(name: &str) -> String {
    name.replace(char::is_control, "\u{fffd}")
}

/// Names addresses in one dispatch's code.
struct Namer<'a> {
    dispatch: &'a Dispatch,
    space: &'a AddressSpace,
    image: Option<LoadedImage>,
}

impl<'a> Namer<'a> {
    fn new(dispatch: &'a Dispatch, space: &'a AddressSpace) -> Self {
        Self { dispatch, space, image: image_at(space, dispatch.launch.kernel) }
    }

    fn symbol(&self) -> Option<&str> {
        kernel_symbol(self.image.as_ref()?, self.dispatch.launch.kernel)
    }

    fn kernel(&self) -> String {
        self.symbol().map_or_else(|| format!("{:#x}", self.dispatch.launch.kernel), demangle)
    }

    fn locate(&self, pc: u64) -> CodeLocation {
        let (symbol, start) = match self.image.as_ref().and_then(|image| image.function(pc)) {
            Some(function) => (function.name.as_str(), function.address),
            None => (self.symbol().unwrap_or("entry"), self.dispatch.entry),
        };
        let offset = pc.wrapping_sub(start) as i64;
        CodeLocation { pc, symbol: symbol.to_owned(), offset, instruction: self.instruction(pc) }
    }

    fn instruction(&self, pc: u64) -> Option<String> {
        let mut bytes = [0; MAX_INSTRUCTION_SIZE];
        let len = match self.space.read(pc, &mut bytes) {
            Ok(()) => bytes.len(),
            Err(error) => error.address.wrapping_sub(pc) as usize,
        };
        let context = &self.dispatch.shape.context;
        let instruction =
            wavesmith_isa::decode(context.target, context.wave_size, bytes.get(..len)?);
        Some(wavesmith_asm::print(&instruction.ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::CodeLocation;

    #[test]
    fn a_place_outside_the_kernel_says_so() {
        let at =
            |offset| CodeLocation { pc: 0x1234, symbol: "k".into(), offset, instruction: None };
        assert_eq!(at(8).to_string(), "k+0x8");
        assert_eq!(at(-8).to_string(), "k-0x8, in a function that it calls");
        assert_eq!(at(i64::MIN).to_string(), "0x1234");
    }
}
