//! Python's values as a kernel's arguments.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyTuple, PyType};
use wavesmith_machine::runtime::{Class, MAX_STRUCT_DEPTH, Parameter, Value};

use crate::arrays::Array;

/// So many bytes of LDS, for an OpenCL `local` pointer.
#[pyclass(frozen, module = "wavesmith")]
pub struct Lds(u32);

#[pymethods]
impl Lds {
    #[new]
    fn new(bytes: u32) -> Self {
        Self(bytes)
    }

    fn __getnewargs__(&self) -> (u32,) {
        (self.0,)
    }
}

/// Converts values, and keeps the arrays among them.
#[derive(Default)]
pub struct Converter<'py> {
    pub arrays: Vec<Array<'py>>,
}

fn refusal<T>(text: String) -> PyResult<T> {
    Err(PyTypeError::new_err(text))
}

fn float(number: f64, bytes: usize) -> PyResult<Value> {
    match bytes {
        4 if number.is_finite() && (number as f32).is_infinite() => {
            Err(PyOverflowError::new_err(format!("{number:e} does not fit in a float of 4 bytes")))
        }
        4 => Ok(Value::Float((number as f32).to_le_bytes().into())),
        8 => Ok(Value::Float(number.to_le_bytes().into())),
        _ => refusal(format!(
            "it has {bytes} bytes, so a float needs its type, as in numpy.float16(1)"
        )),
    }
}

/// It may be signed or unsigned.
fn integer(number: i128, bytes: usize) -> PyResult<Value> {
    if !(-1 << (8 * bytes - 1)..1 << (8 * bytes)).contains(&number) {
        return Err(PyOverflowError::new_err(format!("{number} does not fit in {bytes} bytes")));
    }
    Ok(Value::Integer(number.to_le_bytes()[..bytes].into()))
}

/// A Python number takes the parameter's type.
fn number(value: &Bound<'_, PyAny>, parameter: Option<Parameter>) -> PyResult<Value> {
    let is_integer = value.is_instance_of::<PyInt>();
    match parameter {
        Some(Parameter { class: Class::Float, bytes }) => float(value.extract()?, bytes),
        Some(Parameter { class: Class::Unknown, bytes }) if !is_integer => {
            float(value.extract()?, bytes)
        }
        Some(Parameter { class: Class::Integer | Class::Pointer, .. }) if !is_integer => {
            refusal(format!("it is an integer or a pointer, but the float {value} was given"))
        }
        Some(Parameter { class, bytes: bytes @ 1..=8 }) if class != Class::Other => {
            integer(value.extract()?, bytes)
        }
        _ => refusal(format!(
            "{value} needs a type here, as in numpy.int32(7) or numpy.float32(1.5)"
        )),
    }
}

fn numpy_scalar(value: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    let py = value.py();
    let kind: char =
        value.getattr(intern!(py, "dtype"))?.getattr(intern!(py, "kind"))?.extract()?;
    let bytes = value.call_method0(intern!(py, "tobytes"))?.cast::<PyBytes>()?.as_bytes().to_vec();
    let is_structure =
        value.getattr(intern!(py, "dtype"))?.getattr(intern!(py, "names"))?.is_truthy()?;
    match kind {
        'b' | 'i' | 'u' => Ok(Value::Integer(bytes)),
        'c' => Ok(Value::Struct(
            bytes.chunks(bytes.len() / 2).map(|it| Value::Float(it.into())).collect(),
        )),
        // Bytes have no alignment.
        _ if is_structure && depth > 0 => {
            refusal("within a tuple, a structure must be a tuple".into())
        }
        _ if is_structure => Ok(Value::Bytes(bytes)),
        // The types of ml_dtypes are of the void kind.
        'f' | 'V' => Ok(Value::Float(bytes)),
        _ => refusal(format!("{} is not a number", value.repr()?)),
    }
}

impl<'py> Converter<'py> {
    /// Makes an array or a tensor reachable, and returns its address if it is one.
    pub fn array(&mut self, value: &Bound<'py, PyAny>) -> PyResult<Option<u64>> {
        static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = value.py();
        let array = if value.is_instance(NDARRAY.import(py, "numpy", "ndarray")?)? {
            Array::of_numpy(value)?
        } else if let Some(export) = value.getattr_opt(intern!(py, "__dlpack__"))? {
            Array::of_dlpack(&export)?
        } else {
            return Ok(None);
        };
        Ok(Some(self.arrays.push_mut(array).address))
    }

    pub fn argument(
        &mut self,
        value: &Bound<'py, PyAny>,
        parameter: Option<Parameter>,
    ) -> PyResult<Value> {
        let converted = self.value(value, parameter, 0)?;
        match parameter.is_none_or(|it| it.class.admits(&converted)) {
            true => Ok(converted),
            false => refusal(format!("it is of another kind than {}", value.repr()?)),
        }
    }

    fn value(
        &mut self,
        value: &Bound<'py, PyAny>,
        parameter: Option<Parameter>,
        depth: usize,
    ) -> PyResult<Value> {
        static SCALAR: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        if value.is_instance_of::<PyInt>() || value.is_exact_instance_of::<PyFloat>() {
            number(value, parameter)
        } else if value.is_none() {
            Ok(Value::pointer(0))
        } else if let Some(address) = self.array(value)? {
            match parameter.map(|it| it.class) {
                Some(Class::Integer | Class::Float) => {
                    refusal("it is a number, but an array was given".into())
                }
                _ => Ok(Value::pointer(address)),
            }
        } else if value.is_instance(SCALAR.import(value.py(), "numpy", "generic")?)? {
            numpy_scalar(value, depth)
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            Ok(Value::Bytes(bytes.as_bytes().into()))
        } else if let Ok(lds) = value.cast::<Lds>() {
            Ok(Value::Lds(lds.get().0))
        } else if let Ok(fields) = value.cast::<PyTuple>() {
            if depth == MAX_STRUCT_DEPTH {
                return refusal(format!("structures nest at most {MAX_STRUCT_DEPTH} deep"));
            }
            let fields = fields.iter().map(|field| self.value(&field, None, depth + 1));
            fields.collect::<PyResult<_>>().map(Value::Struct)
        } else {
            refusal(format!("a kernel cannot be given a {}", value.get_type().name()?))
        }
    }
}
