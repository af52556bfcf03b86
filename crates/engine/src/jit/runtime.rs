//! Runs generated code, and serves what it asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapOptions};
use rustc_hash::FxHashMap;
use wavesmith_memory::{AccessError, Cause, MissPolicy, guard};
use wavesmith_semantics::aperture;
use wavesmith_semantics::ir::{HookSite, Op, Space, Stop};

use super::frame::{self, Batch, Frame, Span};
use super::lower::Site;
use super::mir::Request;
use super::plan::Shape;
use super::versions::{Code, Versions};
use super::{Isa, entry};
use crate::Fault;
use crate::effects::Memory;
use crate::worker::{Budget, Waves};

/// A worker's means of running generated code.
pub struct Runtime {
    arena: MmapMut,
    isa: Isa,
    /// What keeps the code in the frame's tables alive, by link.
    linked: FxHashMap<u32, Arc<Versions>>,
    /// The kernel's arguments that are in the frame.
    arguments: Arc<[u32]>,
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

impl Runtime {
    /// The host must have the instructions of `isa`.
    pub fn new(isa: Isa) -> Runtime {
        let arena =
            MmapOptions::new().len(frame::BELOW + frame::SINK_BYTES).no_reserve_swap().map_anon();
        let arena = arena.expect("there is address space for a worker");
        let (linked, arguments, since_surprise, compile_time, helper_calls) = Default::default();
        let mut runtime =
            Runtime { arena, isa, linked, arguments, since_surprise, compile_time, helper_calls };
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

    /// Forgets the code of every link.
    pub fn unlink_all(&mut self) {
        for link in std::mem::take(&mut self.linked).into_keys() {
            self.frame().entries[link as usize] = 0;
        }
    }

    /// Gives generated code the kernel's arguments.
    #[inline]
    pub fn set_arguments(&mut self, arguments: &Arc<[u32]>) {
        if !Arc::ptr_eq(&self.arguments, arguments) {
            self.frame().arguments[..arguments.len()].copy_from_slice(arguments);
            self.arguments = arguments.clone();
        }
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
    // SAFETY: passed on to the caller.
    let frame = unsafe { frame.as_mut().filter(|frame| !frame.session.is_null())? };
    // SAFETY: nothing in `enter` can fault, so generated code or an outcall of it is running.
    let is_in_routine = unsafe { running_code(frame) }.is_in_routine(rip)?;
    let holds = |span: &&Span| (host_address.wrapping_sub(span.host) as u64) < span.len;
    let span = frame.spans.iter().find(holds)?;
    (frame.vanished_at, frame.vanished_address) =
        (rip, span.start + (host_address - span.host) as u64);
    let resume = if is_in_routine { entry::vanished_in_routine } else { entry::vanished };
    Some((resume as *const ()).addr())
}

/// The code that runs, or ran last.
///
/// # Safety
/// The frame's `running` must be a link whose code has been entered since the runtime last unlinked.
/// The result is valid until it does so again.
unsafe fn running_code<'a>(frame: &Frame) -> &'a Code {
    // SAFETY: `linked` keeps every version of that code alive.
    unsafe { &*frame.codes[frame.running as usize] }
}

impl Session<'_, '_> {
    #[inline(always)]
    pub fn is_linked(&mut self, link: u32) -> bool {
        self.runtime.frame().entries[link as usize] != 0
    }

    /// Makes a link lead to the latest of `versions`, which must be for this runtime's instruction set
    /// and for the shape of the workgroups whose waves get the link.
    pub fn link(&mut self, link: u32, versions: &Arc<Versions>) {
        self.runtime.linked.insert(link, versions.clone());
        let (code, frame) = (versions.latest(), self.runtime.frame());
        (frame.entries[link as usize], frame.codes[link as usize]) = (code.entry, code);
    }

    /// Runs wave `index`, whose link has code, and with it the following ready waves, for as long as
    /// all end or all arrive at a barrier. Notes how all but the last have stopped, and returns that
    /// one and why it did.
    #[inline(always)]
    pub fn run(
        &mut self,
        waves: &mut Waves<'_>,
        index: usize,
        budget: &mut Budget,
    ) -> Result<(usize, Stop), Box<Fault>> {
        let (frame, before, turns) = (self.frame, budget.left, &mut *waves.turns);
        let count = ((turns.ready >> index).trailing_ones() as usize).min(budget.waves);
        let others = turns.ready & !(u64::MAX >> (64 - count) << index);
        let are_all = others | turns.at_barrier | turns.held_up | turns.passed == 0;
        let (wave_bytes, scratch_bytes) = (4 * waves.wave_words, self.memory.wave_scratch_bytes);
        let registers = &mut waves.registers[..(index + count) * waves.wave_words];
        let scratch = &mut self.memory.scratch[index * scratch_bytes..][..count * scratch_bytes];
        let origin = registers.as_mut_ptr().expose_provenance();
        let batch = Batch {
            origin,
            first: origin + index * wave_bytes,
            last: origin + (index + count - 1) * wave_bytes,
            first_scratch: scratch.as_mut_ptr().expose_provenance(),
            wave_bytes,
            scratch_bytes,
            spent: 0,
            allowance: if are_all { budget.allowance } else { 0 },
            stop: 0,
            has_gone_on: 0,
        };
        // SAFETY: the lifter names only registers that the context has. The session keeps LDS and
        // scratch borrowed, and the view keeps the other spans backed until `forget_spans`.
        let (result, address, Batch { stop: earlier, spent, has_gone_on, .. }) = unsafe {
            ((*frame).batch, (*frame).scratch.host) = (batch, batch.first_scratch);
            (*frame).session = (&raw mut *self).cast();
            let (result, address) = entry::enter(frame, &mut budget.left);
            (*frame).session = std::ptr::null_mut();
            budget.penalties += std::mem::take(&mut (*frame).penalties);
            (result, address, (*frame).batch)
        };
        let last = if address == batch.last { index + count - 1 } else { batch.wave_at(address) };
        let stopped = (1 << last) - (1 << index);
        turns.arrive(
            stopped,
            if entry::STOPS[earlier as usize] == Stop::Barrier { stopped } else { 0 },
        );
        turns.has_written |= has_gone_on != 0;
        self.runtime.since_surprise += (before - budget.left + spent) as u64;
        budget.of_earlier_waves += spent;
        let stop = entry::STOPS.get(result as usize).ok_or_else(|| self.take_fault(last))?;
        Ok((last, *stop))
    }

    #[cold]
    fn take_fault(&mut self, wave: usize) -> Box<Fault> {
        self.fault.take().unwrap_or_else(|| {
            let (isa, frame) = (self.runtime.isa, self.runtime.frame());
            // SAFETY: that code has just faulted.
            let code = unsafe { running_code(frame) };
            let shape = Shape::new(&code.function, code.site_at(frame.vanished_at).value, isa);
            let pc = shape.expect("only accesses touch guest memory").access.pc;
            let kind =
                AccessError { address: frame.vanished_address, cause: Cause::Vanished }.into();
            Box::new(Fault { wave, pc, lane: None, kind })
        })
    }
}

/// Serves an outcall of the wave whose registers are at an address, and says whether it may go on.
///
/// # Safety
/// `frame` must be that of generated code that is running.
pub(super) unsafe extern "sysv64" fn serve(frame: *mut Frame, request: u32, wave: usize) -> bool {
    // SAFETY: passed on to the caller. The sink lies in the same arena, apart from the frame.
    let (session, code, sink, frame) = unsafe {
        let sink =
            std::slice::from_raw_parts_mut(frame.byte_add(frame::BELOW).cast(), frame::SINK_BYTES);
        (&mut *(*frame).session.cast::<Session<'_, '_>>(), running_code(&*frame), sink, &mut *frame)
    };
    session.memory.wave = frame.batch.wave_at(wave);
    let fault = Call { session, code }.serve(frame, sink, Request::decode(request)).err();
    session.fault = fault;
    session.fault.is_none()
}

/// A call to a hook, as one word.
pub(super) struct HookRequest {
    pub site: HookSite,
    pub args: u16,
}

impl HookRequest {
    pub fn encode(self) -> usize {
        let HookSite { index, scalars, outputs } = self.site;
        index as usize
            | usize::from(scalars) << 32
            | usize::from(outputs) << 40
            | usize::from(self.args) << 48
    }

    fn decode(word: usize) -> Self {
        let site = HookSite {
            index: word as u32,
            scalars: (word >> 32) as u8,
            outputs: (word >> 40) as u8,
        };
        Self { site, args: (word >> 48) as u16 }
    }
}

/// Calls a hook for the wave whose registers are at an address.
///
/// # Safety
/// `frame` must be that of generated code that is running.
#[target_feature(enable = "avx")]
pub(super) unsafe extern "sysv64" fn serve_hook(frame: *mut Frame, wave: usize, request: usize) {
    std::arch::x86_64::_mm256_zeroupper();
    // SAFETY: passed on to the caller.
    let (session, code, frame) = unsafe {
        (&mut *(*frame).session.cast::<Session<'_, '_>>(), running_code(&*frame), &mut *frame)
    };
    let HookRequest { site, args } = HookRequest::decode(request);
    session.memory.wave = frame.batch.wave_at(wave);
    session.memory.hook(&code.function, site, args.into(), &mut frame.operands);
}

/// An outcall that is under way.
struct Call<'a, 'b, 'c> {
    session: &'c mut Session<'a, 'b>,
    code: &'c Code,
}

impl Call<'_, '_, '_> {
    fn serve(
        &mut self,
        frame: &mut Frame,
        sink: &mut [u8],
        request: Request,
    ) -> Result<(), Box<Fault>> {
        let f = &*self.code.function;
        let site = &self.code.sites[request.site as usize];
        let (inst, memory) = (&f[site.value], &mut self.session.memory);
        if let Op::Hook(hook) = inst.op {
            memory.hook(f, hook, inst.args.len(), &mut frame.operands);
            return Ok(());
        }
        self.session.runtime.helper_calls += 1;
        if let Op::FaultIf(index) = inst.op {
            return Err(Fault::raised(f, index, memory.wave));
        }
        frame.operands.mask <<= request.first_lane;
        memory.perform(inst, &mut frame.operands)?;
        let Some(shape) = Shape::new(f, site.value, self.session.runtime.isa) else {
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
        // One strip cannot show what is wrong with the others, but they may be if nothing else was.
        if was_foreseen && (was_span_missing || !site.plan.guards_whole_wave()) {
            return Ok(());
        }
        let runtime = &mut *self.session.runtime;
        let elapsed = std::mem::take(&mut runtime.since_surprise);
        let versions = &runtime.linked[&frame.running];
        if let Some(plans) = versions.learn(self.code, site, sighting, elapsed) {
            let started = Instant::now();
            versions.recompile(&plans);
            runtime.compile_time += started.elapsed();
        }
        if !std::ptr::eq(versions.latest(), self.code) {
            frame.entries[frame.running as usize] = 0;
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
        // Fast paths read inactive lanes too, and of the host's own memory only this page is known.
        let is_passed_through = self.session.memory.view.space().policy()
            == MissPolicy::Passthrough
            && span.host as u64 == span.start;
        let (start, end) = match is_passed_through {
            true => {
                (span.start.max(address & !(PAGE - 1)), span.end().min((address | (PAGE - 1)) + 1))
            }
            false => {
                let around =
                    address.saturating_sub(REACH).min(span.end().saturating_sub(2 * REACH));
                let start = span.start.max(around);
                (start, span.end().min(start + 2 * REACH))
            }
        };
        let (known, len, host) = (&mut frame.spans[slot], end - start, span.host_address(start));
        if (known.start, known.len, known.host) != (start, len, host) {
            *known = Span { start, len, host, grace: GRACE };
        }
        known.grace = known.grace.checked_sub(1)?;
        Some(true)
    }
}
