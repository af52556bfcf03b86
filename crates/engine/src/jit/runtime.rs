//! Runs generated code, and serves what it asks for.

use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapOptions};
use wavesmith_memory::{AccessError, Cause, MissPolicy, guard};
use wavesmith_semantics::aperture;
use wavesmith_semantics::ir::{Function, Op, Space, Stop};

use super::frame::{self, Frame, Span};
use super::lower::Site;
use super::mir::Request;
use super::plan::Shape;
use super::versions::{Code, Versions};
use super::{Isa, entry};
use crate::Fault;
use crate::effects::Memory;
use crate::worker::Budget;

/// Generated code returns a place in this list.
pub const STOPS: [Stop; 5] = [Stop::Jump, Stop::Barrier, Stop::Yield, Stop::Interrupt, Stop::End];

/// A worker's means of running generated code.
pub struct Runtime {
    arena: MmapMut,
    isa: Isa,
    /// The instructions that ran since the last access that its plan did not foresee.
    since_surprise: u64,
    /// The time spent on compiling regions again.
    pub compile_time: Duration,
}

/// A runtime that is ready for the waves of one workgroup.
pub struct Session<'a, 'b> {
    runtime: &'a mut Runtime,
    frame: *mut Frame,
    pub memory: Memory<'b>,
    fault: Option<Box<Fault>>,
}

/// A run of generated code that is under way. The frame points at it.
pub struct Call<'a, 'b, 'c> {
    session: &'c mut Session<'a, 'b>,
    function: &'c Function,
    versions: &'c Versions,
    code: &'c Code,
}

impl Runtime {
    /// The host must have the instructions of `isa`.
    pub fn new(isa: Isa) -> Runtime {
        let arena =
            MmapOptions::new().len(frame::BELOW + frame::SINK_BYTES).no_reserve_swap().map_anon();
        let arena = arena.expect("there is address space for a worker");
        let mut runtime = Runtime { arena, isa, since_surprise: 0, compile_time: Duration::ZERO };
        runtime.frame().outcall = entry::outcall(isa);
        runtime
    }

    fn frame(&mut self) -> &mut Frame {
        // SAFETY: the arena is larger than a frame and aligned to a page, and any bytes make one.
        unsafe { &mut *self.arena.as_mut_ptr().cast() }
    }

    /// Must be called whenever the view drops the spans that it has handed out.
    pub fn forget_spans(&mut self) {
        self.frame().spans.fill(Span::default());
    }

    /// Runs `body` with a session for the workgroup that owns `memory`.
    #[inline]
    pub fn with_session<T>(
        &mut self,
        memory: Memory<'_>,
        body: impl FnOnce(&mut Session<'_, '_>) -> T,
    ) -> T {
        let frame = self.frame();
        frame.lds = Span {
            start: aperture::LDS,
            len: memory.lds.len() as u64,
            host: memory.lds.as_mut_ptr().expose_provenance(),
        };
        frame.scratch = Span {
            start: aperture::SCRATCH,
            len: (memory.wave_scratch_bytes >> memory.lanes.ilog2()) as u64,
            host: 0,
        };
        let frame: *mut Frame = self.arena.as_mut_ptr().cast();
        // SAFETY: the handler runs on this thread, while the frame is alive.
        let redirect = move |rip, address| unsafe { redirect(frame, rip, address) };
        guard::with_redirect(&redirect, || {
            body(&mut Session { runtime: self, frame, memory, fault: None })
        })
    }
}

/// Leaves generated code if it has faulted on memory that a span names.
///
/// # Safety
/// `frame` must be that of a session on this thread.
unsafe fn redirect(frame: *mut Frame, rip: usize, host_address: usize) -> Option<usize> {
    // SAFETY: passed on to the caller; `call` is null unless a call is under way.
    let (frame, call) =
        unsafe { (&mut *frame, (*frame).call.cast::<Call<'_, '_, '_>>().as_ref()?) };
    let is_in_routine = call.code.is_in_routine(rip)?;
    let holds = |span: &&Span| (host_address.wrapping_sub(span.host) as u64) < span.len;
    let span = frame.spans.iter().find(holds)?;
    (frame.vanished_at, frame.vanished_address) =
        (rip, span.start + (host_address - span.host) as u64);
    let resume = if is_in_routine { entry::vanished_in_routine } else { entry::vanished };
    Some((resume as *const ()).addr())
}

impl<'a, 'b> Session<'a, 'b> {
    /// Lets `body` run waves through a function.
    ///
    /// The function must have been made for the waves' context, and `versions` from the function
    /// for this runtime's instruction set.
    #[inline(always)]
    pub fn with_code<T>(
        &mut self,
        (function, versions): (&Function, &Versions),
        budget: &mut Budget,
        body: impl FnOnce(&mut Call<'a, 'b, '_>, &mut Budget) -> T,
    ) -> T {
        let (frame, before) = (self.frame, budget.left);
        let mut call = Call { session: self, function, versions, code: versions.latest() };
        let result = body(&mut call, budget);
        // SAFETY: the frame outlives the session, and generated code has returned.
        unsafe {
            entry::leave_vector_code();
            (*frame).call = std::ptr::null_mut();
            budget.penalties += std::mem::take(&mut (*frame).penalties);
        }
        self.runtime.since_surprise += (before - budget.left) as u64;
        result
    }
}

/// Serves an outcall, and says whether the code may go on.
///
/// # Safety
/// `frame` must be that of a call under way.
pub(super) unsafe extern "sysv64" fn serve(frame: *mut Frame, request: u32) -> bool {
    // SAFETY: passed on to the caller. The sink lies in the same arena, apart from the frame.
    let (call, sink, frame) = unsafe {
        let sink =
            std::slice::from_raw_parts_mut(frame.byte_add(frame::BELOW).cast(), frame::SINK_BYTES);
        (&mut *(*frame).call.cast::<Call<'_, '_, '_>>(), sink, &mut *frame)
    };
    call.session.fault = call.serve(frame, sink, Request::decode(request)).err();
    call.session.fault.is_none()
}

impl Call<'_, '_, '_> {
    /// Runs the wave with this index and these registers, and says why it left.
    #[inline(always)]
    pub fn run(
        &mut self,
        index: usize,
        words: &mut [u32],
        budget: &mut Budget,
    ) -> Result<Stop, Box<Fault>> {
        let (frame, memory) = (self.session.frame, &mut self.session.memory);
        memory.wave = index;
        let scratch = memory.scratch.as_mut_ptr().wrapping_add(index * memory.wave_scratch_bytes);
        // SAFETY: the lifter names only registers that the context has. The session keeps LDS and
        // scratch borrowed, and the view keeps the other spans backed until `forget_spans`.
        let result = unsafe {
            (*frame).scratch.host = scratch.expose_provenance();
            (*frame).call = std::ptr::from_mut(self).cast();
            entry::enter(self.code.entry, words.as_mut_ptr(), frame, &mut budget.left)
        };
        STOPS.get(result as usize).copied().ok_or_else(|| self.take_fault())
    }

    #[cold]
    fn take_fault(&mut self) -> Box<Fault> {
        self.session.fault.take().unwrap_or_else(|| {
            let Runtime { isa, .. } = *self.session.runtime;
            let &mut Frame { vanished_at, vanished_address: address, .. } =
                self.session.runtime.frame();
            let shape = Shape::new(self.function, self.code.site_at(vanished_at).value, isa);
            let pc = shape.expect("only accesses touch guest memory").access.pc;
            let kind = AccessError { address, cause: Cause::Vanished }.into();
            Box::new(Fault { wave: self.session.memory.wave, pc, lane: None, kind })
        })
    }

    fn serve(
        &mut self,
        frame: &mut Frame,
        sink: &mut [u8],
        request: Request,
    ) -> Result<(), Box<Fault>> {
        let site = &self.code.sites[request.site as usize];
        let (inst, memory) = (&self.function[site.value], &mut self.session.memory);
        if let Op::FaultIf(index) = inst.op {
            return Err(Fault::raised(self.function, index, memory.wave));
        }
        frame.operands.mask <<= request.first_lane;
        memory.perform(inst, &mut frame.operands)?;
        let Some(shape) = Shape::new(self.function, site.value, self.session.runtime.isa) else {
            return Ok(());
        };
        if let Some(start) = site.uniform_data {
            let places = sink[start as usize..].chunks_mut(4).take(shape.access.dwords());
            places
                .zip(&frame.operands.results)
                .for_each(|(to, from)| to.copy_from_slice(&from[0].to_le_bytes()));
        }
        self.remember_span(frame, site, &shape);
        if let Some(sighting) =
            shape.surprise(&site.plan, &frame.operands, request.first_lane.into())
        {
            let runtime = &mut *self.session.runtime;
            if let Some(plans) = self.versions.learn(
                self.function,
                self.code,
                site,
                sighting,
                std::mem::take(&mut runtime.since_surprise),
            ) {
                let started = Instant::now();
                self.versions.recompile(self.function, &plans);
                runtime.compile_time += started.elapsed();
            }
        }
        Ok(())
    }

    /// Lets the site's guard find the span that its first lane has just used.
    fn remember_span(&mut self, frame: &mut Frame, site: &Site, shape: &Shape) -> Option<()> {
        /// Scattered accesses use 32-bit offsets, so a larger span is cut to this around the address.
        const REACH: u64 = 1 << 30;
        const PAGE: u64 = 4096;
        let (slot, lane) = (site.span_slot?, frame.operands.mask.trailing_zeros() as usize);
        let (Space::Global, address) = frame.operands.address(&shape.access, lane) else {
            return None;
        };
        let span = self
            .session
            .memory
            .view
            .find(address)
            .filter(|span| span.writable || slot < frame::SPAN_SLOTS)?;
        let start =
            span.start.max(address.saturating_sub(REACH).min(span.end().saturating_sub(2 * REACH)));
        // Fast paths read inactive lanes too, and of the host's own memory only this page is known.
        let is_passed_through = self.session.memory.view.space().policy()
            == MissPolicy::Passthrough
            && span.host as u64 == span.start;
        let (start, end) = match is_passed_through {
            true => {
                (span.start.max(address & !(PAGE - 1)), span.end().min((address | (PAGE - 1)) + 1))
            }
            false => (start, span.end().min(start + 2 * REACH)),
        };
        frame.spans[slot] = Span { start, len: end - start, host: span.host_address(start) };
        Some(())
    }
}
