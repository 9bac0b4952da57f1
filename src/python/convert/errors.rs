//! The core's errors as Python exceptions.

use pyo3::create_exception;
use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use crate::error::Error;

create_exception!(akaike._core, BadScores, PyException);
create_exception!(akaike._core, PerfectFit, PyException);
create_exception!(akaike._core, TooLong, PyException);

static REFUSAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();

/// Names the class of the core's refusals. The package passes `AkaikeError`, so the core need not import it.
#[pyfunction]
pub fn refuse_with(class: Bound<PyType>) {
    REFUSAL.get_or_init(class.py(), || class.unbind());
}

fn refusal(message: impl Into<String>) -> PyErr {
    Python::attach(|py| {
        let class = REFUSAL.get(py).map_or(py.get_type::<PyValueError>(), |class| class.bind(py).clone());
        PyErr::from_type(class, message.into())
    })
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::BadScores => BadScores::new_err(()),
            Error::PerfectFit(terms) => PerfectFit::new_err((terms,)),
            Error::Uncountable => refusal(
                "the constraints allow too many models even to count: put terms in `keep`, lower max_size, or list the candidates",
            ),
            Error::OutOfRange => refusal(
                "the data has values beyond 1e300, or weights that add up to more than 1e100 or less than 1e-100: change their units",
            ),
            Error::Refused(message) => refusal(message),
            Error::TooLong(cost) => TooLong::new_err(cost),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

pub fn ensure(condition: bool, message: &'static str) -> PyResult<()> {
    if condition { Ok(()) } else { Err(PyValueError::new_err(message)) }
}

pub fn known<T>(found: Option<T>, what: &str) -> PyResult<T> {
    found.ok_or_else(|| PyValueError::new_err(format!("unknown {what}")))
}
