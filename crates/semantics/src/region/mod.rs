//! Joins the code that is reachable from one address into a function in SSA form.
//!
//! A region has one entry. It ends at barriers, calls and returns, and at a size limit.
//!
//! 1. [`discover`] lifts each basic block by itself, and some of the code past the exits.
//! 2. [`facts`] finds, forwards, which registers are all ones, masks or doubles.
//! 3. [`liveness`] finds, backwards, which registers and values matter; and in which lanes, from the
//!    [`nesting`] of masks.
//! 4. [`ssa`] replays those values with registers promoted, so that they fold across blocks. For a
//!    specialised region it lifts the instructions again instead, with all that is known of them.

mod discover;
mod facts;
mod instrument;
mod liveness;
mod loops;
mod nesting;
mod premises;
mod ssa;

use std::sync::Arc;

pub use discover::Place;
pub use instrument::{Ending, GuestBlock, Instrument, Lifted};
pub use premises::{Fact, Premises, Specifics};

use crate::ir::{Builder, Function, Stop};
use crate::{Context, Mode};

/// How much of a wave's state must be right when it leaves a region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// The registers that the program may still read.
    #[default]
    Live,
    /// Every register.
    Exact,
    /// Every register, and the region is a single instruction.
    Step,
}

/// Everything but the code that decides what a region is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// The target, wave size and register counts.
    pub context: Context,
    /// How exact the state is at exits.
    pub precision: Precision,
    /// The address of the first instruction.
    pub pc: u64,
    /// The mode there.
    pub mode: Mode,
    /// Whether every lane is known to be active there.
    pub full_exec: bool,
    /// What the [instruments](Instrument) are to add, in bits of their own choosing.
    pub hooks: u32,
}

impl Entry {
    /// The bit of [`hooks`](Self::hooks) that ends a region at each wait for memory, where another
    /// wave can then have a turn.
    pub const ENDS_AT_WAITS: u32 = 1 << 9;

    /// The bits from this one up are for instruments that look only at masks and at active lanes,
    /// and keep nothing in shadow registers. Their code is optimised, and specialised, as usual.
    pub const FIRST_LIGHT_HOOK: u32 = 10;

    fn has_only_light_hooks(&self) -> bool {
        self.hooks.trailing_zeros() >= Self::FIRST_LIGHT_HOOK
    }
}

/// Fills a buffer with the code at an address, as far as there is any, and says how far that is.
pub type ReadCode<'a> = dyn FnMut(u64, &mut [u8]) -> usize + 'a;

/// Numbers the translations that exits lead to, so that a wave finds its next one without a search.
pub trait Links {
    /// An even link to the code at `place`, or to a form of it for which `premises` are enough. The
    /// link after it is for a full EXEC. `stop` is how the wave leaves.
    fn to(&mut self, stop: Stop, place: Place, premises: Option<Premises>) -> u32;

    /// The link for a wave that belies what was assumed for the instruction at `pc`. It has not run
    /// that instruction yet, and goes on in code that is not specialised. Without a link it leaves as
    /// if it had jumped, and [`to`](Self::to) must lead it to code that assumes nothing.
    fn doubt(&mut self, pc: u64) -> Option<u32>;

    /// Whether the code here has been translated from several other starts. This region is then
    /// kept small: unrolled code with a thousand ways in would be translated a thousand times.
    fn is_crowded(&self) -> bool {
        false
    }
}

/// A translated region.
pub struct Region {
    /// What it does.
    pub function: Arc<Function>,
    /// Whether it ends because of its size.
    pub is_cut: bool,
    /// The code that it was made from, by address.
    sources: Vec<(u64, Vec<u8>)>,
}

impl Region {
    /// Translates the region at `entry`. Code that cannot run becomes a fault when it is reached.
    pub fn translate(
        (entry, specifics): (&Entry, Option<&Specifics<'_>>),
        read_code: &mut ReadCode<'_>,
        instruments: &[&dyn Instrument],
        links: &mut dyn Links,
    ) -> Region {
        let builder = Builder::new(entry.context.wave_size.lanes() as usize);
        let (mut graph, is_cut) =
            discover::discover(&builder, entry, links.is_crowded(), read_code);
        for node in graph.nodes.iter_mut().filter(|_| entry.hooks != 0) {
            instrument::apply(&builder, entry, node, instruments);
        }
        let facts = facts::analyse(&builder.function(), &graph, entry, specifics);
        let liveness = liveness::analyse(&builder.function(), &graph, &facts, entry.precision);
        let survey =
            ssa::Survey { entry, graph: &graph, facts: &facts, liveness: &liveness, instruments };
        let blocks = ssa::build(&builder, survey, specifics, links);
        let lds_bytes = specifics.map_or(0, |specifics| specifics.lds_bytes);
        let function = Arc::new(Function {
            is_specialised: specifics.is_some(),
            lds_bytes,
            ..builder.into_function(blocks)
        });
        let sources = graph.nodes.into_iter().map(|node| (node.place.pc, node.code)).collect();
        Region { function, is_cut, sources }
    }

    /// Whether memory still holds the code that this was made from.
    pub fn is_current(&self, read_code: &mut ReadCode<'_>) -> bool {
        let mut now = Vec::new();
        self.sources.iter().all(|(address, then)| {
            now.resize(then.len(), 0);
            read_code(*address, &mut now) == then.len() && now == *then
        })
    }
}
