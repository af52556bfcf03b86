//! Where the memory of a NumPy array or a DLPack tensor lies.

use std::ffi::{c_char, c_int, c_void};
use std::slice;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use wavesmith_machine::runtime::Span;

/// An array's memory, which stays where it is for as long as this lives.
pub struct Array<'py> {
    /// The address of its first element.
    pub address: u64,
    /// From its lowest byte to its highest.
    pub span: Span,
    _owner: Bound<'py, PyCapsule>,
}

/// NumPy's `PyArrayInterface`.
#[repr(C)]
struct NumpyArray {
    two: c_int,
    dimensions: c_int,
    kind: c_char,
    element_bytes: c_int,
    flags: c_int,
    shape: *const i64,
    strides: *const i64,
    data: *mut c_void,
}

const WRITEABLE: c_int = 0x400;

/// `DLTensor`, in `dlpack.h`. The unversioned capsule starts with one.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct VersionedTensor {
    version: [u32; 2],
    management: [*mut c_void; 2],
    flags: u64,
    tensor: Tensor,
}

const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;
const IS_PADDED: u64 = 4;
/// The CPU, and host memory that CUDA or ROCm has pinned.
const HOST_DEVICES: [i32; 3] = [1, 3, 11];

/// # Safety
/// `first` is null or points to `count` numbers that outlive the result.
unsafe fn numbers<'a>(first: *const i64, count: i32) -> Option<&'a [i64]> {
    // SAFETY: that is the caller's promise.
    (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, count as usize) })
}

/// The bytes that elements lie in. Without strides they are packed.
fn extent(
    address: u64,
    (shape, strides): (&[i64], Option<&[i64]>),
    [element_bits, stride_bits]: [i64; 2],
    writable: bool,
) -> Span {
    let steps = shape.iter().zip(strides.unwrap_or_default());
    let reaches = steps.map(|(count, stride)| (count - 1) * stride * stride_bits);
    let (low, high) = match strides {
        _ if shape.contains(&0) => (0, 0),
        Some(_) => {
            reaches.fold((0, element_bits), |(low, high), it| (low + it.min(0), high + it.max(0)))
        }
        None => (0, shape.iter().product::<i64>() * element_bits),
    };
    let (low, high) = (low.div_euclid(8), (high + 7) / 8);
    let start = address.wrapping_add_signed(low);
    Span { start, len: (high - low) as u64, host: start as usize, writable }
}

impl<'py> Array<'py> {
    pub fn of_numpy(array: &Bound<'py, PyAny>) -> PyResult<Self> {
        let py = array.py();
        let dtype = array.getattr(intern!(py, "dtype"))?;
        if dtype.getattr(intern!(py, "hasobject"))?.is_truthy()? {
            return Err(PyTypeError::new_err("its elements are Python objects"));
        } else if !dtype.getattr(intern!(py, "isnative"))?.is_truthy()? {
            return Err(PyTypeError::new_err("it is big-endian"));
        }
        let owner = array.getattr(intern!(py, "__array_struct__"))?.cast_into::<PyCapsule>()?;
        // SAFETY: that attribute is a nameless capsule of this structure, which owns its lists.
        let (it, shape, strides) = unsafe {
            let it = owner.pointer_checked(None)?.cast::<NumpyArray>().as_ref();
            (it, numbers(it.shape, it.dimensions), numbers(it.strides, it.dimensions))
        };
        // NumPy gives no flags here for an array of structures.
        let writable = it.flags & WRITEABLE != 0
            || array
                .getattr(intern!(py, "flags"))?
                .getattr(intern!(py, "writeable"))?
                .is_truthy()?;
        let (address, bits) = (it.data as u64, [8 * i64::from(it.element_bytes), 8]);
        let span = extent(address, (shape.unwrap_or_default(), strides), bits, writable);
        Ok(Self { address, span, _owner: owner })
    }

    /// The capsule is never consumed, so dropping it gives the tensor back.
    pub fn of_dlpack(export: &Bound<'py, PyAny>) -> PyResult<Self> {
        let (py, request) = (export.py(), PyDict::new(export.py()));
        request.set_item(intern!(py, "max_version"), (1, 1))?;
        let owner = match export.call((), Some(&request)) {
            // The standard's way to tell a producer from before version 1.
            Err(error) if error.is_instance_of::<PyTypeError>(py) => export.call0(),
            outcome => outcome,
        };
        let owner = owner?.cast_into::<PyCapsule>()?;
        // SAFETY: the capsule's name says what it holds, and it keeps that alive.
        let (it, flags) = unsafe {
            if owner.is_valid_checked(Some(c"dltensor")) {
                (owner.pointer_checked(Some(c"dltensor"))?.cast::<Tensor>().as_ref(), 0)
            } else {
                let pointer = owner.pointer_checked(Some(c"dltensor_versioned"))?;
                if pointer.cast::<u32>().read() != 1 {
                    return Err(PyTypeError::new_err("its version of DLPack is not 1"));
                }
                let versioned = pointer.cast::<VersionedTensor>().as_ref();
                (&versioned.tensor, versioned.flags)
            }
        };
        if !HOST_DEVICES.contains(&it.device[0]) {
            return Err(PyTypeError::new_err("it is not in the host's memory"));
        }
        // SAFETY: the lists are as long as the tensor has dimensions.
        let [shape, strides] =
            [it.shape, it.strides].map(|at| unsafe { numbers(at, it.dimensions) });
        let bits = i64::from(it.bits) * i64::from(it.lanes);
        let bits = if flags & IS_PADDED == 0 { bits } else { bits.max(8) };
        // A store to a copy would be lost.
        let (address, writable) =
            (it.data as u64 + it.byte_offset, flags & (READ_ONLY | IS_COPIED) == 0);
        let span = extent(address, (shape.unwrap_or_default(), strides), [bits; 2], writable);
        Ok(Self { address, span, _owner: owner })
    }
}

/// The address of a NumPy array's first element.
#[pyfunction]
pub fn address_of(array: &Bound<'_, PyAny>) -> PyResult<u64> {
    Ok(Array::of_numpy(array)?.address)
}
