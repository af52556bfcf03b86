//! Host memory that kernels may use for a while, at its own addresses.

use wavesmith_memory::{AddressSpace, Span};

use super::{Error, FIRST_CODE_ADDRESS, Runtime};

/// The memory is out of the guest's reach again once this is dropped.
pub struct Loan {
    space: AddressSpace,
    blocks: Vec<Span>,
}

/// Joins the spans that overlap, as views of one array do. A join is writable if all of it is.
pub fn merged(spans: &[Span]) -> Vec<Span> {
    let mut blocks = Vec::from_iter(spans.iter().copied().filter(|span| span.len > 0));
    blocks.sort_unstable_by_key(|span| span.start);
    blocks.dedup_by(|next, block| {
        let overlaps = next.start < block.end();
        if overlaps {
            block.len = block.len.max(next.end() - block.start);
            block.writable &= next.writable;
        }
        overlaps
    });
    blocks
}

impl Runtime {
    /// Maps host memory for data. Code that lay there could outlive it in translations.
    ///
    /// # Safety
    /// Each span's guest address must be its host address. Kernels may read the memory, and write
    /// what is writable, from any thread. None may be running when the loan is dropped.
    pub unsafe fn borrow(&self, spans: &[Span]) -> Result<Loan, Error> {
        let blocks = merged(spans);
        let is_ours = |it: &&Span| it.start < self.next_address && FIRST_CODE_ADDRESS < it.end();
        if let Some(block) = blocks.iter().find(is_ours) {
            return Err(Error::Reserved(block.start));
        }
        let is_in_read_only_block = |span: &&Span| {
            span.writable && blocks.iter().any(|it| !it.writable && it.contains(span.start))
        };
        for &span in blocks.iter().chain(spans.iter().filter(is_in_read_only_block)) {
            // SAFETY: that is the caller's promise.
            unsafe { self.space().map(span, None) };
        }
        Ok(Loan { space: self.space().clone(), blocks })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.blocks.iter().for_each(|block| self.space.unmap_data(block.start, block.len));
    }
}
