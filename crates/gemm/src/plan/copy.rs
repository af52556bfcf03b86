//! How a workgroup's work-items share the copying of a tile into LDS.

use super::Shape;
use super::lds::{LdsAccess, LdsLayout, SIX_BIT_CHUNK};
use super::tile::{Tile, Transfer};
use crate::index::Index;

/// What a work-item loads into some registers and then writes to LDS.
pub struct Block {
    pub loads: Vec<Transfer>,
    /// If the block is transposed, each row in turn starts at `at` 0.
    pub writes: Vec<Vec<LdsAccess>>,
    pub dwords: u32,
}

/// The number of the piece, of `count`, that each work-item takes in each round. Where the last
/// round has too few, some are copied twice.
fn rounds(shape: &Shape, count: u32) -> impl Iterator<Item = Index> {
    (0..count).step_by(shape.work_items() as usize).map(move |first| {
        let piece = &shape.work_item + first;
        if first + shape.work_items() > count { piece % count } else { piece }
    })
}

/// The first choice that keeps all work-items equally busy, or else the one with the least idling.
fn evenest<T: Copy>(
    shape: &Shape,
    choices: impl Iterator<Item = T>,
    count: impl Fn(T) -> u32,
) -> T {
    let load = |&choice: &T| {
        let count = count(choice);
        count.next_multiple_of(shape.work_items()) * 4 / count
    };
    choices.min_by_key(load).expect("lines are whole dwords")
}

/// Copies lines as they are, for reads along or across them.
/// Work-items take either consecutive lines or evenly spaced ones.
pub fn plain(
    shape: &Shape,
    tile: Tile,
    is_read_across: bool,
    takes_consecutive: bool,
) -> Vec<Block> {
    let widths: &[u32] = match tile.bits {
        6 if is_read_across => &[SIX_BIT_CHUNK],
        // Each lane then reads 8 bytes of another line, and a swizzle has to move those apart.
        4 if is_read_across => &[8, 4],
        _ => &[16, 8, 4],
    };
    let widths = widths.iter().copied().filter(|&bytes| tile.line_bytes().is_multiple_of(bytes));
    let bytes = evenest(shape, widths, |bytes| tile.bytes() / bytes);
    let (count, per_line) = (tile.bytes() / bytes, tile.line_bytes() / bytes);
    let place = |piece: &Index| (piece / per_line, piece % per_line * bytes);
    let block = |(line, byte)| {
        let load = Transfer { line, byte, bytes, at: 0 };
        Block {
            writes: vec![vec![tile.dense(&load)]],
            loads: vec![load],
            dwords: bytes.div_ceil(4),
        }
    };
    let items = shape.work_items();
    if !count.is_multiple_of(items) || !items.is_multiple_of(per_line) {
        return rounds(shape, count).map(|piece| block(place(&piece))).collect();
    }
    let (line, byte) = place(&shape.work_item);
    let (line, step) =
        if takes_consecutive { (line * (count / items), 1) } else { (line, items / per_line) };
    (0..count / items).map(|round| block((&line + round * step, byte.clone()))).collect()
}

/// Copies a tile whose K is not contiguous into `image`, whose K is.
pub fn transposing(shape: &Shape, tile: Tile, image: Tile) -> Vec<Block> {
    const MAX_DWORDS: u32 = 32;
    // The bytes of a load and of a write.
    let widths: &[(u32, u32)] = match tile.bits {
        6 => &[(SIX_BIT_CHUNK, SIX_BIT_CHUNK)],
        _ => &[(16, 16), (16, 8), (8, 8), (16, 4), (8, 4), (4, 4)],
    };
    let sides = widths.iter().map(|&(load, write)| (load * 8 / tile.bits, write * 8 / tile.bits));
    let sides = sides.filter(|&(rows, depth)| {
        tile.rows.is_multiple_of(rows)
            && tile.depth.is_multiple_of(depth)
            && (rows * depth * tile.bits / 32 <= MAX_DWORDS || tile.bits == 6)
    });
    let (rows, depth) =
        evenest(shape, sides, |(rows, depth)| tile.rows / rows * tile.depth / depth);
    let (across, down) = (tile.rows / rows, tile.depth / depth);
    let line_dwords = (rows * tile.bits / 32).next_power_of_two();

    // Eight neighbouring lanes load from one line. The next lanes complete their 16 bytes of LDS,
    // which a swizzle moves as a whole.
    let common = |count: u32, wanted: u32| wanted.min(1 << count.trailing_zeros());
    let (near_rows, near_k) = (common(across, 8), common(down, 128 / (depth * tile.bits)));
    let block = |piece: Index| {
        let far = &piece / (near_rows * near_k);
        let row = (&piece % near_rows + &far % (across / near_rows) * near_rows) * rows;
        let k = (&piece / near_rows % near_k + far / (across / near_rows) * near_k) * depth;
        let (load, write) =
            (tile.transfer(row.clone(), k.clone(), rows, 0), image.transfer(row, k, depth, 0));
        let load = |line| Transfer { at: line * line_dwords * 4, ..tile.moved(&load, 0, line) };
        let write = image.dense(&write);
        let write = |row: u32| {
            vec![LdsAccess { offset: &write.offset + row * image.line_bytes(), ..write.clone() }]
        };
        Block {
            loads: (0..depth).map(load).collect(),
            writes: (0..rows).map(write).collect(),
            dwords: depth * line_dwords,
        }
    };
    rounds(shape, across * down).map(block).collect()
}

/// A load that writes a wave's lanes to consecutive places in LDS.
pub struct DirectLoad {
    pub source: Transfer,
    /// Where the wave's first lane writes.
    pub start: Index,
}

/// Copies with loads of `bytes` to LDS. The hardware fixes where a lane writes, so the swizzle
/// decides what it loads.
pub fn direct(shape: &Shape, tile: Tile, layout: &LdsLayout, bytes: u32) -> Vec<DirectLoad> {
    let load = |piece: Index| {
        let offset = layout.swizzled(&piece * bytes);
        let (line, byte) = (&offset / tile.line_bytes(), &offset % tile.line_bytes());
        let start = layout.pad(piece / shape.lanes * (shape.lanes * bytes));
        DirectLoad { source: Transfer { line, byte, bytes, at: 0 }, start }
    };
    rounds(shape, tile.bytes() / bytes).map(load).collect()
}
