//! Runs generated code, and serves what it asks for.

use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapOptions};
use wavesmith_memory::{AccessError, Cause, MissPolicy, guard};
use wavesmith_semantics::aperture;
use wavesmith_semantics::ir::{Function, Op, Space, Stop};

use super::frame::{self, Batch, Frame, Span};
use super::lower::Site;
use super::mir::Request;
use super::plan::Shape;
use super::versions::{Code, Versions};
use super::{Isa, entry};
use crate::Fault;
use crate::effects::Memory;
use crate::recent::Key;
use crate::worker::{Budget, Waves};

/// A worker's means of running generated code.
pub struct Runtime {
    arena: MmapMut,
    isa: Isa,
    /// The instructions that ran since the last access that its plan did not foresee.
    since_surprise: u64,
    /// The time spent on compiling regions again.
    pub compile_time: Duration,
    /// How often generated code has called Rust, other than for a matrix product.
    pub helper_calls: u64,
}

/// A runtime that is ready for the waves of one workgroup.
pub struct Session<'a, 'b> {
    runtime: &'a mut Runtime,
    frame: *mut Frame,
    pub memory: Memory<'b>,
    fault: Option<Box<Fault>>,
}

/// A run of generated code that is under way. The frame points at it.
struct Call<'a, 'b, 'c> {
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
        let mut runtime = Runtime {
            arena,
            isa,
            since_surprise: 0,
            compile_time: Duration::ZERO,
            helper_calls: 0,
        };
        runtime.frame().outcall = entry::outcall(isa);
        runtime
    }

    pub fn frame(&mut self) -> &mut Frame {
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
        let sink = self.arena.as_ptr().addr() + frame::BELOW;
        let frame = self.frame();
        frame.tallies = memory.attachments.tallies.as_ref().map_or(sink, |it| it.address());
        frame.lds = Span {
            start: aperture::LDS,
            len: memory.lds.len() as u64,
            host: memory.lds.as_mut_ptr().expose_provenance(),
            grace: 0,
        };
        frame.scratch = Span {
            start: aperture::SCRATCH,
            len: (memory.wave_scratch_bytes >> memory.lanes.ilog2()) as u64,
            host: 0,
            grace: 0,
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

impl Session<'_, '_> {
    /// Runs wave `index` through a function, and with it the following ready waves that are at
    /// `key` too, for as long as each ends or arrives at a barrier. Notes how all but the last have
    /// stopped, and returns that one and why it did.
    ///
    /// The function must have been made for the waves' context, and `versions` from the function
    /// for this runtime's instruction set.
    #[inline(always)]
    pub fn run(
        &mut self,
        (function, versions): (&Function, &Versions),
        waves: &mut Waves<'_>,
        (index, key): (usize, Key),
        budget: &mut Budget,
    ) -> Result<(usize, Stop), Box<Fault>> {
        let (frame, memory, before) = (self.frame, &mut self.memory, budget.left);
        let end = index + waves.turns.batch_from(index);
        let words = &mut waves.registers[index * waves.wave_words..end * waves.wave_words];
        let scratch_bytes = memory.wave_scratch_bytes;
        let scratch = &mut memory.scratch[index * scratch_bytes..end * scratch_bytes];
        let scratch = scratch.as_mut_ptr().expose_provenance();
        let batch = Batch {
            wave: index,
            end,
            at_barrier: 0,
            spent: 0,
            pc: key.pc,
            mode: key.mode.0,
            full_exec: key.full_exec.into(),
            missing_lanes: if waves.lanes == 64 { 0 } else { u32::MAX },
            wave_bytes: 4 * waves.wave_words,
            scratch_bytes,
        };
        let code = versions.latest();
        let mut call = Call { session: self, function, versions, code };
        // SAFETY: the lifter names only registers that the context has. The session keeps LDS and
        // scratch borrowed, and the view keeps the other spans backed until `forget_spans`.
        let (result, Batch { wave: last, at_barrier, spent, .. }) = unsafe {
            ((*frame).batch, (*frame).scratch.host) = (batch, scratch);
            (*frame).call = (&raw mut call).cast();
            let result = entry::enter(code.entry, words.as_mut_ptr(), frame, &mut budget.left);
            (*frame).call = std::ptr::null_mut();
            budget.penalties += std::mem::take(&mut (*frame).penalties);
            (result, (*frame).batch)
        };
        waves.turns.arrive((1 << last) - (1 << index), at_barrier);
        let stop = entry::STOPS.get(result as usize).copied().ok_or_else(|| call.take_fault())?;
        self.runtime.since_surprise += (before - budget.left + spent) as u64;
        budget.of_earlier_waves += spent;
        Ok((last, stop))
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
    call.session.runtime.helper_calls += 1;
    call.session.fault = call.serve(frame, sink, Request::decode(request)).err();
    call.session.fault.is_none()
}

impl Call<'_, '_, '_> {
    #[cold]
    fn take_fault(&mut self) -> Box<Fault> {
        self.session.fault.take().unwrap_or_else(|| {
            let Runtime { isa, .. } = *self.session.runtime;
            let &mut Frame {
                vanished_at,
                vanished_address: address,
                batch: Batch { wave, .. },
                ..
            } = self.session.runtime.frame();
            let shape = Shape::new(self.function, self.code.site_at(vanished_at).value, isa);
            let pc = shape.expect("only accesses touch guest memory").access.pc;
            let kind = AccessError { address, cause: Cause::Vanished }.into();
            Box::new(Fault { wave, pc, lane: None, kind })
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
        memory.wave = frame.batch.wave;
        if let Op::Hook(hook) = inst.op {
            memory.hook(self.function, hook, inst.args.len(), &mut frame.operands);
            return Ok(());
        }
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
        let was_span_missing = self.remember_span(frame, site, &shape).unwrap_or(false);
        let Some((sighting, was_foreseen)) =
            shape.sight(&site.plan, &frame.operands, request.first_lane.into())
        else {
            return Ok(());
        };
        // One strip cannot show that the steps were wrong, but they may be if nothing else was.
        if was_foreseen && (was_span_missing || site.plan.steps().is_none()) {
            return Ok(());
        }
        let runtime = &mut *self.session.runtime;
        let elapsed = std::mem::take(&mut runtime.since_surprise);
        if let Some(plans) = self.versions.learn(self.function, self.code, site, sighting, elapsed)
        {
            let started = Instant::now();
            self.versions.recompile(self.function, &plans);
            runtime.compile_time += started.elapsed();
        }
        Ok(())
    }

    /// Lets the site's guard find the span that its first lane has just used. Says whether the guard
    /// may have failed for want of it.
    fn remember_span(&mut self, frame: &mut Frame, site: &Site, shape: &Shape) -> Option<bool> {
        /// Scattered accesses use 32-bit offsets, so a larger span is cut to this around the address.
        const REACH: u64 = 1 << 30;
        const PAGE: u64 = 4096;
        /// A guard that fails sends all its accesses here, in every strip.
        const GRACE: u32 = 128;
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
        let (known, len, host) = (&mut frame.spans[slot], end - start, span.host_address(start));
        if (known.start, known.len, known.host) != (start, len, host) {
            *known = Span { start, len, host, grace: GRACE };
        }
        known.grace = known.grace.checked_sub(1)?;
        Some(true)
    }
}
