//! The host's kernel for dense products in f32.
//!
//! It knows no layouts. Its first two arguments are tables of places, counted in dwords across all
//! arguments or all results. The slots of C follow them, and then those of the factors.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute;

use crate::ir::{Helper, HelperBody, Lanes, MAX_LANES, Type};

/// The argument that has, for each row of C and D, the place of its first column among the
/// results. The upper halves of its first three lanes hold M, N and K.
pub const ROWS: usize = 0;

/// The argument that has, for each step along K, the place of A's first row in its low half and
/// that of B's first column in its high one.
pub const STEPS: usize = 1;

/// The first slot of C.
pub const ADDENDS: usize = 2;

/// The one NaN that the kernel gives, since hosts differ in which operand's they pass on.
const NAN: u32 = 0x7fc0_0000;

/// The kernel for so many slots of D, whose rows take turns among so many copies of the factors.
pub fn helper(outputs: u32, copies: u32) -> Option<&'static Helper> {
    const fn of<const COPIES: usize>(outputs: usize) -> Helper {
        Helper {
            name: "matrix",
            result: Type::I32,
            body: HelperBody::Registers { outputs, body: multiply::<COPIES> },
        }
    }
    static HELPERS: [(u32, u32, Helper); 5] = [
        (4, 1, of::<1>(4)),
        (8, 1, of::<1>(8)),
        (16, 1, of::<1>(16)),
        (8, 2, of::<2>(8)),
        (4, 4, of::<4>(4)),
    ];
    HELPERS.iter().find(|helper| (helper.0, helper.1) == (outputs, copies)).map(|helper| &helper.2)
}

fn multiply<const COPIES: usize>(inputs: &[Lanes], outputs: &mut [Lanes]) {
    if is_x86_feature_detected!("avx512f") {
        // SAFETY: the host has the instructions.
        unsafe { with_avx512::<COPIES>(inputs, outputs) }
    } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        // SAFETY: as above.
        unsafe { with_avx2::<COPIES>(inputs, outputs) }
    } else {
        one_by_one::<COPIES>(inputs, outputs);
    }
}

#[target_feature(enable = "avx512f")]
fn with_avx512<const COPIES: usize>(inputs: &[Lanes], outputs: &mut [Lanes]) {
    let splat = |bits| _mm512_set1_ps(f32::from_bits(bits));
    // SAFETY: the vector and the array have the same size, and any bits are valid in both.
    let load = |dwords| unsafe { transmute::<[u32; 16], __m512>(dwords) };
    let store = |sum| {
        let sum = _mm512_mask_mov_ps(sum, _mm512_cmpunord_ps_mask(sum, sum), splat(NAN));
        // SAFETY: as above.
        unsafe { transmute::<__m512, [u32; 16]>(sum) }
    };
    tiles::<_, 16, 16, COPIES>(
        inputs,
        outputs,
        load,
        |a, b, sum| _mm512_fmadd_ps(splat(a), b, sum),
        store,
    );
}

#[target_feature(enable = "avx2,fma")]
fn with_avx2<const COPIES: usize>(inputs: &[Lanes], outputs: &mut [Lanes]) {
    let splat = |bits| _mm256_set1_ps(f32::from_bits(bits));
    // SAFETY: the vector and the array have the same size, and any bits are valid in both.
    let load = |dwords| unsafe { transmute::<[u32; 8], __m256>(dwords) };
    let store = |sum| {
        let sum = _mm256_blendv_ps(sum, splat(NAN), _mm256_cmp_ps::<_CMP_UNORD_Q>(sum, sum));
        // SAFETY: as above.
        unsafe { transmute::<__m256, [u32; 8]>(sum) }
    };
    tiles::<_, 8, 8, COPIES>(
        inputs,
        outputs,
        load,
        |a, b, sum| _mm256_fmadd_ps(splat(a), b, sum),
        store,
    );
}

fn one_by_one<const COPIES: usize>(inputs: &[Lanes], outputs: &mut [Lanes]) {
    let load = |[bits]: [u32; 1]| f32::from_bits(bits);
    let store = |sum: f32| [if sum.is_nan() { NAN } else { sum.to_bits() }];
    tiles::<_, 1, 8, COPIES>(
        inputs,
        outputs,
        load,
        |a, b, sum| f32::from_bits(a).mul_add(b, sum),
        store,
    );
}

/// Keeps `HEIGHT` rows of `WIDTH` sums in registers while it walks along K.
#[inline(always)]
fn tiles<V: Copy, const WIDTH: usize, const HEIGHT: usize, const COPIES: usize>(
    inputs: &[Lanes],
    outputs: &mut [Lanes],
    load: impl Fn([u32; WIDTH]) -> V,
    multiply_add: impl Fn(u32, V, V) -> V,
    store: impl Fn(V) -> [u32; WIDTH],
) {
    let (dwords, results) = (inputs.as_flattened(), outputs.as_flattened_mut());
    let vector =
        |at: usize| load(*dwords[at..].first_chunk().expect("the place is in the arguments"));
    let [m, n, k] = from_fn(|lane| inputs[ROWS][lane] as usize >> 16);
    for (tile, rows) in inputs[ROWS][..m].as_chunks::<HEIGHT>().0.iter().enumerate() {
        for column in (0..n).step_by(WIDTH) {
            let place = |row: usize| (rows[row] & 0xffff) as usize + column;
            let mut sums: [V; HEIGHT] = from_fn(|row| vector(ADDENDS * MAX_LANES + place(row)));
            for &step in &inputs[STEPS][..k] {
                let a = &dwords[(step & 0xffff) as usize + tile * HEIGHT..]
                    [..HEIGHT + 16 * (COPIES - 1)];
                let b: [V; COPIES] =
                    from_fn(|copy| vector((step >> 16) as usize + column + 16 * copy));
                for row in 0..HEIGHT {
                    sums[row] =
                        multiply_add(a[row + 16 * (row % COPIES)], b[row % COPIES], sums[row]);
                }
            }
            for (row, sum) in sums.into_iter().enumerate() {
                results[place(row)..][..WIDTH].copy_from_slice(&store(sum));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_gives_the_same_bits() {
        let special = [f32::NAN, -f32::NAN, f32::INFINITY, 1e-42, -0.0];
        let number = |at: usize| special.get(at * 37 % 701).copied().unwrap_or((at as f32).sin());
        let mut inputs: Vec<Lanes> =
            (0..14).map(|slot| from_fn(|lane| number(slot * 64 + lane).to_bits())).collect();
        inputs[ROWS] = from_fn(|row| (16 << 16) + 16 * row as u32);
        inputs[STEPS] = from_fn(|k| (6 * 64 + 16 * k as u32) | (10 * 64 + 16 * k as u32) << 16);
        let run = |kernel: &dyn Fn(&mut [Lanes])| {
            let mut outputs = [[0; MAX_LANES]; 4];
            kernel(&mut outputs);
            outputs
        };
        let expected = run(&|outputs| one_by_one::<1>(&inputs, outputs));
        assert!(expected.as_flattened().contains(&NAN));
        assert_eq!(run(&|outputs| multiply::<1>(&inputs, outputs)), expected);
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the host has the instructions.
            assert_eq!(run(&|outputs| unsafe { with_avx2::<1>(&inputs, outputs) }), expected);
        }
    }
}
