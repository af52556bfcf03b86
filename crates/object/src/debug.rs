//! A code object's debug information, which loaders leave behind in the file.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gimli::{EndianArcSlice, LittleEndian};
use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, SectionIndex, elf};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{CodeObject, MAX_OBJECT_BYTES, Section, Source, SourceLine, demangle};

/// The sections that lead from addresses to lines and inlined calls.
const DWARF_SECTIONS: [&str; 10] = [
    ".debug_line",
    ".debug_abbrev",
    ".debug_addr",
    ".debug_aranges",
    ".debug_info",
    ".debug_line_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];

type Dwarf = addr2line::Context<EndianArcSlice<LittleEndian>>;

/// The source lines of instructions, as an assembler knows them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LineTable {
    /// The paths of the files.
    pub files: Vec<String>,
    /// An instruction's address, a place in `files` and a line, in order of address. An instruction
    /// from a macro has a further row for each use that it was reached through.
    pub rows: Vec<(u64, u32, u32)>,
}

#[derive(Serialize, Deserialize)]
enum Lines {
    Dwarf(BTreeMap<String, ByteBuf>),
    Table(LineTable),
}

/// Finds the source lines of one code object's instructions.
#[derive(Serialize, Deserialize)]
pub struct DebugInfo {
    /// The address, size and checksum of each section by which the loaded object is recognised.
    fingerprint: Vec<(u64, usize, u32)>,
    lines: Lines,
    #[serde(skip)]
    dwarf: OnceLock<Option<Mutex<Dwarf>>>,
}

impl DebugInfo {
    /// Copies the object's DWARF, if it has line tables. They are parsed when they are needed.
    pub fn of(object: &CodeObject) -> Option<Self> {
        let sections = object.sections().ok()?;
        let contents = |name: &str| {
            let section = sections.iter().find(|section| section.name == name.as_bytes())?;
            Some((name.to_owned(), uncompressed(object, section)?.into()))
        };
        let [lines, others @ ..] = DWARF_SECTIONS;
        let dwarf = [contents(lines)?].into_iter().chain(others.into_iter().filter_map(contents));
        Self::new(object, Lines::Dwarf(dwarf.collect()))
    }

    /// For an object that was just assembled.
    pub fn assembled(object: &CodeObject, table: LineTable) -> Option<Self> {
        Self::new(object, Lines::Table(table))
    }

    fn new(object: &CodeObject, lines: Lines) -> Option<Self> {
        let sections = object.sections().ok()?.into_iter();
        let fingerprint = sections
            .filter(|section| section.executable || section.name == b".dynstr")
            .map(|section| (section.address, section.bytes.len(), crc32fast::hash(section.bytes)));
        Some(Self { fingerprint: fingerprint.collect(), lines, dwarf: OnceLock::new() })
    }

    /// Whether both are for the same code.
    pub fn has_same_code(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }

    /// Whether its object is the one of `size` bytes that `read` gives by offset.
    pub fn describes(&self, size: u64, mut read: impl FnMut(u64, &mut [u8]) -> bool) -> bool {
        self.fingerprint.iter().all(|&(address, len, checksum)| {
            address.saturating_add(len as u64) <= size && {
                let mut bytes = vec![0; len];
                read(address, &mut bytes) && crc32fast::hash(&bytes) == checksum
            }
        })
    }

    /// Where the instruction at this distance from the load address came from.
    pub fn source(&self, address: u64) -> Source {
        Source(match &self.lines {
            Lines::Table(LineTable { files, rows }) => {
                let rows = rows[rows.partition_point(|row| row.0 < address)..].iter();
                let line = |&(_, file, line): &(u64, u32, u32)| {
                    let file = files.get(file as usize)?.clone();
                    Some(SourceLine { file, line, column: 0, function: None })
                };
                rows.take_while(|row| row.0 == address).filter_map(line).collect()
            }
            Lines::Dwarf(sections) => match self.dwarf.get_or_init(|| parse(sections)) {
                Some(dwarf) => {
                    frames(&dwarf.lock().unwrap_or_else(PoisonError::into_inner), address)
                        .unwrap_or_default()
                }
                None => Vec::new(),
            },
        })
    }
}

fn uncompressed(object: &CodeObject, section: &Section) -> Option<Vec<u8>> {
    let header = object.sections.section(SectionIndex(section.index)).ok()?;
    let Some((compression, _, size)) = header.compression(LE, object.bytes).ok()? else {
        return Some(section.bytes.to_vec());
    };
    let packed = section.bytes.get(section.bytes.len().checked_sub(size as usize)?..)?;
    let plain: Box<dyn Read> = match compression.ch_type.get(LE) {
        elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
        _ => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
    };
    let mut bytes = Vec::new();
    plain.take(MAX_OBJECT_BYTES).read_to_end(&mut bytes).ok().map(|_| bytes)
}

fn parse(sections: &BTreeMap<String, ByteBuf>) -> Option<Mutex<Dwarf>> {
    let sections = gimli::Dwarf::load(|id| {
        let bytes = sections.get(id.name()).map_or(&[][..], |bytes| bytes);
        gimli::Result::Ok(EndianArcSlice::new(Arc::from(bytes), LittleEndian))
    });
    Dwarf::from_dwarf(sections.ok()?).ok().map(Mutex::new)
}

fn frames(dwarf: &Dwarf, address: u64) -> gimli::Result<Vec<SourceLine>> {
    let (mut frames, mut lines) = (dwarf.find_frames(address).skip_all_loads()?, Vec::new());
    while let Some(frame) = frames.next()? {
        // Compilers give line 0 to what they have merged from several lines.
        if let Some(addr2line::Location { file: Some(file), line: Some(line @ 1..), column }) =
            frame.location
        {
            let function = frame.function.and_then(|name| Some(demangle(&name.raw_name().ok()?)));
            let file = file.replace("/./", "/");
            lines.push(SourceLine { file, line, column: column.unwrap_or(0), function });
        }
    }
    Ok(lines)
}
