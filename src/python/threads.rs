//! How many threads a job gets when the user names no number.
//!
//! Dask limits its workers by setting `OMP_NUM_THREADS=1` in the process that starts them, and never unsets
//! it (`WorkerProcess.start` in `distributed/nanny.py`). That limit is not meant for the starting process.

use std::sync::LazyLock;

use pyo3::prelude::*;

const LIMIT: &str = "OMP_NUM_THREADS";
/// The variable that Dask sets just before `LIMIT`.
const DASK_FIRST: &str = "MALLOC_TRIM_THRESHOLD_";

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Whether the process was started with `LIMIT`. Linux keeps that first environment unchanged.
static INHERITED: LazyLock<bool> = LazyLock::new(|| {
    let entries = std::fs::read("/proc/self/environ").unwrap_or_default();
    entries.split(|&byte| byte == 0).any(|entry| entry.starts_with(format!("{LIMIT}=").as_bytes()))
});

/// `OMP_NUM_THREADS` where it is set for this process, else every available core.
#[pyfunction]
pub fn default_threads() -> usize {
    let setting = std::env::var(LIMIT).ok();
    match setting.and_then(|list| list.split(',').next()?.trim().parse().ok()) {
        None | Some(0) => *CORES,
        Some(1) if set_for_dask_workers() => *CORES,
        Some(threads) => threads,
    }
}

/// Variables are listed in the order in which they were first set, so a user's limit comes before Dask's own.
fn set_for_dask_workers() -> bool {
    !*INHERITED
        && std::env::vars_os().skip_while(|(name, _)| name != DASK_FIRST).any(|(name, _)| name == LIMIT)
        && Python::attach(is_dask_parent).unwrap_or(false)
}

/// A forked worker has its parent's environment and modules, so only `multiprocessing` tells the two apart.
fn is_dask_parent(py: Python) -> PyResult<bool> {
    Ok(py.import("sys")?.getattr("modules")?.contains("distributed.nanny")?
        && py.import("multiprocessing")?.call_method0("parent_process")?.is_none())
}
