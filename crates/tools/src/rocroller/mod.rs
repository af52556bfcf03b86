//! rocRoller's settings, and what they mean to the generator.

mod settings;
mod translate;

pub use settings::{COMPOUNDS, Group, SETTINGS, Settings, lookup};
pub use translate::{options, problem};

/// What rocRoller can do and the generator cannot.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);
