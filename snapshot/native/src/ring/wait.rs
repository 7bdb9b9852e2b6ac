//! Waiting for a ring's lock with a deadline, and turning its errors into Python's.

use std::time::{Duration, Instant};

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use replay::Error;

pyo3::import_exception!(snapshot.errors, BusyError);
pyo3::import_exception!(snapshot.errors, SnapshotError);

/// How long Ctrl-C may go unnoticed.
const SLICE: Duration = Duration::from_millis(100);

/// Calls `attempt`, with the GIL released, until it gets the lock.
pub fn patiently<T: Send>(
    py: Python<'_>,
    timeout: f64,
    mut attempt: impl FnMut(Duration) -> replay::Result<T> + Send,
) -> PyResult<T> {
    let started = Instant::now();
    loop {
        match py.detach(|| attempt(SLICE)) {
            Err(Error::Busy) if started.elapsed().as_secs_f64() < timeout => py.check_signals()?,
            Err(Error::Busy) => {
                return Err(BusyError::new_err(format!(
                    "the replay buffer stayed locked for {timeout} s: a process that holds it is \
                     stopped, or is saving it slowly. Continue or kill it, or raise timeout="
                )));
            }
            outcome => return outcome.map_err(to_python),
        }
    }
}

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::TooLarge { .. } => PyMemoryError::new_err(message),
        Error::System(cause) => PyOSError::new_err((cause.raw_os_error(), message)),
        Error::Gone => SnapshotError::new_err(message),
        Error::Busy => BusyError::new_err(message),
        Error::Index { .. } => PyIndexError::new_err(message),
        Error::Empty | Error::Priority(_) | Error::Uniform | Error::Misfit(_) => {
            PyValueError::new_err(message)
        }
    }
}
