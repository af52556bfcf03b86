//! The PM4 packets that runtimes send through an AQL queue.

use wavesmith_memory::View;

use crate::QueueError;

const NOP: u32 = 0x10;
const ACQUIRE_MEM: u32 = 0x58;
/// A NOP with this count has no body.
const EMPTY_COUNT: u32 = 0x3fff;

/// Executes an indirect buffer.
pub(super) fn execute(view: &mut View, address: u64, dwords: u32) -> Result<(), QueueError> {
    let mut done = 0;
    while done < dwords {
        let header = view.load_u32(address + 4 * u64::from(done))?;
        let (kind, count, opcode) = (header >> 30, header >> 16 & 0x3fff, header >> 8 & 0xff);
        done += match (kind, opcode) {
            (2, _) => 1,
            (3, NOP) if count == EMPTY_COUNT => 1,
            (3, NOP) => count + 2,
            // Our only cache is the one of translations.
            (3, ACQUIRE_MEM) => {
                view.space().code_changed();
                count + 2
            }
            (3, _) => return refuse(format!("PM4 opcode {opcode:#04x} is not modelled")),
            _ => return refuse(format!("PM4 packets of type {kind} are not modelled")),
        };
    }
    if done > dwords {
        return refuse(format!("PM4 packets of {done} dwords overrun their buffer of {dwords}"));
    }
    Ok(())
}

fn refuse(text: String) -> Result<(), QueueError> {
    Err(QueueError::Packet(text))
}
