//! Loops over a wave's lanes, at the width of the host's vectors.

use std::sync::LazyLock;

use wavesmith_machine::EngineKind;
use wavesmith_semantics::ir::{Lanes, MAX_LANES};

/// Compiles `body` and what is inlined into it for each of our JIT's instruction sets, and runs the
/// best that the host has.
#[inline(always)]
pub fn vectorised<T>(body: impl FnOnce() -> T) -> T {
    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
    fn with_avx512<T>(body: impl FnOnce() -> T) -> T {
        body()
    }
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn with_avx2<T>(body: impl FnOnce() -> T) -> T {
        body()
    }
    #[inline(never)]
    fn plainly<T>(body: impl FnOnce() -> T) -> T {
        body()
    }
    static BEST: LazyLock<Option<EngineKind>> = LazyLock::new(|| EngineKind::Auto.resolve().ok());
    // SAFETY: each engine needs those instructions too.
    unsafe {
        match *BEST {
            Some(EngineKind::Avx512) => with_avx512(body),
            Some(EngineKind::Avx2) => with_avx2(body),
            _ => plainly(body),
        }
    }
}

/// All ones in each lane of a mask.
#[inline(always)]
pub fn spread(mask: u64) -> Lanes {
    let mut lanes = [0; MAX_LANES];
    for (half, lanes) in lanes.as_chunks_mut::<32>().0.iter_mut().enumerate() {
        let bits = (mask >> (32 * half)) as u32;
        for (lane, all) in lanes.iter_mut().enumerate() {
            *all = if bits & 1 << lane == 0 { 0 } else { u32::MAX };
        }
    }
    lanes
}

/// The least and the greatest of `lanes[n] ^ bias` wherever `active[n]` is set.
#[inline(always)]
pub fn extremes(lanes: &Lanes, bias: u32, active: &Lanes) -> [u32; 2] {
    let (mut least, mut greatest) = (u32::MAX, 0);
    for lane in 0..MAX_LANES {
        least = least.min(lanes[lane] ^ bias | !active[lane]);
        greatest = greatest.max((lanes[lane] ^ bias) & active[lane]);
    }
    [least, greatest]
}

/// Whether `lanes[n] - first` is `distances[n]` wherever `active[n]` is set.
#[inline(always)]
pub fn lie_at(lanes: &Lanes, first: u32, distances: &Lanes, active: &Lanes) -> bool {
    let mut errors = 0;
    for lane in 0..MAX_LANES {
        errors |= (lanes[lane].wrapping_sub(first) ^ distances[lane]) & active[lane];
    }
    errors == 0
}

/// The lanes that are not between 0 and `step` above the one before them.
#[inline(always)]
pub fn breaks(lanes: &Lanes, step: u32) -> u64 {
    let among = |lanes: &[u32]| {
        let is_break =
            |(bit, pair): (usize, &[u32])| u32::from(pair[1].wrapping_sub(pair[0]) > step) << bit;
        u64::from(lanes.windows(2).enumerate().map(is_break).fold(0, |all, bit| all | bit))
    };
    1 | among(&lanes[..33]) << 1 | among(&lanes[31..]) << 32
}
