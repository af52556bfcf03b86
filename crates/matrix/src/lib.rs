//! The host's kernels for the products of matrix instructions.
//!
//! They know neither instructions nor number formats. A [`Product`] says where the elements lie in
//! three arrays of dwords, A, B and C, and how they are summed; D is laid out as C is. The factors
//! are f32. Every kernel gives the same bits.

mod hardware;
mod tiles;
mod vector;

#[cfg(test)]
mod tests;

pub use hardware::Hardware;

/// How products are added to C. Each step is one multiply-add in f32, in the order of K.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Arithmetic {
    /// The sum starts at C.
    Chained,
    /// The sum starts at zero, and C is added last. As in hardware, a long accumulation then
    /// rounds its large total once for many products.
    Summed,
    /// The same, with denormals in C and D taken as zero.
    Flushed,
    /// The sum starts at zero, and is added to C times the product of two scales.
    Scaled,
    /// The sum starts at zero and is whole. C and D are integers.
    Integer,
    /// No such steps, but those of a matrix core.
    Exact(Hardware),
}

/// Where A's first row and B's first column have an element. The other rows and columns follow.
pub type Step = [u16; 2];

/// Some steps along K for one square of D.
#[derive(Clone, Debug)]
pub struct Pass {
    /// Where each row of the square starts in C and D.
    pub rows: Vec<u16>,
    /// The factors.
    pub steps: Vec<Step>,
    /// The scales, for [`Arithmetic::Scaled`]. They lie among the factors.
    pub scales: Step,
    /// Whether an earlier pass has written this square of D, which then takes C's place.
    pub continues: bool,
}

/// How far apart the copies of B lie.
pub const COPY_STRIDE: usize = 16;

/// What one kind of matrix instruction computes.
#[derive(Debug)]
pub struct Product {
    arithmetic: Arithmetic,
    passes: Vec<Pass>,
    /// The rows and columns of a square.
    size: usize,
    copies: usize,
    dwords: [usize; 3],
}

/// Computes D from A, B and C.
///
/// # Safety
/// The pointers must be to as many dwords as [`Product::dwords`] says. D may be C, and must not
/// otherwise overlap the others. The product must be the one that gave this kernel.
pub type Kernel =
    unsafe extern "sysv64" fn(a: *const f32, b: *const f32, c: *const f32, d: *mut f32, &Product);

/// The host instructions that a kernel uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vectors {
    /// AVX-512 F.
    Avx512,
    /// AVX2 and FMA.
    Avx2,
    /// Those of any host.
    Portable,
}

impl Vectors {
    /// Those that this host has, fastest first.
    pub fn available() -> impl Iterator<Item = Vectors> {
        let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let avx512 = is_x86_feature_detected!("avx512f").then_some(Vectors::Avx512);
        avx512.into_iter().chain(has_avx2.then_some(Vectors::Avx2)).chain([Vectors::Portable])
    }
}

impl Product {
    /// A product of arrays with so many `dwords`. The rows of D take turns among so many `copies`
    /// of B, which must be 1, 2 or 4.
    ///
    /// # Panics
    /// Unless all squares have the same size, 4, 16 or 32, and all places lie in their arrays.
    pub fn new(
        arithmetic: Arithmetic,
        passes: Vec<Pass>,
        copies: usize,
        dwords: [usize; 3],
    ) -> Product {
        let size = passes[0].rows.len();
        assert!(matches!((size, copies), (4 | 32, 1) | (16, 1 | 2 | 4)));
        let fits = |start: u16, array: usize| {
            let further_copies = if array == 1 { (copies - 1) * COPY_STRIDE } else { 0 };
            usize::from(start) + further_copies + size <= dwords[array]
        };
        for Pass { rows, steps, scales, .. } in &passes {
            assert!(rows.len() == size && rows.iter().all(|&row| fits(row, 2)));
            assert!(steps.iter().chain([scales]).all(|&[a, b]| fits(a, 0) && fits(b, 1)));
        }
        Product { arithmetic, passes, size, copies, dwords }
    }

    /// The lengths of A, B and C.
    pub fn dwords(&self) -> [usize; 3] {
        self.dwords
    }

    /// Whether it rounds as a matrix core does, which is slow.
    pub fn is_exact(&self) -> bool {
        matches!(self.arithmetic, Arithmetic::Exact(_))
    }

    /// The kernel for a host that has these instructions.
    pub fn kernel(&self, vectors: Vectors) -> Kernel {
        match self.arithmetic {
            Arithmetic::Exact(_) => hardware::kernel,
            _ => tiles::kernel(vectors, self.size, self.copies),
        }
    }

    /// Turns C into D, with the host's fastest kernel.
    pub fn multiply(&self, a: &[u32], b: &[u32], sums: &mut [u32]) {
        self.multiply_with(Vectors::available().next().unwrap_or(Vectors::Portable), a, b, sums);
    }

    /// `vectors` must be available.
    fn multiply_with(&self, vectors: Vectors, a: &[u32], b: &[u32], sums: &mut [u32]) {
        assert_eq!([a.len(), b.len(), sums.len()], self.dwords);
        let sums = sums.as_mut_ptr().cast();
        // SAFETY: the lengths are right, and the host has the instructions.
        unsafe { self.kernel(vectors)(a.as_ptr().cast(), b.as_ptr().cast(), sums, sums, self) }
    }
}
