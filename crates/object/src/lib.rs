//! AMD GPU code objects and offload bundles.
//!
//! [`code_objects`] finds the code objects in any file that holds some, and [`CodeObject`] reads
//! one. [`LoadedImage`] names addresses in one that a runtime has loaded, and [`DebugInfo`] gives
//! their source lines.

mod bundle;
mod code_object;
mod container;
mod debug;
pub mod descriptor;
mod error;
mod image;
mod kpack;
mod loaded;
pub mod metadata;
pub mod relocation;
mod repack;
mod segments;
mod source;
mod symbol;
mod target_id;
pub mod write;

pub use bundle::{code_objects_in_bundle, targets_in_bundle};
pub use code_object::{CodeObject, Kernel, Section};
pub use container::{Entry, code_objects, map_file, targets_in, targets_in_file};
pub use debug::{DebugInfo, LineTable};
pub use descriptor::KernelDescriptor;
pub use error::{Error, Result};
pub use image::image_len;
pub use loaded::LoadedImage;
pub use repack::{Repacked, repack};
pub use segments::{Patch, Segment};
pub use source::{Source, SourceLine};
pub use symbol::{Linkage, Symbol, SymbolKind, demangle, is_spelt};
pub use target_id::TargetId;

/// The most bytes that one code object may have, unpacked or loaded.
pub const MAX_OBJECT_BYTES: u64 = 4 << 30;
