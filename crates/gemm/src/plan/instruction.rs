//! Choosing the matrix instruction.

use wavesmith_isa::{Field, Generation, Operation, Target, Template};
use wavesmith_semantics::lift::matrix::Matrix;

use crate::options::join;
use crate::{DataType, Limit, Options, SCALE_BLOCK, Scale};

/// A matrix instruction, set up for the types of A and B.
#[derive(Clone)]
pub struct MatrixInstruction {
    pub operation: Operation,
    pub mnemonic: &'static str,
    pub matrix: Matrix,
    pub fields: Vec<(Field, u32)>,
}

impl MatrixInstruction {
    /// Those that multiply such inputs, the usual choice first.
    pub fn all(target: Target, inputs: [DataType; 2], is_scaled: bool) -> Vec<Self> {
        let mut templates: Vec<_> = Template::all(target)
            .filter(|it| it.mnemonic().starts_with("v_mfma") || it.mnemonic().starts_with("v_wmma"))
            .collect();
        templates.dedup_by_key(|template| template.operation());
        let mut all: Vec<_> = templates
            .into_iter()
            .filter_map(|template| Self::new(template, target, inputs))
            .filter(|it| it.matrix.scale_block == is_scaled.then_some(SCALE_BLOCK))
            .collect();
        // The small shape draws less power, and the deepest has the best rate.
        all.sort_by_key(|it| (it.matrix.m, !it.matrix.k, it.matrix.chooses_formats));
        all.dedup_by_key(|it| it.shape());
        all
    }

    fn new(template: Template, target: Target, inputs: [DataType; 2]) -> Option<Self> {
        let (operation, generation) = (template.operation(), target.generation());
        let mut matrix = Matrix::of(operation, target, target.default_wave_size())?;
        let (elements, is_mfma) =
            (inputs.map(|it| it.element(target)), generation == Generation::Gfx9);
        let mut fields = Vec::new();
        if matrix.chooses_formats {
            let [a, b] = match is_mfma {
                true => [Field::Cbsz, Field::Blgp],
                false => [Field::MatrixAFormat, Field::MatrixBFormat],
            };
            fields.extend([(a, inputs[0].format_code()?), (b, inputs[1].format_code()?)]);
            matrix.inputs = elements;
        }
        if is_mfma && matrix.scale_block.is_some() {
            fields.extend([(Field::OpSel, 0), (Field::OpSelHi, 0)]);
        } else if !is_mfma && inputs[0] == DataType::Int8 {
            // Both inputs are signed.
            fields.push((Field::NegLo, 3));
        }
        let sum = inputs[0].accumulator().element(target);
        // LLVM still assembles RDNA's shape for gfx1250, whose manual does not have it.
        let is_inherited = generation == Generation::Gfx1250 && matrix.k == 16;
        let is_usable = matrix.inputs == elements
            && [matrix.addend, matrix.result] == [sum; 2]
            && (matrix.blocks, matrix.m) == (1, matrix.n)
            && matrix.m >= 16
            && !is_inherited;
        is_usable.then(|| Self { operation, mnemonic: template.mnemonic(), matrix, fields })
    }

    pub fn choose(options: &Options) -> Result<Self, Limit> {
        let Options { target, inputs: [a, b], .. } = *options;
        let is_scaled = options.scales != [Scale::None; 2];
        let all = Self::all(target, [a, b], is_scaled);
        let is_wanted = |it: &&Self| options.instruction.is_none_or(|shape| shape == it.shape());
        let divides = |it: &&Self| {
            options
                .tile
                .iter()
                .flatten()
                .zip(it.shape())
                .all(|(side, unit)| side.is_multiple_of(unit))
        };
        if let Some(found) = all.iter().filter(is_wanted).min_by_key(|it| !divides(it)) {
            return Ok(found.clone());
        }
        let what = format!("{a} by {b}{}", if is_scaled { " with scales" } else { "" });
        let has = |&input: &DataType| !Self::all(target, [input; 2], false).is_empty();
        let types = join(DataType::INPUTS.into_iter().filter(has), ", ");
        Err(Limit::Instruction(match options.instruction {
            _ if types.is_empty() => format!("{target} has no matrix instructions"),
            Some(shape) if !all.is_empty() => format!(
                "{target} has no {} matrix instruction for {what} (it has {})",
                join(shape, "x"),
                join(all.iter().map(|it| join(it.shape(), "x")), ", ")
            ),
            _ => format!("{target} has no matrix instruction for {what} (its types are {types})"),
        }))
    }

    pub fn shape(&self) -> [u32; 3] {
        [self.matrix.m, self.matrix.n, self.matrix.k]
    }
}
