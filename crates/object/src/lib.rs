//! AMD GPU code objects and offload bundles.
