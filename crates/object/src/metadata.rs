//! The parts of a code object's MessagePack note that launching needs.

use serde::Deserialize;

use crate::{Error, Result};

/// Real notes nest five deep.
const MAX_DEPTH: usize = 32;

/// A code object's metadata.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Metadata {
    /// The triple and the target id. Absent before version 4.
    #[serde(rename = "amdhsa.target")]
    pub target: Option<String>,
    /// One entry for each kernel.
    #[serde(rename = "amdhsa.kernels", default)]
    pub kernels: Vec<KernelMetadata>,
}

/// What the compiler says about a kernel.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct KernelMetadata {
    /// Its name in the source, mangled.
    #[serde(rename = ".name")]
    pub name: String,
    /// The symbol of its descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    /// Its arguments, the hidden ones included. Hand-written kernels may not list them.
    #[serde(rename = ".args")]
    pub arguments: Option<Vec<Argument>>,
    /// The bytes that they take.
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_bytes: u32,
    /// Static LDS, in bytes.
    #[serde(rename = ".group_segment_fixed_size")]
    pub lds_bytes: u32,
    /// Scratch for each work-item, in bytes.
    #[serde(rename = ".private_segment_fixed_size")]
    pub scratch_bytes: u32,
    /// Whether it needs an unknown amount of scratch beyond that.
    #[serde(rename = ".uses_dynamic_stack")]
    pub uses_dynamic_stack: bool,
    /// The most work-items that a workgroup may have.
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_workgroup_size: Option<u32>,
    /// The only workgroup size that it accepts.
    #[serde(rename = ".reqd_workgroup_size")]
    pub required_workgroup_size: Option<[u32; 3]>,
    /// The only cluster size that it accepts.
    #[serde(rename = ".cluster_dims")]
    pub required_cluster_size: Option<[u32; 3]>,
    /// Lanes in a wave.
    #[serde(rename = ".wavefront_size")]
    pub wave_size: u32,
    /// SGPRs used.
    #[serde(rename = ".sgpr_count")]
    pub sgprs: u32,
    /// VGPRs used.
    #[serde(rename = ".vgpr_count")]
    pub vgprs: u32,
    /// Accumulator registers used.
    #[serde(rename = ".agpr_count")]
    pub agprs: u32,
    /// SGPRs spilled.
    #[serde(rename = ".sgpr_spill_count")]
    pub sgpr_spills: u32,
    /// VGPRs spilled.
    #[serde(rename = ".vgpr_spill_count")]
    pub vgpr_spills: u32,
}

/// One kernel argument.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Argument {
    /// Its name in the source.
    #[serde(rename = ".name")]
    pub name: Option<String>,
    /// Its type in the source.
    #[serde(rename = ".type_name")]
    pub type_name: Option<String>,
    /// Its place in the kernarg segment.
    #[serde(rename = ".offset")]
    pub offset: u32,
    /// Its size in bytes.
    #[serde(rename = ".size")]
    pub size: u32,
    /// `by_value`, `global_buffer`, `hidden_block_count_x` and so on.
    #[serde(rename = ".value_kind")]
    pub kind: String,
    /// The alignment of what a `dynamic_shared_pointer` points to.
    #[serde(rename = ".pointee_align")]
    pub pointee_align: Option<u32>,
}

impl Argument {
    /// Whether the runtime supplies it, rather than the caller.
    pub fn is_hidden(&self) -> bool {
        self.kind.starts_with("hidden_")
    }
}

impl Metadata {
    /// Reads the contents of an `NT_AMDGPU_METADATA` note.
    pub fn parse(note: &[u8]) -> Result<Self> {
        let mut reader = rmp_serde::Deserializer::from_read_ref(note);
        reader.set_max_depth(MAX_DEPTH);
        Self::deserialize(&mut reader).map_err(|error| Error::corrupt("metadata", error))
    }

    /// Adds the contents of another note.
    pub(crate) fn add(&mut self, note: &[u8]) -> Result<()> {
        let Self { target, kernels } = Self::parse(note)?;
        self.target = self.target.take().or(target);
        self.kernels.extend(kernels);
        Ok(())
    }

    /// The entry of the kernel whose descriptor is `NAME.kd`.
    pub fn kernel(&self, name: &str) -> Option<&KernelMetadata> {
        self.kernels.iter().find(|kernel| kernel.symbol.strip_suffix(".kd") == Some(name))
    }
}
