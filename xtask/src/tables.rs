//! Gathers the rows of every processor, merges them and writes the tables.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};

use crate::form::{Form, Row, Source};
use crate::layout::Layout;
use crate::names;
use crate::processor::Processor;
use crate::records::{Record, Records};
use crate::slot::Slot;

const CREDIT: &str = "\
# Made by xtask; do not edit. docs/instruction-tables.md describes the columns.
# The facts come from the AMDGPU target of LLVM 22 (Apache-2.0 WITH LLVM-exception).
";

/// Everything that one processor, or several alike, can run and spell.
#[derive(PartialEq)]
struct InstructionSet {
    rows: BTreeSet<Row>,
    aliases: BTreeMap<String, String>,
}

pub struct Tables(Vec<(Vec<String>, InstructionSet)>);

/// The types of each pseudo-instruction's result and sources.
type Profiles<'a> = HashMap<&'a str, Vec<&'a str>>;

impl Tables {
    pub fn derive(records: &Records) -> Result<Self> {
        let profiles: Profiles = records
            .instances("Instruction")
            .filter(|(_, record)| record.is("isPseudo") && !record["Pfl"].text().is_empty())
            .flat_map(|(name, record)| {
                let types: Vec<_> = records[record["Pfl"].text()]["ArgVT"].texts().collect();
                [(name, types.clone()), (record["PseudoInstr"].text(), types)]
            })
            .collect();
        let mut sets: Vec<(Vec<String>, InstructionSet)> = Vec::new();
        for processor in Processor::all(records) {
            let rows = rows(records, &profiles, &processor)?;
            let set = InstructionSet { aliases: aliases(records, &processor, &rows), rows };
            match sets.iter_mut().find(|known| known.1 == set) {
                Some(known) => known.0.push(processor.name.into()),
                None => sets.push((vec![processor.name.into()], set)),
            }
        }
        // A set goes by the name of its first real GPU.
        sets.iter_mut().for_each(|set| set.0.sort_by_key(|name| name.contains("generic")));
        Ok(Self(sets))
    }

    /// Spells a list of instruction sets, with `first..last` for neighbours.
    fn spell_sets(&self, sets: &[usize]) -> String {
        let name = |set: usize| &self.0[set].0[0];
        let runs = sets.chunk_by(|a, b| a + 1 == *b).map(|run| match *run {
            [first, .., last] => format!("{}..{}", name(first), name(last)),
            _ => name(run[0]).clone(),
        });
        runs.collect::<Vec<_>>().join(",")
    }

    pub fn write(&self, directory: &Path) -> Result<()> {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        let mut aliases = BTreeMap::<_, Vec<_>>::new();
        for (index, (_, set)) in self.0.iter().enumerate() {
            set.rows.iter().for_each(|row| rows.entry(row).or_default().push(index));
            set.aliases.iter().for_each(|alias| aliases.entry(alias).or_default().push(index));
        }
        let forms = number(rows.keys().map(|row| &row.form), |form| form.encoding);
        let slots = number(forms.keys().flat_map(|form| &form.slots), |slot| slot.name);
        let mut files = BTreeMap::<_, String>::new();
        let mut line = |file, text: String| writeln!(files.entry(file).or_default(), "{text}");

        for (processors, _) in &self.0 {
            line("sets", processors.join(" "))?;
        }
        for (slot, name) in &slots {
            line("slots", format!("{name} {slot}"))?;
        }
        for (form, name) in &forms {
            let slots: Vec<_> = form.slots.iter().map(|slot| slots[slot].as_str()).collect();
            line(
                "forms",
                format!("{name}{} : {}", spell_form(form), slots.join(" ")).trim().into(),
            )?;
        }
        let mut ordered: Vec<_> = rows.iter().collect();
        ordered.sort_by_key(|(row, sets)| {
            (&row.mnemonic, &row.operation, preference(&row.form), sets[0])
        });
        for group in ordered
            .chunk_by(|a, b| (&a.0.mnemonic, &a.0.operation) == (&b.0.mnemonic, &b.0.operation))
        {
            let Row { mnemonic, operation, .. } = group[0].0;
            let same = mnemonic == operation;
            line(
                "instructions",
                if same { mnemonic.clone() } else { format!("{mnemonic} = {operation}") },
            )?;
            for (row, sets) in group {
                let (form, bits) = (&forms[&row.form], spell_dwords(row.bits));
                line("instructions", format!("  {form} {bits} {}", self.spell_sets(sets)))?;
            }
        }
        for ((from, to), sets) in &aliases {
            line("aliases", format!("{from} {to} {}", self.spell_sets(sets)))?;
        }
        files.iter().try_for_each(|(name, text)| {
            let path = directory.join(name).with_extension("txt");
            std::fs::write(&path, format!("{CREDIT}{text}"))
                .with_context(|| format!("cannot write {}", path.display()))
        })
    }
}

/// The assembler takes the first form that fits, so the plainest and shortest come first.
fn preference(form: &Form) -> (Option<usize>, u8) {
    let order = ["E32", "E64", "Sdwa", "Dpp", "E64Dpp"];
    (order.iter().position(|&variant| variant == form.variant), form.dwords)
}

/// Names each distinct item after its group and its place there.
fn number<'a, T: Ord>(
    items: impl Iterator<Item = &'a T>,
    group: impl Fn(&T) -> &'static str,
) -> BTreeMap<&'a T, String> {
    let mut counts = HashMap::<_, u32>::new();
    let named = items.collect::<BTreeSet<_>>().into_iter().map(|item| {
        let count = counts.entry(group(item)).or_default();
        *count += 1;
        (item, format!("{}.{count}", group(item)))
    });
    named.collect()
}

/// The dwords in memory order, without the zeros at the end.
fn spell_dwords(bits: u128) -> String {
    let count = (128 - bits.leading_zeros()).div_ceil(32).max(1);
    let dwords = (0..count).map(|dword| format!("{:08x}", (bits >> (32 * dword)) as u32));
    dwords.collect::<Vec<_>>().join(",")
}

fn spell_form(form: &Form) -> String {
    let Form { dwords, variant, extra_addresses, .. } = form;
    let mut text = format!(" dwords={dwords} variant={variant} mask={}", spell_dwords(form.mask));
    for (key, set) in [("traits", &form.traits), ("reads", &form.reads), ("writes", &form.writes)] {
        if !set.is_empty() {
            text += &format!(" {key}={}", set.iter().copied().collect::<Vec<_>>().join("|"));
        }
    }
    if *extra_addresses != 0 {
        text += &format!(" extra_addresses={extra_addresses}");
    }
    text
}

/// The real instruction records of `processor`, in the disassembler's order of preference.
fn select<'a>(records: &'a Records, processor: &Processor) -> Vec<(&'a str, &'a Record)> {
    let mut selected: Vec<_> = records
        .instances("Instruction")
        .filter(|(_, record)| !record.is("isPseudo") && !record.is("isCodeGenOnly"))
        .filter(|(_, record)| !record["Inst"].items().is_empty())
        .filter(|(_, record)| processor.namespace_rank(record).is_some())
        .filter(|(_, record)| processor.admits(records, record).contains(&true))
        .collect();
    // LLVM repeats instructions for its own ends: with whole registers for 16-bit operands, with
    // VCC spelled for each wave size, and for each width of operand.
    let is_repeat = |&(name, record): &(&str, &Record)| {
        name.contains("fake16")
            || record.is("isAsmParserOnly")
            || record["Predicates"].texts().any(|p| p == "UseFakeTrue16Insts")
    };
    let key = |record: &'a Record| (names::mnemonic(record), record["AsmVariantName"].text());
    let originals: BTreeSet<_> =
        selected.iter().filter(|s| !is_repeat(s)).map(|s| key(s.1)).collect();
    let mnemonics: BTreeSet<_> = originals.iter().map(|key| key.0).collect();
    selected.retain(|entry @ (_, record)| match is_repeat(entry) {
        false => true,
        true if record.is("isAsmParserOnly") => !mnemonics.contains(names::mnemonic(record)),
        true => !originals.contains(&key(record)),
    });
    selected.sort_by_key(|(_, record)| processor.namespace_rank(record));
    selected
}

fn rows(records: &Records, profiles: &Profiles, processor: &Processor) -> Result<BTreeSet<Row>> {
    let selected = select(records, processor);
    // DPP8 records name no pseudo-instruction, but their siblings do.
    let pseudos: HashMap<_, _> = selected
        .iter()
        .map(|(_, record)| (names::mnemonic(record), record["PseudoInstr"].text()))
        .filter(|(_, pseudo)| !pseudo.is_empty())
        .collect();
    let mut rows = Vec::new();
    for (name, record) in selected {
        let syntax = record["AsmString"].text();
        let mnemonic = names::mnemonic(record);
        let sibling = pseudos.get(mnemonic).copied().unwrap_or(mnemonic);
        let parts = match (syntax.split_once(" :: "), name.split_once("_X_")) {
            (Some((x, y)), Some((x_name, y_name))) => {
                vec![("X", x, x_name.replace("_DUAL", "")), ("Y", y, format!("V_{y_name}"))]
            }
            _ => {
                let own = [record["PseudoInstr"].text(), record["BaseOpcode"].text()];
                vec![(
                    "",
                    syntax,
                    own.into_iter().find(|name| !name.is_empty()).unwrap_or(sibling).into(),
                )]
            }
        };
        for (half, syntax, pseudo) in parts {
            let component =
                pseudo.split("_gfx1").next().unwrap_or_default().trim_end_matches("_e96");
            let types =
                [pseudo.as_str(), component, sibling].iter().find_map(|key| profiles.get(key));
            let source = Source {
                records,
                processor,
                record,
                syntax,
                half,
                operation: names::operation(names::split(syntax).0, &pseudo),
                types: types.cloned().unwrap_or_default(),
                layout: Layout::of(record),
            };
            rows.push(source.into_row().with_context(|| format!("{name} on {}", processor.name))?);
        }
    }
    rows.retain(|row| !row.form.slots.contains(&Slot::impossible()));
    Ok(resolve_overlaps(rows))
}

/// Merges the rows that are one instruction, and lets only the first of any that share an
/// encoding decode.
fn resolve_overlaps(rows: Vec<Row>) -> BTreeSet<Row> {
    let mut merged: Vec<Row> = Vec::new();
    let mut by_meaning = HashMap::new();
    for row in rows {
        // A half of VOPD comes once for each partner, and gfx12 has each buffer instruction once
        // more to ignore the format bits. What identifies them is what their records agree on.
        let is_repeat = row.form.encoding == "Vopd" || row.form.encoding == "Mubuf";
        let key = (row.mnemonic.clone(), row.form.dwords, row.form.slots.clone());
        match by_meaning.get(&key).filter(|_| is_repeat) {
            Some(&index) => {
                let known: &mut Row = &mut merged[index];
                known.form.mask &= row.form.mask & !(known.bits ^ row.bits);
                known.form.reads.retain(|register| row.form.reads.contains(register));
                if row.form.encoding == "Vopd" {
                    known.bits &= known.form.mask;
                } else if !row.form.traits.contains("DECODE_ONLY") {
                    (known.bits, known.form.traits) = (row.bits, row.form.traits);
                }
            }
            None => {
                by_meaning.insert(key, merged.len());
                merged.push(row);
            }
        }
    }
    let mut decoders = HashMap::new();
    merged.retain_mut(|row| {
        let Form { mask, dwords, traits, .. } = &mut row.form;
        if traits.contains("ASSEMBLE_ONLY") {
            return true;
        }
        let key = (*mask, row.bits & *mask, *dwords, traits.contains("WAVE64_ONLY"));
        let Some(first) = decoders.get(&key) else {
            return decoders.insert(key, row.mnemonic.clone()).is_none();
        };
        traits.insert("ASSEMBLE_ONLY");
        *first != row.mnemonic
    });
    mark_ambiguous(&mut merged);
    merged.into_iter().collect()
}

/// Marks the longer forms that LLVM prints with nothing to tell them from the basic one.
fn mark_ambiguous(rows: &mut [Row]) {
    let basic: BTreeSet<_> = rows
        .iter()
        .filter(|row| row.form.variant == "E32")
        .map(|row| row.mnemonic.clone())
        .collect();
    let side = |row: &Row| (row.mnemonic.clone(), row.form.traits.contains("DUAL_X"));
    let short_halves: BTreeSet<_> = rows
        .iter()
        .filter(|row| row.form.encoding == "Vopd" && row.form.dwords == 2)
        .map(side)
        .collect();
    for row in rows {
        let has_short_half = row.form.dwords > 2 && short_halves.contains(&side(row));
        let Row { mnemonic, form, .. } = row;
        let is_told_apart = form.traits.contains("SHOWS_SUFFIX")
            || form.slots.iter().any(|slot| slot.get("syntax") == "Required");
        if has_short_half || form.variant != "E32" && !is_told_apart && basic.contains(mnemonic) {
            form.traits.insert("AMBIGUOUS");
        }
    }
}

/// The other names that LLVM accepts for the mnemonics of `rows`.
fn aliases(
    records: &Records,
    processor: &Processor,
    rows: &BTreeSet<Row>,
) -> BTreeMap<String, String> {
    let mnemonics: BTreeSet<_> = rows.iter().map(|row| row.mnemonic.as_str()).collect();
    let admitted = |record: &Record| processor.admits(records, record).contains(&true);
    let renames = records
        .instances("MnemonicAlias")
        .filter(|(_, alias)| admitted(alias))
        .map(|(_, alias)| (alias["FromMnemonic"].text(), alias["ToMnemonic"].text()));
    let rewrites = records.instances("InstAlias").filter(|(_, alias)| admitted(alias)).filter_map(
        |(_, alias)| {
            let result = &records[alias["ResultInst"].text()];
            admitted(result).then(|| (names::mnemonic(alias), names::mnemonic(result)))
        },
    );
    renames
        .chain(rewrites)
        .map(|(from, to)| (names::split(from).0, names::split(to).0))
        .filter_map(|(from, to)| Some((from, *mnemonics.get(&*to.to_lowercase())?)))
        .filter(|(from, _)| from.starts_with(char::is_lowercase) && !mnemonics.contains(from))
        // The names of pseudo-instructions leak into LLVM's aliases.
        .filter(|(from, _)| names::operation("", from) == *from)
        .map(|(from, to)| (from.to_owned(), to.to_owned()))
        .collect()
}
