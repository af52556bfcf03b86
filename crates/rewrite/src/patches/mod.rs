//! What replaces each instruction that A0 gets wrong.

mod block_scale;
mod draft;
mod e5m3;
mod hazard;
mod lds;
mod matrix;
mod multicast;
mod synchronisation;

use std::ops::Range;
use std::sync::LazyLock;

use wavesmith_isa::{Instruction, Operation, Template};

use self::draft::Draft;
use crate::program::target;
use crate::report::Clobbers;
use crate::scratch::Scratch;
use crate::{Options, Result, Stepping};

macro_rules! patches {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// A kind of change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Patch { $($(#[$doc])* $variant,)* }

        impl Patch {
            /// Its name in reports.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

patches! {
    /// `s_clause` goes, since other patches could break its clause.
    Clause = "clause",
    /// A cluster load becomes a global load.
    ClusterLoad = "cluster-load",
    /// A cluster load runs with no workgroups in M0.
    ClusterMask = "cluster-mask",
    /// The cluster's barrier is signalled without asking who was first.
    ClusterBarrier = "cluster-barrier",
    /// A tensor load runs with no workgroups in its descriptor.
    TensorMask = "tensor-mask",
    /// An LDS access with two addresses becomes two accesses.
    LdsPair = "lds-pair",
    /// An LDS access by lane number gets an explicit address.
    LdsAddTid = "lds-addtid",
    /// A matrix product with K = 128 becomes two with K = 64.
    SplitK = "wmma-split-k",
    /// A matrix product with 32 rows becomes two with 16.
    SplitM = "wmma-split-m",
    /// A conversion to or from E5M3 is done in software.
    E5m3 = "e5m3",
    /// A product with scales for blocks of 16 becomes two with scales for blocks of 32.
    Scale16 = "wmma-scale16",
    /// Likewise, for each half of 32 rows.
    Scale16SplitM = "wmma-scale16-split-m",
    /// An integer matrix product gets more time before its registers are touched.
    IntegerHazard = "wmma-hazard",
    /// A scaled product's unused source field stops naming an SGPR.
    ScalePrefix = "wmma-scale-prefix",
    /// On B0, a tensor load outside a cluster runs with no workgroups in its descriptor.
    StrictTensorMask = "strict-tensor-mask",
    /// A kernel starts with a vector memory access that is in no clause.
    EntryStub = "entry-stub",
}

/// What makes a body. It gives the patch that it applied, or none if this instance needs none.
type Rule = fn(&mut Draft) -> Outcome;
type Outcome = std::result::Result<Option<Patch>, &'static str>;

fn rule_named(name: &str) -> Option<Rule> {
    let is_wmma = |shape| name.starts_with("v_wmma_") && name.contains(shape);
    Some(match name {
        "s_clause" => synchronisation::clause,
        "s_barrier_signal_isfirst" => synchronisation::cluster_barrier,
        "tensor_load_to_lds" => multicast::tensor_load,
        "ds_load_addtid_b32" | "ds_store_addtid_b32" => lds::by_lane,
        "v_cvt_pk_fp8_f32" | "v_cvt_sr_fp8_f32" | "v_cvt_f32_fp8" => e5m3::convert,
        "v_wmma_scale_f32_16x16x128_f8f6f4" => matrix::scale_prefix,
        _ if name.starts_with("cluster_load_") => multicast::cluster_load,
        _ if name.starts_with("ds_") && name.contains("_2addr_") => lds::split_pair,
        _ if is_wmma("_scale16_f32_") => block_scale::split,
        _ if is_wmma("_32x16x128_f4") => matrix::split_rows,
        _ if is_wmma("_16x16x128_") && name.ends_with('8') => matrix::split_depth,
        _ if name.contains("wmma") && name.contains("_iu") => hazard::pad,
        _ => return None,
    })
}

/// Each operation's rule, and whether it multiplies matrices.
fn row(instruction: &Instruction) -> (Option<Rule>, bool) {
    static ROWS: LazyLock<Vec<(Option<Rule>, bool)>> = LazyLock::new(|| {
        let mut rows = vec![(None, false); Operation::COUNT];
        for template in Template::all(target()) {
            let name = template.mnemonic();
            rows[template.operation().index()] = (rule_named(name), name.contains("wmma"));
        }
        rows
    });
    ROWS[instruction.operation().index()]
}

/// Whether some instances of this operation are patched.
pub fn may_need_patch(instruction: &Instruction) -> bool {
    row(instruction).0.is_some()
}

pub fn is_matrix(instruction: &Instruction) -> bool {
    row(instruction).1
}

/// One instruction's replacement, which has no place yet.
pub struct Edit {
    /// The instruction's offsets in its function.
    pub span: Range<usize>,
    pub instruction: Instruction,
    pub patch: Patch,
    pub body: Vec<u8>,
    pub clobbers: Clobbers,
}

impl Edit {
    pub fn fits_in_place(&self) -> bool {
        self.body.len() == self.span.len()
    }

    /// Matrix products stay together in the pool, which a hot loop then runs through in order.
    pub fn may_use_sled(&self) -> bool {
        !is_matrix(&self.instruction)
    }
}

/// The edits of one function, in order of address.
pub fn edits(scratch: &mut Scratch, options: &Options) -> Result<Vec<Edit>> {
    let function = scratch.function;
    let mut edits = Vec::new();
    for offset in function.outline.candidates.iter().map(|&offset| offset as usize) {
        let instruction = function.instruction(offset).expect("candidates were decoded");
        let rule = match options.target {
            Stepping::A0 => row(&instruction).0,
            Stepping::B0 => (options.strict && instruction.mnemonic() == "tensor_load_to_lds")
                .then_some(multicast::strict_tensor_load as Rule),
        };
        let Some(rule) = rule else { continue };
        let mut draft = Draft::new(scratch, offset, instruction);
        if let Some(patch) = rule(&mut draft).map_err(|reason| function.refusal(offset, reason))? {
            edits.push(draft.finish(patch).map_err(|reason| function.refusal(offset, reason))?);
        }
    }
    Ok(edits)
}
