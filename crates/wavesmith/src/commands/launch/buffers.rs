//! The buffers of a launch, and the files that they come from and go to.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use wavesmith_machine::runtime::{MAX_STRUCT_DEPTH, Runtime, Value};
use wavesmith_observe::check::Heap;
use wavesmith_output::{OutputFile, Outputs};
use wavesmith_tools::input::Input;
use wavesmith_tools::npy::{ArrayType, read_header};

use super::kernarg::Kernarg;

const COPY_BYTES: usize = 1 << 20;

fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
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
        outputs: &mut Outputs,
    ) -> Result<(Self, Vec<Value>)> {
        // Only a buffer may replace the file of a buffer.
        for word in words {
            if let Kernarg::In { from, .. } = word {
                outputs.have_spared(from)?;
            }
        }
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
                    buffers.add(from, loaded, outputs.optional(to.as_deref())?)?
                }
                Kernarg::Out { to, element, shape } => {
                    let array = ArrayType::plain(element.npy, shape.clone());
                    let len = array.bytes().with_context(|| to.display().to_string())?;
                    let address =
                        runtime.allocate(len).with_context(|| to.display().to_string())?;
                    if poison {
                        wavesmith_observe::poison(runtime.space(), address, len)?;
                    }
                    buffers.add(to, (address, array), Some(outputs.create(to)?))?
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
        outputs: &mut Outputs,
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
        self.add(to, (address, array), Some(outputs.create(to)?))?;
        self.0.last_mut().into_iter().for_each(|buffer| buffer.is_whole = false);
        Ok(())
    }

    fn add(
        &mut self,
        name: &Path,
        (address, array): (u64, ArrayType),
        output: Option<OutputFile>,
    ) -> Result<Value> {
        let name = name.display().to_string();
        self.0.push(Buffer { name, address, len: array.bytes()?, is_whole: true, array, output });
        Ok(Value::pointer(address))
    }

    /// Has faults and findings name the buffers.
    pub fn declare(&self, heap: &Heap) {
        self.0
            .iter()
            .filter(|it| it.is_whole)
            .for_each(|it| heap.add_buffer(it.address, it.len, Some(it.name.clone())));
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
    let file = Input::read(path)?;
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
            self.array.write_header(&mut file)?;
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
