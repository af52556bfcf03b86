//! What a rewrite did.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use wavesmith_isa::{Instruction, Register};

use crate::{Options, Patch};

/// Registers that inserted code changes for its own ends.
pub(crate) type Clobbers = SmallVec<[Register; 2]>;

/// A rewritten code object.
pub struct Rewritten {
    /// The new file.
    pub bytes: Vec<u8>,
    /// What was patched, function by function.
    pub sites: Vec<Site>,
    pub(crate) passages: Vec<Passage>,
    pub(crate) options: Options,
}

/// One patched instruction.
#[derive(Clone, Debug)]
pub struct Site {
    /// The symbol of its kernel or function, or else the name of its section.
    pub function: Arc<str>,
    /// Its distance from that symbol.
    pub offset: u64,
    /// Its address.
    pub address: u64,
    /// What stood there.
    pub instruction: Instruction,
    /// What was done.
    pub patch: Patch,
    /// Where the replacement is.
    pub placement: Placement,
    /// The replacement's addresses.
    pub body: Range<u64>,
    /// The registers that the replacement borrows.
    pub scratch: SmallVec<[Register; 2]>,
}

/// Where a replacement lies, and how a wave gets there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Placement {
    /// Where the instruction was.
    InPlace,
    /// In padding of the same function, a branch away.
    Sled,
    /// In the pool, a branch away.
    Pool,
    /// In the pool, by a long jump that takes the place of the site and perhaps its neighbours.
    Far,
    /// In the pool, by a branch to a long jump nearby.
    Gateway,
    /// In the pool, by a chain of branches.
    Islands,
}

impl Placement {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        ["in-place", "sled", "pool", "far", "gateway", "islands"][self as usize]
    }
}

/// New code that is no site's body, and what it must be equivalent to.
pub(crate) enum Passage {
    /// A wave at `from` gets to `to` and nothing else happens, at the original's `address`.
    Jump { address: u64, from: u64, to: u64, clobbers: Clobbers },
    /// An instruction was copied to make room.
    Moved { from: Range<u64>, to: u64 },
}
