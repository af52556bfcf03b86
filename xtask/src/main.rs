//! Regenerates the checked-in instruction tables.

fn main() {}
