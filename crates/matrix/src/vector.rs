//! The few operations that kernels need, for each width of vector.
//!
//! Arithmetic gives its first NaN operand, made quiet, as x86 does. It is written in assembly
//! because the compiler feels free to swap operands.

use std::arch::asm;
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

/// Implements the arithmetic for a class of registers, and the other methods as they are given.
macro_rules! vector {
    ($ty:ty, $features:literal, $class:ident, $prefix:literal; $($method:item)*) => {
        impl Vector for $ty {
            const LANES: usize = size_of::<Self>() / 4;
            vector!(add = "vaddps", $features, $class, $prefix);
            vector!(mul = "vmulps", $features, $class, $prefix);

            #[inline]
            #[target_feature(enable = $features)]
            unsafe fn mul_add(self, factor: Self, mut addend: Self) -> Self {
                // SAFETY: it only computes, on registers.
                unsafe {
                    asm!("vfmadd231ps {}, {}, {}", inout($class) addend, in($class) self, in($class) factor,
                        options(pure, nomem, nostack, preserves_flags));
                }
                addend
            }

            $(#[inline] #[target_feature(enable = $features)] $method)*
        }
    };
    ($name:ident = $mnemonic:literal, $features:literal, $class:ident, $prefix:literal) => {
        #[inline]
        #[target_feature(enable = $features)]
        unsafe fn $name(mut self, other: Self) -> Self {
            // SAFETY: it only computes, on registers.
            unsafe {
                asm!(concat!($prefix, $mnemonic, " {0}, {0}, {1}"), inout($class) self, in($class) other,
                    options(pure, nomem, nostack, preserves_flags));
            }
            self
        }
    };
}

vector! {
    __m512, "avx512f", zmm_reg, "";
    unsafe fn splat(value: f32) -> Self {
        _mm512_set1_ps(value)
    }
    unsafe fn add_to_integer(self, other: Self) -> Self {
        _mm512_castsi512_ps(_mm512_add_epi32(_mm512_cvttps_epi32(self), _mm512_castps_si512(other)))
    }
    unsafe fn flushed(self) -> Self {
        let bits = _mm512_castps_si512(self);
        let is_tiny = _mm512_testn_epi32_mask(bits, _mm512_set1_epi32(EXPONENT));
        _mm512_castsi512_ps(_mm512_mask_and_epi32(bits, is_tiny, bits, _mm512_set1_epi32(SIGN)))
    }
}

// Without the prefix, even the assembler swaps operands, for a shorter encoding.
vector! {
    __m256, "avx2,fma", ymm_reg, "{{vex3}} ";
    unsafe fn splat(value: f32) -> Self {
        _mm256_set1_ps(value)
    }
    unsafe fn add_to_integer(self, other: Self) -> Self {
        _mm256_castsi256_ps(_mm256_add_epi32(_mm256_cvttps_epi32(self), _mm256_castps_si256(other)))
    }
    unsafe fn flushed(self) -> Self {
        let bits = _mm256_castps_si256(self);
        let exponent = _mm256_and_si256(bits, _mm256_set1_epi32(EXPONENT));
        let is_tiny = _mm256_cmpeq_epi32(exponent, _mm256_setzero_si256());
        _mm256_castsi256_ps(_mm256_andnot_si256(_mm256_srli_epi32::<1>(is_tiny), bits))
    }
}

impl Vector for f32 {
    const LANES: usize = 1;

    unsafe fn splat(value: f32) -> f32 {
        value
    }

    unsafe fn add(self, other: f32) -> f32 {
        as_x86(self + other, &[self, other])
    }

    unsafe fn mul(self, other: f32) -> f32 {
        as_x86(self * other, &[self, other])
    }

    unsafe fn mul_add(self, factor: f32, addend: f32) -> f32 {
        as_x86(f32::mul_add(self, factor, addend), &[self, factor, addend])
    }

    unsafe fn add_to_integer(self, other: f32) -> f32 {
        f32::from_bits(other.to_bits().wrapping_add_signed(self as i32))
    }

    unsafe fn flushed(self) -> f32 {
        flushed(self)
    }
}

/// The result, with the NaN that x86 gives for these operands.
pub fn as_x86(result: f32, operands: &[f32]) -> f32 {
    const QUIET: u32 = 1 << 22;
    if !result.is_nan() {
        return result;
    }
    let first = operands.iter().find(|operand| operand.is_nan()).unwrap_or(&f32::NEG_INFINITY);
    f32::from_bits(first.to_bits() | QUIET)
}

/// Only the sign, if the value is denormal.
pub fn flushed(value: f32) -> f32 {
    if value.is_subnormal() { 0f32.copysign(value) } else { value }
}
