//! Everything about a kernel but its instructions: who moves which element where.

pub mod copy;
mod fragment;
mod instruction;
pub mod lds;
pub mod operand;
pub mod output;
mod search;
mod shape;
pub mod tile;

pub use instruction::MatrixInstruction;
pub use shape::Shape;
use wavesmith_isa::{Target, Template};

use self::fragment::KOrder;
use self::operand::{Context, Operand, Route, Shared, tile_of};
use self::output::Output;
use crate::error::require;
use crate::options::join;
use crate::{Limit, LoadPath, Mapping, Options, Scale, Swizzle};

const MAX_BAND: u32 = 1024;
const MAX_XCCS: u32 = 64;
const MAX_NAME: usize = 1024;

pub struct Plan {
    /// With every choice made.
    pub options: Options,
    pub instruction: MatrixInstruction,
    pub shape: Shape,
    /// The instructions along K that a fragment serves.
    pub steps: u32,
    /// The fragments along K in a tile.
    pub groups: u32,
    pub prefetch: u32,
    /// A, B, and then any block scales.
    pub operands: Vec<Operand>,
    pub output: Output,
    pub lds_bytes: u32,
}

pub fn has_instruction(target: Target, mnemonic: &str) -> bool {
    Template::named(target, mnemonic).next().is_some()
}

fn check(options: &Options) -> Result<(), Limit> {
    let (name, input) = (&options.name, options.inputs[0]);
    require!(
        name.len() <= MAX_NAME
            && name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_'),
        "the kernel's name must be a C identifier of at most {MAX_NAME} characters"
    );
    require!(
        options.results.iter().all(|result| input.results().contains(result)),
        "with {input} inputs, the types of C and D can be {}",
        join(input.results(), ", ")
    );
    require!(options.prefetch <= Some(2), "prefetch can be 0, 1 or 2");
    if let Mapping::M(band) | Mapping::N(band) = options.mapping {
        require!((1..=MAX_BAND).contains(&band), "a band has 1 to {MAX_BAND} tiles");
    }
    let has_dies = options.xccs.is_none_or(|xccs| (1..=MAX_XCCS).contains(&xccs));
    require!(has_dies, "there can be 1 to {MAX_XCCS} XCCs");
    Ok(())
}

impl Plan {
    /// Plans for options whose tile, loads and prefetch have been chosen.
    pub fn new(options: &Options, instruction: &MatrixInstruction) -> Result<Self, Limit> {
        check(options)?;
        let (shape, matrix) = (Shape::new(options, instruction)?, &instruction.matrix);
        let prefetch = options.prefetch.expect("the prefetch has been chosen");
        let paths = options.loads.map(|path| path.expect("the loads have been chosen"));
        let (buffers, available) = (prefetch.max(1), options.target.lds_bytes());
        let fits = |needed| match needed > available {
            true => Err(Limit::Lds { needed, available }),
            false => Ok(needed),
        };
        let dense = [0, 1].map(|side| match paths[side] {
            LoadPath::Registers => 0,
            _ => tile_of(options, &shape, side).bytes(),
        });
        let spare = available - fits((dense[0] + dense[1]) * buffers)?;

        let order = KOrder::new(matrix, shape.tile[2], options.swizzle == Swizzle::Auto);
        let context = Context { options, shape: &shape, matrix, order: &order };
        let factor =
            |side: usize| context.factor(side, paths[side], dense[side] + spare / buffers / 2);
        let mut operands = vec![factor(0)?, factor(1)?];
        let scaled = (0..2).filter(|&side| options.scales[side] == Scale::Block);
        operands.extend(scaled.map(|side| context.scales(side)));
        let output = Output::new(options, &shape, matrix);

        let mut plan = Self {
            options: Options {
                instruction: Some(instruction.shape()),
                workgroup: Some(shape.work_items()),
                waves: Some(shape.waves),
                ..options.clone()
            },
            instruction: instruction.clone(),
            steps: order.steps,
            groups: shape.tile[2] / (matrix.k * order.steps),
            shape,
            prefetch,
            operands,
            output,
            lds_bytes: 0,
        };
        let exchange = plan.output.exchange.as_ref().map_or(0, |exchange| exchange.bytes);
        plan.lds_bytes = fits(plan.lds_start(2, 0).max(exchange))?;
        Ok(plan)
    }

    /// The operands that go through LDS, with their places in [`Self::operands`].
    pub fn shared(&self) -> impl Iterator<Item = (usize, &Operand, &Shared)> {
        self.operands.iter().enumerate().filter_map(|(at, operand)| match &operand.route {
            Route::Lds(shared) => Some((at, operand, shared)),
            Route::Registers(_) => None,
        })
    }

    /// How many tiles of each operand LDS holds.
    pub fn buffers(&self) -> u32 {
        self.prefetch.max(1)
    }

    /// Where an operand's buffer for the `tile`th tile starts. An operand's buffers are adjacent,
    /// so that one address register reaches both.
    pub fn lds_start(&self, operand: usize, tile: u32) -> u32 {
        let count = |at| if at < operand { self.buffers() } else { tile % self.buffers() };
        let earlier = self.shared().filter(|(at, ..)| *at <= operand);
        earlier.map(|(at, _, shared)| count(at) * shared.buffer_bytes).sum()
    }

    /// The registers of one instruction's result.
    pub fn result_dwords(&self) -> u32 {
        self.instruction.matrix.output_slots() * self.instruction.matrix.result.bits() / 32
    }

    /// The registers of a wave's results.
    pub fn accumulator_dwords(&self) -> u32 {
        self.shape.repeats[0] * self.shape.repeats[1] * self.result_dwords()
    }
}
