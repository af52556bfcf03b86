//! Checks 23 to 44: starting waves, and how many fit.

use wavesmith_machine::packet::{Command, Launch};
use wavesmith_machine::{Reg, WaveStatus};
use wavesmith_object::descriptor::{
    GRANULATED_VGPR_COUNT, GROUP_SEGMENT_FIXED_SIZE as LDS, RSRC1, VGPR_WORKITEM_ID, WGP_MODE,
};

use crate::rig::{CDNA, KERNEL, Plan, RDNA, Rig, S_NOP, launch, vector, write_kernel};

/// `s_branch` to itself, on gfx9 and gfx10.
const FOREVER: u32 = 0xbf82_ffff;

/// Starts `workgroups` that never end, and says how many become resident.
fn residents(rig: &Rig, workgroups: u32, size: u16) -> usize {
    rig.submit(Command::Dispatch(launch(workgroups * u32::from(size), size)), 0);
    assert!((0..100).all(|_| rig.step()));
    rig.resident().len()
}

#[test]
fn a_resident_waves_registers_can_be_read_and_written() {
    for arch in CDNA {
        let rig = Plan::stepping(arch).build().kernel(&[FOREVER], &[(GRANULATED_VGPR_COUNT, 31)]);
        assert_eq!(residents(&rig, 1, 64), 1);
        rig.runtime.machine().for_each_workgroup(|_, workgroup| {
            assert_eq!(workgroup.shape().context.registers.count, 256);
            let mut wave = workgroup.wave_mut(0);
            (wave.scalars_mut()[2], wave.scalars_mut()[103]) = (42, u32::MAX);
            let v1 = wave.register_mut(Reg::vgpr(1));
            (v1[0], v1[63]) = (100, 200);
        });
        rig.step();
        let workgroup = &rig.resident()[0];
        assert_eq!([2, 103, 50].map(|sgpr| workgroup.wave(0).scalars()[sgpr]), [42, u32::MAX, 0]);
        let v1 = vector(workgroup, 1);
        assert_eq!((v1.len(), v1[0], v1[63], v1[1]), (64, 100, 200, 0));
    }
}

#[test]
fn resident_waves_have_their_own_registers() {
    for arch in CDNA {
        let rig = Plan::stepping(arch).build().kernel(&[FOREVER], &[]);
        assert_eq!(residents(&rig, 1, 128), 1);
        let values = [(42, 100), (99, 200)];
        rig.runtime.machine().for_each_workgroup(|_, workgroup| {
            for (index, (s0, v0)) in values.into_iter().enumerate() {
                let mut wave = workgroup.wave_mut(index);
                wave.scalars_mut()[0] = s0;
                wave.register_mut(Reg::vgpr(0))[0] = v0;
            }
        });
        rig.step();
        let workgroup = &rig.resident()[0];
        let waves = [0, 1].map(|index| workgroup.wave(index));
        assert_eq!(waves.map(|wave| (wave.scalars()[0], wave.register(Reg::vgpr(0))[0])), values);
    }
}

#[test]
fn slots_registers_and_lds_limit_residency() {
    for arch in CDNA {
        let rig = |slots, fields| {
            Plan { slots, ..Plan::stepping(arch) }.build().kernel(&[FOREVER], fields)
        };
        assert_eq!(residents(&rig(4, &[]), 5, 64), 4);
        assert_eq!(residents(&rig(32, &[(GRANULATED_VGPR_COUNT, 31)]), 20, 64), 8);
        assert_eq!(residents(&rig(32, &[(LDS, 20_000)]), 20, 64), 3);
        rig(4, &[]).refuses(launch(320, 320), &["5 waves", "holds 4"]);
    }
}

#[test]
fn two_workgroups_are_one_dispatch() {
    for arch in CDNA {
        let rig = Plan { slots: 2, ..Plan::new(arch) }.build().kernel(&[], &[]);
        assert_eq!(rig.run(launch(128, 64)).len(), 2);
        let dispatches = rig.runtime.take_statistics();
        assert_eq!(dispatches.iter().map(|dispatch| dispatch.waves).collect::<Vec<_>>(), [2]);
    }
}

#[test]
fn each_compute_unit_takes_a_workgroup() {
    for (arch, cus) in CDNA.into_iter().flat_map(|arch| [(arch, 1), (arch, 2)]) {
        let rig = Plan { cus, slots: 1, ..Plan::stepping(arch) }.build().kernel(&[FOREVER], &[]);
        assert_eq!(residents(&rig, 2, 64), cus as usize);
    }
}

#[test]
fn a_workgroup_of_192_is_three_waves() {
    for arch in CDNA {
        let rig = Plan::stepping(arch).build().kernel(&[FOREVER], &[]);
        assert_eq!(residents(&rig, 1, 192), 1);
        let workgroup = &rig.resident()[0];
        assert_eq!(
            [0, 1, 2, 3].map(|wave| workgroup.status(wave) == WaveStatus::Ready),
            [true, true, true, false]
        );
        assert_eq!(
            [0, 1, 2].map(|wave| workgroup.wave(wave).register(Reg::vgpr(0))[0]),
            [0, 64, 128]
        );
    }
}

#[test]
fn a_wave_halts_and_leaves() {
    for (arch, nops, address) in
        CDNA.into_iter().flat_map(|a| [(a, 0, KERNEL), (a, 1, 0), (a, 2, 0)])
    {
        let rig = Plan::stepping(arch).build();
        write_kernel(&rig.runtime, address, &vec![S_NOP; nops], &[]);
        assert_eq!(rig.run(Launch { kernel: address, ..launch(64, 64) }).len(), 1);
        assert!(rig.resident().is_empty());
        assert_eq!(rig.runtime.take_statistics()[0].wave_instructions, nops as u64 + 1);
    }
}

#[test]
fn kernels_run_in_turn() {
    for arch in CDNA {
        let rig = Rig::new(arch);
        for (count, kernel) in [(1, 0), (2, 0x2000)] {
            write_kernel(&rig.runtime, kernel, &[S_NOP], &[]);
            rig.run(Launch { kernel, ..launch(64, 64) });
            assert_eq!((rig.read_index(), rig.runtime.take_statistics().len()), (count, 1));
        }
    }
}

/// The first three VGPRs of some work-items of a workgroup of 8 x 4 x 2.
fn ids<const N: usize>(arch: &'static str, axes: u32, items: [usize; N]) -> [[u32; 3]; N] {
    let rig = Rig::new(arch).kernel(&[], &[(VGPR_WORKITEM_ID, axes)]);
    let workgroup = &rig.run(Launch::new(KERNEL, [8, 4, 2], [8, 4, 2]))[0];
    let lanes = vector(workgroup, 0).len();
    items.map(|item| {
        [0, 1, 2].map(|v| workgroup.wave(item / lanes).register(Reg::vgpr(v))[item % lanes])
    })
}

#[test]
fn work_item_ids_are_packed() {
    for arch in ["rdna3", "rdna3_5", "rdna4", "cdna2", "cdna3", "cdna4"] {
        let v0 = |axes| ids(arch, axes, [0, 9, 40, 63]).map(|registers| registers[0]);
        assert_eq!(v0(0), [0, 1, 0, 7], "{arch}");
        assert_eq!(v0(1), [0, 0x401, 0x400, 0xc07], "{arch}");
        assert_eq!(v0(2), [0, 0x401, 0x10_0400, 0x10_0c07], "{arch}");
    }
}

#[test]
fn work_item_ids_are_not_packed_on_cdna1() {
    assert_eq!(
        [0, 1, 2].map(|axes| ids("cdna1", axes, [63])[0]),
        [[7, 0, 0], [7, 3, 0], [7, 3, 1]]
    );
}

fn execs(grid: [u32; 3], workgroup: [u16; 3]) -> Vec<u64> {
    let finished = Rig::new("cdna3").kernel(&[], &[]).run(Launch::new(KERNEL, grid, workgroup));
    finished.iter().map(|workgroup| workgroup.wave(0).exec()).collect()
}

#[test]
fn a_partial_workgroup_is_compacted() {
    let rig = Rig::new("cdna3").kernel(&[], &[(VGPR_WORKITEM_ID, 1)]);
    let workgroup = &rig.run(Launch::new(KERNEL, [5, 5, 1], [8, 6, 1]))[0];
    assert_eq!(workgroup.wave(0).exec(), (1 << 25) - 1);
    assert_eq!(
        vector(workgroup, 0)[..25],
        *(0..25).map(|i| (i % 5) | (i / 5) << 10).collect::<Vec<_>>()
    );
}

#[test]
fn a_ragged_tail_has_one_lane() {
    assert_eq!(execs([65, 1, 1], [64, 1, 1]), [u64::MAX, 1]);
}

#[test]
fn workgroups_at_the_edges_are_cut_short() {
    assert_eq!(execs([4, 3, 3], [4, 2, 2]), [0xffff, 0xff, 0xff, 0xf]);
}

#[test]
fn mode_comes_from_the_descriptor() {
    let older = ["cdna1", "cdna2", "cdna3", "cdna4", "rdna1", "rdna2", "rdna3", "rdna3_5"];
    let newer = [("rdna4", 0x0080_00e7), ("gfx1250", 0x0080_00e7)];
    for (arch, mode) in older.map(|arch| (arch, 0x0080_0be7)).into_iter().chain(newer) {
        let workgroup = &Rig::new(arch).kernel(&[], &[(RSRC1, 0x04ee_7000)]).run(launch(32, 32))[0];
        assert_eq!(workgroup.wave(0).mode().0 as u32, mode, "{arch}");
    }
}

fn with_lds(arch: &'static str, cus: u32, wgp_mode: bool, bytes: u32, code: &[u32]) -> Rig {
    Plan { cus, ..Plan::new(arch) }
        .build()
        .kernel(code, &[(WGP_MODE, wgp_mode.into()), (LDS, bytes)])
}

#[test]
fn wgp_mode_pools_the_lds_of_two_compute_units() {
    for arch in RDNA {
        let rig = with_lds(arch, 2, true, 131072, &[]);
        assert_eq!(
            (rig.run(launch(64, 64))[0].lds().len(), rig.runtime.device().lds_bytes),
            (131072, 65536)
        );
    }
}

#[test]
fn gfx1250_has_no_wgp_mode() {
    with_lds("gfx1250", 2, true, 131072, &[]).refuses(launch(64, 64), &["in CU mode"]);
}

#[test]
fn too_much_lds_for_a_compute_unit() {
    let texts = ["in CU mode", "65537", "65792", "limit of 65536"];
    with_lds("rdna4", 2, false, 65537, &[]).refuses(launch(64, 64), &texts);
}

#[test]
fn too_much_lds_for_a_pair() {
    let texts = ["in WGP mode", "131073", "131328", "limit of 131072"];
    with_lds("rdna4", 2, true, 131073, &[]).refuses(launch(64, 64), &texts);
}

#[test]
fn wgp_mode_needs_a_pair() {
    with_lds("rdna4", 1, true, 0, &[]).refuses(launch(64, 64), &["needs two compute units"]);
}

#[test]
fn a_compute_unit_with_no_partner_takes_no_wgp_workgroup() {
    for (wgp_mode, expected) in [(0, 3), (1, 2)] {
        let rig = Plan { cus: 3, slots: 1, ..Plan::stepping("rdna2") }.build();
        assert_eq!(residents(&rig.kernel(&[FOREVER], &[(WGP_MODE, wgp_mode)]), 5, 32), expected);
    }
}

#[test]
fn wgp_mode_reaches_the_partners_lds() {
    let set_up = [0x7e00_02ff, 0x1_0004, 0x7e02_02ff, 0xc001_d00d];
    let store_and_load = [0xd834_0000, 0x100, 0xbf89_fc07, 0xd8d8_0000, 0x0200_0000, 0xbf89_fc07];
    let rig = with_lds("rdna4", 2, true, 131072, &[&set_up[..], &store_and_load].concat());
    assert_eq!(vector(&rig.run(launch(32, 32))[0], 2)[0], 0xc001_d00d);
}
