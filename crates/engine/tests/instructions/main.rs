//! What instructions do, on single waves.

mod accuracy;
mod cases;
mod control_flow;
mod coverage;
mod effects;
mod matrices;
mod random;
mod rig;
