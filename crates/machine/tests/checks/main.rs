//! The behaviours that rocjitsu's tests define. README.md maps each to its test.

mod checkpoint;
mod config;
mod instructions;
mod memory;
mod packets;
mod pm4;
mod progress;
mod rig;
mod waves;
