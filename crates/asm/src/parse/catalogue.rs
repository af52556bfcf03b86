//! Finds the forms that a mnemonic may stand for, or says why there are none.

use std::collections::BTreeSet;

use wavesmith_isa::{
    Encoding, Feature, Field, Kind, Slot, Syntax, Target, Template, Traits, Variant,
};

/// A form, laid out for quick matching.
pub struct Candidate {
    pub template: Template,
    pub positional: Vec<&'static Slot>,
    pub named: Vec<(Field, &'static Slot)>,
    /// The fields that it has, a bit each, and those of them that must be written.
    pub fields: u128,
    pub required: u128,
    /// How many of the positional slots are an implied VCC.
    pub implied: usize,
}

impl Candidate {
    fn new(template: Template) -> Self {
        let named: Vec<_> = template
            .slots()
            .filter(|slot| !slot.syntax.is_positional() && slot.syntax != Syntax::Hidden)
            .filter_map(
                |slot| if let Kind::Field(field) = slot.kind { Some((field, slot)) } else { None },
            )
            .collect();
        let mask = |only_required: bool| {
            let fields =
                named.iter().filter(|(_, slot)| !only_required || slot.syntax == Syntax::Required);
            fields.fold(0, |mask, &(field, _)| mask | 1 << field as u8)
        };
        Self {
            template,
            positional: template.slots().filter(|slot| slot.syntax.is_positional()).collect(),
            fields: mask(false),
            required: mask(true),
            implied: template.slots().filter(|slot| slot.syntax == Syntax::Implied).count(),
            named,
        }
    }
}

/// The forms of one spelling of a mnemonic, in order of preference.
pub struct Mnemonic {
    pub candidates: Vec<Candidate>,
    /// The encoding of the first form.
    pub encoding: Encoding,
    /// The places among the operands that have a syntax of their own, a bit each.
    special_places: u32,
}

impl Mnemonic {
    /// Looks up a name as it is written, in any letter case and with any suffix.
    pub fn find(spelled: &str, target: Target) -> Result<Self, String> {
        let name = spelled.to_ascii_lowercase();
        let suffixed = Variant::ALL
            .into_iter()
            .find_map(|variant| Some((name.strip_suffix(variant.suffix())?, Some(variant))));
        let (base, variant) = suffixed.unwrap_or((&name, None));
        let mut forms =
            Template::named(target, base).filter(|form| !form.is(Traits::DECODE_ONLY)).peekable();
        if forms.peek().is_none() {
            return Err(explain_missing(base, target));
        }
        let candidates: Vec<_> = forms
            .filter(|form| variant.is_none_or(|variant| form.variant() == variant))
            .map(Candidate::new)
            .collect();
        let Some(first) = candidates.first() else {
            return Err(format!("{base} has no {} form on {target}", &name[base.len()..]));
        };
        let is_special = |slot: &Slot| {
            matches!(slot.kind, Kind::Field(_))
                && !matches!(slot.syntax, Syntax::Hex | Syntax::Immediate)
        };
        let special_places = (0..)
            .zip(&first.positional)
            .map(|(place, slot)| u32::from(is_special(slot)) << place)
            .sum();
        Ok(Self { encoding: first.template.encoding(), special_places, candidates })
    }

    #[inline]
    pub fn special_syntax(&self, place: usize) -> Option<Syntax> {
        (self.special_places >> place & 1 != 0).then(|| self.candidates[0].positional[place].syntax)
    }
}

fn explain_missing(name: &str, target: Target) -> String {
    let has_it = |other: &Target| {
        !other.has(Feature::Generic) && Template::named(*other, name).next().is_some()
    };
    let others: Vec<_> = Target::all().filter(has_it).collect();
    let Some(&example) = others.first() else {
        return match nearest(name, target) {
            Some(near) => format!("unknown instruction `{name}`; did you mean `{near}`?"),
            None => format!("unknown instruction `{name}`"),
        };
    };
    let names: Vec<_> = others.iter().map(|other| other.name()).collect();
    let mut message = format!("{target} has no `{name}`; it exists on {}", names.join(", "));
    let operation = Template::named(example, name).next().map(Template::operation);
    let same = Template::all(target)
        .find(|form| Some(form.operation()) == operation && form.encoding() != Encoding::Vopd);
    if let Some(same) = same.filter(|_| !name.starts_with("v_dual")) {
        message += &format!("; here it is called `{}`", same.mnemonic());
    }
    message
}

fn nearest(name: &str, target: Target) -> Option<&'static str> {
    const MAX_EDITS: usize = 3;
    let mnemonics: BTreeSet<_> = Template::all(target)
        .map(Template::mnemonic)
        .filter(|known| known.len().abs_diff(name.len()) <= MAX_EDITS)
        .collect();
    let distances = mnemonics.into_iter().map(|known| (strsim::osa_distance(name, known), known));
    distances.min().filter(|best| best.0 <= MAX_EDITS.min(name.len() / 3)).map(|best| best.1)
}
