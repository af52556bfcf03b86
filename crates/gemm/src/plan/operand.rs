//! The way that A, B or their scales take from memory to the matrix instructions.

use wavesmith_isa::{Feature, Generation};
use wavesmith_semantics::lift::matrix::Matrix;

use super::copy::{self, Block, DirectLoad};
use super::fragment::{self, KOrder};
use super::lds::{Gaps, LdsAccess, LdsLayout};
use super::search::{Freedom, Search};
use super::tile::{Tile, Transfer};
use super::{Shape, has_instruction};
use crate::error::require;
use crate::{Limit, LoadPath, Options, Padding, SCALE_BLOCK, Swizzle};

const MAX_PADDING: u32 = 1024;

/// Something for each fragment: by its group along K, then by its repeat along M or N.
pub type ByFragment<T> = Vec<Vec<Vec<T>>>;

/// A, B, or the block scales of one.
pub struct Operand {
    /// The name of its argument.
    pub name: &'static str,
    /// 0 for A and 1 for B.
    pub side: usize,
    /// How many values of K one element stands for.
    pub k_per_element: u32,
    pub tile: Tile,
    pub fragment_dwords: u32,
    pub route: Route,
}

pub enum Route {
    Registers(ByFragment<Transfer>),
    Lds(Shared),
}

/// A tile that the workgroup shares through LDS.
pub struct Shared {
    pub layout: LdsLayout,
    pub buffer_bytes: u32,
    /// The copy through registers. The last, partial tile always takes it.
    pub blocks: Vec<Block>,
    pub filling: Filling,
    pub reads: ByFragment<LdsAccess>,
}

/// How whole tiles get into LDS.
pub enum Filling {
    Blocks,
    Direct(Vec<DirectLoad>),
    /// Each wave asks the tensor data mover for so many lines.
    Tensor {
        lines: u32,
    },
}

/// What the plans of all operands start from.
pub struct Context<'a> {
    pub options: &'a Options,
    pub shape: &'a Shape,
    pub matrix: &'a Matrix,
    pub order: &'a KOrder,
}

/// The tile of A (`side` 0) or B.
pub fn tile_of(options: &Options, shape: &Shape, side: usize) -> Tile {
    Tile {
        bits: options.inputs[side].bits(),
        rows: shape.tile[side],
        depth: shape.tile[2],
        is_k_contiguous: options.layout.is_k_contiguous()[side],
    }
}

impl Context<'_> {
    /// `fragment` of each one's first row and first K.
    fn by_fragment<T>(&self, side: usize, fragment: impl Fn(u32, u32) -> Vec<T>) -> ByFragment<T> {
        let (shape, depth) = (self.shape, self.matrix.k * self.order.steps);
        let group = |k| (0..shape.repeats[side]).map(|at| fragment(at * shape.span, k)).collect();
        (0..shape.tile[2]).step_by(depth as usize).map(group).collect()
    }

    pub fn scales(&self, side: usize) -> Operand {
        let [rows, depth] = [self.shape.tile[side], self.shape.tile[2] / SCALE_BLOCK];
        let tile = Tile { bits: 8, rows, depth, is_k_contiguous: true };
        let first = fragment::scale_fragment(self.shape, self.matrix, side, tile);
        let loads = self.by_fragment(side, |row, k| vec![tile.moved(&first, row, k / SCALE_BLOCK)]);
        Operand {
            name: ["scale_a", "scale_b"][side],
            side,
            k_per_element: SCALE_BLOCK,
            tile,
            fragment_dwords: 1,
            route: Route::Registers(loads),
        }
    }

    /// Plans A or B, whose buffer in LDS may grow to `room` bytes.
    pub fn factor(&self, side: usize, path: LoadPath, room: u32) -> Result<Operand, Limit> {
        let tile = tile_of(self.options, self.shape, side);
        let route = match path {
            LoadPath::Registers => Route::Registers(self.loads(side, tile)?),
            _ => Route::Lds(self.shared(side, tile, path, room)?),
        };
        let fragment_dwords = self.order.slots(side) * tile.bits / 32;
        Ok(Operand { name: ["a", "b"][side], side, k_per_element: 1, tile, fragment_dwords, route })
    }

    fn loads(&self, side: usize, tile: Tile) -> Result<ByFragment<Transfer>, Limit> {
        require!(
            tile.is_k_contiguous || tile.bits >= 8,
            "{}-bit elements whose K is not contiguous have to go through LDS",
            tile.bits
        );
        let runs = self.order.fragment(self.shape, side, tile);
        let width = if tile.bits == 6 { 8 } else { 16 };
        let first: Vec<_> = runs.iter().flat_map(|run| run.pieces(width)).collect();
        Ok(self.by_fragment(side, |row, k| first.iter().map(|it| tile.moved(it, row, k)).collect()))
    }

    fn shared(&self, side: usize, tile: Tile, path: LoadPath, room: u32) -> Result<Shared, Limit> {
        let (shape, target) = (self.shape, self.shape.target);
        let is_searched = self.options.swizzle == Swizzle::Auto;
        let needs_transposing = !tile.is_k_contiguous && tile.bits < 32;
        let transposing =
            fragment::transposing_read(shape, tile.bits).filter(|_| needs_transposing);
        let turns_in_registers = needs_transposing && transposing.is_none();
        let spreads = transposing.is_some() && tile.bits == 6;
        if path != LoadPath::Lds && (turns_in_registers || spreads) {
            return Err(Limit::Instruction(format!(
                "{target} has no LDS read that transposes packed {}-bit elements, which a {path} \
                 load needs unless K is contiguous",
                tile.bits
            )));
        }
        let image = Tile { is_k_contiguous: tile.is_k_contiguous || turns_in_registers, ..tile };
        let mut blocks = match turns_in_registers {
            true => copy::transposing(shape, tile, image),
            false => copy::plain(shape, tile, transposing.is_some(), !is_searched),
        };
        let first = match &transposing {
            Some((_, how)) => self.order.transposed_fragment(shape, side, image, how),
            None => self.order.fragment(shape, side, image),
        };
        let transposing = transposing.map(|it| it.0);
        let first: Vec<_> =
            first.iter().map(|it| LdsAccess { transposing, ..image.dense(it) }).collect();
        let mut reads = self.by_fragment(side, |row, k| {
            let elements =
                if image.is_k_contiguous { row * image.depth + k } else { k * image.rows + row };
            let moved = |it: &LdsAccess| &it.offset + elements * image.bits / 8;
            first.iter().map(|it| LdsAccess { offset: moved(it), ..*it }).collect()
        });

        let mover = Mover::new(shape, tile, path)?;
        let padding = self.options.padding[side].or(is_searched.then_some(Padding::Auto));
        let mut start = LdsLayout { spreads, ..LdsLayout::default() };
        if let Some(Padding::Fixed { every, bytes }) = padding {
            let unit = if spreads { 16 } else { transposing.map_or(4, |_| first[0].bytes) };
            require!(
                every > 0 && bytes <= MAX_PADDING && (every | bytes).is_multiple_of(unit),
                "this tile's padding and the bytes between must be multiples of {unit}, and the \
                 padding at most {MAX_PADDING}"
            );
            mover.check(tile, Gaps { every, bytes })?;
            start.gaps = Some(Gaps { every, bytes });
        }
        let writes = blocks.iter().filter(|_| path == LoadPath::Lds);
        let writes: Vec<_> = writes.flat_map(|block| block.writes.iter().flatten()).collect();
        let all_reads: Vec<_> = reads.iter().flatten().flatten().collect();
        let search = Search::new(shape, &start, tile.bytes(), &all_reads, &writes);
        let mut gaps = match padding {
            Some(Padding::Auto) => gap_choices(image.line_bytes(), spreads, search.widest()),
            _ => Vec::new(),
        };
        gaps.retain(|&gaps| mover.check(tile, gaps).is_ok());
        // The last tile's writes are not searched, but a swizzle must keep them whole too.
        let granule = if path == LoadPath::Lds { 4 } else { 16 };
        let swizzle_granule = (is_searched && path != LoadPath::Tensor).then_some(granule);
        let layout = search.best(start, &Freedom { swizzle_granule, gaps, room });

        let writes = blocks.iter_mut().flat_map(|block| &mut block.writes);
        for accesses in reads.iter_mut().flatten().chain(writes) {
            *accesses = layout.apply(accesses);
        }
        let filling = match mover {
            Mover::Registers => Filling::Blocks,
            Mover::Direct { bytes, .. } => {
                Filling::Direct(copy::direct(shape, tile, &layout, bytes))
            }
            Mover::Tensor { lines } => Filling::Tensor { lines },
        };
        Ok(Shared { buffer_bytes: layout.size(tile.bytes()), layout, blocks, filling, reads })
    }
}

/// Gaps after some lines, or after a power of two of bytes.
fn gap_choices(line_bytes: u32, spreads: bool, unit: u32) -> Vec<Gaps> {
    let line_bytes = if spreads { line_bytes / 3 * 4 } else { line_bytes };
    let mut intervals: Vec<_> = (0..5).flat_map(|at| [line_bytes << at, 64 << at]).collect();
    intervals.sort_unstable();
    intervals.dedup();
    let gaps = |every| [1, 2, 3, 4, 8, 16].map(|units| Gaps { every, bytes: units * unit });
    intervals.into_iter().flat_map(gaps).filter(|gaps| gaps.bytes < 256).collect()
}

/// What writes whole tiles to LDS, and so limits their layout.
enum Mover {
    Registers,
    Direct { bytes: u32, wave_bytes: u32 },
    Tensor { lines: u32 },
}

impl Mover {
    fn new(shape: &Shape, tile: Tile, path: LoadPath) -> Result<Self, Limit> {
        let target = shape.target;
        let missing = |what| Err(Limit::Instruction(format!("{target} has no {what}")));
        match path {
            LoadPath::Direct if target.generation() != Generation::Gfx9 => {
                missing("buffer load that writes LDS")
            }
            LoadPath::Direct => {
                let is_cdna4 =
                    target.has(Feature::Cdna3) && has_instruction(target, "ds_read_b64_tr_b16");
                let fits = |bytes: &u32| {
                    tile.line_bytes().is_multiple_of(*bytes)
                        && tile.bytes().is_multiple_of(bytes * shape.lanes)
                };
                let bytes = [16, 4].into_iter().skip(usize::from(!is_cdna4)).find(fits);
                let bytes = bytes.expect("a tile has a dword for each lane");
                Ok(Self::Direct { bytes, wave_bytes: bytes * shape.lanes })
            }
            LoadPath::Tensor if !has_instruction(target, "tensor_load_to_lds") => {
                missing("tensor loads")
            }
            LoadPath::Tensor => {
                let parts =
                    (1..=shape.wave_count()).rfind(|&parts| tile.lines().is_multiple_of(parts));
                Ok(Self::Tensor { lines: tile.lines() / parts.unwrap_or(1) })
            }
            LoadPath::Lds | LoadPath::Registers => Ok(Self::Registers),
        }
    }

    fn check(&self, tile: Tile, Gaps { every, bytes }: Gaps) -> Result<(), Limit> {
        match *self {
            Self::Registers => {}
            Self::Direct { wave_bytes, bytes: unit } => require!(
                every.is_multiple_of(wave_bytes) && bytes.is_multiple_of(unit),
                "a direct load writes {wave_bytes} consecutive bytes, so padding must come after \
                 a multiple of that, and be a multiple of {unit}"
            ),
            Self::Tensor { lines } => {
                let share = lines * tile.line_bytes();
                require!(
                    every.is_power_of_two()
                        && (8..=1024).contains(&every)
                        && share.is_multiple_of(every)
                        && bytes <= 512,
                    "a tensor load pads by at most 512 bytes, after a power of two from 8 to 1024 \
                     that divides a wave's {share} bytes"
                );
            }
        }
        Ok(())
    }
}
