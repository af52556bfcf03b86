//! What instructions do, on single waves.

mod random;
mod rig;
