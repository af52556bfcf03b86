//! Checks 59 to 80: a few instructions, on every engine.

use wavesmith_machine::{Reg, Workgroup};
use wavesmith_object::descriptor::{
    FLOAT_MODE, FP16_OVERFLOW, Field, GROUP_SEGMENT_FIXED_SIZE as LDS,
};

use crate::rig::{CDNA, Plan, Rig, engines, launch, scalar, vector};

const WAIT: u32 = 0xbf8c_0000;
/// The rig's kernels have 32 ordinary VGPRs.
const A0: usize = 32;
const KEEP_DENORMALS: (Field, u32) = (FLOAT_MODE, 0xf0);

/// The encoding of an integer from -16 to 64.
const fn constant(value: i32) -> u32 {
    (if value < 0 { 192 - value } else { 128 + value }) as u32
}

const fn s_mov(sgpr: u32, value: i32) -> u32 {
    0xbe80_0000 | sgpr << 16 | constant(value)
}

fn rigs(archs: &[&'static str], code: &[u32], fields: &[(Field, u32)]) -> Vec<Rig> {
    let plans =
        archs.iter().flat_map(|arch| engines().map(|engine| Plan { engine, ..Plan::new(arch) }));
    plans.map(|plan| plan.build().kernel(code, fields)).collect()
}

fn run_one(rig: Rig) -> Workgroup {
    rig.run(launch(64, 64)).remove(0)
}

#[track_caller]
fn expect_scalars(code: &[u32], expected: &[(Reg, u32)]) {
    for workgroup in rigs(&CDNA, code, &[KEEP_DENORMALS]).into_iter().map(run_one) {
        expected
            .iter()
            .for_each(|&(reg, value)| assert_eq!(scalar(&workgroup, reg), value, "{reg:?}"));
    }
}

#[track_caller]
fn expect_v2(code: &[u32], expected: impl Fn(u32) -> u32) {
    for workgroup in rigs(&CDNA, code, &[KEEP_DENORMALS]).into_iter().map(run_one) {
        assert_eq!(vector(&workgroup, 2), (0..64).map(&expected).collect::<Vec<_>>());
    }
}

/// Gives every lane of every wave these values, from VGPR `first` on.
fn fill(workgroup: &mut Workgroup, first: usize, values: &[u32]) {
    for wave in 0..workgroup.shape().waves {
        for (index, &value) in (first..).zip(values) {
            workgroup.wave_mut(wave).register_mut(Reg::vgpr(index)).fill(value);
        }
    }
}

#[test]
fn s_mov_b32() {
    expect_scalars(&[0xbe80_00aa], &[(Reg::sgpr(0), 42)]);
    expect_scalars(&[0xbe81_0000], &[(Reg::sgpr(1), 0)]);
    expect_scalars(&[0xbe80_00aa, 0xbe81_0000], &[(Reg::sgpr(1), 42)]);
}

#[test]
fn s_add_i32() {
    expect_scalars(&[s_mov(0, 10), s_mov(1, 20), 0x8102_0100], &[(Reg::sgpr(2), 30)]);
    expect_scalars(&[s_mov(0, 64), s_mov(1, 64), 0x8102_0100], &[(Reg::sgpr(2), 128)]);
    let expected = [(3, 10), (4, 20), (5, 30)].map(|(sgpr, value)| (Reg::sgpr(sgpr), value));
    expect_scalars(&[s_mov(3, 10), s_mov(4, 20), 0x8105_0403], &expected);
}

#[test]
fn s_add_u32() {
    expect_scalars(&[s_mov(0, -1), s_mov(1, 1), 0x8002_0100], &[(Reg::sgpr(2), 0), (Reg::SCC, 1)]);
    expect_scalars(
        &[s_mov(0, 10), s_mov(1, 20), 0x8002_0100],
        &[(Reg::sgpr(2), 30), (Reg::SCC, 0)],
    );
}

#[test]
fn s_cmp_eq_i32() {
    expect_scalars(&[s_mov(0, 42), s_mov(1, 42), 0xbf00_0100], &[(Reg::SCC, 1)]);
    expect_scalars(&[s_mov(0, 42), s_mov(1, 43), 0xbf00_0100], &[(Reg::SCC, 0)]);
}

#[test]
fn s_cmp_gt_i32() {
    expect_scalars(&[s_mov(0, -5), s_mov(1, -10), 0xbf02_0100], &[(Reg::SCC, 1)]);
}

#[test]
fn branches_skip_an_instruction() {
    for (a, b, branch, is_taken) in [
        (0, 0, 0xbf82_0001, true),
        (0, 1, 0xbf84_0001, true),
        (5, 5, 0xbf84_0001, false),
        (7, 7, 0xbf85_0001, true),
    ] {
        let code = [s_mov(3, a), s_mov(4, b), 0xbf00_0403, branch, s_mov(5, 1)];
        expect_scalars(&code, &[(Reg::sgpr(5), (!is_taken).into())]);
    }
}

#[test]
fn a_loop_counts_down() {
    expect_scalars(&[0xbe83_0083, 0x8103_c103, 0xbf02_8003, 0xbf85_fffd], &[(Reg::sgpr(3), 0)]);
}

#[test]
fn v_mov_b32() {
    expect_v2(&[0x7e04_0300], |lane| lane);
    // s_mov_b64 exec, 6
    expect_v2(&[0xbefe_0186, 0x7e04_0300], |lane| if lane < 3 { lane } else { 0 });
}

#[test]
fn v_add_and_mul_f32() {
    expect_v2(&[0x0204_00f2], |_| 1f32.to_bits());
    expect_v2(&[0x0a04_00f2], |lane| lane);
}

#[test]
fn v_add_u32() {
    expect_v2(&[0x6804_0100], |lane| 2 * lane);
}

#[test]
fn v_cmp_eq_f32() {
    expect_scalars(&[0x7c84_0080], &[(Reg::VCC, 1)]);
    for flushing in rigs(&CDNA, &[0x7c84_0080], &[]) {
        assert_eq!(scalar(&run_one(flushing), Reg::VCC), u32::MAX);
    }
}

#[test]
fn v_cndmask_b32() {
    expect_v2(&[0x7c84_0080, 0x7e02_02aa, 0x0004_0300], |lane| if lane == 0 { 42 } else { lane });
}

#[test]
fn fp8_conversion_saturates_under_fp16_overflow() {
    for (saturates, expected) in [(0, 0x7f7f), (1, 0x7e7e)] {
        for rig in rigs(&["cdna4"], &[0xd2a2_0002, 0x0002_0d05], &[(FP16_OVERFLOW, saturates)]) {
            let workgroup =
                run_one(rig.setup(|workgroup| fill(workgroup, 5, &[500f32.to_bits(); 2])));
            let mode = workgroup.wave(0).mode().0 as u32;
            assert_eq!((vector(&workgroup, 2)[0], mode >> 23 & 1), (expected, saturates));
        }
    }
}

#[test]
fn mfma_f16_sums_32_products() {
    // gfx942 has no K = 32 form, so it takes two of v_mfma_f32_16x16x16_f16.
    let twice = [0xd3cd_8000, 0x0402_250a, 0xd3cd_8000, 0x0402_290c];
    for (arch, code, accumulator) in [
        ("cdna4", &[0xd3d4_8000, 0x0402_250a][..], 0),
        ("cdna4", &[0xd3d4_8000, 0x0202_250a], 9f32.to_bits()),
        ("cdna3", &twice, 0),
    ] {
        for rig in rigs(&[arch], code, &[]) {
            let workgroup = run_one(rig.setup(move |workgroup| {
                fill(workgroup, 10, &[0x3c00_3c00; 16]);
                fill(workgroup, A0, &[accumulator; 4]);
            }));
            assert!((0..4).all(|index| vector(&workgroup, A0 + index) == [32f32.to_bits(); 64]));
        }
    }
}

#[track_caller]
fn expect_mfma_f64(archs: &[&'static str], inputs: [f64; 3], negate: u32, expected: f64) {
    let halves = |value: f64| [value.to_bits() as u32, (value.to_bits() >> 32) as u32];
    for rig in rigs(archs, &[0xd3ef_8000, negate << 29 | 0x0402_290a], &[]) {
        let workgroup = run_one(rig.setup(move |workgroup| {
            [10, 20, A0]
                .into_iter()
                .zip(inputs)
                .for_each(|(at, value)| fill(workgroup, at, &halves(value)));
        }));
        assert_eq!(
            [A0, A0 + 1].map(|index| vector(&workgroup, index)),
            halves(expected).map(|half| [half; 64])
        );
    }
}

#[test]
fn mfma_f64_negates_ones() {
    expect_mfma_f64(&CDNA, [1.0; 3], 5, -5.0);
    expect_mfma_f64(&CDNA, [1.0; 3], 2, -3.0);
}

#[test]
fn mfma_f64_takes_its_signs_from_blgp() {
    for (negate, expected) in [(0, 29.0), (2, -19.0), (5, -29.0)] {
        expect_mfma_f64(&["cdna4"], [2.0, 3.0, 5.0], negate, expected);
    }
}

/// Checks each workgroup's first LDS word, which starts as `initial`, after its lanes add 1 to it.
#[track_caller]
fn expect_lds_sums(add: [u32; 2], initial: u32, (grid, size): (u32, u16), expected: &[u32]) {
    for rig in rigs(&["cdna4"], &[add[0], add[1], WAIT], &[(LDS, 4)]) {
        let rig = rig.setup(move |workgroup| {
            fill(workgroup, 1, &[1, 0, 0]);
            workgroup.lds_mut()[..4].copy_from_slice(&initial.to_le_bytes());
        });
        let first_word =
            |workgroup: &Workgroup| u32::from_le_bytes(*workgroup.lds().first_chunk().unwrap());
        assert_eq!(
            rig.run(launch(grid, size)).iter().map(first_word).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn ds_add_rtn_counts_three_waves() {
    expect_lds_sums([0xd840_0000, 0x0200_0103], 0, (192, 192), &[192]);
}

#[test]
fn ds_add_rtn_counts_each_workgroup_apart() {
    expect_lds_sums([0xd840_0000, 0x0200_0103], 0, (256, 64), &[64; 4]);
}

#[test]
fn ds_add_adds_to_what_is_there() {
    expect_lds_sums([0xd800_0000, 0x0000_0103], 100, (128, 128), &[228]);
}

#[test]
fn global_atomic_add() {
    for (address, initial, grid, size) in [(0x2000, 0, 192, 192), (0x3000, 1000, 256, 64)] {
        let code = [0xbe84_00ff, address, s_mov(5, 0), 0xdd09_8000, 0x0204_0104, WAIT];
        for rig in rigs(&["cdna4"], &code, &[]) {
            let rig = rig.setup(|workgroup| fill(workgroup, 1, &[1, 0, 0, 0]));
            rig.space().store_u32(address.into(), initial).unwrap();
            rig.run(launch(grid, size));
            assert_eq!(rig.space().load_u32(address.into()), Ok(initial + grid));
        }
    }
}

#[test]
fn a_transposing_read_lands_in_accumulators() {
    for rig in rigs(&["cdna4"], &[0xdbc6_0000, 0x0400_0000, WAIT], &[(LDS, 1024)]) {
        let workgroup = run_one(rig.setup(|workgroup| {
            fill(workgroup, 0, &[0, 0, 0, 0, 42, 42]);
            workgroup.lds_mut().as_chunks_mut().0.fill(0xdead_beef_u32.to_le_bytes());
        }));
        assert_eq!(vector(&workgroup, 4), [42; 64]);
        assert_eq!(vector(&workgroup, A0 + 4)[..2], [0xbeef_beef, 0xdead_dead]);
    }
}
