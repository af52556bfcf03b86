//! Workgroups that wait for each other finish, on one thread too.

use super::{Folder, TARGETS};

fn check(source: &str, grid: u32, expected: &[u32]) {
    for target in TARGETS {
        let folder = Folder::with_kernel(target, source);
        for threads in [1, 2] {
            let options = format!("--grid {grid} --block 128 --threads {threads} --timeout 120");
            folder
                .launch(&format!("k.hsaco k {options} out:out:u32:{} u32:{grid}", expected.len()))
                .succeeds();
            assert_eq!(folder.words("out"), expected, "{target} on {threads} threads");
        }
    }
}

#[test]
fn a_grid_wide_barrier() {
    let source = "
        kernel void k(global uint *state, uint groups) {
            for (uint round = 1; round <= 3; round++) {
                BARRIER();
                if (LOCAL(x) == 0) {
                    ADD(&state[round], GROUP(x));
                    ADD(&state[0], 1);
                    while (LOAD(&state[0]) < round * groups) __builtin_amdgcn_s_sleep(1);
                }
                BARRIER();
                if (LOAD(&state[round]) == groups * (groups - 1) / 2) ADD(&state[4], 1);
            }
        }";
    check(source, 300, &[900, 44850, 44850, 44850, 3 * 300 * 128]);
}

#[test]
fn a_lock_that_is_handed_down_from_the_last_workgroup_with_no_sleep() {
    let source = "
        kernel void k(global uint *state, uint groups) {
            if (LOCAL(x) != 0) return;
            while (LOAD(&state[0]) != groups - 1 - GROUP(x)) {}
            state[1] = state[1] * 10 + GROUP(x);
            ADD(&state[0], 1);
        }";
    check(source, 6, &[6, 543210]);
}

#[test]
fn a_look_back_chain_longer_than_the_device_holds() {
    let source = "
        kernel void k(global uint *state, uint groups) {
            if (LOCAL(x) != 0) return;
            while (LOAD(&state[0]) != GROUP(x)) __builtin_amdgcn_s_sleep(1);
            ADD(&state[0], 1);
        }";
    check(source, 20000, &[20000]);
}
