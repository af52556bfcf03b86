//! LDS accesses whose addresses A0 gets wrong.

use smallvec::SmallVec;
use wavesmith_isa::{Field, Register, Role, Value};

use super::{Draft, Outcome, Patch};
use crate::body::{M0, Registers, emit};

const LARGEST_OFFSET: i32 = 0xffff;

/// One half of an access with two addresses.
struct Access {
    result: Option<Register>,
    address: Register,
    data: Option<Register>,
    offset: i32,
}

impl Access {
    fn spoils(&self, other: &Self) -> bool {
        let mut inputs = other.data.into_iter().chain([other.address]);
        self.result.is_some_and(|result| inputs.any(|input| result.overlaps(input)))
    }
}

/// Copies registers, adding `addend` to each.
fn copy_plus(d: &mut Draft, from: Register, addend: i32) -> Result<Register, &'static str> {
    let to = d.vgprs(from.dwords)?;
    d.settle_operands();
    for index in 0..from.dwords {
        emit!(d, "v_add_nc_u32", to.part(index, 1), addend, from.part(index, 1));
    }
    d.wait_for_vgprs();
    Ok(to)
}

/// A0 corrupts LDS when these are not aligned to their element, which single accesses need not be.
pub fn split_pair(d: &mut Draft) -> Outcome {
    d.resolve_banks()?;
    let name = d.instruction.mnemonic();
    let dwords: u8 = if name.ends_with("b64") { 2 } else { 1 };
    let stride = 4 * i32::from(dwords) * if name.contains("stride64") { 64 } else { 1 };
    let address = d.register(Role::Vaddr)?;
    let mut accesses = [(0, Role::Data0, Field::Offset0), (1, Role::Data1, Field::Offset1)].map(
        |(index, data, offset)| Access {
            result: d.register(Role::Vdst).ok().map(|result| result.part(index, dwords)),
            address,
            data: d.register(data).ok(),
            offset: d.field(offset) * stride,
        },
    );
    for access in accesses.iter_mut().filter(|access| access.offset > LARGEST_OFFSET) {
        access.address = copy_plus(d, address, std::mem::take(&mut access.offset))?;
    }
    let [first, second] = &mut accesses;
    if first.spoils(second) {
        // Exchanges at one place must keep their order.
        let commute = first.data.is_none() || d.field(Field::Offset0) != d.field(Field::Offset1);
        if commute && !second.spoils(first) {
            std::mem::swap(first, second);
        } else {
            second.address = copy_plus(d, second.address, 0)?;
            second.data = second.data.map(|data| copy_plus(d, data, 0)).transpose()?;
        }
    }
    let single = name.replace("_2addr", "").replace("_stride64", "");
    for Access { result, address, data, offset } in accesses {
        let operands = [result, Some(address), data].into_iter().flatten().map(Value::Register);
        d.emit(&single, &operands.collect::<SmallVec<[_; 3]>>(), &[(Field::Offset, offset)]);
    }
    emit!(d, "s_wait_dscnt"; Simm16 = 0);
    Ok(Some(Patch::LdsPair))
}

/// A0 takes only 16 of the 20 bits of the address in M0.
pub fn by_lane(d: &mut Draft) -> Outcome {
    d.resolve_banks()?;
    let (offset, result) = (d.field(Field::Offset), d.register(Role::Vdst));
    let address = result.or_else(|_| d.vgprs(1))?;
    // An earlier load into the result would have finished before the original instruction.
    if result.is_ok() {
        d.settle_vgprs()
    } else {
        d.settle_operands()
    }
    emit!(d, "v_bfe_u32", address, M0, 2, 18);
    emit!(d, "v_mbcnt_lo_u32_b32", address, -1, address);
    emit!(d, "v_lshlrev_b32", address, 2, address);
    d.wait_for_vgprs();
    match d.register(Role::Data0) {
        Ok(data) => emit!(d, "ds_store_b32", address, data; Offset = offset),
        Err(_) => emit!(d, "ds_load_b32", address, address; Offset = offset),
    }
    Ok(Some(Patch::LdsAddTid))
}
