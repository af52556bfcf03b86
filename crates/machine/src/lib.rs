//! The emulated GPU: queues, packets, dispatch and worker threads.
