//! The inputs of a product, and what its result must be.

use super::VerifyError;
use super::data::{Codec, Extent, FILLER, Matrices};
use crate::{DataType, Options, Problem, SCALE_BLOCK, Scale};

const SCALE_BIAS: i32 = 127;

pub struct Reference {
    /// A and B, whose values have their scales applied.
    pub factors: [Matrices; 2],
    pub scales: [Option<Matrices>; 2],
    pub c: Matrices,
    pub d: Extent,
    pub alpha: f64,
    pub beta: f64,
    d_type: DataType,
    d_codec: Codec,
    depth: usize,
}

impl Reference {
    pub fn new(options: &Options, problem: &Problem) -> Self {
        let [m, n, k] = problem.size;
        let mut random = fastrand::Rng::with_seed(problem.seed);
        let palette = |ty| Codec::new(ty, options.target).palette();
        let mut factors = [0, 1].map(|side| {
            let (ty, rows) = (options.inputs[side], problem.size[side]);
            let is_turned = !options.layout.is_k_contiguous()[side];
            let (lines, length) = if is_turned { (k, rows) } else { (rows, k) };
            Matrices::random(
                Extent::new(problem, ty.bits(), lines, length),
                is_turned,
                &palette(ty),
                &mut random,
            )
        });
        let power = |code: u8| 2f64.powi(i32::from(code) - SCALE_BIAS);
        let scales = [0, 1].map(|side| {
            let values = &mut factors[side].values;
            if options.scales[side] == Scale::Single {
                values.iter_mut().for_each(|value| *value *= power(problem.single_scales[side]));
            }
            (options.scales[side] == Scale::Block).then(|| {
                let extent = Extent::new(problem, 8, problem.size[side], k.div_ceil(SCALE_BLOCK));
                let palette = [126, 127, 128].map(|code| (power(code), code.into()));
                let scales = Matrices::random(extent, false, &palette, &mut random);
                let rows = values.chunks_mut(k.max(1) as usize);
                for (block, scale) in
                    rows.flat_map(|it| it.chunks_mut(SCALE_BLOCK as usize)).zip(&scales.values)
                {
                    block.iter_mut().for_each(|value| *value *= scale);
                }
                scales
            })
        });
        let [c_type, d_type] = options.results;
        let [c, d] = options.results.map(|ty| Extent::new(problem, ty.bits(), n, m));
        let mut c = Matrices::random(c, false, &palette(c_type), &mut random);
        let [alpha, beta] =
            [problem.alpha, problem.beta].map(|factor| match d_type.accumulator() {
                DataType::Int32 => f64::from((factor.abs().ceil() * factor.signum()) as i32),
                DataType::F32 => f64::from(factor as f32),
                _ => factor,
            });
        if beta == 0.0 {
            c.bytes.fill(FILLER);
        }
        let d_codec = Codec::new(d_type, options.target);
        Self { factors, scales, c, d, alpha, beta, d_type, d_codec, depth: k as usize }
    }

    /// Checks each element of D, and that the bytes between its lines are as they were.
    pub fn check(&self, mut bytes: Vec<u8>) -> Result<(), VerifyError> {
        let (Extent { lines, length, bits, .. }, depth) = (self.d, self.depth);
        let (mut wrong, mut first) = (0, None);
        for (([batch, column, row], bit), &c) in self.d.elements().zip(&self.c.values) {
            let a = &self.factors[0].values[(batch * length + row) * depth..][..depth];
            let b = &self.factors[1].values[(batch * lines + column) * depth..][..depth];
            let found = self.d_codec.decode(self.d.get(&bytes, bit));
            if let Err(expected) = self.compare(dot(a, b), c, found) {
                wrong += 1;
                first.get_or_insert((batch, row, column, expected, found));
            }
            self.d.put(&mut bytes, bit, u64::MAX >> (64 - bits));
        }
        if let Some((batch, row, column, expected, found)) = first {
            return Err(VerifyError::Wrong { wrong, batch, row, column, expected, found });
        }
        bytes
            .iter()
            .position(|&byte| byte != FILLER)
            .map_or(Ok(()), |at| Err(VerifyError::Overwritten(at)))
    }

    /// Gives the expected value if `found` is further from it than rounding explains.
    fn compare(&self, sum: f64, c: f64, found: f64) -> Result<(), f64> {
        if self.d_type == DataType::Int32 {
            let [alpha, sum, beta, c] = [self.alpha, sum, self.beta, c].map(|it| it as i64 as i32);
            let expected = alpha.wrapping_mul(sum).wrapping_add(beta.wrapping_mul(c)).into();
            return if found == expected { Ok(()) } else { Err(expected) };
        }
        let (product, addend) = (self.alpha * sum, self.beta * c);
        let expected = product + addend;
        // The product with alpha and the addition each round once. Only sums of doubles round too.
        let (epsilon, roundings) = match self.d_type {
            DataType::F64 => (f64::EPSILON, self.alpha.abs() * self.depth as f64 * 256.0),
            _ => (f32::EPSILON.into(), 0.0),
        };
        let error = epsilon * (2.0 * (product.abs() + addend.abs()) + roundings);
        let [low, high] = [expected - error, expected + error]
            .map(|it| self.d_codec.decode(self.d_codec.encode(it)));
        if (low..=high).contains(&found) { Ok(()) } else { Err(expected) }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Independent sums let the compiler use vectors.
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|at| sums[at] + a[at] * b[at]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}
