//! Data objects. Handles are never reused, so a stale one is an error and not a wild pointer.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wavesmith_rewrite::hotswap::Status;

/// What a handle stands for.
#[derive(Clone)]
pub struct Contents {
    pub kind: u32,
    pub bytes: Arc<Vec<u8>>,
}

struct Table {
    last: u64,
    live: BTreeMap<u64, Contents>,
}

fn table() -> MutexGuard<'static, Table> {
    static TABLE: Mutex<Table> = Mutex::new(Table { last: 0, live: BTreeMap::new() });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An `amd_comgr_data_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Data {
    handle: u64,
}

impl Data {
    pub fn new(kind: u32, bytes: Vec<u8>) -> Self {
        let mut table = table();
        table.last += 1;
        let handle = table.last;
        table.live.insert(handle, Contents { kind, bytes: bytes.into() });
        Self { handle }
    }

    pub fn get(self) -> Result<Contents, Status> {
        table().live.get(&self.handle).cloned().ok_or(Status::InvalidArgument)
    }

    pub fn set(self, bytes: Vec<u8>) -> Result<(), Status> {
        table().live.get_mut(&self.handle).ok_or(Status::InvalidArgument)?.bytes = bytes.into();
        Ok(())
    }

    pub fn release(self) -> Result<(), Status> {
        table().live.remove(&self.handle).map(drop).ok_or(Status::InvalidArgument)
    }
}
