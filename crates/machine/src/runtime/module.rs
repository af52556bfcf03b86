//! Loading code objects, and making dispatch packets for their kernels.

use wavesmith_object::descriptor::{GROUP_SEGMENT_FIXED_SIZE, PRIVATE_SEGMENT_FIXED_SIZE};
use wavesmith_object::metadata::Metadata;
use wavesmith_object::{CodeObject, DebugInfo, Kernel};

use super::arguments::{self, ArgumentError, Value};
use super::{Error, PAGE, Runtime};
use crate::packet::Launch;

const KERNARG_ALIGNMENT: u64 = 256;
/// There are addresses for only some 2,700 allocations, so launches share them.
const KERNARG_POOL_BYTES: u64 = 256 << 10;

/// A loaded code object.
pub struct Module {
    /// The address at which it lies.
    pub base: u64,
    /// Its kernels, with addresses from `base`.
    pub kernels: Vec<Kernel>,
    /// Its metadata.
    pub metadata: Metadata,
}

impl Module {
    /// Describes a code object that is loaded at `base`, or will be.
    pub fn at(base: u64, object: &CodeObject) -> Result<Self, Error> {
        Ok(Self { base, kernels: object.kernels()?, metadata: object.metadata()? })
    }
}

/// The size of a launch, as HIP states it.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// Workgroups in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub block: [u16; 3],
    /// LDS beyond the kernel's static amount.
    pub dynamic_lds_bytes: u32,
}

impl Config {
    /// A launch with no dynamic LDS.
    pub fn new(grid: [u32; 3], block: [u16; 3]) -> Self {
        Self { grid, block, dynamic_lds_bytes: 0 }
    }

    fn work_items(&self) -> Result<[u32; 3], ArgumentError> {
        let axis = |axis: usize| {
            let (count, size) = (self.grid[axis], self.block[axis]);
            count.checked_mul(size.into()).ok_or(ArgumentError::Grid { count, size })
        };
        Ok([axis(0)?, axis(1)?, axis(2)?])
    }
}

impl Runtime {
    /// Loads and relocates a code object.
    pub fn load(&mut self, object: &CodeObject) -> Result<Module, Error> {
        let (code, device) = (object.target(), self.device.target);
        if !device.runs(code) {
            return Err(Error::Target { code, device });
        }
        let segments = object.segments()?;
        let end = segments.iter().map(|segment| segment.address + segment.size).max().unwrap_or(0);
        let base = self.allocate(end.next_multiple_of(PAGE))?;
        let space = self.space();
        for segment in &segments {
            space.write(base + segment.address, segment.bytes)?;
        }
        for patch in object.patches(base)? {
            let address = base + patch.address.min(end);
            space.write(address, &patch.value.to_le_bytes()[..patch.size])?;
        }
        for segment in segments.iter().filter(|segment| !segment.writable) {
            space.make_read_only(base + segment.address, segment.size);
        }
        if let Some(info) = DebugInfo::of(object) {
            self.machine.add_debug_info(info);
        }
        Module::at(base, object)
    }

    /// Checks `values` against the kernel's metadata, and lays them out with the hidden arguments.
    pub fn prepare(
        &mut self,
        module: &Module,
        name: &str,
        config: &Config,
        values: &[Value],
    ) -> Result<Launch, Error> {
        let kernel = module.kernels.iter().find(|kernel| kernel.name == name);
        let Kernel { address, descriptor, .. } =
            kernel.ok_or_else(|| Error::NoKernel(name.into()))?;
        let metadata = module.metadata.kernel(name);
        let mut launch = Launch {
            lds_bytes: descriptor
                .get(GROUP_SEGMENT_FIXED_SIZE)
                .saturating_add(config.dynamic_lds_bytes),
            scratch_bytes: descriptor.get(PRIVATE_SEGMENT_FIXED_SIZE),
            ..Launch::new(module.base.wrapping_add(*address), config.work_items()?, config.block)
        };
        if let Some(metadata) = metadata {
            launch.cluster = arguments::check_sizes(config, metadata)?;
        }
        let queue = self.own_stream()?.0.address;
        let bytes = arguments::lay_out(values, descriptor, metadata, &mut launch, queue)?;
        // Compilers widen their loads of arguments, past the last.
        let len = (bytes.len() as u64 + 64).next_multiple_of(KERNARG_ALIGNMENT);
        if len > self.kernargs.end - self.kernargs.start {
            let start = self.allocate(len.max(KERNARG_POOL_BYTES))?;
            self.kernargs = start..start + len.max(KERNARG_POOL_BYTES);
        }
        launch.kernarg = self.kernargs.start;
        self.kernargs.start += len;
        self.space().write(launch.kernarg, &bytes)?;
        Ok(launch)
    }
}
