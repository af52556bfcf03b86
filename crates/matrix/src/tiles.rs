//! The fast kernels. Each keeps a tile of sums in registers while it walks along K.

use std::arch::asm;
use std::arch::x86_64::*;
use std::marker::PhantomData;

use crate::vector::Vector;
use crate::{Arithmetic, COPY_STRIDE, Kernel, Pass, Product, Vectors};

pub fn kernel(vectors: Vectors, size: usize, copies: usize) -> Kernel {
    fn of_16<const COPIES: usize>() -> [Kernel; 3] {
        [
            with_avx512::<Pairs<COPIES>, 16, 16>,
            with_avx2::<Rows<__m256, COPIES>, 8, 16>,
            portable::<Rows<f32, COPIES>, 8, 16>,
        ]
    }
    let by_vectors: [Kernel; 3] = match (size, copies) {
        (16, 1) => of_16::<1>(),
        (16, 2) => of_16::<2>(),
        (16, _) => of_16::<4>(),
        (32, _) => [
            with_avx512::<Rows<__m512, 1>, 16, 32>,
            with_avx2::<Rows<__m256, 1>, 8, 32>,
            portable::<Rows<f32, 1>, 8, 32>,
        ],
        _ => [portable::<Rows<f32, 1>, 8, 4>; 3],
    };
    by_vectors[vectors as usize]
}

/// Runs the body for each index below a constant of at most 16. Sums stay in registers only if no
/// loop indexes them, and a closure would not inherit the instruction set.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index < $count => $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident < $count:expr => $body:expr; $($value:literal)*) => {{
        $(if $value < $count {
            let $index: usize = $value % $count;
            $body;
        })*
    }};
}

macro_rules! entry {
    ($(#[$features:meta])? $name:ident) => {
        $(#[$features])?
        unsafe extern "sysv64" fn $name<T: Tile, const SUMS: usize, const SIZE: usize>(
            a: *const f32,
            b: *const f32,
            c: *const f32,
            d: *mut f32,
            product: &Product,
        ) {
            // SAFETY: this is a `Kernel`, whose caller vouches for all that `multiply` needs.
            unsafe { multiply::<T, SUMS, SIZE>(a, b, c, d, product) }
        }
    };
}

entry!(
    #[target_feature(enable = "avx512f")]
    with_avx512
);
entry!(
    #[target_feature(enable = "avx2,fma")]
    with_avx2
);
entry!(portable);

/// How vectors of sums cover some rows and columns of D.
///
/// # Safety
/// The host must have the vector's instructions. The pointers must be to the tile's first row of A
/// and first column of that row's copy of B.
trait Tile {
    type Vector: Vector;
    /// How many vectors lie side by side.
    const ACROSS: usize;
    /// How far apart its rows are.
    const ROW_STEP: usize = 1;

    /// What is multiplied into one vector of sums.
    unsafe fn factors(a: *const f32, b: *const f32, sum: usize) -> [Self::Vector; 2];

    /// Turns two vectors of sums into pieces of rows, or back.
    #[inline(always)]
    unsafe fn rearranged(sums: [Self::Vector; 2]) -> [Self::Vector; 2] {
        sums
    }
}

/// Rows of two vectors each, which all take the same copy of B so that it is loaded once.
struct Rows<V, const COPIES: usize>(PhantomData<V>);

impl<V: Vector, const COPIES: usize> Tile for Rows<V, COPIES> {
    type Vector = V;
    const ACROSS: usize = 2;
    const ROW_STEP: usize = COPIES;

    #[inline(always)]
    unsafe fn factors(a: *const f32, b: *const f32, sum: usize) -> [V; 2] {
        let (row, column) = (sum / 2 * COPIES, sum % 2 * V::LANES);
        // SAFETY: passed on to the caller.
        unsafe { [V::splat(*a.add(row)), V::load(b.add(column))] }
    }
}

/// Rows of one vector would need a load for every multiply-add, which is more than cores can do.
/// So two rows share two vectors: one has their even columns, in turns, and the other their odd.
struct Pairs<const COPIES: usize>;

/// Transposes each square of two by two lanes. The compiler would take four shuffles for it.
#[inline]
#[target_feature(enable = "avx512f")]
fn cross(first: __m512, mut second: __m512) -> [__m512; 2] {
    let mut even = first;
    // SAFETY: these only move lanes between registers.
    unsafe {
        asm!(
            "vmovsldup {even} {{{odd_lanes}}}, {second}",
            "vmovshdup {second} {{{even_lanes}}}, {first}",
            even = inout(zmm_reg) even,
            second = inout(zmm_reg) second,
            first = in(zmm_reg) first,
            even_lanes = in(kreg) 0x5555u16,
            odd_lanes = in(kreg) 0xaaaau16,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    [even, second]
}

impl<const COPIES: usize> Tile for Pairs<COPIES> {
    type Vector = __m512;
    const ACROSS: usize = 1;

    #[inline(always)]
    unsafe fn factors(a: *const f32, b: *const f32, sum: usize) -> [__m512; 2] {
        let row = sum & !1;
        // SAFETY: passed on to the caller.
        unsafe {
            let first = __m512::load(b.add(row % COPIES * COPY_STRIDE));
            let second = __m512::load(b.add((row + 1) % COPIES * COPY_STRIDE));
            let pair = _mm512_set1_pd(a.add(row).cast::<f64>().read_unaligned());
            let columns = match COPIES {
                1 => [_mm512_moveldup_ps(first), _mm512_movehdup_ps(first)],
                _ => cross(first, second),
            };
            [_mm512_castpd_ps(pair), columns[sum % 2]]
        }
    }

    #[inline(always)]
    unsafe fn rearranged([first, second]: [__m512; 2]) -> [__m512; 2] {
        // SAFETY: passed on to the caller.
        unsafe { cross(first, second) }
    }
}

/// # Safety
/// As for a [`Kernel`]. The host must have the tile's instructions, and tiles must divide a square.
#[inline(always)]
unsafe fn multiply<T: Tile, const SUMS: usize, const SIZE: usize>(
    a: *const f32,
    b: *const f32,
    c: *const f32,
    d: *mut f32,
    product: &Product,
) {
    let (height, width) = (SUMS / T::ACROSS, T::ACROSS * T::Vector::LANES);
    for pass in &product.passes {
        let c = if pass.continues { d } else { c };
        for index in 0..SIZE / height {
            let (band, copy) = (index / T::ROW_STEP, index % T::ROW_STEP);
            let first = band * height * T::ROW_STEP + copy;
            let rows = &pass.rows[..SIZE][first..][..(height - 1) * T::ROW_STEP + 1];
            for column in (0..SIZE / width).map(|index| index * width) {
                // SAFETY: `Product::new` has checked that whole squares lie in the arrays.
                unsafe {
                    let inputs = [a.add(first), b.add(column), c.add(column)];
                    tile::<T, SUMS>(inputs, d.add(column), (rows, copy), pass, product.arithmetic);
                }
            }
        }
    }
}

/// Makes one pass for a tile. The pointers are to the tile's first row of A, and to its first column
/// of the others.
#[inline(always)]
unsafe fn tile<T: Tile, const SUMS: usize>(
    [a, b, c]: [*const f32; 3],
    d: *mut f32,
    (rows, copy): (&[u16], usize),
    pass: &Pass,
    arithmetic: Arithmetic,
) {
    let place = |sum: usize| {
        usize::from(rows[sum / T::ACROSS * T::ROW_STEP]) + sum % T::ACROSS * T::Vector::LANES
    };
    // SAFETY: passed on to the caller.
    unsafe {
        let mut sums = [T::Vector::splat(0.0); SUMS];
        macro_rules! rearrange {
            () => {
                unrolled!(pair < SUMS / 2 => {
                    [sums[2 * pair], sums[2 * pair + 1]] =
                        T::rearranged([sums[2 * pair], sums[2 * pair + 1]])
                })
            };
        }
        // Gives each vector of D from that of the sums and that of C.
        macro_rules! finish {
            (|$index:ident, $sum:ident, $addend:ident| $value:expr) => {
                unrolled!($index < SUMS => {
                    let (place, $sum) = (place($index), sums[$index]);
                    let $addend = T::Vector::load(c.add(place));
                    sums[$index] = $value;
                    sums[$index].store(d.add(place));
                })
            };
        }
        if matches!(arithmetic, Arithmetic::Chained) {
            unrolled!(index < SUMS => sums[index] = T::Vector::load(c.add(place(index))));
            rearrange!();
        }
        for &[row, column] in &pass.steps {
            unrolled!(index < SUMS => {
                let b = b.add(copy * COPY_STRIDE).add(column.into());
                let [left, right] = T::factors(a.add(row.into()), b, index);
                sums[index] = left.mul_add(right, sums[index]);
            });
        }
        rearrange!();
        match arithmetic {
            Arithmetic::Summed => finish!(|index, sum, addend| sum.add(addend)),
            Arithmetic::Flushed => {
                finish!(|index, sum, addend| sum.add(addend.flushed()).flushed())
            }
            Arithmetic::Integer => finish!(|index, sum, addend| sum.add_to_integer(addend)),
            Arithmetic::Scaled => finish!(|index, sum, addend| {
                let [row, column] = pass.scales.map(usize::from);
                let of_row = T::Vector::splat(*a.add(row + index / T::ACROSS * T::ROW_STEP));
                let of_columns = b.add(column + index % T::ACROSS * T::Vector::LANES);
                sum.mul_add(of_row.mul(T::Vector::load(of_columns)), addend)
            }),
            Arithmetic::Chained | Arithmetic::Exact(_) => finish!(|index, sum, _addend| sum),
        }
    }
}
