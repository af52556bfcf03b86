//! The few operations that kernels need, for each width of vector.

use std::arch::x86_64::*;

const SIGN: i32 = i32::MIN;
const EXPONENT: i32 = 0x7f80_0000;

/// Some lanes of f32.
///
/// # Safety
/// For every method, the host must have the vector's instructions, and a pointer must be to as many
/// dwords as it has lanes.
pub trait Vector: Copy {
    const LANES: usize;
    unsafe fn splat(value: f32) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Adds this whole number to the integer that `other` has the bits of.
    unsafe fn add_to_integer(self, other: Self) -> Self;
    /// With only the sign left of each denormal.
    unsafe fn flushed(self) -> Self;
    /// Whether any of the vectors has a NaN. Their number is even.
    unsafe fn any_nan(vectors: &[Self]) -> bool;

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: passed on to the caller.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }
}

macro_rules! vector {
    ($ty:ty, $lanes:literal; $(fn $name:ident($($parameter:tt)*) -> $result:ty $body:block)*) => {
        impl Vector for $ty {
            const LANES: usize = $lanes;
            $(
                #[inline(always)]
                #[allow(unused_unsafe)]
                unsafe fn $name($($parameter)*) -> $result {
                    // SAFETY: the caller vouches for the instructions.
                    unsafe { $body }
                }
            )*
        }
    };
}

vector! {
    __m512, 16;
    fn splat(value: f32) -> Self { _mm512_set1_ps(value) }
    fn add(self, other: Self) -> Self { _mm512_add_ps(self, other) }
    fn mul(self, other: Self) -> Self { _mm512_mul_ps(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { _mm512_fmadd_ps(self, factor, addend) }
    fn add_to_integer(self, other: Self) -> Self {
        _mm512_castsi512_ps(_mm512_add_epi32(_mm512_cvttps_epi32(self), _mm512_castps_si512(other)))
    }
    fn flushed(self) -> Self {
        let bits = _mm512_castps_si512(self);
        let is_tiny = _mm512_testn_epi32_mask(bits, _mm512_set1_epi32(EXPONENT));
        _mm512_castsi512_ps(_mm512_mask_and_epi32(bits, is_tiny, bits, _mm512_set1_epi32(SIGN)))
    }
    fn any_nan(vectors: &[Self]) -> bool {
        let mut ordered = u16::MAX;
        for &[a, b] in vectors.as_chunks().0 {
            ordered = _mm512_mask_cmp_ps_mask::<_CMP_ORD_Q>(ordered, a, b);
        }
        ordered != u16::MAX
    }
}

vector! {
    __m256, 8;
    fn splat(value: f32) -> Self { _mm256_set1_ps(value) }
    fn add(self, other: Self) -> Self { _mm256_add_ps(self, other) }
    fn mul(self, other: Self) -> Self { _mm256_mul_ps(self, other) }
    fn mul_add(self, factor: Self, addend: Self) -> Self { _mm256_fmadd_ps(self, factor, addend) }
    fn add_to_integer(self, other: Self) -> Self {
        _mm256_castsi256_ps(_mm256_add_epi32(_mm256_cvttps_epi32(self), _mm256_castps_si256(other)))
    }
    fn flushed(self) -> Self {
        let bits = _mm256_castps_si256(self);
        let exponent = _mm256_and_si256(bits, _mm256_set1_epi32(EXPONENT));
        let is_tiny = _mm256_cmpeq_epi32(exponent, _mm256_setzero_si256());
        _mm256_castsi256_ps(_mm256_andnot_si256(_mm256_srli_epi32::<1>(is_tiny), bits))
    }
    fn any_nan(vectors: &[Self]) -> bool {
        let mut unordered = _mm256_setzero_ps();
        for &[a, b] in vectors.as_chunks().0 {
            unordered = _mm256_or_ps(unordered, _mm256_cmp_ps::<_CMP_UNORD_Q>(a, b));
        }
        _mm256_movemask_ps(unordered) != 0
    }
}

vector! {
    f32, 1;
    fn splat(value: f32) -> Self { value }
    fn add(self, other: Self) -> Self { self + other }
    fn mul(self, other: Self) -> Self { self * other }
    fn mul_add(self, factor: Self, addend: Self) -> Self { f32::mul_add(self, factor, addend) }
    fn add_to_integer(self, other: Self) -> Self {
        f32::from_bits(other.to_bits().wrapping_add_signed(self as i32))
    }
    fn flushed(self) -> Self { flushed(self) }
    fn any_nan(vectors: &[Self]) -> bool { vectors.iter().any(|value| value.is_nan()) }
}

/// Only the sign, if the value is denormal.
pub fn flushed(value: f32) -> f32 {
    if value.is_subnormal() { 0f32.copysign(value) } else { value }
}
