//! Every plan and its slow path, against a model that moves one byte at a time.

use std::sync::Arc;

use fastrand::Rng;
use wavesmith_memory::{AccessError, Cause, HostMemory};
use wavesmith_semantics::ir::{Address, Atomic, Builder, Function, Space, Type};
use wavesmith_semantics::{Reg, aperture, set_bits};

use super::{Runner, State, engines, seeds};
use crate::{EngineKind, FaultKind};

/// Global memory is two regions that meet at a 4 GiB line, and lie apart on the host.
const GLOBAL: u64 = (5 << 32) - SIZE as u64 / 2;
const SIZE: usize = 4096;
const LOW: Reg = Reg::vgpr(0);
const HIGH: Reg = Reg::vgpr(1);
const BASE: Reg = Reg::sgpr(0);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Load,
    Store,
    Add { returns: bool },
}

#[derive(Clone, Copy, Debug)]
struct Step {
    kind: Kind,
    bytes: u8,
    offset: i32,
    data: Reg,
}

/// How a test's addresses reach the accesses.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Form<'a> {
    PerLane,
    BasePlusOffset,
    Uniform,
    /// A 64-bit sum of a base and a shifted index, which the builder takes apart.
    Indexed,
    /// These constants, from a base where the memory has one.
    Tabled(&'a [usize]),
}

/// Which lanes take part.
#[derive(Clone, Copy, Debug)]
enum Mask {
    Constant(u64),
    Exec,
}

fn build(lanes: usize, space: Space, form: Form, mask: Mask, steps: &[Step]) -> Arc<Function> {
    let b = Builder::new(lanes);
    let mask = match mask {
        Mask::Constant(bits) => b.constant(b.mask_type(), bits).to_mask(),
        Mask::Exec => b.exec(),
    };
    let pair = b.get(BASE).pack(b.get(BASE.plus(1)));
    let (base, index) = match (form, matches!(space, Space::Global | Space::Flat)) {
        (Form::Uniform, true) => (None, pair),
        (Form::Uniform, false) => (None, b.get(BASE)),
        (Form::PerLane, true) => (None, b.get(LOW).pack(b.get(HIGH))),
        (Form::Indexed, true) => (None, (b.get(LOW).sign_extend() << 2) + pair),
        (Form::Indexed, false) => (None, (b.get(LOW) << 2) + b.get(BASE)),
        (Form::Tabled(offsets), is_wide) => {
            (is_wide.then_some(pair), b.table(Type::I32, |lane| offsets[lane] as u32))
        }
        (_, is_wide) => (is_wide.then_some(pair), b.get(LOW)),
    };
    for &Step { kind, bytes, offset, data } in steps {
        let (address, dwords) =
            (Address { space, base, index, offset }, 0..usize::from(bytes).div_ceil(4));
        let keep = |reg: Reg, value| b.set(reg, mask.select(value, b.get(reg)));
        match kind {
            Kind::Load => {
                let loaded = b.load(mask, address, bytes);
                dwords.for_each(|dword| keep(data.plus(dword), loaded.part(dword)));
            }
            Kind::Store => b.store(
                mask,
                address,
                bytes,
                &Vec::from_iter(dwords.map(|dword| b.get(data.plus(dword)))),
            ),
            Kind::Add { returns } => {
                let old = b.atomic(mask, address, Atomic::Add, &[b.get(data)]);
                assert!(old.ty() == Type::I32);
                if returns {
                    keep(data, old);
                }
            }
        }
    }
    b.finish().into()
}

/// Does the steps on `state` and `global`, for lanes at these offsets into these memories.
fn model(
    steps: &[Step],
    places: &[(Space, usize)],
    active: u64,
    state: &mut State,
    global: &mut [u8],
) {
    for (step, lane) in steps.iter().flat_map(|step| set_bits(active).map(move |lane| (step, lane)))
    {
        let (space, start) =
            (places[lane].0, places[lane].1.wrapping_add_signed(step.offset as isize));
        let dwords = (0..usize::from(step.bytes).div_ceil(4)).map(|dword| step.data.plus(dword));
        let given: Vec<u8> =
            dwords.clone().flat_map(|reg| state.register(reg)[lane].to_le_bytes()).collect();
        let lanes = state.lanes;
        let (memory, place): (&mut [u8], &dyn Fn(usize) -> usize) = match space {
            Space::Lds => (&mut state.lds, &|at| at),
            Space::Scratch => (&mut state.scratch, &|at| at / 4 * 4 * lanes + lane * 4 + at % 4),
            _ => (&mut *global, &|at| at),
        };
        let places: Vec<_> = (start..start + usize::from(step.bytes)).map(place).collect();
        let mut old: Vec<u8> =
            places.iter().map(|&at| memory.get(at).copied().unwrap_or(0)).collect();
        old.resize(given.len(), 0);
        let dword = |bytes: &[u8]| u32::from_le_bytes(*bytes.first_chunk().unwrap());
        let new = match step.kind {
            Kind::Load => old.clone(),
            Kind::Store => given,
            Kind::Add { .. } => dword(&old).wrapping_add(dword(&given)).to_le_bytes().into(),
        };
        for (&at, byte) in places.iter().zip(new) {
            memory.get_mut(at).into_iter().for_each(|place| *place = byte);
        }
        if matches!(step.kind, Kind::Load | Kind::Add { returns: true }) {
            dwords
                .zip(old.chunks(4))
                .for_each(|(reg, bytes)| state.register(reg)[lane] = dword(bytes));
        }
    }
}

/// Each lane's distance from a start, for a pattern that a few numbers describe.
fn pattern(rng: &mut Rng, bytes: usize) -> impl Fn(usize, &mut Rng) -> usize + use<> {
    let (kind, row, stride) =
        (rng.u8(0..10), 1 << rng.usize(1..5), rng.choice([3, 4, 8, 12, 16, 20]).unwrap());
    let turn = rng.usize(270..300);
    move |lane, rng| match kind {
        0 | 1 => lane * bytes,
        2 => 0,
        3 if bytes < 4 || stride != 3 => lane * stride,
        4 => lane / row * 32,
        5 => (63 - lane) * bytes,
        6 => lane % row * bytes + lane / row % 4 * 256,
        7 | 8 => (turn + lane) % 300 * bytes.min(4),
        _ => rng.usize(..1300) / bytes.min(4) * bytes.min(4),
    }
}

#[test]
fn every_plan_moves_the_right_bytes() {
    for seed in seeds(360) {
        let mut rng = Rng::with_seed(seed);
        let lanes = rng.choice([32, 64]).unwrap();
        let space = rng.choice([Space::Global, Space::Lds, Space::Scratch, Space::Flat]).unwrap();
        let bytes = rng.choice([1, 2, 4, 4, 8, 12, 16]).unwrap();
        let (distance, start) = (pattern(&mut rng, bytes.into()), 32 + rng.usize(..550) * 4);
        let table = Vec::from_iter((0..lanes).map(|lane| start + distance(lane, &mut rng)));
        let forms = [Form::PerLane, Form::Indexed, Form::BasePlusOffset, Form::Uniform];
        let form = if seed % 3 == 2 { Form::Tabled(&table) } else { rng.choice(forms).unwrap() };
        let some =
            [rng.u64(..), 1 << rng.u8(..32), u64::MAX << rng.u8(..32), (1 << rng.u8(1..64)) - 1];
        let some = rng.choice(some).unwrap();
        let mask =
            rng.choice([Mask::Constant(u64::MAX), Mask::Constant(some), Mask::Exec]).unwrap();
        let kinds = [Kind::Load, Kind::Store, Kind::Add { returns: rng.bool() }];
        let kinds = &kinds[..if bytes == 4 { 3 } else { 2 }];
        let step = |index: usize| Step {
            kind: *rng.choice(kinds).unwrap(),
            bytes,
            offset: 4 * rng.i32(-8..8),
            data: Reg::vgpr(2 + index % 3 * 4),
        };
        let steps: Vec<_> = (0..1 + seed as usize % 4).map(step).collect();
        let function = build(lanes, space, form, mask, &steps);
        let may_misalign = steps.iter().all(|step| !matches!(step.kind, Kind::Add { .. }));
        for kind in engines() {
            let (mut rng, mut runner) = (rng.clone(), Runner::surveying(&function, kind));
            let _halves = [0, SIZE / 2].map(|half| {
                runner.space.allocate(GLOBAL + half as u64, SIZE as u64 / 2, true).unwrap()
            });
            let (mut state, mut global) = (State::new(lanes), vec![0; SIZE]);
            // LDS ends early, so that some lanes fall off it.
            (state.lds, state.scratch) = (vec![0; SIZE - 1001], vec![0; SIZE * lanes]);
            [&mut state.lds, &mut state.scratch, &mut global]
                .into_iter()
                .for_each(|bytes| rng.fill(bytes));
            runner.view.write(GLOBAL, &global).unwrap();
            // Each era is long enough for the JIT to adopt its pattern.
            for era in 0..3 {
                let distance = pattern(&mut rng, bytes.into());
                let usual = rng.choice([Space::Global, Space::Lds, Space::Scratch]).unwrap();
                for round in 0..60 {
                    if (era, round) == (0, seed % 2 * 5) && kind != EngineKind::Interpreter {
                        runner.compile();
                    }
                    state.words[crate::wave::VECTORS..][..16 * lanes].fill_with(|| rng.u32(..));
                    let masks = [u64::MAX, rng.u64(..), 1 << 7, 0];
                    let active = if let Mask::Constant(bits) = mask {
                        bits
                    } else {
                        rng.choice(masks).unwrap()
                    };
                    state.register(Reg::EXEC)[0] = active as u32;
                    state.register(Reg::EXEC.plus(1))[0] = (active >> 32) as u32;
                    let start =
                        32 + rng.usize(..650) * 4 + usize::from(may_misalign && round % 16 == 15);
                    let is_mixed = form == Form::PerLane && round % 20 == 19;
                    let has_base = matches!(space, Space::Global | Space::Flat);
                    let shift = if has_base { start % 400 } else { 0 };
                    let place = |lane: usize| {
                        let flat = if is_mixed && lane % 3 == 1 { Space::Lds } else { usual };
                        let offset = start
                            + if form == Form::Uniform { 0 } else { distance(lane, &mut rng) };
                        let offset =
                            if form == Form::Indexed { offset & !3 | start & 3 } else { offset };
                        let offset = if let Form::Tabled(table) = form {
                            table[lane] + shift
                        } else {
                            offset
                        };
                        (if space == Space::Flat { flat } else { space }, offset)
                    };
                    let places: Vec<_> = (0..lanes).map(place).collect();
                    for (lane, &(memory, offset)) in places.iter().enumerate() {
                        let origin = match memory {
                            Space::Lds => aperture::LDS,
                            Space::Scratch => aperture::SCRATCH,
                            _ => GLOBAL,
                        };
                        let address = origin + offset as u64;
                        let (base, index) = match form {
                            Form::BasePlusOffset => (origin, offset as u64),
                            Form::Tabled(_) => (origin + shift as u64, 0),
                            Form::Indexed => (
                                origin + 2000 + offset as u64 % 4,
                                (offset as u64 / 4).wrapping_sub(500),
                            ),
                            _ => (address, address),
                        };
                        // An inactive lane's address may be anything.
                        if active >> lane & 1 != 0 || round % 2 == 1 {
                            (state.register(LOW)[lane], state.register(HIGH)[lane]) =
                                (index as u32, (index >> 32) as u32);
                        }
                        (state.register(BASE)[0], state.register(BASE.plus(1))[0]) =
                            (base as u32, (base >> 32) as u32);
                    }
                    let mut expected = state.clone();
                    model(
                        &steps,
                        &places,
                        active & (u64::MAX >> (64 - lanes)),
                        &mut expected,
                        &mut global,
                    );
                    let context = format!(
                        "seed {seed}, {kind}, era {era}, round {round}, {space:?}, {form:?}, {steps:?}"
                    );
                    runner.run(&mut state).unwrap_or_else(|fault| panic!("{context}: {fault}"));
                    assert!(state == expected, "{context}");
                    assert!(
                        runner.view.read_array::<SIZE>(GLOBAL).unwrap()[..] == global,
                        "{context}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_ring_in_lds_wraps_without_outcalls() {
    const DWORDS: usize = 700;
    let steps = [(Kind::Load, 2), (Kind::Store, 3)];
    let steps =
        steps.map(|(kind, data)| Step { kind, bytes: 4, offset: -8, data: Reg::vgpr(data) });
    let function = build(64, Space::Lds, Form::PerLane, Mask::Exec, &steps);
    for kind in engines().filter(|&kind| kind != EngineKind::Interpreter) {
        let (mut runner, mut state, mut rng) =
            (Runner::new(&function, kind), State::new(64), Rng::with_seed(1));
        // A ring, then one that reaches past the end of LDS, and then no ring at all.
        for (era, lds_dwords, stride) in
            [(0, DWORDS, 1), (1, DWORDS, 1), (2, 690, 1), (3, DWORDS, 11)]
        {
            (state.lds, runner.runtime.helper_calls) = (vec![0; 4 * lds_dwords], 0);
            for turn in 0..10 * DWORDS {
                let place = |lane: usize| (Space::Lds, 8 + (turn + lane * stride) % DWORDS * 4);
                let (places, active) = (Vec::from_iter((0..64).map(place)), !(1 << rng.u8(..64)));
                (state.register(LOW).iter_mut().zip(&places))
                    .for_each(|(to, from)| *to = from.1 as u32);
                state.register(steps[1].data).fill_with(|| rng.u32(..));
                (state.register(Reg::EXEC)[0], state.register(Reg::EXEC.plus(1))[0]) =
                    (active as u32, (active >> 32) as u32);
                let mut expected = state.clone();
                model(&steps, &places, active, &mut expected, &mut []);
                runner.run(&mut state).unwrap();
                assert!(state == expected, "{kind}, era {era}, turn {turn}");
            }
            assert!(era != 1 || runner.runtime.helper_calls == 0, "{kind}");
        }
    }
}

#[test]
fn a_table_whose_inactive_lanes_pass_the_end_of_lds_needs_no_outcalls() {
    let steps = [Step { kind: Kind::Load, bytes: 4, offset: 0, data: Reg::vgpr(2) }];
    let offsets = Vec::from_iter((0..32).map(|lane| 4 * lane));
    let function = build(32, Space::Lds, Form::Tabled(&offsets), Mask::Exec, &steps);
    for kind in engines().filter(|&kind| kind != EngineKind::Interpreter) {
        let (mut runner, mut state) = (Runner::new(&function, kind), State::new(32));
        state.lds = [1, 2, 3, 4].map(u32::to_le_bytes).concat();
        state.register(Reg::EXEC)[0] = 0b1111;
        for _ in 0..2 {
            runner.runtime.helper_calls = 0;
            (0..5000).for_each(|_| runner.run(&mut state).unwrap());
        }
        assert_eq!(state.register(steps[0].data)[..5], [1, 2, 3, 4, 0], "{kind}");
        assert_eq!(runner.runtime.helper_calls, 0, "{kind}");
    }
}

/// Runs a contiguous store into one page until its guard has learnt the span, and then with
/// `spoil` applied.
fn fault_after_warming_up(spoil: impl Fn(&mut State, &HostMemory)) -> Vec<crate::Fault> {
    let function = build(
        64,
        Space::Global,
        Form::BasePlusOffset,
        Mask::Constant(u64::MAX),
        &[Step { kind: Kind::Store, bytes: 4, offset: 0, data: HIGH }],
    );
    let run = |kind| {
        let (mut runner, mut state) = (Runner::new(&function, kind), State::new(64));
        let page = runner.space.allocate(0x10000, SIZE as u64, true).unwrap();
        state.register(BASE)[0] = 0x10000;
        state.register(LOW).iter_mut().zip(0..).for_each(|(offset, lane)| *offset = 4 * lane);
        runner.run(&mut state).unwrap();
        spoil(&mut state, &page);
        *runner.run(&mut state).unwrap_err()
    };
    engines().map(run).collect()
}

#[test]
fn the_first_lane_past_a_buffer_is_named() {
    for fault in fault_after_warming_up(|state, _| state.register(BASE)[0] += SIZE as u32 - 4 * 37)
    {
        let error = AccessError { address: 0x11000, cause: Cause::Unmapped };
        assert_eq!((fault.lane, fault.kind), (Some(37), FaultKind::Memory(error)));
    }
}

#[test]
fn offsets_that_wrap_are_not_contiguous() {
    let spoil = |state: &mut State, _: &HostMemory| {
        (state.register(BASE)[0], state.register(BASE.plus(1))[0]) = (0x10008, u32::MAX);
        state.register(LOW).iter_mut().for_each(|offset| *offset = offset.wrapping_sub(8));
    };
    for fault in fault_after_warming_up(spoil) {
        let error = AccessError { address: 0xffff_ffff_0001_0008, cause: Cause::Unmapped };
        assert_eq!((fault.lane, fault.kind), (Some(2), FaultKind::Memory(error)));
    }
}

fn make_vanish(page: &HostMemory) {
    let no_access = rustix::mm::MprotectFlags::empty();
    // SAFETY: the page is the test's own, and no reference points into it.
    unsafe { rustix::mm::mprotect(page.address() as *mut _, SIZE, no_access) }.unwrap();
}

#[test]
fn host_memory_that_vanishes_is_a_fault() {
    for fault in fault_after_warming_up(|_, page| make_vanish(page)) {
        assert_eq!(
            fault.kind,
            FaultKind::Memory(AccessError { address: 0x10000, cause: Cause::Vanished })
        );
    }
}

#[test]
fn host_memory_that_vanishes_under_a_gather_is_a_fault() {
    let step = Step { kind: Kind::Load, bytes: 4, offset: 0, data: HIGH };
    let function =
        build(32, Space::Global, Form::BasePlusOffset, Mask::Constant(u64::MAX), &[step]);
    for kind in engines() {
        let (mut runner, mut state, mut rng) =
            (Runner::new(&function, kind), State::new(32), Rng::with_seed(1));
        let page = runner.space.allocate(0x10000, SIZE as u64, true).unwrap();
        state.register(BASE)[0] = 0x10000;
        for _ in 0..200 {
            state.register(LOW).fill_with(|| 4 * rng.u32(..1000));
            runner.run(&mut state).unwrap();
        }
        state.register(LOW).fill(40);
        make_vanish(&page);
        let error = AccessError { address: 0x10028, cause: Cause::Vanished };
        assert_eq!(runner.run(&mut state).unwrap_err().kind, FaultKind::Memory(error));
    }
}

#[test]
fn a_wild_store_is_reported_before_the_trap_that_follows_it() {
    let b = Builder::new(64);
    let address = Address { space: Space::Global, base: None, index: b.get(LOW), offset: 0x10000 };
    b.store(b.bool(true), address, 4, &[b.lane_id()]);
    b.fault_if(b.bool(true), wavesmith_semantics::Cause::Trap(2));
    let function = b.finish().into();
    for kind in engines() {
        let (mut runner, mut state) = (Runner::new(&function, kind), State::new(64));
        runner.space.allocate(0x10000, SIZE as u64, true).unwrap();
        state.register(LOW)[63] = SIZE as u32;
        assert_eq!(runner.run(&mut state).unwrap_err().lane, Some(63), "{kind}");
    }
}
