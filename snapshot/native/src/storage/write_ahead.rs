//! Lends a writer to a thread, which writes buffers while Python is still finding more.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use pyo3::prelude::*;

use super::borrow::Borrowed;
use super::errors::to_python;

type Batch = Arc<[Borrowed]>;

pub struct WriteAhead {
    queue: mpsc::Sender<Batch>,
    is_over: Arc<AtomicBool>,
    thread: JoinHandle<packs::Result<packs::Writer>>,
    /// Letting go of a buffer takes the GIL, for which the thread must not wait.
    lent: Vec<Batch>,
}

impl WriteAhead {
    pub fn start(mut writer: packs::Writer) -> PyResult<Self> {
        let (queue, batches) = mpsc::channel();
        let is_over = Arc::<AtomicBool>::default();
        let flag = is_over.clone();
        let wanted = batches.into_iter().take_while(move |_| !flag.load(Relaxed));
        let work = move || writer.write_ahead(wanted).map(|()| writer);
        Ok(Self {
            queue,
            is_over,
            thread: thread::Builder::new().spawn(work)?,
            lent: Vec::new(),
        })
    }

    pub fn send(&mut self, buffers: Vec<Borrowed>) {
        let batch = Batch::from(buffers);
        self.lent.push(batch.clone());
        // Only a thread that has failed takes no more, and `stop` gives its error.
        let _ = self.queue.send(batch);
    }

    /// Waits for the batches that are under way, and drops the others.
    pub fn stop(self, py: Python<'_>) -> PyResult<packs::Writer> {
        self.is_over.store(true, Relaxed);
        drop(self.queue);
        let thread = self.thread;
        let outcome = py.detach(|| thread.join());
        let writer = outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        writer.map_err(to_python)
    }
}
