//! AMD GPU assembly text.
