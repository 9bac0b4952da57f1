//! Runs a job without the GIL.

use pyo3::prelude::*;

use crate::error::Result;
use crate::python::threads::default_threads;
use crate::threads::Job;

/// Shorter jobs keep the GIL, since taking it back from another thread can take far longer than they do.
const WORTH_RELEASING: f64 = 1e4;

/// Does about `nanoseconds` of work without the GIL, stopping on Ctrl-C and reporting to `progress`.
pub fn run<T: Send>(
    py: Python,
    nanoseconds: f64,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&Job) -> Result<T> + Send,
) -> PyResult<T> {
    let job = Job::new(nanoseconds, || threads.unwrap_or_else(default_threads));
    if nanoseconds < WORTH_RELEASING {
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
