//! A stretch of code that is analysed by itself.

use std::ops::Range;
use std::sync::Arc;

use wavesmith_isa::Instruction;
use wavesmith_object::demangle;

use super::{Goal, Offsets, Outline, decode};
use crate::{Error, Location};

/// A kernel, a device function, or what lies between two symbols.
#[derive(Default)]
pub struct Function<'a> {
    /// Its symbol, or else its section's name.
    pub name: Arc<str>,
    /// The address of that symbol or section.
    pub name_address: u64,
    pub address: u64,
    pub code: &'a [u8],
    /// Whether something other than the code before it may lead to its start.
    pub has_symbol: bool,
    /// The kernels that start here.
    pub kernels: Range<usize>,
    pub outline: Outline,
    /// The instructions that a wave may arrive at from elsewhere, or that a symbol names.
    pub landings: Offsets,
    /// Where other functions lead into it, its start aside.
    pub side_entries: Vec<usize>,
    /// Whether other functions lead into it anywhere.
    pub is_entered_by_code: bool,
}

impl Function<'_> {
    pub fn is_kernel(&self) -> bool {
        !self.kernels.is_empty()
    }

    pub fn address_of(&self, offset: usize) -> u64 {
        self.address + offset as u64
    }

    pub fn offset_of(&self, address: u64) -> Option<usize> {
        let offset = address.checked_sub(self.address)? as usize;
        (offset < self.code.len()).then_some(offset)
    }

    pub fn instruction(&self, offset: usize) -> Option<Instruction> {
        decode(self.code.get(offset..)?)
    }

    /// The instructions from `offset` on, with their offsets, as if none transferred control.
    pub fn instructions_from(&self, offset: usize) -> impl Iterator<Item = (usize, Instruction)> {
        let at = |offset| Some((offset, self.instruction(offset)?));
        std::iter::successors(at(offset), move |(offset, it)| at(offset + it.size()))
    }

    /// The offsets of the instructions before `offset`, nearest first, up to any padding.
    pub fn offsets_before(&self, offset: usize) -> impl Iterator<Item = usize> {
        let previous = |offset: usize| {
            let nearby =
                (offset.saturating_sub(wavesmith_isa::MAX_INSTRUCTION_SIZE)..offset).step_by(4);
            nearby.rev().find(|&start| self.outline.starts.contains(start))
        };
        std::iter::successors(previous(offset), move |&offset| previous(offset))
    }

    /// Where the transfer at `offset` leads.
    pub fn goal(&self, offset: usize) -> Goal {
        let transfers = &self.outline.transfers;
        match transfers.binary_search_by_key(&(offset as u32), |transfer| transfer.0) {
            Ok(index) => transfers[index].1,
            Err(_) => Goal::Unknown,
        }
    }

    /// Whether a wave may arrive at instructions that are not among the landings.
    pub fn has_unknown_jump(&self) -> bool {
        self.outline.transfers.iter().any(|transfer| transfer.1 == Goal::Unknown)
    }

    /// Whether it is a kernel whose waves run no other code, and which no other waves run.
    pub fn is_self_contained(&self) -> bool {
        let stays = |&(_, goal): &(u32, Goal)| match goal {
            Goal::Address(address) => self.offset_of(address).is_some(),
            _ => false,
        };
        self.is_kernel()
            && !self.is_entered_by_code
            && !self.outline.falls_off
            && self.outline.transfers.iter().all(stays)
    }

    pub fn location(&self, offset: usize) -> Location {
        let instruction = match (self.instruction(offset), self.code[offset..].first_chunk()) {
            (Some(instruction), _) => wavesmith_asm::print(&instruction),
            (None, word) => format!(".long {:#010x}", word.copied().map_or(0, u32::from_le_bytes)),
        };
        let offset = self.address_of(offset) - self.name_address;
        Location { function: demangle(&self.name), offset, instruction }
    }

    pub fn refusal(&self, offset: usize, reason: impl Into<String>) -> Error {
        Error::Refused(self.location(offset), reason.into())
    }
}
