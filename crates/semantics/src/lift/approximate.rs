//! The instructions whose last bits the ISA leaves open, so that ours can differ from a GPU's.

use std::sync::OnceLock;

use wavesmith_isa::Operation;

use super::matrix;

/// Whether the ISA leaves the last bits of an operation's result open.
pub fn is_approximate(operation: Operation) -> bool {
    static KNOWN: [OnceLock<bool>; Operation::COUNT] = [const { OnceLock::new() }; _];
    *KNOWN[operation.index()].get_or_init(|| by_name(operation.name()))
}

fn by_name(name: &str) -> bool {
    const STEMS: [&str; 8] = ["rcp", "rsq", "sqrt", "exp", "log", "sin", "cos", "tanh"];
    let Some(rest) = name.strip_prefix("v_s_").or(name.strip_prefix("v_")) else {
        return name.starts_with("image_sample") || name == "image_get_lod";
    };
    let stem = rest.split_once('_').map_or(rest, |(stem, _)| stem);
    let is_float_dot = stem.starts_with("dot") && name.contains('f');
    STEMS.contains(&stem) || is_float_dot || name.contains("_sr_") || matrix::is_of_floats(name)
}
