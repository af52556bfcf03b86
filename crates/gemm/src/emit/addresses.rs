//! Address registers. Accesses whose addresses differ by a small constant share one.

use wavesmith_isa::{Field, Role};

use super::builder::{Code, LdsNote, Regs, emit, scalar};
use crate::index::Index;
use crate::plan::lds::LdsAccess;
use crate::plan::tile::Transfer;

const MAX_LDS_OFFSET: u32 = 0xffff;
/// The smallest limit of any target, less room for the offsets within a transfer.
const MAX_BUFFER_OFFSET: u32 = 0xfff - 15;

/// A register and an immediate offset.
#[derive(Clone, Copy)]
pub struct Address {
    pub register: Regs,
    pub offset: u32,
}

/// The registers for some LDS accesses.
pub struct LdsAddresses(Vec<(Regs, Index)>);

impl LdsAddresses {
    pub fn new(code: &mut Code, addresses: impl IntoIterator<Item = Index>) -> Self {
        let mut addresses: Vec<_> = addresses.into_iter().collect();
        addresses.sort_by_key(Index::first);
        let mut known = Self(Vec::new());
        for address in addresses {
            if known.find(&address).is_none() {
                known.0.push((code.vgprs(1), address));
            }
        }
        code.evaluate(&known.0);
        known
    }

    fn find(&self, address: &Index) -> Option<Address> {
        self.0.iter().find_map(|(register, held)| {
            let is_near = address.first().wrapping_sub(held.first()) <= MAX_LDS_OFFSET;
            let offset = is_near.then(|| address.distance_from(held))??;
            Some(Address { register: *register, offset })
        })
    }

    pub fn read(&self, code: &mut Code, buffer: &LdsBuffer, access: &LdsAccess, to: Regs) {
        let name = ["ds_read_b32", "ds_read_b64", "ds_read_b96", "ds_read_b128"];
        let name = access.transposing.unwrap_or(name[access.bytes as usize / 4 - 1]);
        self.access(code, name, buffer, access, (Role::Vdst, to));
    }

    pub fn write(&self, code: &mut Code, buffer: &LdsBuffer, access: &LdsAccess, from: Regs) {
        let name = ["ds_write_b32", "ds_write_b64", "ds_write_b96", "ds_write_b128"];
        self.access(code, name[access.bytes as usize / 4 - 1], buffer, access, (Role::Data0, from));
    }

    fn access(
        &self,
        code: &mut Code,
        name: &str,
        buffer: &LdsBuffer,
        access: &LdsAccess,
        (role, data): (Role, Regs),
    ) {
        let addresses = buffer.address(access);
        let Address { register, offset } = self.find(&addresses).expect("the access was announced");
        let data = data.bytes(access.at, access.bytes);
        let operands = [(role, data.into()), (Role::Vaddr, register.into())];
        let statement = code.build(name, &operands, &[(Field::Offset, offset)]);
        statement.lds = Some(LdsNote { matrix: buffer.matrix, addresses });
        statement.buffer = Some(buffer.id);
    }
}

/// A part of LDS that holds one tile.
#[derive(Clone, Copy)]
pub struct LdsBuffer {
    pub matrix: &'static str,
    pub start: u32,
    pub id: u32,
}

impl LdsBuffer {
    pub fn address(&self, access: &LdsAccess) -> Index {
        &access.offset + self.start
    }
}

/// The registers for some transfers, as offsets from a tile's first byte.
pub struct TileAddresses {
    held: Vec<(Regs, Transfer)>,
    max_offset: u32,
}

impl TileAddresses {
    /// `pitch` holds the bytes from one line to the next.
    pub fn new<'a>(
        code: &mut Code,
        pitch: Regs,
        transfers: impl IntoIterator<Item = &'a Transfer>,
    ) -> Self {
        Self::within(code, pitch, MAX_BUFFER_OFFSET, transfers)
    }

    /// Likewise, with immediate offsets of at most `max_offset`.
    pub fn within<'a>(
        code: &mut Code,
        pitch: Regs,
        max_offset: u32,
        transfers: impl IntoIterator<Item = &'a Transfer>,
    ) -> Self {
        let mut known = Self { held: Vec::new(), max_offset };
        for transfer in transfers {
            if known.try_find(transfer).is_some() {
                continue;
            }
            let register = code.vgprs(1);
            let parallel = known.held.iter().find_map(|(register, held)| {
                let lines = transfer.line.distance_from(&held.line)?;
                Some((*register, lines, transfer.byte.distance_from(&held.byte)?))
            });
            code.scope(|code| match parallel {
                Some((other, lines, bytes)) => {
                    let distance = scalar!(code, "s_mul_i32", pitch, lines);
                    if bytes != 0 {
                        emit!(code, "s_add_u32", distance, distance, bytes);
                    }
                    emit!(code, "v_add_u32", register, distance, other)
                }
                None => {
                    let byte = code.vgprs(1);
                    code.evaluate(&[
                        (register, transfer.line.clone()),
                        (byte, transfer.byte.clone()),
                    ]);
                    emit!(code, "v_mul_lo_u32", register, pitch, register);
                    emit!(code, "v_add_u32", register, register, byte)
                }
            });
            known.held.push((register, transfer.clone()));
        }
        known
    }

    fn try_find(&self, transfer: &Transfer) -> Option<Address> {
        self.held.iter().find_map(|(register, held)| {
            let offset = transfer.byte.first().wrapping_sub(held.byte.first());
            let is_it = transfer.line.first() == held.line.first()
                && offset <= self.max_offset
                && transfer.line.distance_from(&held.line).is_some()
                && transfer.byte.distance_from(&held.byte).is_some();
            is_it.then_some(Address { register: *register, offset })
        })
    }

    pub fn find(&self, transfer: &Transfer) -> Address {
        self.try_find(transfer).expect("the transfer was announced")
    }
}
