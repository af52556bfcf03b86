//! The copy engine's queues.

use wavesmith_isa::Target;
use wavesmith_memory::View;

use crate::{Host, QueueDescriptor, QueueError};

pub(crate) struct SdmaQueue;

impl SdmaQueue {
    pub fn new(_target: Target) -> Self {
        Self
    }

    /// Executes packets up to `write_index`, and says whether it got any further.
    pub fn advance(
        &mut self,
        _ring: &QueueDescriptor,
        write_index: u64,
        _view: &mut View,
        _host: &dyn Host,
    ) -> Result<bool, QueueError> {
        match write_index {
            0 => Ok(false),
            _ => Err(QueueError::Packet("SDMA packets are not modelled".into())),
        }
    }
}
