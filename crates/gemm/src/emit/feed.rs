//! The loads that bring one whole tile of an operand after another.

use wavesmith_isa::Special;

use super::Kernel;
use super::addresses::{LdsAddresses, TileAddresses};
use super::builder::{Code, Regs, emit, scalar};
use super::multiply::Fragments;
use super::staging::{self, Writer};
use super::tiles::Work;
use super::window::{TensorWindow, Window, load_name};
use crate::plan::copy::{Block, DirectLoad};
use crate::plan::operand::{ByFragment, Filling, Route};
use crate::plan::tile::Transfer;

enum Mover<'a> {
    Fragments(&'a ByFragment<Transfer>, TileAddresses),
    Blocks(Staged<'a>),
    /// Each load's place in LDS is an SGPR plus a constant.
    Direct(&'a [DirectLoad], TileAddresses, Vec<(Regs, u32)>),
    Tensor(TensorWindow, Regs),
}

struct Staged<'a> {
    blocks: &'a [Block],
    sources: TileAddresses,
    destinations: LdsAddresses,
    writer: Writer,
    registers: Vec<Regs>,
}

/// The state of one operand's loads.
pub struct Feed<'a> {
    kernel: &'a Kernel<'a>,
    /// The operand's place in the plan.
    at: usize,
    window: Window,
    /// The tiles that the loop has left, the current one included.
    count: Regs,
    /// The bytes from one tile to the next.
    step: Regs,
    mover: Mover<'a>,
}

impl<'a> Feed<'a> {
    pub fn new(code: &mut Code, kernel: &'a Kernel, work: &Work, at: usize, count: Regs) -> Self {
        let (plan, operand) = (kernel.plan, &kernel.plan.operands[at]);
        let tile = operand.tile;
        let opened = |code: &mut Code| {
            let window = Window::new(code);
            code.scope(|code| {
                let mut part = work.part(code, operand, None);
                // A load that straddles the end would be dropped, and more lines follow anyway.
                if !tile.is_k_contiguous && tile.bits < 32 {
                    let bytes = scalar!(code, "s_add_u32", part.bytes, 3);
                    part.bytes = emit!(code, "s_andn2_b32", bytes, bytes, 3).into();
                }
                window.open(code, kernel, operand.name, tile.bits, &part);
            });
            window
        };
        let (window, mover) = match &operand.route {
            Route::Registers(loads) => {
                let window = opened(code);
                let sources =
                    TileAddresses::new(code, window.pitch, loads.iter().flatten().flatten());
                (window, Mover::Fragments(loads, sources))
            }
            Route::Lds(shared) => match &shared.filling {
                Filling::Blocks => {
                    let window = opened(code);
                    (window, Mover::Blocks(Staged::new(code, kernel, at, window, &shared.blocks)))
                }
                Filling::Direct(loads) => {
                    let window = opened(code);
                    // An immediate offset would move the destination too.
                    let sources = loads.iter().map(|load| &load.source);
                    let sources = TileAddresses::within(code, window.pitch, 0, sources);
                    (window, Mover::Direct(loads, sources, starts(code, loads)))
                }
                &Filling::Tensor { lines } => {
                    let tensor = TensorWindow::new(code);
                    let first = &plan.shape.wave % (tile.lines() / lines) * lines;
                    let start = code.uniform(&shared.layout.place(&first * tile.line_bytes()));
                    code.scope(|code| {
                        let (first, part) = (code.uniform(&first), work.part(code, operand, None));
                        let matrix = (operand.name, tile, shared.layout.gaps);
                        tensor.open(code, kernel, matrix, (first, lines), part);
                    });
                    (tensor.window, Mover::Tensor(tensor, start))
                }
            },
        };
        let step = match tile.is_k_contiguous {
            true => scalar!(code, "s_mov_b32", tile.line_bytes()),
            false => scalar!(code, "s_mul_i32", window.pitch, tile.lines()),
        };
        Self { kernel, at, window, count, step, mover }
    }

    /// Whether its loads go to the registers of the fragments.
    pub fn bypasses_lds(&self) -> bool {
        matches!(self.mover, Mover::Fragments(..))
    }

    /// Whether its loads go to registers, from where [`Self::write`] takes them.
    pub fn is_staged(&self) -> bool {
        matches!(self.mover, Mover::Blocks(_))
    }

    /// Whether its loads go to LDS.
    pub fn is_direct(&self) -> bool {
        !self.bypasses_lds() && !self.is_staged()
    }

    /// Loads the `tile`th tile, which is `lead` tiles ahead of the loop's current one.
    pub fn load(&self, code: &mut Code, fragments: &Fragments, tile: u32, lead: u32) {
        let (window, buffer) = (self.window, self.kernel.buffer(self.at, tile));
        match &self.mover {
            Mover::Fragments(loads, sources) => {
                for (group, loads) in (tile * self.kernel.plan.groups..).zip(*loads) {
                    for (repeat, loads) in (0..).zip(loads) {
                        let to = fragments.of(self.at, group, repeat);
                        staging::load(code, window, sources, loads, to, u32::MAX);
                    }
                }
            }
            Mover::Blocks(staged) => {
                (0..staged.blocks.len()).for_each(|at| staged.load(code, window, at))
            }
            Mover::Direct(loads, sources, starts) => {
                for (DirectLoad { source, .. }, &(start, offset)) in loads.iter().zip(starts) {
                    emit!(
                        code,
                        "s_add_u32",
                        Regs::special(Special::M0, 1),
                        start,
                        buffer.start.wrapping_add(offset)
                    );
                    let (name, address) = (load_name(source.bytes), sources.find(source));
                    window.access(code, name, None, address, None, &[]).buffer = Some(buffer.id);
                }
            }
            Mover::Tensor(tensor, start) => {
                tensor.load(code, *start, buffer.start).buffer = Some(buffer.id)
            }
        }
        self.advance(code, lead);
    }

    /// Writes the `tile`th tile to LDS. With a `lead`, each block's registers are loaded again
    /// as soon as they are free.
    pub fn write(&self, code: &mut Code, tile: u32, lead: Option<u32>) {
        let Mover::Blocks(staged) = &self.mover else { return };
        let buffer = self.kernel.buffer(self.at, tile);
        for (at, block) in staged.blocks.iter().enumerate() {
            staged.writer.write(code, &staged.destinations, &buffer, block, staged.registers[at]);
            lead.inspect(|_| staged.load(code, self.window, at));
        }
        lead.inspect(|&lead| self.advance(code, lead));
    }

    /// Moves on to the next tile. After the last it stays, so that loads ahead need no branch.
    fn advance(&self, code: &mut Code, lead: u32) {
        code.compare("gt_u32", self.count, lead + 1);
        emit!(code, "s_cselect_b32", self.step, self.step, 0);
        code.add_wide(self.window.base, self.step, 0);
    }
}

impl<'a> Staged<'a> {
    fn new(
        code: &mut Code,
        kernel: &Kernel,
        at: usize,
        window: Window,
        blocks: &'a [Block],
    ) -> Self {
        let loads = blocks.iter().flat_map(|block| &block.loads);
        let sources = TileAddresses::new(code, window.pitch, loads);
        let writes = || blocks.iter().flat_map(|block| block.writes.iter().flatten());
        let buffers = (0..kernel.plan.buffers()).map(|tile| kernel.buffer(at, tile));
        let destinations = buffers.flat_map(|buffer| writes().map(move |it| buffer.address(it)));
        let destinations = LdsAddresses::new(code, destinations);
        let writer = Writer::new(code, &blocks[0], kernel.plan.operands[at].tile.bits);
        let registers = blocks.iter().map(|block| code.vgprs(block.dwords)).collect();
        Self { blocks, sources, destinations, writer, registers }
    }

    fn load(&self, code: &mut Code, window: Window, at: usize) {
        staging::load(
            code,
            window,
            &self.sources,
            &self.blocks[at].loads,
            self.registers[at],
            u32::MAX,
        );
    }
}

fn starts(code: &mut Code, loads: &[DirectLoad]) -> Vec<(Regs, u32)> {
    let mut starts: Vec<(Regs, u32)> = Vec::new();
    for load in loads {
        let known = loads.iter().zip(&starts).find_map(|(earlier, &(register, offset))| {
            Some((register, load.start.distance_from(&earlier.start)?.wrapping_add(offset)))
        });
        starts.push(known.unwrap_or_else(|| (code.uniform(&load.start), 0)));
    }
    starts
}
