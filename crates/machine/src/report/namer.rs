//! Names, instructions and source lines for the addresses in a dispatch's code.

use std::sync::{Arc, Mutex};

use wavesmith_isa::{Instruction, MAX_INSTRUCTION_SIZE};
use wavesmith_memory::AddressSpace;
use wavesmith_object::descriptor::KERNARG_SIZE;
use wavesmith_object::metadata::{Argument, KernelMetadata};
use wavesmith_object::{DebugInfo, LoadedImage, Source, demangle};
use wavesmith_semantics::Context;

use super::{CodeLocation, kernel_symbol};
use crate::dispatch::Dispatch;
use crate::machine::{Shared, lock};

/// The debug information of the code objects that a program has handed to its loader. Which of
/// them lies where is learnt from memory, so any loader will do.
#[derive(Default)]
pub(crate) struct DebugInfos(Mutex<Vec<Arc<DebugInfo>>>);

impl DebugInfos {
    pub fn add(&self, info: DebugInfo) {
        let mut infos = lock(&self.0);
        infos.retain(|known| !known.has_same_code(&info));
        infos.push(Arc::new(info));
    }

    /// Adds one until it is [removed](Self::remove), whatever else has the same code.
    pub fn add_removable(&self, info: Arc<DebugInfo>) {
        lock(&self.0).push(info);
    }

    pub fn remove(&self, info: &Arc<DebugInfo>) {
        lock(&self.0).retain(|known| !Arc::ptr_eq(known, info));
    }

    fn find(&self, image: &LoadedImage, space: &AddressSpace) -> Option<Arc<DebugInfo>> {
        let range = image.range();
        let read = |offset, bytes: &mut [u8]| space.read(range.start + offset, bytes).is_ok();
        lock(&self.0).iter().rfind(|info| info.describes(range.end - range.start, read)).cloned()
    }
}

/// Describes addresses in one dispatch's code, for as long as that stays loaded.
pub struct Namer {
    space: AddressSpace,
    context: Context,
    kernel: u64,
    entry: u64,
    kernarg_bytes: u32,
    image: Option<Arc<LoadedImage>>,
    debug_info: Option<Arc<DebugInfo>>,
}

impl Namer {
    pub(crate) fn new(dispatch: &Dispatch, shared: &Shared) -> Self {
        let (space, kernel) = (shared.space.clone(), dispatch.launch.kernel);
        let image = shared.images.at(&space, kernel);
        let debug_info = image.as_ref().and_then(|image| shared.debug_infos.find(image, &space));
        let (context, entry) = (dispatch.shape.context, dispatch.entry);
        let kernarg_bytes = dispatch.descriptor.get(KERNARG_SIZE);
        Self { space, context, kernel, entry, kernarg_bytes, image, debug_info }
    }

    /// The loaded code object.
    pub fn image(&self) -> Option<&LoadedImage> {
        self.image.as_deref()
    }

    /// Its debug information.
    pub fn debug_info(&self) -> Option<&Arc<DebugInfo>> {
        self.debug_info.as_ref()
    }

    /// The kernel's symbol.
    pub fn symbol(&self) -> Option<&str> {
        kernel_symbol(self.image.as_ref()?, self.kernel)
    }

    /// Reads what the compiler says about the kernel.
    pub fn metadata(&self) -> Option<KernelMetadata> {
        let read = |address, bytes: &mut [u8]| self.space.read(address, bytes).is_ok();
        self.image.as_ref()?.metadata(read)?.kernel(self.symbol()?).cloned()
    }

    /// The words among the arguments at `kernarg` that may be pointers, each with what to call it.
    pub fn pointers(&self, kernarg: u64) -> Vec<(String, u64)> {
        const MAX_BYTES: u32 = 64 << 10;
        let arguments = self.metadata().and_then(|it| it.arguments).unwrap_or_default();
        let name = |offset: u32| {
            let holds = |it: &(usize, &Argument)| offset.wrapping_sub(it.1.offset) < it.1.size;
            let Some((index, argument)) = arguments.iter().enumerate().find(holds) else {
                return format!("the argument at byte {offset}");
            };
            let name = argument.name.as_ref().map_or(String::new(), |name| format!(" `{name}`"));
            match argument.size {
                _ if argument.is_hidden() => argument.kind.clone(),
                ..=8 => format!("argument {}{name}", index + 1),
                _ => format!("byte {} of argument {}{name}", offset - argument.offset, index + 1),
            }
        };
        let end = arguments
            .iter()
            .map(|it| it.offset.saturating_add(it.size))
            .fold(self.kernarg_bytes, u32::max);
        let read = |offset: u32| self.space.read_array(kernarg.wrapping_add(offset.into())).ok();
        let word = |offset| Some((name(offset), u64::from_le_bytes(read(offset)?)));
        (0..end.min(MAX_BYTES) / 8).filter_map(|index| word(8 * index)).collect()
    }

    /// The kernel's name, demangled, or its address.
    pub fn kernel(&self) -> String {
        self.symbol().map_or_else(|| format!("{:#x}", self.kernel), demangle)
    }

    /// All that is known of the instruction at `pc`.
    pub fn locate(&self, pc: u64) -> CodeLocation {
        let (symbol, start) = match self.image.as_ref().and_then(|image| image.function(pc)) {
            Some(function) => (function.name.as_str(), function.address),
            None => (self.symbol().unwrap_or("entry"), self.entry),
        };
        CodeLocation {
            pc,
            symbol: symbol.to_owned(),
            offset: pc.wrapping_sub(start) as i64,
            instruction: self.instruction(pc).as_ref().map(wavesmith_asm::print),
            source: self.source(pc),
        }
    }

    /// Where the instruction at `pc` came from.
    pub fn source(&self, pc: u64) -> Source {
        let known = self.image.as_ref().zip(self.debug_info.as_ref());
        known.map_or_else(Source::default, |(image, info)| {
            info.source(pc.wrapping_sub(image.range().start))
        })
    }

    /// The instruction at `pc`, if it can be read and decoded.
    pub fn instruction(&self, pc: u64) -> Option<Instruction> {
        let mut bytes = [0; MAX_INSTRUCTION_SIZE];
        let len = match self.space.read(pc, &mut bytes) {
            Ok(()) => bytes.len(),
            Err(error) => error.address.wrapping_sub(pc) as usize,
        };
        wavesmith_isa::decode(self.context.target, self.context.wave_size, bytes.get(..len)?).ok()
    }
}
