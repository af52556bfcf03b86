//! A machine goes on from a checkpoint as it would have.

use std::num::NonZeroUsize;
use std::sync::Arc;

use wavesmith_machine::runtime::{Error, Runtime};
use wavesmith_machine::{
    Checkpoint, DispatchInfo, DispatchObserver, EngineKind, Instrument, Observer, Options,
    Precision, Schedule, Workgroup, WorkgroupId,
};

use crate::progress::{AWAIT_FLAG, after, start};

/// Workgroup w adds w + 3, w + 2 and w + 1 to the word at the kernarg address, in a loop.
const SUM: [u32; 8] = [
    0xbe83_0083, // s_mov_b32 s3, 3
    0x8004_0302, // s_add_u32 s4, s2, s3
    0xc20a_0100, // s_atomic_add s4, s[0:1], 0
    0,
    0xbf8e_0001, // s_sleep 1
    0x8103_c103, // s_add_i32 s3, s3, -1
    0xbf02_8003, // s_cmp_gt_i32 s3, 0
    0xbf85_fff9, // s_cbranch_scc1 to the addition
];

fn through_a_file(checkpoint: &Checkpoint) -> Vec<u8> {
    let mut file = Vec::new();
    checkpoint.write(&mut file).unwrap();
    file
}

fn restore(file: &[u8], threads: usize) -> Runtime {
    let options =
        Options { threads: NonZeroUsize::new(threads), statistics: true, ..Options::default() };
    let new = if threads == 0 { Runtime::stepped } else { Runtime::new };
    let mut runtime = new("mi300x".parse().unwrap(), &options).unwrap();
    runtime.restore(&Checkpoint::read(file).unwrap()).unwrap();
    runtime
}

#[test]
fn every_step_of_a_run_can_be_restored() {
    restore_every_step(Vec::new());
}

#[test]
fn waves_with_shadow_registers_can_be_restored() {
    struct Hooks;
    impl Instrument for Hooks {}
    impl Observer for Hooks {
        fn dispatch_started(
            self: Arc<Self>,
            _: &DispatchInfo,
        ) -> Option<Arc<dyn DispatchObserver>> {
            Some(self)
        }
    }
    impl DispatchObserver for Hooks {
        fn workgroup_started(&self, _: WorkgroupId, workgroup: &mut Workgroup) {
            workgroup.add_hooks(1);
        }
    }
    restore_every_step(vec![Arc::new(Hooks)]);
}

#[test]
fn a_schedule_is_refused() {
    let options = Options { schedule: Some(Schedule::new(1)), ..Options::default() };
    let runtime = Runtime::stepped("mi300x".parse().unwrap(), &options).unwrap();
    assert!(matches!(runtime.machine().checkpoint(), Err(wavesmith_machine::Error::Scheduled)));
}

fn restore_every_step(observers: Vec<Arc<dyn Observer>>) {
    let options = Options {
        observers,
        precision: Precision::Step,
        engine: EngineKind::Interpreter,
        ..Options::default()
    };
    let mut original = Runtime::stepped("mi300x".parse().unwrap(), &options).unwrap();
    let sum = original.allocate(4).unwrap();
    let done = start(&mut original, &SUM, 30, sum);
    let mut steps = 0;
    while original.machine().step() {
        steps += 1;
        let file = through_a_file(&original.machine().checkpoint().unwrap());
        let copy = restore(&file, steps % 3);
        copy.wait(done, after(60_000)).unwrap();
        assert_eq!(
            copy.space().load_u32(sum),
            Ok((0..30).map(|w| 3 * w + 6).sum()),
            "after {steps} steps"
        );
        assert!(copy.take_statistics().iter().all(|stats| stats.wave_instructions == 30 * 20));
    }
    assert!(steps > 20);
}

#[test]
fn running_threads_are_paused_for_a_checkpoint() {
    let options = Options { threads: NonZeroUsize::new(2), ..Options::default() };
    let mut original = Runtime::new("mi300x".parse().unwrap(), &options).unwrap();
    let flag = original.allocate(4).unwrap();
    let done = start(&mut original, &AWAIT_FLAG, 50, flag);
    assert!(matches!(original.wait(done, after(100)), Err(Error::Timeout(_))));
    let mut file = through_a_file(&original.machine().checkpoint().unwrap());
    drop(original);

    let copy = restore(&file, 1);
    copy.space().store_u32(flag, 1).unwrap();
    copy.wait(done, after(60_000)).unwrap();
    assert_eq!(copy.take_statistics()[0].waves, 50);
    copy.wait(done, after(0)).expect("finished work is never late");

    assert!(Checkpoint::read(&file[..file.len() - 1]).is_err());
    *file.last_mut().unwrap() ^= 1;
    assert!(Checkpoint::read(&file[..]).is_err());
}
