//! Address spaces by VMID.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use crate::{AddressSpace, MissPolicy};

/// The address spaces of the processes that share a GPU.
pub struct Vmids {
    spaces: RwLock<BTreeMap<u32, AddressSpace>>,
    unregistered: AddressSpace,
}

impl Vmids {
    /// No VMID is registered yet. All such share one space, which has this policy.
    pub fn new(policy: MissPolicy) -> Self {
        Self { spaces: RwLock::default(), unregistered: AddressSpace::new(policy) }
    }

    /// Gives `vmid` a space, in place of any that it had.
    pub fn register(&self, vmid: u32, space: AddressSpace) {
        self.spaces.write().unwrap_or_else(PoisonError::into_inner).insert(vmid, space);
    }

    /// Takes `vmid`'s space away.
    pub fn unregister(&self, vmid: u32) {
        self.spaces.write().unwrap_or_else(PoisonError::into_inner).remove(&vmid);
    }

    /// The space that `vmid` has now.
    pub fn space(&self, vmid: u32) -> AddressSpace {
        let spaces = self.spaces.read().unwrap_or_else(PoisonError::into_inner);
        spaces.get(&vmid).unwrap_or(&self.unregistered).clone()
    }
}
