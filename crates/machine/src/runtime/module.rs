//! Loading code objects, and making dispatch packets for their kernels.

use std::sync::Arc;

use wavesmith_object::descriptor::{GROUP_SEGMENT_FIXED_SIZE, PRIVATE_SEGMENT_FIXED_SIZE};
use wavesmith_object::metadata::{KernelMetadata, Metadata};
use wavesmith_object::{CodeObject, DebugInfo, Kernel, LineTable};

use super::arguments::{self, ArgumentError, Value};
use super::{Error, FIRST_ADDRESS, PAGE, Parameter, Runtime, parameters};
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
    bytes: u64,
    debug_info: Option<Arc<DebugInfo>>,
}

impl Module {
    /// Describes a code object that is loaded at `base`, or will be.
    pub fn at(base: u64, object: &CodeObject) -> Result<Self, Error> {
        let (kernels, metadata) = (object.kernels()?, object.metadata()?);
        let ends = object.segments()?.into_iter().map(|segment| segment.address + segment.size);
        let bytes = ends.max().unwrap_or(0).next_multiple_of(PAGE);
        Ok(Self { base, kernels, metadata, bytes, debug_info: None })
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
        self.load_with(object, None)
    }

    /// Like [`load`](Self::load), for a code object that may come with the lines of its assembly.
    pub fn load_with(
        &mut self,
        object: &CodeObject,
        lines: Option<LineTable>,
    ) -> Result<Module, Error> {
        let debug_info =
            lines.map_or_else(|| DebugInfo::of(object), |it| DebugInfo::assembled(object, it));
        let (code, device) = (object.target(), self.device.target);
        if !device.runs(code) {
            return Err(Error::Target { code, device });
        }
        let (segments, mut module) = (object.segments()?, Module::at(0, object)?);
        let vacancy = self.vacant_code.iter().position(|it| it.end - it.start == module.bytes);
        let room = vacancy.map(|place| self.vacant_code.swap_remove(place));
        let room = room.unwrap_or(self.next_code_address..FIRST_ADDRESS);
        let base = self.allocate_within(room, module.bytes)?;
        let space = self.space();
        for segment in &segments {
            space.write(base + segment.address, segment.bytes)?;
        }
        for patch in object.patches(base)? {
            let address = base + patch.address.min(module.bytes);
            space.write(address, &patch.value.to_le_bytes()[..patch.size])?;
        }
        for segment in segments.iter().filter(|segment| !segment.writable) {
            space.make_read_only(base + segment.address, segment.size);
        }
        (module.base, module.debug_info) = (base, debug_info.map(Arc::new));
        if let Some(info) = &module.debug_info {
            self.machine.shared.debug_infos.add_removable(info.clone());
        }
        Ok(module)
    }

    /// Frees the memory of a module that this runtime has loaded.
    pub fn unload(&mut self, module: Module) {
        self.space().unmap(module.base, module.bytes);
        self.allocated -= module.bytes;
        self.vacant_code.push(module.base..module.base + module.bytes);
        module.debug_info.inspect(|info| self.machine.shared.debug_infos.remove(info));
    }

    /// Lets new launches use the room of earlier ones' arguments. Those must not run again.
    pub fn recycle_arguments(&mut self) {
        self.kernargs_used = 0;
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
        let kernel = kernel.ok_or_else(|| Error::NoKernel(name.into()))?;
        let metadata = module.metadata.kernel(name);
        self.prepare_kernel(module, (kernel, metadata, &parameters(name, metadata)), config, values)
    }

    /// Like [`prepare`](Self::prepare), for a kernel of the module that has been found already.
    pub fn prepare_kernel(
        &mut self,
        module: &Module,
        (Kernel { address, descriptor, .. }, metadata, parameters): (
            &Kernel,
            Option<&KernelMetadata>,
            &[Parameter],
        ),
        config: &Config,
        values: &[Value],
    ) -> Result<Launch, Error> {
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
        let bytes =
            arguments::lay_out(values, descriptor, (metadata, parameters), &mut launch, queue)?;
        // Compilers widen their loads of arguments, past the last.
        let len = (bytes.len() as u64 + 64).next_multiple_of(KERNARG_ALIGNMENT);
        if self.kernargs_used + len > self.kernargs.end - self.kernargs.start {
            let start = self.allocate(len.max(KERNARG_POOL_BYTES))?;
            (self.kernargs, self.kernargs_used) = (start..start + len.max(KERNARG_POOL_BYTES), 0);
        }
        launch.kernarg = self.kernargs.start + self.kernargs_used;
        self.kernargs_used += len;
        self.space().write(launch.kernarg, &bytes)?;
        Ok(launch)
    }
}
