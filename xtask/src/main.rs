//! Regenerates the checked-in instruction tables from LLVM's TableGen records.
//!
//! Usage: `cargo run -p xtask -- amdgpu.json`. See `docs/instruction-tables.md` for how to make
//! that file.

mod fields;
mod form;
mod layout;
mod names;
mod operands;
mod processor;
mod records;
mod slot;
mod tables;

use std::path::Path;

use anyhow::{Context, Result};

fn main() -> Result<()> {
    let dump = std::env::args_os().nth(1).context("usage: xtask AMDGPU.json")?;
    let records = records::Records::read(Path::new(&dump))?;
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/isa/tables");
    tables::Tables::derive(&records)?.write(&directory)
}
