//! The headers of NumPy's `.npy` files.

use std::io::{self, Read, Write};

use anyhow::{Context, Result, ensure};
use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};

const MAX_HEADER_DEPTH: i32 = 10;
/// NumPy's own limit is 10,000.
const MAX_HEADER_BYTES: usize = 1 << 16;

/// What a `.npy` header says.
pub struct ArrayType {
    element: DType,
    shape: Vec<u64>,
}

impl ArrayType {
    /// An array of a type that NumPy knows by this name.
    pub fn plain(element: &str, shape: Vec<u64>) -> Self {
        Self { element: DType::Plain(element.parse().expect("a NumPy type")), shape }
    }

    /// Writes its header.
    pub fn write_header(&self, file: impl Write) -> io::Result<()> {
        let header = WriteOptions::new_header_only().dtype(self.element.clone());
        header.shape(&self.shape).writer(file).write_header_only().map(drop)
    }

    /// The size of its data.
    pub fn bytes(&self) -> Result<u64> {
        let element = self.element.num_bytes().filter(|_| !self.element.uses_pickled_array());
        let element = element.context("its elements are Python objects")? as u64;
        let bytes = self.shape.iter().try_fold(element, |bytes, &size| bytes.checked_mul(size));
        bytes.context("its size overflows 64 bits")
    }
}

/// The parser's time doubles with each level of brackets, so those are counted first.
fn check_nesting(file: &[u8]) -> Result<()> {
    let header = match *file {
        [_, _, _, _, _, _, 1, _, a, b, ref rest @ ..] => {
            rest.get(..u16::from_le_bytes([a, b]).into())
        }
        [_, _, _, _, _, _, _, _, a, b, c, d, ref rest @ ..] => {
            rest.get(..u32::from_le_bytes([a, b, c, d]) as usize)
        }
        _ => None,
    };
    let header = header.context("not a .npy file, or one that is cut short")?;
    ensure!(header.len() <= MAX_HEADER_BYTES, "its header has over {MAX_HEADER_BYTES} bytes");
    let mut depth = 0;
    for byte in header {
        depth =
            (depth + i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte))).max(0);
        ensure!(depth <= MAX_HEADER_DEPTH, "its header nests more than {MAX_HEADER_DEPTH} deep");
    }
    Ok(())
}

/// Reads a `.npy` header, and leaves `bytes` as the data.
pub fn read_header(bytes: &mut &[u8]) -> Result<ArrayType> {
    check_nesting(bytes)?;
    let header = NpyHeader::from_reader(bytes.by_ref()).context("not a .npy file")?;
    let array = ArrayType { element: header.dtype(), shape: header.shape().into() };
    ensure!(
        !array.element.descr().contains("'>"),
        "it is big-endian; save `a.astype(a.dtype.newbyteorder('<'))` instead"
    );
    ensure!(
        header.order() == Order::C || array.shape.iter().filter(|&&size| size > 1).count() < 2,
        "it is in Fortran order; save `numpy.ascontiguousarray(a)`, or `a.T` for column-major data"
    );
    let (stated, found) = (array.bytes()?, bytes.len() as u64);
    ensure!(stated == found, "its header promises {stated} bytes of data, but it has {found}");
    Ok(array)
}
