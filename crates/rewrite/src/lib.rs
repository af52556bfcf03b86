//! Rewrites gfx1250 code objects from stepping B0 to A0, and proves the result.
//!
//! Linked code holds addresses without relocations, so nothing may move. An instruction that A0
//! gets wrong is replaced where it stands, or by a jump to a longer *body* that lies in padding or
//! in a *pool* at the end of the object.
//!
//! [`rewrite`] takes one code object through these stages, and [`rewrite_file`] does so for each
//! one in a bundle or a library:
//!
//! 1. `program` finds the functions, and skims them for the few instructions that matter.
//! 2. `patches` makes a body for each site, with registers from `scratch`.
//! 3. `place` finds room for the bodies, and routes to them.
//! 4. `output` appends the pool, and updates descriptors and metadata.
//!
//! [`verify`] then runs each site before and after.

mod body;
mod container;
mod elf;
mod error;
pub mod hotswap;
mod metadata;
mod output;
mod patches;
mod place;
mod program;
mod report;
mod scratch;
mod verify;

pub use container::rewrite_file;
pub use error::{Error, Location, Result};
pub use patches::Patch;
pub use report::{Placement, Rewritten, Site};
pub use verify::{Bound, Proof, Rounded, verify};
pub use wavesmith_semantics::Stepping;

use crate::output::Output;
use crate::place::Layout;
use crate::program::Program;
use crate::scratch::{Scratch, Usage};

/// Which patches to apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The stepping that is to run the code. For B0, only what is asked for below is done.
    pub target: Stepping,
    /// For B0: clear the workgroup masks of tensor loads outside clusters.
    pub strict: bool,
    /// Start every kernel with a vector memory access that is in no clause.
    pub entry_stubs: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { target: Stepping::A0, strict: false, entry_stubs: false }
    }
}

/// Rewrites one linked gfx1250 code object. It patches every site or fails.
pub fn rewrite(input: &[u8], options: &Options) -> Result<Rewritten> {
    let program = Program::read(input)?;
    let mut output = Output::new(&program)?;
    let mut layout = Layout::new(&program, &mut output, options);
    let mut usage = Usage::new(&program);
    for function in &program.functions {
        let mut scratch = Scratch::new(&program, function, &mut usage);
        let edits = patches::edits(&mut scratch, options)?;
        layout.place(&mut scratch, &edits)?;
        if options.entry_stubs {
            layout.add_entry_stub(&mut scratch)?;
        }
    }
    let (sites, passages) = layout.finish();
    let bytes = output.finish(&program, &usage, options.target)?;
    Ok(Rewritten { bytes, sites, passages, options: *options })
}
