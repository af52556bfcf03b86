//! Checks 45 to 58: barriers, extended dispatches and clusters.

use wavesmith_machine::packet::{Command, Launch, Packet};
use wavesmith_machine::{Reg, now, signal};
use wavesmith_object::descriptor::GROUP_SEGMENT_FIXED_SIZE as LDS;

use crate::rig::{CDNA, KERNEL, Plan, Rig, S_NOP, launch, scalar};

const DEPENDENCY: u64 = 0x7000;
const DONE: u64 = 0x7100;
const ALSO_DONE: u64 = 0x7200;

/// A vendor's packet, written out here so that our encoder is no part of the test.
fn vendor_packet(format: u8, fields: &[(usize, &[u8])]) -> [u8; 64] {
    let mut bytes = [0; 64];
    bytes[2] = format;
    fields.iter().for_each(|(at, field)| bytes[*at..][..field.len()].copy_from_slice(field));
    bytes
}

fn extended(count: u32, size: [u8; 3], workgroup: u16, dependency: u64) -> [u8; 64] {
    vendor_packet(
        3,
        &[
            (3, &[1]),
            (4, &[workgroup, 1, 1].map(u16::to_le_bytes).concat()),
            (12, &count.to_le_bytes()),
            (16, &[1, 0, 1, 0]),
            (20, &size),
            (32, &KERNEL.to_le_bytes()),
            (48, &dependency.to_le_bytes()),
            (56, &DONE.to_le_bytes()),
        ],
    )
}

fn barrier_value(signal: u64, condition: u32, value: i64, mask: i64, completion: u64) -> [u8; 64] {
    let words = [signal, value as u64, mask as u64, condition.into(), 0, 0, completion];
    vendor_packet(2, &[(8, &words.map(u64::to_le_bytes).concat())])
}

fn rig(plan: Plan, lds: u32) -> Rig {
    let rig = plan.build().kernel(&[S_NOP], &[(LDS, lds)]);
    rig.set_signal(DONE, 1);
    rig.set_signal(ALSO_DONE, 1);
    rig
}

#[test]
fn clusters_run_as_one_dispatch() {
    for arch in CDNA {
        let rig = rig(Plan { slots: 8, ..Plan::new(arch) }, 0);
        rig.submit_bytes(extended(2, [2, 1, 1], 64, 0));
        let ids: Vec<_> = rig.settle().unwrap().iter().map(|w| scalar(w, Reg::sgpr(2))).collect();
        assert_eq!((ids, rig.runtime.take_statistics().len()), (vec![0, 1, 2, 3], 1));
    }
}

#[test]
fn an_extended_dispatch_waits_for_its_dependency() {
    for arch in CDNA {
        let rig = rig(Plan::new(arch), 0);
        rig.submit_bytes(extended(1, [1; 3], 64, DEPENDENCY));
        for (value, workgroups) in [(1, 0), (0, 1)] {
            rig.set_signal(DEPENDENCY, value);
            assert_eq!((rig.settle().unwrap().len(), rig.signal(DONE)), (workgroups, value));
        }
    }
}

#[test]
fn barrier_value_conditions() {
    let (min, max) = (i64::MIN, i64::MAX);
    let cases = [
        (0, 5, 0xff, 0x106, 0x105),
        (0, min, min, 0, min),
        (1, 4, max, 4, 5),
        (2, 1, max, 1, 0),
        (3, 5, max, 4, 5),
    ];
    for (arch, case) in CDNA.into_iter().flat_map(|arch| cases.map(|case| (arch, case))) {
        let (condition, value, mask, blocking, releasing) = case;
        let rig = rig(Plan::new(arch), 0);
        rig.submit_bytes(barrier_value(DEPENDENCY, condition, value, mask, DONE));
        for (signal, expected) in [(blocking, (0, 1)), (releasing, (1, 0))] {
            rig.set_signal(DEPENDENCY, signal);
            rig.settle().unwrap();
            assert_eq!((rig.read_index(), rig.signal(DONE)), expected, "{case:?}");
        }
    }
}

#[test]
fn barrier_value_with_no_signal_passes() {
    for arch in CDNA {
        let rig = rig(Plan::new(arch), 0);
        rig.submit_bytes(barrier_value(0, 0, 5, -1, DONE));
        rig.submit_bytes(barrier_value(0, 0, 5, -1, 0));
        rig.settle().unwrap();
        assert_eq!((rig.read_index(), rig.signal(DONE)), (2, 0));
    }
}

#[test]
fn an_unknown_condition_is_an_error() {
    for arch in CDNA {
        let rig = rig(Plan::new(arch), 0);
        rig.submit_bytes(barrier_value(DEPENDENCY, 99, 0, -1, DONE));
        rig.expect_error(&["condition 99"]);
    }
}

#[test]
fn completions_keep_the_queues_order() {
    let between = [
        Command::BarrierValue { signal: 0, value: 0, mask: 0, condition: 0 },
        Command::BarrierAnd([0; 5]),
        Command::BarrierOr([0; 5]),
        Command::Pm4 { address: 0, dwords: 0 },
    ];
    for (arch, command) in CDNA.into_iter().flat_map(|arch| between.map(|command| (arch, command)))
    {
        let rig = rig(Plan::stepping(arch), 0);
        rig.submit(Command::Dispatch(launch(64, 64)), 0);
        rig.submit(command, DONE);
        rig.submit(Command::Dispatch(launch(64, 64)), ALSO_DONE);
        rig.step();
        assert_eq!((rig.resident().len(), rig.signal(DONE), rig.signal(ALSO_DONE)), (1, 1, 1));
        assert_eq!(
            (rig.settle().unwrap().len(), rig.signal(DONE), rig.signal(ALSO_DONE)),
            (2, 0, 0)
        );
    }
}

#[test]
fn and_waits_for_every_signal_and_or_for_one() {
    let signals = [DEPENDENCY, 0, ALSO_DONE, 0, 0];
    for (command, after_one) in
        [(Command::BarrierAnd(signals), 1), (Command::BarrierOr(signals), 0)]
    {
        let (rig, started) = (rig(Plan::new("cdna3"), 0), now());
        rig.submit(command, DONE);
        for (first, second, expected) in [(1, 1, 1), (1, 0, after_one), (0, 1, 0)] {
            rig.set_signal(DEPENDENCY, first);
            rig.set_signal(ALSO_DONE, second);
            rig.settle().unwrap();
            assert_eq!(rig.signal(DONE), expected);
        }
        let times = [signal::START_TIME, signal::END_TIME]
            .map(|at| rig.space().load_u64(DONE + at).unwrap());
        assert!([started, times[0], times[1], now()].is_sorted());
    }
}

#[test]
fn packets_that_are_not_modelled_are_named() {
    for (arch, format) in CDNA.into_iter().flat_map(|arch| [(arch, 0), (arch, 200)]) {
        let rig = Rig::new(arch);
        rig.submit_bytes(vendor_packet(format, &[]));
        rig.expect_error(&[&format!("vendor format {format}")]);
    }
    let rig = Rig::new("cdna3");
    rig.submit_bytes(vendor_packet(0, &[(0, &[4])]));
    rig.expect_error(&["packet type 4"]);
    let rig = Rig::new("cdna3");
    rig.space().store_u32(0x9000, 0xc000_2d00).unwrap();
    rig.submit(Command::Pm4 { address: 0x9000, dwords: 2 }, 0);
    rig.expect_error(&["PM4 opcode 0x2d"]);
}

#[test]
fn acquire_mem_makes_new_code_run() {
    let rig = Rig::new("cdna3").kernel(&[0xbe80_0081], &[]);
    assert_eq!(scalar(&rig.run(launch(64, 64))[0], Reg::sgpr(0)), 1);
    rig.space().store_u32(KERNEL + 64, 0xbe80_0082).unwrap();
    rig.space().store_u32(0x9000, 0xc005_5800).unwrap();
    rig.submit(Command::Pm4 { address: 0x9000, dwords: 7 }, 0);
    assert_eq!(scalar(&rig.run(launch(64, 64))[0], Reg::sgpr(0)), 2);
}

#[test]
fn a_cluster_with_too_few_slots_is_an_error() {
    let rig = rig(Plan { slots: 1, ..Plan::new("gfx1250") }, 0);
    rig.submit_bytes(extended(1, [2, 1, 1], 32, 0));
    rig.expect_error(&["cluster has 2 workgroups", "holds 1"]);
}

#[test]
fn a_cluster_with_too_little_lds_is_an_error() {
    let rig = rig(Plan { slots: 3, lds_kib: 1, ..Plan::new("gfx1250") }, 257);
    rig.submit_bytes(extended(1, [3, 1, 1], 32, 0));
    rig.expect_error(&["cluster has 3 workgroups", "holds 2"]);
}

#[test]
fn clusters_take_turns_with_the_lds() {
    let rig = rig(Plan { cus: 2, slots: 1, lds_kib: 1, ..Plan::stepping("cdna3") }, 769);
    rig.submit_bytes(extended(2, [2, 1, 1], 32, 0));
    while rig.step() {
        assert!(rig.resident().len() <= 2);
    }
    assert_eq!((rig.settle().unwrap().len(), rig.signal(DONE)), (4, 0));
}

fn ttmps(arch: &'static str, clusters: u32) -> Vec<[u32; 3]> {
    let rig = rig(Plan::new(arch), 0);
    rig.submit_bytes(extended(clusters, [2, 2, 2], 32, 0));
    rig.settle().unwrap().iter().map(|w| [6, 7, 9].map(|ttmp| scalar(w, Reg::ttmp(ttmp)))).collect()
}

#[test]
fn rdna4_gives_a_clusters_workgroups_plain_ids() {
    let expected: Vec<_> = (0..8).map(|id| [0, (id / 4) << 16 | (id / 2 % 2), id % 2]).collect();
    assert_eq!(ttmps("rdna4", 1), expected);
}

#[test]
fn gfx1250_gives_the_cluster_and_the_place_in_it() {
    let members = [0x000, 0x001, 0x010, 0x011, 0x100, 0x101, 0x110, 0x111];
    let expected = [0, 1].map(|cluster| members.map(|member| [0x0711_1000 | member, 0, cluster]));
    assert_eq!(ttmps("gfx1250", 2), expected.concat());
}

#[test]
fn no_clusters_is_an_error() {
    let rig = rig(Plan::new("cdna3"), 0);
    rig.submit_bytes(extended(0, [2, 1, 1], 64, 0));
    rig.expect_error(&["is empty"]);
}

#[test]
fn a_grid_that_overflows_is_an_error() {
    let rig = rig(Plan::new("cdna3"), 0);
    rig.submit_bytes(extended(u32::MAX, [2, 1, 1], 64, 0));
    rig.expect_error(&["4294967295 clusters of 2 workgroups of 64", "overflow"]);
}

#[test]
fn our_encoder_writes_the_same_extended_dispatch() {
    let launch = Launch { cluster: Some([2, 1, 1]), dependency: DEPENDENCY, ..launch(384, 64) };
    let ours = Packet { command: Command::Dispatch(launch), completion: DONE }.encode();
    assert_eq!(ours[2..], extended(3, [2, 1, 1], 64, DEPENDENCY)[2..]);
}
