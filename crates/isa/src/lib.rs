//! AMD GPU targets, instruction tables, decoding and encoding.
