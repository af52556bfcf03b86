//! What instructions do, on single waves.

mod accuracy;
mod cases;
mod coverage;
mod matrices;
mod random;
mod rig;
