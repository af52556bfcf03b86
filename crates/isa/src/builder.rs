//! Instructions from an operation and operands by role, for code that generates code.

use std::sync::OnceLock;

use arrayvec::ArrayVec;

use crate::slot::{Kind, Slot, Syntax};
use crate::table::{SET_COUNT, Template, Traits};
use crate::{
    EncodeError, Field, Instruction, Operation, Role, SourceModifiers, Target, Value, Violation,
    WaveSize,
};

/// Why no form of an operation takes what it was given. It tells of the form that came closest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BuildError {
    /// The target lacks the operation.
    #[error("{1} has no {0:?}")]
    Unsupported(Operation, Target),
    /// No form has just these operands and fields.
    #[error("{0:?} has no form with these operands and fields")]
    NoForm(Operation),
    /// An operand or a field does not fit.
    #[error("{1:?} of {0:?}: {2}")]
    Misfit(Operation, Kind, EncodeError),
    /// The operands fit one by one, but not together.
    #[error("{0:?}: {1}")]
    Illegal(Operation, Violation),
}

/// Gathers operands and fields, and then picks the shortest form that takes them.
///
/// Give the operands that the assembly shows, VCC included; leave out those that are `off`, and
/// those that repeat another, such as the addend of `v_fmac_f32`. A returning buffer atomic is the
/// one with [`Field::Glc`] or bit 0 of [`Field::Th`].
#[derive(Clone, Debug)]
pub struct Builder {
    operation: Operation,
    operands: ArrayVec<(Role, Value, SourceModifiers), 16>,
    fields: ArrayVec<(Field, i64), 16>,
}

impl Operation {
    /// Its rows on `target` that are no half of a pair. Plainer and shorter forms come first.
    pub fn forms(self, target: Target) -> impl Iterator<Item = Template> {
        static SORTED: [OnceLock<Vec<Template>>; SET_COUNT] = [const { OnceLock::new() }; _];
        let all = SORTED[target.instruction_set()].get_or_init(|| {
            let unusable =
                Traits::DECODE_ONLY | Traits::ASSEMBLE_ONLY | Traits::DUAL_X | Traits::DUAL_Y;
            let mut templates: Vec<_> =
                Template::all(target).filter(|template| !template.is(unusable)).collect();
            templates.sort_by_key(|template| {
                (template.operation(), template.variant() as u8, template.size())
            });
            templates
        });
        let from = &all[all.partition_point(|template| template.operation() < self)..];
        from.iter().copied().take_while(move |template| template.operation() == self)
    }
}

impl Builder {
    /// Starts an instruction.
    pub fn new(operation: Operation) -> Self {
        Self { operation, operands: ArrayVec::new(), fields: ArrayVec::new() }
    }

    /// Adds an operand. Several of one role, as images have, go in order.
    pub fn operand(&mut self, role: Role, value: Value) -> &mut Self {
        self.modified_operand(role, value, SourceModifiers::default())
    }

    /// Adds a source with `neg`, `abs` or `sext`.
    pub fn modified_operand(
        &mut self,
        role: Role,
        value: Value,
        modifiers: SourceModifiers,
    ) -> &mut Self {
        self.operands.push((role, value, modifiers));
        self
    }

    /// Adds a field. A zero does no harm to a form that lacks the field.
    pub fn field(&mut self, field: Field, value: i64) -> &mut Self {
        self.fields.push((field, value));
        self
    }

    /// The shortest legal instruction.
    pub fn build(&self, target: Target, wave_size: WaveSize) -> Result<Instruction, BuildError> {
        let mut closest = BuildError::Unsupported(self.operation, target);
        for template in self.operation.forms(target).filter(|template| template.supports(wave_size))
        {
            match self.fill(Instruction::new(template, target, wave_size)) {
                Ok(instruction) => return Ok(instruction),
                Err(BuildError::NoForm(_)) if !matches!(closest, BuildError::Unsupported(..)) => {}
                Err(error) => closest = error,
            }
        }
        Err(closest)
    }

    fn fill(&self, mut instruction: Instruction) -> Result<Instruction, BuildError> {
        let template = instruction.template();
        let no_form = BuildError::NoForm(self.operation);
        let misfit = |slot: &Slot, error| BuildError::Misfit(self.operation, slot.kind, error);
        let is_given =
            |slot: &Slot| self.fields.iter().any(|&(field, _)| slot.kind == Kind::Field(field));
        // The presence of these selects SDWA, as that of required fields selects their forms.
        let wants_sdwa = self
            .fields
            .iter()
            .any(|(field, _)| matches!(field, Field::DstSel | Field::Src0Sel | Field::Src1Sel));
        if wants_sdwa != (template.variant() == crate::Variant::Sdwa)
            || template.slots().any(|slot| slot.syntax == Syntax::Required && !is_given(slot))
        {
            return Err(no_form);
        }
        for &(field, value) in &self.fields {
            match template.slot(Kind::Field(field)) {
                Some(slot) => {
                    instruction.set_field(slot, value).map_err(|error| misfit(slot, error))?
                }
                None if value == 0 && !matches!(field, Field::DppCtrl | Field::Dpp8) => {}
                None => return Err(no_form),
            }
        }
        let mut left = self.operands.clone();
        for slot in template.slots().filter(|slot| slot.syntax != Syntax::Hidden) {
            if let Kind::Operand(role) = slot.kind
                && instruction.dwords_in(slot) != 0
            {
                let (_, value, modifiers) =
                    left.remove(left.iter().position(|operand| operand.0 == role).ok_or(no_form)?);
                instruction
                    .set_operand(slot, value, modifiers)
                    .map_err(|error| misfit(slot, error))?;
            }
        }
        if !left.is_empty() {
            return Err(no_form);
        }
        instruction
            .check()
            .map(|()| instruction)
            .map_err(|violation| BuildError::Illegal(self.operation, violation))
    }
}
