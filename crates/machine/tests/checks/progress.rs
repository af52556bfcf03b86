//! Kernels that wait for something outside their dispatch, on real threads.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::runtime::{Error, Runtime};
use wavesmith_machine::{
    DispatchInfo, DispatchObserver, Instrument, Observer, Options, Workgroup, WorkgroupId,
};
use wavesmith_object::descriptor::SGPR_KERNARG_SEGMENT_PTR;

use crate::rig::write_kernel;

/// Loads the word at the kernarg address until it is not 0.
pub const AWAIT_FLAG: [u32; 5] = [0xc003_0100, 0, 0xbf8c_0000, 0xbf06_8004, 0xbf85_fffb];
/// Stores 1 there.
const RAISE_FLAG: [u32; 3] = [0xbe84_0081, 0xc043_0100, 0];

fn runtimes() -> impl Iterator<Item = Runtime> {
    let options =
        [1, 2].map(|threads| Options { threads: NonZeroUsize::new(threads), ..Options::default() });
    options.into_iter().map(|options| Runtime::new("mi300x".parse().unwrap(), &options).unwrap())
}

/// Starts `code` on a queue of its own, and returns its completion signal.
pub fn start(runtime: &mut Runtime, code: &[u32], workgroups: u32, kernarg: u64) -> u64 {
    let (kernel, completion) = (runtime.allocate(4096).unwrap(), runtime.create_signal(1).unwrap());
    write_kernel(runtime, kernel, code, &[(SGPR_KERNARG_SEGMENT_PTR, 1)]);
    let command = Command::Dispatch(Launch {
        kernarg,
        ..Launch::new(kernel, [64 * workgroups, 1, 1], [64, 1, 1])
    });
    runtime
        .create_stream()
        .unwrap()
        .submit(runtime.machine(), &Packet { command, completion })
        .unwrap();
    completion
}

pub fn after(milliseconds: u64) -> Option<Instant> {
    Some(Instant::now() + Duration::from_millis(milliseconds))
}

fn start_waiting(runtime: &mut Runtime) -> (u64, u64) {
    let flag = runtime.allocate(4).unwrap();
    let done = start(runtime, &AWAIT_FLAG, 4, flag);
    while !runtime.machine().waves().to_string().contains("4 are running") {
        assert!(matches!(runtime.wait(done, after(5)), Err(Error::Timeout(_))));
    }
    (flag, done)
}

#[test]
fn a_kernel_waits_for_another_queue() {
    for mut runtime in runtimes() {
        let (flag, done) = start_waiting(&mut runtime);
        start(&mut runtime, &RAISE_FLAG, 1, flag);
        runtime.wait(done, after(60_000)).unwrap();
    }
}

#[test]
fn a_kernel_waits_for_the_host() {
    for mut runtime in runtimes() {
        let (flag, done) = start_waiting(&mut runtime);
        runtime.space().store_u32(flag, 1).unwrap();
        runtime.wait(done, after(60_000)).unwrap();
    }
}

#[test]
fn suspended_workgroups_move_to_an_idle_thread() {
    /// The thread that starts the first workgroup is held up until the other has started the rest.
    struct Threads(Mutex<[Vec<ThreadId>; 2]>);
    impl Instrument for Threads {}

    impl Observer for Threads {
        fn dispatch_started(
            self: Arc<Self>,
            _: &DispatchInfo,
        ) -> Option<Arc<dyn DispatchObserver>> {
            Some(self)
        }
    }

    impl DispatchObserver for Threads {
        fn workgroup_started(&self, id: WorkgroupId, _: &mut Workgroup) {
            self.0.lock().unwrap()[0].push(thread::current().id());
            while id.position[0] == 0 && self.0.lock().unwrap()[0].len() < 9 {
                thread::yield_now();
            }
        }

        fn workgroup_finished(&self, _: WorkgroupId, _: &mut Workgroup) {
            self.0.lock().unwrap()[1].push(thread::current().id());
        }
    }
    let threads = Arc::new(Threads(Mutex::default()));
    let options = Options {
        threads: NonZeroUsize::new(2),
        observers: vec![threads.clone()],
        ..Options::default()
    };
    let mut runtime = Runtime::new("mi300x".parse().unwrap(), &options).unwrap();
    let flag = runtime.allocate(4).unwrap();
    // s_cmp_eq_u32 s2, 0 and s_cbranch_scc1 let the first workgroup end at once.
    let done =
        start(&mut runtime, &[&[0xbf06_8002, 0xbf85_0005], &AWAIT_FLAG[..]].concat(), 9, flag);
    while threads.0.lock().unwrap()[1].is_empty() {
        thread::sleep(Duration::from_millis(10));
    }
    thread::sleep(Duration::from_secs(1));
    runtime.space().store_u32(flag, 1).unwrap();
    runtime.wait(done, after(60_000)).unwrap();
    let [started, finished] = &*threads.0.lock().unwrap();
    let share =
        |threads: &[ThreadId]| threads.iter().filter(|&&thread| thread == finished[0]).count();
    assert!(share(started) == 1 && share(finished) > 1, "{started:?} {finished:?}");
}

#[test]
fn a_running_kernel_sees_memory_remapped_and_unmapped() {
    for mut runtime in runtimes() {
        let (flag, done) = start_waiting(&mut runtime);
        runtime.space().allocate(flag, 4, true).unwrap();
        runtime.space().store_u32(flag, 1).unwrap();
        runtime.wait(done, after(60_000)).unwrap();

        let (flag, done) = start_waiting(&mut runtime);
        runtime.space().unmap(flag, 4);
        let Err(Error::Fault(fault)) = runtime.wait(done, after(60_000)) else {
            panic!("no fault")
        };
        assert_eq!(fault.address(), Some(flag));
    }
}
