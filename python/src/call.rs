//! Calling the library: without the interpreter's lock, on threads that survive a fork, and with Python's exceptions.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use anyhow::{Error, Result};
use mgcf_engine::cli::Progress;
use mgcf_engine::error::{OutOfMemory, UnknownId};
use mgcf_engine::train::{Event, Hardware};
use pyo3::exceptions::{PyKeyError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

thread_local! {
    /// A pool whose only thread is the caller's own. Small work then waits for no other thread, and nothing reaches
    /// rayon's global pool, whose threads a forked child lacks.
    static OWN: Option<ThreadPool> = ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().ok();
}

/// Does `work` on this thread, while other Python threads run.
pub fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let outcome = py.detach(|| OWN.with(|_| catch_unwind(AssertUnwindSafe(work))));
    let outcome = outcome.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        PyRuntimeError::new_err(format!("a fault in mgcf-engine: {}", text.unwrap_or_default()))
    })?;
    outcome.map_err(exception)
}

/// Does `work` on all cores.
pub fn in_parallel<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    static POOL: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    // The interpreter's lock is held at a fork, so with it this lock is never inherited in a taken state.
    let pool = Python::attach(|_| {
        let mut known = POOL.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        std::mem::forget(known.take_if(|(process, _)| *process != std::process::id()));
        let pool =
            known.as_ref().map_or_else(|| Hardware::default().pool().map(Arc::new), |(_, pool)| Ok(pool.clone()))?;
        anyhow::Ok(known.insert((std::process::id(), pool)).1.clone())
    })?;
    pool.install(work)
}

/// Fails after Ctrl-C.
pub fn check_signals() -> Result<()> {
    Ok(Python::attach(|py| py.check_signals())?)
}

pub fn exception(error: Error) -> PyErr {
    let message = format!("{error:#}");
    let kind = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind);
    match kind {
        _ if error.is::<PyErr>() => error.downcast().unwrap_or_else(|_| PyRuntimeError::new_err(message)),
        _ if error.is::<UnknownId>() => PyKeyError::new_err(message),
        _ if error.is::<OutOfMemory>() => PyMemoryError::new_err(message),
        None | Some(ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::UnexpectedEof) => {
            PyValueError::new_err(message)
        }
        Some(kind) => std::io::Error::new(kind, message).into(),
    }
}

/// How the caller follows a long call.
#[derive(FromPyObject)]
pub struct Watch(bool, Option<Py<PyAny>>);

impl Watch {
    /// Runs `work` with an observer that shows progress, calls back after each epoch, and stops at an exception.
    pub fn over<T>(
        &self,
        work: impl FnOnce(&mut dyn FnMut(Option<Event>) -> ControlFlow<()>) -> Result<T>,
    ) -> Result<T> {
        let (Self(shows, callback), mut raised) = (self, None);
        let mut progress = shows.then(Progress::new).transpose()?;
        let result = work(&mut |event| {
            if let (Some(Event::Epoch(epoch)), Some(callback), None) = (&event, callback, &raised) {
                let call = |epoch| Ok(Python::attach(|py| callback.call1(py, (epoch,)).map(drop))?);
                raised = serde_json::to_string(epoch).map_err(Error::from).and_then(call).err();
            }
            progress.as_mut().zip(event).into_iter().for_each(|(progress, event)| progress.show(event));
            raised = raised.take().or_else(|| check_signals().err());
            if raised.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        raised.map_or(result, Err)
    }
}
