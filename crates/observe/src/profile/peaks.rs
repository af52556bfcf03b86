//! The nominal peak rates of a GPU, for its roofline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wavesmith_machine::Device;

use super::work::Arithmetic::{self, *};

const KINDS: [Arithmetic; 8] = [F64, F32, F16, MatrixF64, MatrixF32, Matrix16, Matrix8, Matrix4];

/// The operations of each kind that a compute unit does in a cycle, with packed or dual-issue
/// instructions and dense matrices. gfx1250's follow from LLVM's scheduling model.
#[rustfmt::skip]
const PER_CYCLE: [(&str, [u32; 8]); 11] = [
    ("gcn5",    [ 64, 128,  256,   0,   0,    0,     0,     0]),
    ("cdna1",   [ 64, 128,  256,   0, 256, 1024,  1024,     0]),
    ("cdna2",   [128, 256,  256, 256, 256, 1024,  1024,     0]),
    ("cdna3",   [128, 256,  256, 256, 256, 2048,  4096,     0]),
    ("cdna4",   [128, 256,  256, 128, 256, 4096,  8192, 16384]),
    ("cdna5",   [  8, 512,  512,   0, 512, 8192, 32768, 65536]),
    ("rdna1",   [  8, 128,  256,   0,   0,    0,     0,     0]),
    ("rdna2",   [  8, 128,  256,   0,   0,    0,     0,     0]),
    ("rdna3",   [  4, 256,  512,   0,   0,  512,   512,  1024]),
    ("rdna3.5", [  4, 256,  512,   0,   0,  512,   512,  1024]),
    ("rdna4",   [  4, 256,  512,   0,   0, 1024,  2048,  4096]),
];

/// A GPU and its roofs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gpu {
    pub product: String,
    pub compute_units: u32,
    pub memory_gb_per_second: u32,
    pub peak_gflops: BTreeMap<Arithmetic, u64>,
}

impl Gpu {
    pub fn of(device: &Device) -> Self {
        let rates = PER_CYCLE.iter().find(|row| row.0 == device.family).map_or([0; 8], |row| row.1);
        let cycles = u64::from(device.compute_units) * u64::from(device.clock_mhz);
        let peaks = KINDS.into_iter().zip(rates.map(|rate| u64::from(rate) * cycles / 1000));
        Self {
            product: device.product.clone(),
            compute_units: device.compute_units,
            memory_gb_per_second: device.memory_gb_per_second,
            peak_gflops: peaks.filter(|peak| peak.1 > 0).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_product_has_roofs_and_an_mi300x_has_its_advertised_ones() {
        assert!(Device::presets().all(|device| Gpu::of(&device).peak_gflops.contains_key(&F32)));
        let peaks = Gpu::of(&"mi300x".parse().unwrap()).peak_gflops;
        assert_eq!(
            [F64, F32, Matrix16, Matrix8].map(|it| peaks[&it] / 100),
            [817, 1634, 13074, 26148]
        );
    }
}
