//! The fast kernels. Each keeps a tile of sums in registers while it walks along K.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use crate::vector::Vector;
use crate::{Arithmetic, COPY_STRIDE, Kernel, NAN, Pass, Product, Vectors};

pub fn kernel(vectors: Vectors, size: usize, copies: usize) -> Kernel {
    fn of<const COPIES: usize>(vectors: Vectors, size: usize) -> Kernel {
        match (vectors, size) {
            (Vectors::Avx512, 16) => with_avx512::<Pairs<COPIES>, 16>,
            (Vectors::Avx512, 32) => with_avx512::<Rows<__m512, 1>, 16>,
            (Vectors::Avx2, 16..) => with_avx2::<Rows<__m256, COPIES>, 8>,
            _ => portable::<Rows<f32, COPIES>, 8>,
        }
    }
    [of::<1>, of::<2>, of::<4>][copies.ilog2() as usize](vectors, size)
}

macro_rules! entry {
    ($(#[$features:meta])? $name:ident) => {
        $(#[$features])?
        unsafe extern "sysv64" fn $name<T: Tile, const SUMS: usize>(
            a: *const f32,
            b: *const f32,
            c: *const f32,
            d: *mut f32,
            product: &Product,
        ) {
            // SAFETY: this is a `Kernel`, whose caller vouches for all that `multiply` needs.
            unsafe { multiply::<T, SUMS>(a, b, c, d, product) }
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
/// and first column of B.
trait Tile {
    type Vector: Vector;
    /// How many vectors lie side by side.
    const ACROSS: usize;

    /// What is multiplied into one vector of sums.
    unsafe fn factors(a: *const f32, b: *const f32, sum: usize) -> [Self::Vector; 2];

    /// Turns sums into pieces of rows, or back.
    #[inline(always)]
    unsafe fn rearrange(_sums: &mut [Self::Vector]) {}
}

/// Rows of two vectors each.
struct Rows<V, const COPIES: usize>(PhantomData<V>);

impl<V: Vector, const COPIES: usize> Tile for Rows<V, COPIES> {
    type Vector = V;
    const ACROSS: usize = 2;

    #[inline(always)]
    unsafe fn factors(a: *const f32, b: *const f32, sum: usize) -> [V; 2] {
        let (row, column) = (sum / 2, sum % 2 * V::LANES);
        // SAFETY: passed on to the caller.
        unsafe { [V::splat(*a.add(row)), V::load(b.add(row % COPIES * COPY_STRIDE + column))] }
    }
}

/// Rows of one vector would need a load for every multiply-add, which is more than cores can do.
/// So two rows share two vectors: one has their even columns, in turns, and the other their odd.
struct Pairs<const COPIES: usize>;

/// Transposes each square of two by two lanes.
#[inline(always)]
unsafe fn cross(first: __m512, second: __m512) -> [__m512; 2] {
    // SAFETY: the caller vouches for the instructions.
    unsafe {
        [
            _mm512_mask_moveldup_ps(first, 0xaaaa, second),
            _mm512_mask_movehdup_ps(second, 0x5555, first),
        ]
    }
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
            [_mm512_castpd_ps(pair), cross(first, second)[sum % 2]]
        }
    }

    #[inline(always)]
    unsafe fn rearrange(sums: &mut [__m512]) {
        for pair in sums.as_chunks_mut().0 {
            // SAFETY: passed on to the caller.
            *pair = unsafe { cross(pair[0], pair[1]) };
        }
    }
}

/// # Safety
/// As for a [`Kernel`]. The host must have the tile's instructions, and tiles must divide a square.
#[inline(always)]
unsafe fn multiply<T: Tile, const SUMS: usize>(
    a: *const f32,
    b: *const f32,
    c: *const f32,
    d: *mut f32,
    product: &Product,
) {
    let (height, width) = (SUMS / T::ACROSS, T::ACROSS * T::Vector::LANES);
    let mut has_nan = false;
    for pass in &product.passes {
        let c = if pass.continues { d } else { c };
        for (band, rows) in pass.rows.chunks_exact(height).enumerate() {
            for column in (0..product.size / width).map(|index| index * width) {
                // SAFETY: `Product::new` has checked that whole squares lie in the arrays.
                has_nan |= unsafe {
                    let inputs = [a.add(band * height), b.add(column), c.add(column)];
                    tile::<T, SUMS>(inputs, d.add(column), rows, pass, product.arithmetic)
                };
            }
        }
    }
    if has_nan && product.arithmetic != Arithmetic::Integer {
        // SAFETY: the caller lends us all of D.
        unify_nans(unsafe { std::slice::from_raw_parts_mut(d, product.dwords[2]) });
    }
}

#[cold]
fn unify_nans(values: &mut [f32]) {
    values.iter_mut().filter(|value| value.is_nan()).for_each(|nan| *nan = f32::from_bits(NAN));
}

/// Makes one pass for a tile, and says whether that gave a NaN. The pointers are to the tile's
/// first row of A, and to its first column of the others.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn tile<T: Tile, const SUMS: usize>(
    [a, b, c]: [*const f32; 3],
    d: *mut f32,
    rows: &[u16],
    pass: &Pass,
    arithmetic: Arithmetic,
) -> bool {
    let place =
        |sum: usize| usize::from(rows[sum / T::ACROSS]) + sum % T::ACROSS * T::Vector::LANES;
    // Closures would not inherit the instruction set, and so are no way to say this.
    macro_rules! set_each {
        ($sums:ident[$sum:ident] = $value:expr) => {
            for $sum in 0..SUMS {
                $sums[$sum] = $value;
            }
        };
    }
    macro_rules! addend {
        ($sum:ident) => {
            T::Vector::load(c.add(place($sum)))
        };
    }
    // SAFETY: passed on to the caller.
    unsafe {
        let mut sums = [T::Vector::splat(0.0); SUMS];
        if matches!(arithmetic, Arithmetic::Chained) {
            set_each!(sums[sum] = addend!(sum));
            T::rearrange(&mut sums);
        }
        for &[row, column] in &pass.steps {
            for sum in 0..SUMS {
                let [left, right] = T::factors(a.add(row.into()), b.add(column.into()), sum);
                sums[sum] = left.mul_add(right, sums[sum]);
            }
        }
        T::rearrange(&mut sums);
        match arithmetic {
            Arithmetic::Chained | Arithmetic::Exact(_) => {}
            Arithmetic::Summed => set_each!(sums[sum] = sums[sum].add(addend!(sum))),
            Arithmetic::Flushed => {
                set_each!(sums[sum] = sums[sum].add(addend!(sum).flushed()).flushed());
            }
            Arithmetic::Integer => set_each!(sums[sum] = sums[sum].add_to_integer(addend!(sum))),
            Arithmetic::Scaled => {
                let (a, b) = (a.add(pass.scales[0].into()), b.add(pass.scales[1].into()));
                for sum in 0..SUMS {
                    let columns = T::Vector::load(b.add(sum % T::ACROSS * T::Vector::LANES));
                    let scale = T::Vector::splat(*a.add(sum / T::ACROSS)).mul(columns);
                    sums[sum] = sums[sum].mul_add(scale, addend!(sum));
                }
            }
        }
        for sum in 0..SUMS {
            sums[sum].store(d.add(place(sum)));
        }
        T::Vector::any_nan(&sums)
    }
}
