//! Turns the text in `tables/` into static arrays. They hold no pointers, so they cost nothing to
//! load. `docs/instruction-tables.md` describes the text.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// The bits of an instruction, as dwords in memory order.
type Dwords = [u32; 5];

fn main() {
    println!("cargo::rerun-if-changed=tables");
    let mut out = Output::default();
    let sets = lines("sets");
    out.array("SETS", "&str", sets.iter().map(|set| format!("{:?}", set.join(" "))));
    let slots = slots(&mut out);
    let forms = forms(&mut out, &slots);
    instructions(&mut out, &sets, &forms);
    let path =
        Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("tables.rs");
    std::fs::write(path, out.0).expect("OUT_DIR is writable");
}

#[derive(Default)]
struct Output(String);

impl Output {
    fn array(&mut self, name: &str, ty: &str, items: impl IntoIterator<Item = String>) {
        let items: Vec<_> = items.into_iter().collect();
        self.0 +=
            &format!("static {name}: [{ty}; {}] = [\n{}\n];\n", items.len(), items.join(",\n"));
    }

    /// Sorted names, as one string and the offsets of their ends.
    fn names(&mut self, name: &str, names: &[&str]) {
        self.0 += &format!("static {name}_TEXT: &str = {:?};\n", names.concat());
        let ends = names.iter().scan(0, |end, name| {
            *end += name.len();
            Some(*end)
        });
        self.array(
            &format!("{name}_ENDS"),
            "u32",
            [0].into_iter().chain(ends).map(|end| end.to_string()),
        );
    }
}

/// The words of each line of a table. An indented line starts with an empty word.
fn lines(table: &str) -> Vec<Vec<&'static str>> {
    let text =
        std::fs::read_to_string(format!("tables/{table}.txt")).expect("the table is readable");
    let lines = text.leak().lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.strip_prefix(' ').unwrap_or(line).split(' ').collect()).collect()
}

fn property(word: &str) -> (&str, &str) {
    word.split_once('=').unwrap_or_else(|| panic!("{word:?} is not key=value"))
}

fn number(text: &str) -> usize {
    text.parse().unwrap_or_else(|_| panic!("{text:?} is not a number"))
}

fn dwords(text: &str) -> Dwords {
    let mut dwords = text.split(',').map(|dword| u32::from_str_radix(dword, 16).expect("hex"));
    std::array::from_fn(|_| dwords.next().unwrap_or(0))
}

fn flags(ty: &str, names: &str) -> String {
    names
        .split('|')
        .map(|name| format!("{ty}::{name}"))
        .reduce(|a, b| format!("{a}.union({b})"))
        .expect("a flag")
}

/// The part of a name such as `Vop2.7` before its number.
fn group(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

struct Slot {
    index: usize,
    /// The bits that it occupies.
    positions: Vec<usize>,
    is_operand: bool,
    dpp8_marker: Option<usize>,
}

fn slots(out: &mut Output) -> HashMap<&'static str, Slot> {
    let mut known = HashMap::new();
    let mut items = Vec::new();
    for words in lines("slots") {
        let mut positions = Vec::new();
        let mut item = match words[1] {
            "Operand" => format!("Slot {{ kind: Kind::Operand(Role::{}), ", group(words[0])),
            "Field" => format!("Slot {{ kind: Kind::Field(Field::{}), ", group(words[0])),
            _ => "Slot { ".to_owned(),
        };
        for (key, value) in words[2..].iter().copied().map(property) {
            let value = match key {
                "bits" => runs(value, &mut positions),
                "takes" => flags("Takes", value),
                "syntax" => format!("Syntax::{value}"),
                "codec" => format!("Codec::{value}"),
                "width" => format!("Width::{value}"),
                "access" => format!("Access::{value}"),
                "ty" => format!("OperandType::{value}"),
                "bank" => format!("Some({value})"),
                "neg" | "abs" | "sext" | "half" => {
                    positions.push(number(value));
                    format!("Bit({value})")
                }
                _ => value.to_owned(),
            };
            item += &format!("{key}: {value}, ");
        }
        let dpp8_marker = words.contains(&"codec=Dpp8Fi").then(|| positions[0] - 1);
        positions.extend(dpp8_marker);
        known.insert(
            words[0],
            Slot { index: items.len(), positions, is_operand: words[1] == "Operand", dpp8_marker },
        );
        items.push(item + "..Slot::DEFAULT }");
    }
    out.array("SLOTS", "Slot", items);
    known
}

fn runs(text: &str, positions: &mut Vec<usize>) -> String {
    let mut runs = [[0; 3]; 3];
    for (index, run) in text.split(',').enumerate() {
        let (place, shift) = run.split_once("<<").unwrap_or((run, "0"));
        let (position, width) = place.split_once('+').expect("position+width");
        runs[index] = [position, width, shift].map(number);
        positions.extend(number(position)..number(position) + number(width));
    }
    format!(
        "[{}]",
        runs.map(|[position, width, shift]| format!("Run({position}, {width}, {shift})"))
            .join(", ")
    )
}

/// Writes the forms, and returns each one's index, its length and how many bits identify it.
fn forms(out: &mut Output, slots: &HashMap<&str, Slot>) -> HashMap<&'static str, [usize; 3]> {
    let mut known = HashMap::new();
    let (mut items, mut lists) = (Vec::new(), Vec::new());
    for words in lines("forms") {
        let colon = words.iter().position(|&word| word == ":").expect("a colon before the slots");
        let properties: HashMap<_, _> = words[1..colon].iter().copied().map(property).collect();
        let set = |key, ty| {
            properties.get(key).map_or(format!("{ty}::empty()"), |names| flags(ty, names))
        };
        let (mask, length) = (dwords(properties["mask"]), number(properties["dwords"]));
        let mut ignored: Dwords = std::array::from_fn(|i| if i < length { !mask[i] } else { 0 });
        let first = lists.len();
        let slots: Vec<_> = words[colon + 1..].iter().map(|name| &slots[name]).collect();
        let operands = slots.iter().filter(|slot| slot.is_operand);
        lists.extend(slots.iter().chain(operands).map(|slot| slot.index.to_string()));
        for position in slots.iter().flat_map(|slot| &slot.positions) {
            ignored[position / 32] &= !(1 << (position % 32));
        }
        known.insert(
            words[0],
            [items.len(), length, mask.iter().map(|m| m.count_ones() as usize).sum()],
        );
        items.push(format!(
            "Form {{ encoding: Encoding::{}, dwords: {length}, variant: Variant::{}, mask: {:?}, \
             ignored: {ignored:?}, traits: {}, reads: {}, writes: {}, extra_addresses: {}, \
             dpp8_marker: {:?}, first_slot: {first}, slot_count: {}, operand_count: {} }}",
            group(words[0]),
            properties["variant"],
            &mask[..4],
            set("traits", "Traits"),
            set("reads", "Implicit"),
            set("writes", "Implicit"),
            properties.get("extra_addresses").unwrap_or(&"0"),
            slots.iter().find_map(|slot| slot.dpp8_marker),
            slots.len(),
            lists.len() - first - slots.len(),
        ));
    }
    out.array("FORMS", "Form", items);
    out.array("FORM_SLOTS", "u16", lists);
    known
}

/// The bit mask of a list of instruction sets such as `gfx900..gfx908,gfx1010`.
fn set_mask(sets: &[Vec<&str>], text: &str) -> u32 {
    let index = |name| sets.iter().position(|set| set[0] == name).expect("a set's name");
    let ranges = text.split(',').map(|range| range.split_once("..").unwrap_or((range, range)));
    ranges.flat_map(|(first, last)| index(first)..=index(last)).map(|set| 1 << set).sum()
}

fn instructions(out: &mut Output, sets: &[Vec<&str>], forms: &HashMap<&str, [usize; 3]>) {
    let table = lines("instructions");
    let headings = || table.iter().filter(|words| !words[0].is_empty());
    let sorted = |names: BTreeSet<&'static str>| Vec::from_iter(names);
    let mnemonics = sorted(headings().map(|words| words[0]).collect());
    let operations = sorted(headings().map(|words| words[words.len() - 1]).collect());
    let find = |names: &[&str], name| names.binary_search(&name).expect("a known name");

    let (mut mnemonic, mut operation) = (0, 0);
    let (mut rows, mut ranks) = (Vec::new(), Vec::new());
    for words in &table {
        if let ["", form, bits, targets] = words[..] {
            let [form, length, identifying] = forms[form];
            let (bits, targets) = (&dwords(bits)[..4], set_mask(sets, targets));
            ranks.push((Reverse(length), Reverse(identifying), rows.len()));
            rows.push(format!("Row({mnemonic}, {operation}, {form}, {targets}, {bits:?})"));
        } else {
            mnemonic = find(&mnemonics, words[0]);
            operation = find(&operations, words[words.len() - 1]);
        }
    }
    // Where several rows match, the longest and then the most specific is meant.
    ranks.sort_unstable();
    out.array("DECODE_ORDER", "u16", ranks.iter().map(|rank| rank.2.to_string()));
    out.array("ROWS", "Row", rows);
    out.names("MNEMONIC", &mnemonics);
    out.names("OPERATION", &operations);
    out.0 += &format!("const OPERATION_COUNT: usize = {};\n", operations.len());

    let aliases = lines("aliases");
    out.names("ALIAS", &aliases.iter().map(|words| words[0]).collect::<Vec<_>>());
    let meanings =
        aliases.iter().map(|words| (find(&mnemonics, words[1]), set_mask(sets, words[2])));
    out.array("ALIAS_MEANINGS", "(u16, u32)", meanings.map(|meaning| format!("{meaning:?}")));
}
