//! Code objects and their kernels, which belong to no session.

use std::sync::Arc;

use anyhow::Context;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyInt, PyTuple};
use wavesmith_machine::Device;
use wavesmith_machine::runtime::{Config, Error, Parameter, parameters};
use wavesmith_object::metadata::{KernelMetadata, Metadata};
use wavesmith_object::{CodeObject, LineTable};
use wavesmith_tools::code::{self, Code};

use crate::arguments::Converter;
use crate::errors;
use crate::session::{Job, Session};
use crate::tools::{Source, run};

/// A code object for one GPU.
pub struct Object {
    pub device: Device,
    pub bytes: PyBackedBytes,
    pub lines: Option<LineTable>,
    kernels: Vec<wavesmith_object::Kernel>,
    metadata: Metadata,
}

/// A session unloads the code some time after this and its kernels are gone.
#[pyclass(frozen)]
pub struct Image(Arc<Object>);

#[pymethods]
impl Image {
    #[new]
    fn new(bytes: PyBackedBytes, gpu: &str, lines: Option<&str>) -> PyResult<Self> {
        let read = || {
            let object = CodeObject::parse(&bytes)?;
            let (kernels, metadata) = (object.kernels()?, object.metadata()?);
            let lines = lines.map(serde_json::from_str).transpose()?;
            anyhow::Ok(Object { device: gpu.parse()?, lines, kernels, metadata, bytes })
        };
        read().map(|object| Self(Arc::new(object))).map_err(errors::of_input)
    }
}

#[pyclass(frozen)]
pub struct Kernel {
    pub object: Arc<Object>,
    pub kernel: wavesmith_object::Kernel,
    pub metadata: Option<KernelMetadata>,
    pub parameters: Vec<Parameter>,
}

/// A number, or up to three.
fn size<T: TryFrom<i64> + From<u8> + Copy>(
    name: &str,
    given: &Bound<'_, PyAny>,
) -> PyResult<[T; 3]> {
    let numbers = match given.is_instance_of::<PyInt>()
        || !given.hasattr(pyo3::intern!(given.py(), "__len__"))?
    {
        true => vec![given.extract()?],
        false => given.extract::<Vec<i64>>()?,
    };
    let (mut size, refusal) = ([T::from(1); 3], || {
        let most = (1u64 << (8 * size_of::<T>())) - 1;
        PyValueError::new_err(format!(
            "{name} must be one to three numbers from 1 to {most}, not {given}"
        ))
    });
    if !(1..=3).contains(&numbers.len()) {
        return Err(refusal());
    }
    for (axis, number) in size.iter_mut().zip(numbers) {
        *axis = T::try_from(number).ok().filter(|_| number > 0).ok_or_else(refusal)?;
    }
    Ok(size)
}

#[pymethods]
impl Kernel {
    #[new]
    fn new(image: &Image, symbol: &str) -> PyResult<Self> {
        let object = image.0.clone();
        let kernel = object.kernels.iter().find(|kernel| kernel.name == symbol).cloned();
        let kernel = kernel.ok_or_else(|| errors::of_input(Error::NoKernel(symbol.into())))?;
        let metadata = object.metadata.kernel(symbol).cloned();
        Ok(Self { parameters: parameters(symbol, metadata.as_ref()), object, kernel, metadata })
    }

    fn launch<'py>(
        &self,
        session: &Session,
        grid: Bound<'py, PyAny>,
        block: Bound<'py, PyAny>,
        lds: u32,
        arguments: &Bound<'py, PyTuple>,
        reachable: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<()> {
        let (py, mut converter) = (arguments.py(), Converter::default());
        let config = Config {
            grid: size("grid", &grid)?,
            block: size("block", &block)?,
            dynamic_lds_bytes: lds,
        };
        // With a wrong count, the types would be the wrong thing to complain of.
        let is_miscounted = !self.parameters.is_empty() && self.parameters.len() != arguments.len();
        let convert = |(index, argument)| match is_miscounted {
            true => Ok(wavesmith_machine::runtime::Value::pointer(0)),
            false => converter.argument(&argument, self.parameters.get(index).copied()).map_err(
                |error| {
                    PyErr::from_type(
                        error.get_type(py),
                        format!("argument {}: {}", index + 1, error.value(py)),
                    )
                },
            ),
        };
        let values = arguments.iter().enumerate().map(convert).collect::<PyResult<Vec<_>>>()?;
        for array in &reachable {
            converter
                .array(array)?
                .ok_or_else(|| PyValueError::new_err("only arrays can be reachable"))?;
        }
        let spans = Vec::from_iter(converter.arrays.iter().map(|array| array.span));
        let job = Job { kernel: self, config, values: &values, spans: &spans };
        // SAFETY: the converter holds the arrays until the launch has ended.
        py.detach(|| unsafe { session.run(&job) })
    }
}

/// The GPU, the code objects for it, each kernel's symbol and object, and the lines of assembly.
type Opened = (String, Vec<Vec<u8>>, Vec<(String, usize)>, Option<String>);

#[pyfunction]
pub fn open(py: Python<'_>, source: Source, gpu: Option<&str>) -> PyResult<Opened> {
    run(py, |console| {
        let gpu = gpu.map(str::parse::<Device>).transpose()?;
        let (input, lines) =
            source.read()?.into_code_and_lines(gpu.as_ref().map(|gpu| gpu.target), console)?;
        let Code { device, objects, kernels } =
            Code::of(&input, gpu).with_context(|| input.name())?;
        let lines = lines.as_ref().map(serde_json::to_string).transpose()?;
        Ok((device.to_string(), objects.into_iter().map(Vec::from).collect(), kernels, lines))
    })
}

#[pyfunction]
pub fn find_kernel(kernels: Vec<(String, usize)>, name: &str) -> PyResult<(String, usize)> {
    code::find_kernel(&kernels, name).cloned().context("the module").map_err(errors::of_input)
}
