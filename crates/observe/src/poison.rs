//! Fills fresh memory and registers with NaNs.

use std::sync::Arc;

use wavesmith_machine::{
    DispatchInfo, DispatchObserver, Instrument, Observer, Reg, Workgroup, WorkgroupId,
};
use wavesmith_memory::{AccessError, AddressSpace};

/// In every byte, this makes a NaN of each float type from fp8 to f64, and -1 of each integer.
const POISON: u8 = 0xff;

/// Fills a fresh allocation.
pub fn poison(space: &AddressSpace, address: u64, len: u64) -> Result<(), AccessError> {
    static PIECE: [u8; 16 << 10] = [POISON; _];
    let mut offsets = (0..len).step_by(PIECE.len());
    offsets.try_for_each(|at| {
        space.write(address + at, &PIECE[..PIECE.len().min((len - at) as usize)])
    })
}

pub(crate) struct Poisoner;

impl Instrument for Poisoner {}

impl Observer for Poisoner {
    fn dispatch_started(self: Arc<Self>, info: &DispatchInfo) -> Option<Arc<dyn DispatchObserver>> {
        (!info.is_built_in).then(|| Arc::new(Poisoned { id_vgprs: info.initialised[1] }) as _)
    }
}

struct Poisoned {
    /// How many registers hold the work-item ids.
    id_vgprs: usize,
}

impl DispatchObserver for Poisoned {
    fn workgroup_started(&self, _id: WorkgroupId, workgroup: &mut Workgroup) {
        workgroup.lds_mut().fill(POISON);
        workgroup.scratch_mut().fill(POISON);
        let vgprs = self.id_vgprs..workgroup.shape().context.registers.count.into();
        for wave in 0..workgroup.ready_waves() {
            let mut wave = workgroup.wave_mut(wave);
            for vgpr in vgprs.clone() {
                wave.register_mut(Reg::vgpr(vgpr)).fill(u32::from_le_bytes([POISON; 4]));
            }
        }
    }
}
