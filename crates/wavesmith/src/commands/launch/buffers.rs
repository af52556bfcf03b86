//! The buffers of a launch, and the files that they come from and go to.

use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};
use wavesmith_machine::runtime::{Runtime, Value};
use wavesmith_observe::check::Heap;

use super::kernarg::Kernarg;
use crate::input::Contents;
use crate::output::OutputFile;

const MAX_STRUCT_DEPTH: usize = 16;
const MAX_HEADER_DEPTH: i32 = 10;
const COPY_BYTES: usize = 1 << 20;

/// What a `.npy` header says.
struct ArrayType {
    element: DType,
    shape: Vec<u64>,
}

impl ArrayType {
    fn plain(element: &str, shape: Vec<u64>) -> Self {
        Self { element: DType::Plain(element.parse().expect("a NumPy type")), shape }
    }

    fn bytes(&self) -> Result<u64> {
        let element = self.element.num_bytes().filter(|_| !self.element.uses_pickled_array());
        let element = element.context("its elements are Python objects")? as u64;
        let bytes = self.shape.iter().try_fold(element, |bytes, &size| bytes.checked_mul(size));
        bytes.context("its size overflows 64 bits")
    }
}

fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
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
    let mut depth = 0;
    for byte in header.context("not a .npy file, or one that is cut short")? {
        depth =
            (depth + i32::from(b"([{".contains(byte)) - i32::from(b")]}".contains(byte))).max(0);
        ensure!(depth <= MAX_HEADER_DEPTH, "its header nests more than {MAX_HEADER_DEPTH} deep");
    }
    Ok(())
}

/// Reads a `.npy` header, and leaves `bytes` as the data.
fn read_header(bytes: &mut &[u8]) -> Result<ArrayType> {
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

struct Buffer {
    name: String,
    address: u64,
    len: u64,
    /// False for a part of a capture's memory.
    is_whole: bool,
    array: ArrayType,
    output: Option<OutputFile>,
}

#[derive(Default)]
pub struct Buffers(Vec<Buffer>);

impl Buffers {
    /// Makes the buffers that `words` name, and returns them with the kernel's arguments.
    pub fn create(
        runtime: &mut Runtime,
        words: &[Kernarg],
        poison: bool,
    ) -> Result<(Self, Vec<Value>)> {
        let mut buffers = Self::default();
        let (mut values, mut enclosing) = (Vec::new(), Vec::<Vec<Value>>::new());
        for word in words {
            let value = match word {
                Kernarg::Value(value) => value.clone(),
                Kernarg::OpenStruct => {
                    ensure!(
                        enclosing.len() < MAX_STRUCT_DEPTH,
                        "structures nest at most {MAX_STRUCT_DEPTH} deep"
                    );
                    enclosing.push(std::mem::take(&mut values));
                    continue;
                }
                Kernarg::CloseStruct => {
                    let outer = enclosing.pop().context("a `]` has no `[`")?;
                    Value::Struct(std::mem::replace(&mut values, outer))
                }
                Kernarg::In { from, to } => {
                    let loaded = load(runtime, from)?;
                    buffers.add(from, loaded, to.as_deref())?
                }
                Kernarg::Out { to, element, shape } => {
                    let array = ArrayType::plain(element.npy, shape.clone());
                    let len = array.bytes().with_context(|| to.display().to_string())?;
                    let address =
                        runtime.allocate(len).with_context(|| to.display().to_string())?;
                    if poison {
                        wavesmith_observe::poison(runtime.space(), address, len)?;
                    }
                    buffers.add(to, (address, array), Some(to))?
                }
            };
            values.push(value);
        }
        ensure!(enclosing.is_empty(), "a `[` has no `]`");
        Ok((buffers, values))
    }

    /// Has the memory at `address` saved as `out`, an `out:` argument, says.
    pub fn add_existing(
        &mut self,
        runtime: &Runtime,
        position: usize,
        address: u64,
        out: &Kernarg,
    ) -> Result<()> {
        let Kernarg::Out { to, element, shape } = out else {
            unreachable!("{out:?} names no type")
        };
        let array = ArrayType::plain(element.npy, shape.clone());
        let len = array.bytes()?;
        let is_mapped = |at| runtime.space().region(at).is_some();
        ensure!(
            is_mapped(address) && is_mapped(address.saturating_add(len.saturating_sub(1))),
            "argument {position} does not point to {len} bytes"
        );
        self.add(to, (address, array), Some(to))?;
        self.0.last_mut().into_iter().for_each(|buffer| buffer.is_whole = false);
        Ok(())
    }

    fn add(
        &mut self,
        name: &Path,
        (address, array): (u64, ArrayType),
        to: Option<&Path>,
    ) -> Result<Value> {
        let output = to.map(OutputFile::create).transpose()?;
        if let Some(output) = &output
            && self
                .0
                .iter()
                .filter_map(|buffer| buffer.output.as_ref())
                .any(|o| o.replaces_same(output))
        {
            bail!("two buffers would be saved as {}", output.path().display());
        }
        let name = name.display().to_string();
        self.0.push(Buffer { name, address, len: array.bytes()?, is_whole: true, array, output });
        Ok(Value::pointer(address))
    }

    /// Has faults and findings name the buffers.
    pub fn declare(&self, heap: &Heap) {
        self.0
            .iter()
            .filter(|it| it.is_whole)
            .for_each(|it| heap.add_buffer(it.address, it.len, it.name.clone()));
    }

    /// Writes the output files. None is replaced until all are written.
    pub fn save(self, runtime: &Runtime) -> Result<()> {
        let mut written = Vec::new();
        for mut buffer in self.0 {
            let Some(mut output) = buffer.output.take() else { continue };
            let path = output.path().to_owned();
            buffer
                .write(runtime, &mut output, is_npy(&path))
                .with_context(|| path.display().to_string())?;
            written.push(output);
        }
        written.into_iter().try_for_each(OutputFile::commit)
    }
}

fn load(runtime: &mut Runtime, path: &Path) -> Result<(u64, ArrayType)> {
    let file = Contents::read(path)?;
    let mut bytes = &*file;
    let array = if is_npy(path) {
        read_header(&mut bytes).with_context(|| path.display().to_string())?
    } else {
        ArrayType::plain("|u1", vec![bytes.len() as u64])
    };
    Ok((runtime.upload(bytes).with_context(|| path.display().to_string())?, array))
}

impl Buffer {
    fn write(&self, runtime: &Runtime, file: impl Write, with_header: bool) -> Result<()> {
        let mut file = BufWriter::new(file);
        if with_header {
            let header = WriteOptions::new_header_only().dtype(self.array.element.clone());
            header.shape(&self.array.shape).writer(&mut file).write_header_only()?;
        }
        let mut piece = vec![0; COPY_BYTES];
        for offset in (0..self.len).step_by(COPY_BYTES) {
            let piece = &mut piece[..COPY_BYTES.min((self.len - offset) as usize)];
            runtime.space().read(self.address + offset, piece)?;
            file.write_all(piece)?;
        }
        Ok(file.flush()?)
    }
}
