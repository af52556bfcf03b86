//! The LDS bank model against published measurements.

use std::ops::RangeInclusive;

use wavesmith_analysis::LdsDirection::{Read, Write};
use wavesmith_analysis::{LdsBanks, LdsDirection};
use wavesmith_isa::Target;

fn banks(target: &str, direction: LdsDirection, bytes: u32) -> (LdsBanks, u32) {
    let target: Target = target.parse().unwrap();
    let wave_size = target.default_wave_size();
    (LdsBanks::new(target, wave_size, direction, bytes), wave_size.lanes())
}

/// Cycles, and how many of them are due to conflicts.
fn cost(target: &str, direction: LdsDirection, bytes: u32, address: fn(u32) -> u32) -> (u32, u32) {
    let (banks, lanes) = banks(target, direction, bytes);
    let cost = banks.cost(&(0..lanes).map(address).collect::<Vec<_>>(), u64::MAX);
    (cost.cycles, cost.conflict_cycles)
}

#[test]
fn two_lanes_on_one_bank_conflict_only_within_a_measured_phase() {
    let phases: [(_, _, _, &[RangeInclusive<u32>]); _] = [
        ("gfx942", Read, 4, &[0..=31]),
        ("gfx942", Read, 8, &[48..=63]),
        ("gfx942", Read, 16, &[0..=3, 20..=23]),
        ("gfx942", Read, 16, &[40..=43, 60..=63]),
        ("gfx942", Write, 16, &[8..=15]),
        ("gfx950", Read, 4, &[0..=63]),
        ("gfx950", Read, 8, &[32..=63]),
        ("gfx950", Read, 16, &[0..=3, 12..=15, 20..=27]),
        ("gfx950", Read, 16, &[36..=43, 48..=51, 60..=63]),
        ("gfx1100", Read, 16, &[12..=15, 24..=27]),
        ("gfx1201", Read, 8, &[16..=31]),
        ("gfx1201", Read, 16, &[0..=7]),
    ];
    for (target, direction, bytes, phase) in phases {
        let (banks, lanes) = banks(target, direction, bytes);
        let addresses: Vec<_> = (0..lanes).map(|lane| lane * 256).collect();
        let first = *phase[0].start();
        for other in (0..lanes).filter(|&lane| lane != first) {
            let conflicts = banks.cost(&addresses, 1 << first | 1 << other).conflict_cycles;
            let shares_phase = phase.iter().any(|range| range.contains(&other));
            assert_eq!(conflicts, shares_phase.into(), "{target} {bytes}: {first} and {other}");
        }
    }
}

#[test]
fn strides_cost_what_their_busiest_bank_does() {
    assert_eq!(cost("gfx942", Read, 4, |lane| 4 * lane), (2, 0));
    assert_eq!(cost("gfx942", Read, 4, |lane| 8 * lane), (4, 2));
    assert_eq!(cost("gfx942", Read, 4, |lane| 12 * lane), (2, 0));
    assert_eq!(cost("gfx942", Read, 4, |lane| 128 * lane), (64, 62));
    assert_eq!(cost("gfx950", Read, 16, |lane| 16 * lane), (4, 0));
    // AMD's profiler shows this one at twice the time of the one above.
    assert_eq!(cost("gfx950", Read, 16, |lane| 64 * (lane % 16) + 16 * (lane / 16)), (8, 4));
}

#[test]
fn lanes_share_a_dword_for_free_and_pay_for_straddling_two() {
    assert_eq!(cost("gfx942", Read, 4, |_| 64), (2, 0));
    assert_eq!(cost("gfx1100", Read, 1, |lane| lane), (1, 0));
    assert_eq!(cost("gfx1100", Read, 4, |lane| 4 * lane + 2), (2, 1));
}
