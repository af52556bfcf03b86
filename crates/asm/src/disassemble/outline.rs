//! What a listing consists of: its labels, and the functions and data that it shows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wavesmith_object::relocation::{Place, Referent};
use wavesmith_object::{CodeObject, Kernel, Linkage, Section, Symbol, SymbolKind};

use super::references::References;
use crate::cursor::is_name_byte;

pub struct Label {
    /// Unique, and in quotes if need be.
    pub name: String,
    pub symbol: Option<Symbol>,
}

/// A function or a datum with the padding after it, or what precedes the first of them.
pub struct Piece {
    /// An index into [`Outline::sections`].
    pub section: usize,
    pub range: Range<u64>,
    pub is_shown: bool,
}

pub struct Outline<'a> {
    pub sections: Vec<Section<'a>>,
    pub labels: BTreeMap<Place, Vec<Label>>,
    pub references: References,
    /// In the order of their places.
    pub pieces: Vec<Piece>,
    /// By the place of the descriptor, each with the place of its code if that has the right name.
    pub kernels: BTreeMap<Place, (Kernel, Option<Place>)>,
}

/// A symbol's name as the assembler reads it.
pub fn spell(name: &str) -> String {
    if name.bytes().all(is_name_byte)
        && !name.starts_with(|first: char| first.is_ascii_digit())
        && name.len() > usize::from(name == ".")
    {
        return name.to_owned();
    }
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(byte).into(),
    };
    format!("\"{}\"", name.bytes().map(escape).collect::<String>())
}

impl<'a> Outline<'a> {
    pub fn new(object: &CodeObject<'a>) -> wavesmith_object::Result<Self> {
        let mut sections = object.sections()?;
        // The linker's padding for read-only-after-relocation data means nothing to a GPU.
        sections.retain(|section| {
            section.is_content && section.name != b".relro_padding" && section.name != b".eh_frame"
        });
        let references = References::find(object, &sections)?;
        let by_index: FxHashMap<_, _> =
            sections.iter().map(|section| (section.index, *section)).collect();
        let place_of = |symbol: &Symbol| {
            let section = by_index.get(&symbol.section)?;
            let offset = symbol
                .address
                .checked_sub(section.address)
                .filter(|&offset| offset <= section.size)?;
            Some(Place { section: section.index, offset })
        };

        // Each source file of a linked object may have used the same local names.
        let mut symbols = object.symbols()?;
        symbols.sort_by_key(|symbol| !symbol.linkage.is_global);
        let mut places = FxHashMap::default();
        let mut labels = BTreeMap::<_, Vec<_>>::new();
        for (serial, symbol) in
            symbols.into_iter().enumerate().filter(|(_, symbol)| !symbol.name.starts_with(".L"))
        {
            let Some(place) = place_of(&symbol) else { continue };
            let name = if places.contains_key(&symbol.name) {
                format!("{}.{serial}", symbol.name)
            } else {
                symbol.name.clone()
            };
            labels
                .entry(place)
                .or_default()
                .push(Label { name: spell(&name), symbol: Some(symbol) });
            places.insert(name, place);
        }
        let referents = references.by_place.values().filter_map(|reference| {
            if let Referent::Place(place) = reference.referent { Some(place) } else { None }
        });
        for place in referents.chain(references.branches.iter().map(|branch| branch.0)) {
            labels.entry(place).or_insert_with(|| {
                vec![Label::anonymous(place, &by_index[&place.section], object.is_linked())]
            });
        }

        let mut kernels = BTreeMap::new();
        for kernel in object.kernels()? {
            let code = places.get(&kernel.name).copied().filter(|&code| {
                !object.is_linked() || object.place_of(kernel.entry()) == Some(code)
            });
            let descriptor = places.get(&format!("{}.kd", kernel.name)).filter(|place| {
                by_index[&place.section].address.wrapping_add(place.offset) == kernel.address
            });
            kernels.extend(descriptor.map(|&place| (place, (kernel, code))));
        }
        let mut outline = Self { sections, labels, references, pieces: Vec::new(), kernels };
        outline.cut_pieces();
        Ok(outline)
    }

    fn cut_pieces(&mut self) {
        let entries: FxHashSet<_> = self.kernels.values().filter_map(|kernel| kernel.1).collect();
        for (position, section) in self.sections.iter().enumerate() {
            let place = |offset| Place { section: section.index, offset };
            let is_start = |(place, labels): &(&Place, &Vec<Label>)| {
                entries.contains(place)
                    || self.kernels.contains_key(place)
                    || labels.iter().any(|label| label.kind() != SymbolKind::Label)
            };
            let starts = self
                .labels
                .range(place(0)..place(section.size))
                .filter(is_start)
                .map(|(place, _)| place.offset);
            let bounds = Vec::from_iter(starts.chain([0, section.size]).collect::<BTreeSet<_>>());
            let ranges = bounds
                .array_windows()
                .map(|&[start, end]| start..end)
                .chain((section.size == 0).then_some(0..0));
            self.pieces.extend(ranges.map(|range| Piece {
                section: position,
                range,
                is_shown: true,
            }));
        }
    }

    /// Whether linked code lies in several sections, as after a rewrite that needed a pool.
    pub fn has_scattered_code(&self) -> bool {
        // Only linking gives sections addresses.
        self.sections.iter().filter(|section| section.executable && section.address != 0).count()
            > 1
    }

    pub fn start(&self, piece: &Piece) -> Place {
        Place { section: self.sections[piece.section].index, offset: piece.range.start }
    }

    /// Hides all but the pieces at `roots` and those that they refer to, directly or not.
    pub fn keep_reachable(&mut self, mut roots: Vec<Place>) {
        self.pieces.iter_mut().for_each(|piece| piece.is_shown = false);
        self.references.branches.sort_by_key(|branch| branch.1);
        while let Some(place) = roots.pop() {
            let Some(index) =
                self.pieces.partition_point(|piece| self.start(piece) <= place).checked_sub(1)
            else {
                continue;
            };
            if std::mem::replace(&mut self.pieces[index].is_shown, true) {
                continue;
            }
            let start = self.start(&self.pieces[index]);
            let range = start..Place { offset: self.pieces[index].range.end, ..start };
            let branches = &self.references.branches
                [self.references.branches.partition_point(|branch| branch.1 < start)..];
            roots.extend(
                branches
                    .iter()
                    .take_while(|branch| range.contains(&branch.1))
                    .map(|branch| branch.0),
            );
            let references = self.references.by_place.range(range);
            roots.extend(references.filter_map(|(_, reference)| {
                if let Referent::Place(place) = reference.referent { Some(place) } else { None }
            }));
            roots.extend(self.kernels.get(&start).and_then(|kernel| kernel.1));
        }
    }

    /// The name to use for a place that is referred to.
    pub fn name(&self, place: Place) -> Option<&str> {
        Some(&self.labels.get(&place)?.first()?.name)
    }
}

impl Label {
    fn anonymous(place: Place, section: &Section, is_linked: bool) -> Self {
        // The end of one section may be the start of the next, and unlinked ones all start at 0.
        let name = match is_linked && place.offset < section.size {
            true => format!(".L{:x}", section.address.wrapping_add(place.offset)),
            false => format!(".L{}_{:x}", place.section, place.offset),
        };
        Self { name, symbol: None }
    }

    pub fn kind(&self) -> SymbolKind {
        self.symbol.as_ref().map_or(SymbolKind::Label, |symbol| symbol.kind)
    }

    pub fn linkage(&self) -> Linkage {
        self.symbol.as_ref().map_or(Linkage::default(), |symbol| symbol.linkage)
    }
}
