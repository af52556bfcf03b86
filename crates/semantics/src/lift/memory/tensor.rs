//! gfx1250's tensor data mover, which copies a tile between memory and LDS.
//!
//! The instruction is a loop: it moves one piece of a row, and branches to itself until the tile is
//! done. Its position is in [`Reg::TRANSFER`], which the mode marks as valid.

use wavesmith_isa::Role;

use super::atomic::ARRIVE;
use super::{Location, lds};
use crate::Reg;
use crate::ir::{Address, Expr, Space};
use crate::lift::{Flow, Lifter, Rule, rule};

pub fn find(name: &str) -> Option<Rule> {
    let is_load = match name {
        "load_to_lds" => true,
        "store_from_lds" => false,
        _ => return None,
    };
    rule(move |l| match l.mode.is_in_transfer_at(l.span.start) {
        true => step(l, &Descriptor::of(l), is_load),
        false => start(l),
    })
}

/// The counters of the loop, innermost first: the byte in a row, four more dimensions and the
/// iteration. The bytes of the iteration's earlier rows follow them.
const COUNTERS: usize = 6;

fn start(l: &Lifter<'_>) {
    for index in 0..=COUNTERS {
        l.set(Reg::TRANSFER.plus(index), l.constant(0));
    }
    l.set_mode(l.mode.in_transfer(l.span.start));
    let is_valid = Descriptor::of(l).field(0, 0, 2).differs(0);
    l.set_flow(Flow::Branch { condition: is_valid, target: l.span.start });
}

/// The four groups of a descriptor (CDNA 5 ISA, 10.11.4).
struct Descriptor<'a>([[Expr<'a>; 8]; 4]);

impl<'a> Descriptor<'a> {
    fn of(l: &Lifter<'a>) -> Self {
        let mut groups = [[l.constant(0); 8]; 4];
        let operands = l.instruction.operands().filter(|operand| operand.role == Role::Tensor);
        for (group, operand) in groups.iter_mut().zip(operands) {
            for (index, dword) in group.iter_mut().enumerate().take(operand.dwords.into()) {
                *dword = l.uniform(l.read_operand(&operand, index));
            }
        }
        Descriptor(groups)
    }

    fn wide_field(&self, group: usize, offset: u32, width: u32) -> Expr<'a> {
        let (dwords, first) = (&self.0[group], offset as usize / 32);
        dwords[first].pack(dwords[(first + 1).min(7)]).field(offset % 32, width)
    }

    fn field(&self, group: usize, offset: u32, width: u32) -> Expr<'a> {
        match offset % 32 + width {
            ..=32 => self.0[group][offset as usize / 32].field(offset % 32, width),
            _ => self.wide_field(group, offset, width).low(),
        }
    }

    fn flag(&self, group: usize, bit: u32) -> Expr<'a> {
        self.field(group, bit, 1).differs(0)
    }

    /// The `row`th of the indices that fill the last two groups when gathering.
    fn gathered_row(&self, row: Expr<'a>) -> Expr<'a> {
        let is_wide = self.flag(0, 30);
        let wanted = is_wide.select(row, row >> 1);
        let dwords = self.0[2][..4].iter().chain(&self.0[3][..4]).zip(0..);
        let dword =
            dwords.fold(row.like(0), |found, (&dword, at)| wanted.equals(at).select(dword, found));
        is_wide.select(dword, dword >> (row << 4) & 0xffff)
    }
}

/// One dimension after the first.
struct Dimension<'a> {
    /// The tile's extent; zero if the dimension is not used.
    tile: Expr<'a>,
    /// The tensor's extent.
    size: Expr<'a>,
    /// In elements, and 64 bits wide.
    stride: Expr<'a>,
}

fn step<'a>(l: &Lifter<'a>, d: &Descriptor<'a>, is_load: bool) {
    let counters: [Expr<'a>; COUNTERS] =
        std::array::from_fn(|index| l.builder.get(Reg::TRANSFER.plus(index)));
    let (column, iteration) = (counters[0], counters[5]);
    let earlier_rows = l.builder.get(Reg::TRANSFER.plus(COUNTERS));
    let (element, gathers) = (d.field(1, 16, 2), d.flag(0, 31));
    let iterates = d.flag(1, 19) & !gathers;
    let unless = |condition: Expr<'a>, value: Expr<'a>| condition.select(value.like(0), value);
    let dimension = |tile, size, stride| Dimension { tile, size, stride };
    let dimensions = [
        dimension(d.field(1, 128, 16), d.field(1, 80, 32), d.wide_field(1, 160, 48)),
        dimension(
            unless(gathers, d.field(1, 144, 16)),
            d.field(2, 0, 32),
            d.wide_field(1, 208, 48),
        ),
        dimension(
            unless(gathers | iterates, d.field(2, 112, 16)),
            d.field(2, 32, 32),
            d.wide_field(2, 64, 48),
        ),
        dimension(
            unless(gathers | iterates, d.field(3, 80, 16)),
            d.field(3, 48, 32),
            d.wide_field(3, 0, 48),
        ),
    ];

    // Iterating takes its steps and count from the fields of the fourth dimension.
    let mut row_start = iteration.zero_extend() * dimensions[2].stride;
    let mut row_exists = l.builder.bool(true);
    for (index, Dimension { tile, size, stride }) in dimensions.iter().enumerate() {
        let counter = counters[index + 1];
        let coordinate =
            if index == 0 { gathers.select(d.gathered_row(counter), counter) } else { counter };
        row_start = row_start + coordinate.zero_extend() * *stride;
        row_exists = row_exists & (tile.equals(0) | coordinate.lt_u(*size));
    }
    let width = d.field(1, 112, 16) << element;
    let present = row_exists.select(d.field(1, 112, 16).min_u(d.field(1, 48, 32)) << element, 0);
    let base = d.wide_field(0, 64, 57) + (row_start << element);
    let dense_start = earlier_rows + ((iteration * dimensions[2].size) << element);

    // Lanes move dwords, unless the row or the tensor ends within one.
    let by_dwords = !(width | present).has(3);
    for (bytes, is_used) in [(4, by_dwords), (1, !by_dwords)] {
        let index = column + l.builder.lane_id() * u64::from(bytes);
        let address = Address { space: Space::Global, base: Some(base), index, offset: 0 };
        let memory = Location { address, lanes: is_used & index.lt_u(present), bounds: None };
        let dense = dense_start + index;
        let padding = (dense >> (d.field(1, 22, 3) + 3))
            * unless(!d.flag(1, 20), (d.field(1, 25, 7) + 1) << 2);
        let tile =
            lds::locate(l, d.field(0, 32, 32) + if is_load { dense + padding } else { dense }, 0);
        if is_load {
            let data = memory.lanes.select(memory.load(l, bytes)[0], 0);
            Location { lanes: is_used & index.lt_u(width), ..tile }.store(l, bytes, &[data]);
        } else {
            memory.store(l, bytes, &Location { lanes: memory.lanes, ..tile }.load(l, bytes));
        }
    }

    let lanes = l.builder.lanes() as u64;
    let [second, third, fourth, fifth] = dimensions.map(|dimension| dimension.tile);
    let limits = [width, second, third, fourth, fifth, unless(!iterates, d.field(2, 112, 16) + 1)];
    let mut wraps = [l.builder.bool(true); COUNTERS + 1];
    for (index, (counter, limit)) in counters.into_iter().zip(limits).enumerate() {
        let next = counter
            + if index == 0 {
                by_dwords.select(l.constant(lanes as u32 * 4), lanes)
            } else {
                wraps[index].as_flag()
            };
        wraps[index + 1] = wraps[index] & next.ge_u(limit);
        l.set(Reg::TRANSFER.plus(index), unless(wraps[index + 1], next));
    }
    l.set(
        Reg::TRANSFER.plus(COUNTERS),
        unless(wraps[5], wraps[1].select(earlier_rows + width, earlier_rows)),
    );

    let is_done = wraps[COUNTERS];
    let barrier = lds::locate(l, d.field(1, 32, 16) << 3, 0);
    let arrives = is_done & d.flag(1, 18) & l.builder.lane_id().equals(0);
    Location { lanes: arrives, ..barrier }.update(l, ARRIVE, &[l.builder.u64(1)]);
    l.set_flow(Flow::Branch { condition: !is_done, target: l.span.start });
}
