//! What the program does on the host: it allocates, submits and waits.

mod heap;
mod operation;
mod queues;
mod stack;

pub use heap::Heap;
pub use operation::{Operation, OperationId};
pub use queues::{Queues, UNORDERED};
pub use stack::{Frame, Stack};
