//! The kernels of `barriers.cl`.

use crate::toolchain::{Build, GROUP, engines};

/// As in `barriers.cl`.
const ROUNDS: u64 = 50;

fn build(cluster: Option<u8>) -> Build {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("barriers.cl");
    std::fs::write(&path, include_str!("barriers.cl")).unwrap();
    let mut build = Build::new(&path, "gfx1250", &["-O1"]).unwrap();
    build.cluster = cluster;
    build
}

/// `expected` takes the numbers of the workgroup and of the work-item in it.
fn check(build: &Build, kernel: &str, workgroups: u64, expected: impl Fn(u64, u64) -> u64) {
    let items = 0..workgroups * GROUP as u64;
    let expected: Vec<_> = items.map(|at| expected(at / GROUP as u64, at % GROUP as u64)).collect();
    for engine in engines() {
        let actual = build.run(engine, kernel, expected.len(), &[0], expected.len());
        assert_eq!(actual.as_ref(), Ok(&expected), "{kernel} on {engine}");
    }
}

fn deadlocks(build: &Build, kernel: &str) {
    let fault = build.run(engines().next().unwrap(), kernel, 2 * GROUP, &[0], 1).unwrap_err();
    let waits = format!("wave 3 waits at {kernel}+");
    assert!(fault.contains("deadlock") && fault.contains(&waits), "{fault}");
}

#[test]
fn named_barriers_hold_up_their_members_alone() {
    let (build, rounds) = (build(None), (0..ROUNDS).sum::<u64>());
    check(&build, "pipeline", 3, |_, item| if item < 64 { rounds * (127 - item) } else { 0 });
    check(&build, "leaving", 3, |_, item| 0x4321 >> (12 - item / 32 * 4));
    check(&build, "nested", 3, |_, item| if item < 32 { 96 * (rounds + ROUNDS) } else { 0 });
    check(&build, "sleeping", 3, |_, _| 7);
    check(&build, "unsignalled", 2, |_, _| 0);
    deadlocks(&build, "starved");
}

#[test]
fn a_clusters_barrier_joins_its_workgroups() {
    check(&build(Some(4)), "rotating", 20, |group, _| match group % 4 {
        3 => 0,
        member => group / 4 * 1000 + (member + ROUNDS) % 3 * 100 + ROUNDS,
    });
    let pairs = build(Some(2));
    check(&pairs, "impatient", 6, |group, item| u64::from(group < 4 && item == 0));
    deadlocks(&pairs, "unsignalled");
}
