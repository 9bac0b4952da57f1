//! What crosses the boundary: arrays, options, errors, and control while the GIL is released.

use numpy::{
    Element, IntoPyArray, PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;

use super::threads::default_threads;
use crate::criterion::{Criterion, Penalty};
use crate::error::{Error, Result};
use crate::threads::Job;

create_exception!(akaike._core, BadScores, PyException);
create_exception!(akaike._core, PerfectFit, PyException);
create_exception!(
    akaike,
    AkaikeError,
    PyValueError,
    "Bad input. The message names the cause and the way out."
);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::BadScores => BadScores::new_err(()),
            Error::PerfectFit(terms) => PerfectFit::new_err((terms,)),
            Error::Uncountable => AkaikeError::new_err(
                "the constraints allow too many models even to count: put terms in `keep`, lower max_size, or list the candidates",
            ),
            Error::OutOfRange => AkaikeError::new_err(
                "the data has values beyond 1e300, or weights that add up to more than 1e100 or less than 1e-100: change their units",
            ),
            Error::Refused(message) => AkaikeError::new_err(message),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// An array to read. One that is not aligned and in C order, as Dask's unpickled arrays may not be, is copied.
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

pub fn ensure(condition: bool, message: &'static str) -> PyResult<()> {
    if condition { Ok(()) } else { Err(PyValueError::new_err(message)) }
}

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

#[derive(FromPyObject)]
pub struct NamedCriterion {
    pub name: PyBackedStr,
    penalty: f64,
    c_hat: Option<f64>,
}

impl From<&NamedCriterion> for Criterion {
    fn from(named: &NamedCriterion) -> Self {
        let penalty = match &*named.name {
            "aicc" => Penalty::Aicc,
            "bic" => Penalty::Bic,
            "hqic" => Penalty::Hqic,
            _ => Penalty::Fixed(named.penalty),
        };
        Self { penalty, c_hat: named.c_hat }
    }
}

pub fn known<T>(found: Option<T>, what: &str) -> PyResult<T> {
    found.ok_or_else(|| PyValueError::new_err(format!("unknown {what}")))
}

/// Does about `nanoseconds` of work without the GIL, stopping on Ctrl-C and reporting to `progress`.
pub fn run<T: Send>(
    py: Python,
    nanoseconds: f64,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Job) -> Result<T> + Send,
) -> PyResult<T> {
    let job = Job::new(nanoseconds, || threads.unwrap_or_else(default_threads));
    if nanoseconds < 1e4 {
        // Taking the GIL back from another thread can take far longer than this work.
        return Ok(work(&job)?);
    }
    let mut raised = None;
    let watch = |done: u64| {
        let report = |py: Python| {
            py.check_signals()?;
            progress.as_ref().map_or(Ok(()), |progress| progress.call1(py, (done,)).map(drop))
        };
        raised = Python::attach(report).err();
        raised.is_none()
    };
    let result = py.detach(|| job.run(|| work(&job), watch));
    raised.map_or_else(|| Ok(result?), Err)
}
