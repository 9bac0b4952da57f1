//! NumPy arrays as slices, and back.

use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::errors::ensure;

/// An array to read. One that is not aligned and in C order, as Dask's unpickled arrays may not be, is
/// copied.
pub struct In<'py, T: Element = f64>(PyReadonlyArrayDyn<'py, T>);

impl<'py, T: Element> FromPyObject<'_, 'py> for In<'py, T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let mut array = object.cast::<PyArrayDyn<T>>()?.to_owned();
        if !(array.is_aligned() && array.is_c_contiguous()) {
            array = array.call_method1("copy", ("C",))?.cast_into()?;
        }
        Ok(Self(array.try_into_readonly()?))
    }
}

impl<'py, T: Element> std::ops::Deref for In<'py, T> {
    type Target = PyReadonlyArrayDyn<'py, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub type Vector<'py> = Bound<'py, PyArray1<f64>>;
pub type Out<'py, T = f64> = Bound<'py, PyArrayDyn<T>>;

pub fn slice<'a, T: Element>(array: &'a In<T>) -> PyResult<&'a [T]> {
    Ok(array.as_slice()?)
}

pub fn sized<'a, T: Element>(array: &'a In<T>, len: usize) -> PyResult<&'a [T]> {
    ensure(array.len() == len, "an array has the wrong size")?;
    slice(array)
}

pub fn optional<'a, T: Element>(array: &'a Option<In<T>>, len: usize) -> PyResult<Option<&'a [T]>> {
    array.as_ref().map(|array| sized(array, len)).transpose()
}

pub fn shaped<'py, T: Element>(py: Python<'py>, values: Vec<T>, shape: &[usize]) -> PyResult<Out<'py, T>> {
    let array = numpy::ndarray::ArrayD::from_shape_vec(shape, values);
    Ok(array.map_err(|error| PyValueError::new_err(error.to_string()))?.into_pyarray(py))
}

/// Lets `write` fill an array that Python allocated.
pub fn fill<T: Element, R>(array: &Out<T>, write: impl FnOnce(&mut [T]) -> PyResult<R>) -> PyResult<R> {
    // `as_slice_mut` alone would also take Fortran order.
    ensure(array.is_c_contiguous(), "an array is not in C order")?;
    write(array.try_readwrite()?.as_slice_mut()?)
}
