//! An idle machine. This is a program of its own, so that its worker is the only one.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use wavesmith_machine::Options;
use wavesmith_machine::packet::{Command, Packet};
use wavesmith_machine::runtime::Runtime;

/// How often the worker has gone to sleep.
fn naps() -> Option<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let mut statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    let status = statuses.find(|status| status.contains("wavesmith-0"))?;
    status.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).map(str::to_owned)
}

fn is_polling() -> bool {
    let before = naps();
    sleep(Duration::from_millis(100));
    before.is_none() || naps() != before
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    assert!((0..100).any(|_| condition()));
}

#[test]
fn workers_poll_only_while_there_is_a_queue_and_keep_no_memory() {
    let options = Options { threads: NonZeroUsize::new(1), ..Options::default() };
    let mut runtime = Runtime::new("mi300x".parse().unwrap(), &options).unwrap();
    eventually(|| !is_polling());
    for _ in 0..2 {
        let stream = runtime.create_stream().unwrap();
        let completion = runtime.create_signal(1).unwrap();
        stream
            .submit(runtime.machine(), &Packet { command: Command::BarrierAnd([0; 5]), completion })
            .unwrap();
        runtime.wait(completion, None).unwrap();
        sleep(Duration::from_millis(100));
        eventually(is_polling);

        let backing = Arc::downgrade(&runtime.space().region(completion).unwrap().backing.unwrap());
        runtime.machine().destroy_queue(stream.id()).unwrap();
        eventually(|| !is_polling());
        runtime.space().unmap(completion, 64);
        assert_eq!(backing.strong_count(), 0);
    }
}
