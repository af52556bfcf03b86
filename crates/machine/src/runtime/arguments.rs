//! A kernel's arguments: the caller's, checked against the metadata, and the hidden ones.

use wavesmith_object::KernelDescriptor;
use wavesmith_object::descriptor::{GROUP_SEGMENT_FIXED_SIZE, KERNARG_SIZE};
use wavesmith_object::metadata::{Argument, KernelMetadata};
use wavesmith_semantics::aperture;

use super::{Config, Parameter};
use crate::packet::Launch;

const MAX_KERNARG_BYTES: u64 = 1 << 20;
/// How deep a caller should let [`Value::Struct`]s nest.
pub const MAX_STRUCT_DEPTH: usize = 16;

/// The value of one argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// An integer or a pointer, little-endian.
    Integer(Vec<u8>),
    /// A floating-point number, little-endian.
    Float(Vec<u8>),
    /// Bytes of any type.
    Bytes(Vec<u8>),
    /// A structure's fields, which are laid out as in C.
    Struct(Vec<Value>),
    /// This many bytes of LDS, for an OpenCL `local` pointer.
    Lds(u32),
}

/// A launch that does not suit its kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages explain the variants and their fields")]
pub enum ArgumentError {
    #[error("{count} workgroups of {size} work-items overflow the grid's 32 bits")]
    Grid { count: u32, size: u16 },
    #[error("the kernel needs workgroups of {required:?}, not {given:?}")]
    RequiredSize { required: [u32; 3], given: [u16; 3] },
    #[error("the kernel was compiled for workgroups of up to {limit} work-items, not {given}")]
    WorkgroupSize { limit: u32, given: u64 },
    #[error(
        "a grid of {grid:?} workgroups does not divide into the kernel's clusters of {cluster:?}"
    )]
    Cluster { grid: [u32; 3], cluster: [u32; 3] },
    #[error("the kernel takes {expected} arguments ({list}), but {given} were given")]
    Count { expected: usize, list: String, given: usize },
    #[error("argument {position} is {expected}, but {given} was given")]
    Mismatch { position: usize, expected: String, given: String },
    #[error("the arguments take {size} bytes, above the limit of {limit}")]
    TooLarge { size: u64, limit: u64 },
    #[error("LDS can be passed only as a whole argument that the metadata lists")]
    MisplacedLds,
    #[error("the argument kind {0:?} is not modelled")]
    Kind(String),
}

impl Value {
    /// A pointer to guest memory.
    pub fn pointer(address: u64) -> Self {
        Self::Integer(address.to_le_bytes().into())
    }

    /// Its bytes and their alignment.
    fn bytes(&self) -> Result<(Vec<u8>, usize), ArgumentError> {
        match self {
            Self::Integer(bytes) | Self::Float(bytes) => Ok((bytes.clone(), bytes.len().max(1))),
            Self::Bytes(bytes) => Ok((bytes.clone(), 1)),
            Self::Struct(fields) => {
                let (mut bytes, alignment) = pack(fields)?;
                bytes.resize(bytes.len().next_multiple_of(alignment), 0);
                Ok((bytes, alignment))
            }
            Self::Lds(_) => Err(ArgumentError::MisplacedLds),
        }
    }

    fn describe(&self) -> String {
        let noun = match self {
            Self::Integer(bytes) if bytes.len() == 8 => "a buffer or an integer",
            Self::Integer(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Bytes(_) => "a value",
            Self::Struct(_) => "a structure",
            Self::Lds(_) => return "LDS".into(),
        };
        format!("{noun} of {} bytes", self.bytes().map_or(0, |(bytes, _)| bytes.len()))
    }
}

fn pack(values: &[Value]) -> Result<(Vec<u8>, usize), ArgumentError> {
    let (mut packed, mut largest) = (Vec::new(), 1);
    for value in values {
        let (bytes, alignment) = value.bytes()?;
        packed.resize(packed.len().next_multiple_of(alignment), 0);
        packed.extend(bytes);
        largest = largest.max(alignment);
    }
    Ok((packed, largest))
}

fn describe(argument: &Argument) -> String {
    let shape = match argument.kind.as_str() {
        "global_buffer" => "a pointer".into(),
        "dynamic_shared_pointer" => "a pointer to LDS".into(),
        _ => format!("a value of {} bytes", argument.size),
    };
    match [&argument.type_name, &argument.name].map(|text| text.as_deref().unwrap_or_default()) {
        ["", ""] => shape,
        declaration => format!("{shape} `{}`", declaration.join(" ").trim().escape_debug()),
    }
}

/// Checks the launch's sizes, and returns the kernel's cluster size if it has one.
pub(super) fn check_sizes(
    config: &Config,
    metadata: &KernelMetadata,
) -> Result<Option<[u8; 3]>, ArgumentError> {
    let is_stated = |size: &[u32; 3]| !size.contains(&0);
    let block = config.block.map(u32::from);
    if let Some(required) = metadata.required_workgroup_size.filter(|r| is_stated(r) && *r != block)
    {
        return Err(ArgumentError::RequiredSize { required, given: config.block });
    }
    let given = block.map(u64::from).iter().product();
    if let Some(limit) = metadata.max_workgroup_size.filter(|&limit| given > u64::from(limit)) {
        return Err(ArgumentError::WorkgroupSize { limit, given });
    }
    let Some(cluster) = metadata.required_cluster_size.filter(is_stated) else { return Ok(None) };
    let fits = |axis: usize| {
        let (count, size) = (config.grid[axis], cluster[axis]);
        size <= u8::MAX.into()
            && count.is_multiple_of(size)
            && (axis == 0 || count / size <= 0xffff)
    };
    let refusal = ArgumentError::Cluster { grid: config.grid, cluster };
    (0..3).all(fits).then_some(Some(cluster.map(|size| size as u8))).ok_or(refusal)
}

/// The kernarg segment. LDS arguments are added to the launch's LDS.
pub(super) fn lay_out(
    values: &[Value],
    descriptor: &KernelDescriptor,
    (metadata, parameters): (Option<&KernelMetadata>, &[Parameter]),
    launch: &mut Launch,
    queue: u64,
) -> Result<Vec<u8>, ArgumentError> {
    let listed = metadata.and_then(|metadata| metadata.arguments.as_deref());
    let ends = listed.into_iter().flatten().map(|a| u64::from(a.offset) + u64::from(a.size));
    let stated = descriptor.get(KERNARG_SIZE).max(metadata.map_or(0, |m| m.kernarg_bytes));
    let size = ends.fold(stated.into(), u64::max);
    if size > MAX_KERNARG_BYTES {
        return Err(ArgumentError::TooLarge { size, limit: MAX_KERNARG_BYTES });
    }
    let Some(listed) = listed else {
        let (mut bytes, _) = pack(values)?;
        // Hand-written kernels need not state a size at all.
        if bytes.len() as u64 > size && (size > 0 || metadata.is_some()) {
            return Err(ArgumentError::TooLarge { size: bytes.len() as u64, limit: size });
        }
        bytes.resize(bytes.len().max(size as usize), 0);
        return Ok(bytes);
    };

    let (hidden, explicit): (Vec<_>, Vec<_>) = listed.iter().partition(|a| a.is_hidden());
    if explicit.len() != values.len() {
        let list = explicit.iter().map(|a| describe(a)).collect::<Vec<_>>().join(", ");
        return Err(ArgumentError::Count { expected: explicit.len(), list, given: values.len() });
    }
    let mut segment = vec![0; size as usize];
    let mut store = |argument: &Argument, bytes: &[u8]| {
        let len = bytes.len().min(argument.size as usize);
        segment[argument.offset as usize..][..len].copy_from_slice(&bytes[..len]);
    };
    for (position, (argument, value)) in (1..).zip(explicit.into_iter().zip(values)) {
        let mismatch = || ArgumentError::Mismatch {
            position,
            expected: describe(argument),
            given: value.describe(),
        };
        let admits = |at: usize| parameters.get(at).is_none_or(|it| it.class.admits(value));
        match (argument.kind.as_str(), value) {
            ("dynamic_shared_pointer", &Value::Lds(bytes)) => {
                let alignment = argument.pointee_align.unwrap_or(16).max(1);
                let offset =
                    launch.lds_bytes.checked_next_multiple_of(alignment).unwrap_or(u32::MAX);
                launch.lds_bytes = offset.saturating_add(bytes);
                store(argument, &offset.to_le_bytes());
            }
            ("dynamic_shared_pointer", _) | (_, Value::Lds(_)) => return Err(mismatch()),
            ("by_value" | "global_buffer", _) => match value.bytes()?.0 {
                bytes if bytes.len() == argument.size as usize && admits(position - 1) => {
                    store(argument, &bytes);
                }
                _ => return Err(mismatch()),
            },
            (kind, _) => return Err(ArgumentError::Kind(kind.into())),
        }
    }
    let dynamic_lds = launch.lds_bytes - descriptor.get(GROUP_SEGMENT_FIXED_SIZE);
    for argument in hidden {
        let value = hidden_value(&argument.kind, launch, dynamic_lds, queue);
        store(
            argument,
            &value.ok_or_else(|| ArgumentError::Kind(argument.kind.clone()))?.to_le_bytes(),
        );
    }
    Ok(segment)
}

/// Follows "AMDHSA Code Object V5 Kernel Argument Metadata Map" in LLVM's AMDGPUUsage.
fn hidden_value(kind: &str, launch: &Launch, dynamic_lds: u32, queue: u64) -> Option<u64> {
    let name = kind.strip_prefix("hidden_")?;
    let with_axis =
        (0..3).find_map(|axis| Some((name.strip_suffix(["_x", "_y", "_z"][axis])?, axis)));
    let (name, axis) = with_axis.unwrap_or((name, 0));
    let (items, size) = (u64::from(launch.grid[axis]), u64::from(launch.workgroup[axis]));
    Some(match name {
        "block_count" => items / size.max(1),
        "group_size" => size,
        "remainder" => items % size.max(1),
        "grid_dims" => launch.dimensions.into(),
        "dynamic_lds_size" => dynamic_lds.into(),
        "private_base" => aperture::SCRATCH >> 32,
        "shared_base" => aperture::LDS >> 32,
        "queue_ptr" => queue,
        "global_offset" | "none" => 0,
        // Services of a full runtime. Compilers list them freely; a kernel that uses one faults.
        "printf_buffer" | "hostcall_buffer" | "heap_v1" | "default_queue" | "completion_action"
        | "multigrid_sync_arg" => 0,
        _ => return None,
    })
}
