//! The file that holds a captured dispatch. `docs/debugging.md` describes it.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wavesmith_object::DebugInfo;

const MAGIC: &[u8] = b"wavesmith capture\n";

/// The format's version. It must rise with any change that an older reader would get wrong.
pub const VERSION: u32 = 1;

/// All but the contents of memory.
#[derive(Serialize, Deserialize)]
pub struct Header<Lines = DebugInfo> {
    /// As `--gpu` takes it.
    pub gpu: String,
    /// The kernel's symbol.
    pub kernel: String,
    /// Its AQL packet, without signals.
    pub packet: ByteBuf,
    pub debug_info: Option<Lines>,
}

/// What follows the header.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    /// Memory that starts as zeros.
    Region {
        address: u64,
        size: u64,
        writable: bool,
    },
    /// Contents of the last region.
    Bytes {
        address: u64,
        bytes: ByteBuf,
    },
    End,
}

/// Why a capture cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is from a wavesmith with another format.
    #[error(
        "the capture has version {0} of the format, but this wavesmith reads version {VERSION}"
    )]
    Version(u32),
    /// It is cut short or damaged.
    #[error("truncated or corrupt capture: {0}")]
    Corrupt(String),
}

pub fn corrupt(cause: impl ToString) -> Error {
    Error::Corrupt(cause.to_string())
}

/// Whether a file is a capture, of any version.
pub fn is_capture(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

pub struct Writer<W: Write>(zstd::Encoder<'static, W>);

impl<W: Write> Writer<W> {
    pub fn new(mut output: W, header: &Header<&DebugInfo>) -> io::Result<Self> {
        output.write_all(&[MAGIC, &VERSION.to_le_bytes()].concat())?;
        let mut writer = Self(zstd::Encoder::new(output, 1)?);
        writer.0.include_checksum(true)?;
        writer.write(header).map(|()| writer)
    }

    pub fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&rmp_serde::to_vec_named(value).map_err(io::Error::other)?)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write(&Item::End)?;
        self.0.finish()?.flush()
    }
}

pub struct Reader<'a>(zstd::Decoder<'static, &'a [u8]>);

impl<'a> Reader<'a> {
    pub fn new(file: &'a [u8]) -> Result<(Self, Header), Error> {
        let rest = file.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let (&version, rest) = rest.ok_or_else(|| corrupt("it has no version"))?;
        if u32::from_le_bytes(version) != VERSION {
            return Err(Error::Version(u32::from_le_bytes(version)));
        }
        let mut decoder = zstd::Decoder::with_buffer(rest).map_err(corrupt)?;
        let header = rmp_serde::from_read(&mut decoder).map_err(corrupt)?;
        Ok((Self(decoder), header))
    }

    pub fn item(&mut self) -> Result<Item, Error> {
        let item = rmp_serde::from_read(&mut self.0).map_err(corrupt)?;
        // The checksum is compared at the end of the stream.
        if matches!(item, Item::End) && io::copy(&mut self.0, &mut io::sink()).map_err(corrupt)? > 0
        {
            return Err(corrupt("it goes on after its end"));
        }
        Ok(item)
    }
}
