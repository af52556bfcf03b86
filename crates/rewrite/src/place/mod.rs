//! Finding room for bodies, and a way there and back.
//!
//! A site may be as short as one `s_branch`, which reaches 128 KiB. Beyond that, these are tried:
//!
//! 1. A long jump over the site and enough of its neighbours, which move to the pool with it.
//! 2. A branch to a *gateway*: a long jump in padding nearby.
//! 3. The same, in room that is made by moving other instructions to the pool.
//! 4. All that again, now also moving what `s_delay_alu` schedules.
//! 5. A chain of branches through *islands*, which needs no register.

mod holes;
mod jump;
mod window;

use std::ops::Range;

use wavesmith_analysis::RegisterSet;
use wavesmith_isa::{Register, RegisterFile};

use self::holes::Holes;
use self::jump::{BRANCH_BYTES, REACH, branch};
use self::window::Windows;
use crate::body::{Body, emit};
use crate::output::Output;
use crate::patches::Edit;
use crate::program::{Function, Program, S_NOP};
use crate::report::{Clobbers, Passage};
use crate::scratch::{Borrowed, Scratch};
use crate::{Options, Patch, Placement, Result, Site, Stepping};

/// The size of the two instructions that an entry stub runs.
const ENTRY_BYTES: usize = 16;
const ENTRY_ALIGNMENT: usize = 256;
const MOST_ISLANDS: usize = 32;

/// Places the edits of one function after another.
pub struct Layout<'o> {
    output: &'o mut Output,
    holes: Holes,
    keeps_clauses: bool,
    sites: Vec<Site>,
    passages: Vec<Passage>,
}

impl<'o> Layout<'o> {
    pub fn new(program: &Program, output: &'o mut Output, options: &Options) -> Self {
        let (holes, keeps_clauses) = (Holes::new(program), options.target == Stepping::B0);
        Self { output, holes, keeps_clauses, sites: Vec::new(), passages: Vec::new() }
    }

    pub fn finish(self) -> (Vec<Site>, Vec<Passage>) {
        (self.sites, self.passages)
    }

    pub fn place(&mut self, scratch: &mut Scratch, edits: &[Edit]) -> Result<()> {
        let (function, first_site) = (scratch.function, self.sites.len());
        let windows = Windows::new(function, edits, self.keeps_clauses);
        let mut router = Router { layout: self, scratch, function, windows, searched: [0; 2] };
        for edit in edits.iter().filter(|edit| !edit.fits_in_place()) {
            if !router.windows.is_taken(edit.span.start) && router.route(edit).is_none() {
                let reason = "the pool is out of a branch's reach, and there is no room or no \
                              pair of SGPRs for a longer jump";
                return Err(function.refusal(edit.span.start, reason));
            }
        }
        let Router { windows, .. } = router;
        for edit in edits.iter().filter(|edit| !windows.is_taken(edit.span.start)) {
            let address = function.address_of(edit.span.start);
            self.output.write(address, &edit.body);
            self.record(function, edit, Placement::InPlace, address);
        }
        self.sites[first_site..].sort_by_key(|site| site.address);
        Ok(())
    }

    fn record(&mut self, function: &Function, edit: &Edit, placement: Placement, body: u64) {
        let address = function.address_of(edit.span.start);
        self.sites.push(Site {
            function: function.name.clone(),
            offset: address - function.name_address,
            address,
            instruction: edit.instruction,
            patch: edit.patch,
            placement,
            body: body..body + edit.body.len() as u64,
            scratch: edit.clobbers.clone(),
        });
    }

    /// Gives the kernels that start at this function a new start in the pool.
    pub fn add_entry_stub(&mut self, scratch: &mut Scratch) -> Result<()> {
        let (function, mut prologue) = (scratch.function, Body::default());
        let (v0, s0) =
            (Register::new(RegisterFile::Vgpr, 0, 1), Register::new(RegisterFile::Sgpr, 0, 2));
        emit!(prologue, "global_prefetch_b8", v0, s0; Scope = 1);
        emit!(prologue, "v_nop");
        let body = prologue.finish().expect("the prologue is fixed");
        let first = function.instruction(0).filter(|_| function.is_kernel());
        let Some(instruction) = first.filter(|_| !function.code.starts_with(&body)) else {
            return Ok(());
        };
        self.output.align_pool(ENTRY_ALIGNMENT);
        let stub = self.output.append(&body);
        let (end, entry) = (self.output.pool_end(), function.address);
        let pair = scratch.sgprs(2, 0..0, &RegisterSet::EMPTY);
        match pair {
            Some(pair) => self.output.append(&jump::long(end, entry, pair)),
            None if end - entry <= REACH => self.output.append(&branch(end, entry)),
            None => return Err(function.refusal(0, "no pair of SGPRs is free for an entry stub")),
        };
        self.output.align_pool(ENTRY_ALIGNMENT);
        self.output.move_entries(function.kernels.clone(), stub..self.output.pool_end());
        let clobbers: Clobbers = pair.iter().map(|pair| pair.register).collect();
        let edit = Edit { span: 0..0, instruction, patch: Patch::EntryStub, body, clobbers };
        self.record(function, &edit, Placement::Pool, stub);
        let clobbers = edit.clobbers;
        self.passages.push(Passage::Jump { address: entry, from: stub, to: entry, clobbers });
        Ok(())
    }
}

/// Finds routes for the sites of one function. Each attempt either succeeds or changes no site.
struct Router<'r, 'w, 'o, 's, 'a> {
    layout: &'r mut Layout<'o>,
    scratch: &'r mut Scratch<'s, 'a>,
    function: &'s Function<'a>,
    windows: Windows<'w>,
    /// Before this offset, nothing more can be moved to make room, minding delays or not.
    searched: [usize; 2],
}

impl Router<'_, '_, '_, '_, '_> {
    fn route(&mut self, edit: &Edit) -> Option<()> {
        self.through_sled(edit)
            .or_else(|| self.through_branches(edit, 0))
            .or_else(|| {
                [false, true].into_iter().find_map(|ignores_delays| {
                    self.windows.ignores_delays = ignores_delays;
                    self.through_window(edit).or_else(|| self.through_gateway(edit))
                })
            })
            .or_else(|| self.through_branches(edit, MOST_ISLANDS))
    }

    fn addresses(&self, span: &Range<usize>) -> Range<u64> {
        self.function.address_of(span.start)..self.function.address_of(span.end)
    }

    /// Replaces a window by a jump, and notes the two ways that a wave now takes.
    fn divert(
        &mut self,
        window: Range<usize>,
        jump: &[u8],
        body: Range<u64>,
        pair: Option<Borrowed>,
    ) {
        let Range { start, end } = self.addresses(&window);
        let Layout { output, holes, passages, .. } = self.layout;
        let spare = start + jump.len() as u64..end;
        output.write(start, jump);
        spare.clone().step_by(4).for_each(|address| output.write(address, &S_NOP.to_le_bytes()));
        holes.add(spare);
        let clobbers: Clobbers = pair.iter().map(|pair| pair.register).collect();
        let way_in = Passage::Jump {
            address: start,
            from: start,
            to: body.start,
            clobbers: clobbers.clone(),
        };
        let address = if window.end < self.function.code.len() { end } else { start };
        passages.extend([way_in, Passage::Jump { address, from: body.end, to: end, clobbers }]);
        self.windows.take(window);
    }

    fn through_sled(&mut self, edit: &Edit) -> Option<()> {
        let site = self.addresses(&edit.span);
        let within = self.addresses(&(0..self.function.code.len()));
        let bytes = Some(edit.body.len() as u64).filter(|_| edit.may_use_sled())?;
        let start = self.layout.holes.take(bytes + BRANCH_BYTES, site.start, within)?;
        self.layout.output.write(start, &edit.body);
        self.layout.output.write(start + bytes, &branch(start + bytes, site.end));
        self.layout.record(self.function, edit, Placement::Sled, start);
        self.divert(edit.span.clone(), &branch(site.start, start), start..start + bytes, None);
        Some(())
    }

    /// The first branch of a chain with at most so many islands.
    fn chain(&mut self, from: u64, to: u64, most_islands: usize) -> Option<[u8; 4]> {
        if from.abs_diff(to) <= REACH {
            return Some(branch(from, to));
        }
        let fewer = most_islands.checked_sub(1)?;
        let island = self.layout.holes.take_island(from, to)?;
        let onwards = self.chain(island, to, fewer)?;
        self.layout.output.write(island, &onwards);
        Some(branch(from, island))
    }

    fn through_branches(&mut self, edit: &Edit, most_islands: usize) -> Option<()> {
        let (site, start) = (self.addresses(&edit.span), self.layout.output.pool_end());
        let end = start + edit.body.len() as u64;
        let there = self.chain(site.start, start, most_islands)?;
        let back = self.chain(end, site.end, most_islands)?;
        self.layout.output.append(&edit.body);
        self.layout.output.append(&back);
        let placement = if most_islands == 0 { Placement::Pool } else { Placement::Islands };
        self.layout.record(self.function, edit, placement, start);
        self.divert(edit.span.clone(), &there, start..end, None);
        Some(())
    }

    fn long_jump_bytes(&self) -> u64 {
        jump::long_bytes(self.scratch.spare_sgprs(2, &RegisterSet::EMPTY).is_none())
    }

    /// Appends a window's instructions and bodies to the pool, and a long jump back.
    fn relocate(
        &mut self,
        window: &Range<usize>,
        pair: Borrowed,
        placement: Placement,
    ) -> Range<u64> {
        let (function, start) = (self.function, self.layout.output.pool_end());
        let mut offset = window.start;
        while offset < window.end {
            offset = if let Some(edit) = self.windows.edit_at(offset) {
                let body = self.layout.output.append(&edit.body);
                self.layout.record(function, edit, placement, body);
                edit.span.end
            } else {
                let mut later = (offset + 4..window.end).step_by(4);
                let end =
                    later.find(|&at| function.outline.starts.contains(at)).unwrap_or(window.end);
                let to = self.layout.output.append(&function.code[offset..end]);
                self.layout
                    .passages
                    .push(Passage::Moved { from: self.addresses(&(offset..end)), to });
                end
            };
        }
        let end = self.layout.output.pool_end();
        self.layout.output.append(&jump::long(end, function.address_of(window.end), pair));
        start..end
    }

    fn jump_over(&mut self, window: Range<usize>) -> Option<()> {
        let pair = self.scratch.sgprs(2, window.clone(), &RegisterSet::EMPTY)?;
        let body = self.relocate(&window, pair, Placement::Far);
        let jump = jump::long(self.function.address_of(window.start), body.start, pair);
        self.divert(window, &jump, body, Some(pair));
        Some(())
    }

    fn through_window(&mut self, edit: &Edit) -> Option<()> {
        self.jump_over(self.windows.around(edit.span.clone(), self.long_jump_bytes() as usize)?)
    }

    fn through_gateway(&mut self, edit: &Edit) -> Option<()> {
        let pair = self.scratch.sgprs(2, edit.span.clone(), &RegisterSet::EMPTY)?;
        let (site, bytes) = (self.function.address_of(edit.span.start), self.long_jump_bytes());
        let gateway = loop {
            match self.layout.holes.take(bytes, site, 0..u64::MAX) {
                Some(gateway) => break gateway,
                None => self.make_room(edit.span.start, bytes as usize)?,
            }
        };
        let body = self.relocate(&edit.span, pair, Placement::Gateway);
        self.layout.output.write(gateway, &jump::long(gateway, body.start, pair));
        self.divert(edit.span.clone(), &branch(site, gateway), body, Some(pair));
        Some(())
    }

    /// Tries to move enough instructions for two long jumps, one of which they need themselves.
    fn make_room(&mut self, site: usize, jump_bytes: usize) -> Option<()> {
        let radius = REACH as usize / 2;
        let end = self.function.code.len().min(site + radius);
        let searched = &mut self.searched[usize::from(self.windows.ignores_delays)];
        let starts = (*searched).max(site.saturating_sub(radius) & !3)..end;
        let window = self.windows.anywhere(starts, 2 * jump_bytes, site);
        *searched = window.as_ref().map_or(end & !3, |window| window.start + 4);
        self.jump_over(window?);
        Some(())
    }
}
