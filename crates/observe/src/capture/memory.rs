//! Finds and saves the memory that a dispatch can reach.
//!
//! As in a conservative garbage collector, any word that is a mapped address counts as a pointer,
//! starting from the arguments and the code.

use std::io::{self, Write};

use wavesmith_machine::{DispatchInfo, aperture};
use wavesmith_memory::{AddressSpace, Span};
use wavesmith_object::descriptor::KERNARG_SIZE;
use wavesmith_object::metadata::KernelMetadata;

use super::format::{Item, Writer};

/// Memory is stored in pieces of this size, and pieces of zeros are left out.
const PIECE: u64 = 64 << 10;
/// For a kernel that does not say how many bytes its arguments have.
const DEFAULT_KERNARG_BYTES: u32 = 4096;
/// Compilers widen their loads of arguments, past the last.
const KERNARG_SLACK: usize = 64;
/// These lead to the runtime, which will not be there. A kernel that uses one then faults, rather
/// than wait for ever.
const HOST_SERVICES: [&str; 2] = ["hidden_hostcall_buffer", "hidden_queue_ptr"];

/// The mapped memory. Adjacent regions go together, since one buffer can span them.
struct Reach<'a> {
    runs: Vec<&'a [Span]>,
    is_reached: Vec<bool>,
    pending: Vec<usize>,
}

impl Reach<'_> {
    /// A pointer may be just past the end of its buffer.
    fn follow(&mut self, pointer: u64) {
        let index = self.runs.partition_point(|run| run[run.len() - 1].end() < pointer);
        if self.runs.get(index).is_some_and(|run| run[0].start <= pointer)
            && !std::mem::replace(&mut self.is_reached[index], true)
        {
            self.pending.push(index);
        }
    }

    fn scan(&mut self, bytes: &[u8], step: usize) {
        let words = bytes.array_windows().step_by(step).map(|word| u64::from_le_bytes(*word));
        words.filter(|word| (1..aperture::LDS).contains(word)).for_each(|word| self.follow(word));
    }
}

fn arguments(info: &DispatchInfo, metadata: Option<&KernelMetadata>) -> Vec<u8> {
    let size = info.descriptor.get(KERNARG_SIZE).max(metadata.map_or(0, |it| it.kernarg_bytes));
    let size = if size == 0 && metadata.is_none() { DEFAULT_KERNARG_BYTES } else { size };
    let mut bytes = vec![0; size as usize];
    if let Err(error) = info.space.read(info.launch.kernarg, &mut bytes) {
        bytes.truncate(error.address.wrapping_sub(info.launch.kernarg) as usize);
    }
    let listed = metadata.iter().flat_map(|it| it.arguments.iter().flatten());
    for service in listed.filter(|argument| HOST_SERVICES.contains(&argument.kind.as_str())) {
        bytes.iter_mut().skip(service.offset as usize).take(8).for_each(|byte| *byte = 0);
    }
    bytes
}

/// Returns how many bytes the regions have.
pub fn save(
    info: &DispatchInfo,
    metadata: Option<&KernelMetadata>,
    writer: &mut Writer<impl Write>,
) -> io::Result<u64> {
    let spans = Vec::from_iter(info.space.regions().iter().map(|region| region.span));
    let runs = Vec::from_iter(spans.chunk_by(|a, b| a.end() == b.start));
    let mut reach = Reach { is_reached: vec![false; runs.len()], runs, pending: Vec::new() };
    let (arguments, address) = (arguments(info, metadata), info.launch.kernarg);
    [info.launch.kernel, info.entry, aperture::GWS].into_iter().for_each(|it| reach.follow(it));
    // Hand-written kernels pack their arguments.
    reach.scan(&arguments, 4);

    let mut total = 0;
    while let Some(index) = reach.pending.pop() {
        for span in reach.runs[index] {
            save_span(span, info.space, &mut reach, writer)?;
            total += span.len;
        }
    }
    // The arguments lie among those of other dispatches, which would lead to all of memory.
    if address != 0 {
        reach.follow(address);
        if !reach.pending.is_empty() {
            let size = (arguments.len() + KERNARG_SLACK) as u64;
            writer.write(&Item::Region { address, size, writable: false })?;
        }
        writer.write(&Item::Bytes { address, bytes: arguments.into() })?;
    }
    Ok(total)
}

fn save_span(
    span: &Span,
    space: &AddressSpace,
    reach: &mut Reach,
    writer: &mut Writer<impl Write>,
) -> io::Result<()> {
    writer.write(&Item::Region { address: span.start, size: span.len, writable: span.writable })?;
    let zeros = vec![0; PIECE as usize];
    for address in (span.start..span.end()).step_by(PIECE as usize) {
        let zeros = &zeros[..PIECE.min(span.end() - address) as usize];
        let mut bytes = zeros.to_vec();
        // The program may have freed host memory that it had registered.
        if space.read(address, &mut bytes).is_ok() && bytes != zeros {
            reach.scan(&bytes, 8);
            writer.write(&Item::Bytes { address, bytes: bytes.into() })?;
        }
    }
    Ok(())
}
