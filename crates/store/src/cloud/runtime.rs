//! The private runtime on which requests run, started by the first of them.
//!
//! A forked child has none of its parent's threads and must not touch its sockets or locks, so it
//! abandons everything here and starts afresh.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, mpsc},
    time::Duration,
};

use tokio::{sync::Semaphore, task::AbortHandle};

use super::{
    Service,
    connect::{Connection, connect},
    settings::Settings,
};
use crate::{Error, ErrorKind, PerProcess, Result, interrupted_for};

/// The most reads that a process has in flight; each holds a socket.
const MAX_READS: usize = 128;
const MAX_CLIENTS: usize = 32;
const MAX_THREADS: usize = 8;
const GRACE: Duration = Duration::from_secs(1);

pub struct Runtime {
    process: u32,
    tokio: tokio::runtime::Handle,
    _threads: Threads,
    /// Kept so that opening a table again finds connections and credentials ready.
    clients: Mutex<HashMap<Arc<Settings>, Arc<dyn Service>>>,
    pub reads: Semaphore,
}

/// The loser of a race to start a runtime may be a task of another, and must not wait for it to end.
struct Threads(Option<tokio::runtime::Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

impl Runtime {
    pub fn get() -> Result<&'static Self> {
        static CURRENT: PerProcess<Runtime> = PerProcess::new();
        CURRENT.get_or_try(Self::start)
    }

    fn start() -> Result<Self> {
        // This fails only if the program has chosen a provider of its own, which then serves.
        #[allow(deprecated, reason = "the other provider takes minutes of C compilation")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let tokio = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("pennon-cloud")
            .enable_all()
            .build()?;
        let (process, reads) = (std::process::id(), Semaphore::new(MAX_READS));
        Ok(Self {
            process,
            tokio: tokio.handle().clone(),
            _threads: Threads(Some(tokio)),
            clients: Mutex::default(),
            reads,
        })
    }

    pub fn is_ours(&self) -> bool {
        self.process == std::process::id()
    }

    pub fn client(&'static self, settings: &Arc<Settings>) -> Result<Connection> {
        let clients = || self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(service) = clients().get(settings) {
            return Ok(Connection { service: service.clone(), is_guess: false });
        }
        let owned = settings.clone();
        let made = self.spawn(async move { connect(&owned).await }).wait()??;
        if made.is_guess {
            return Ok(made);
        }
        let mut clients = clients();
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        let service = clients.entry(settings.clone()).or_insert(made.service).clone();
        Ok(Connection { service, is_guess: false })
    }

    /// Starts `work`. Waiting on a channel lets the caller be a task of some other runtime.
    pub fn spawn<T: Send + 'static>(
        &'static self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Task<T> {
        let (sender, result) = mpsc::sync_channel(1);
        // Sending fails only if nobody is waiting any more.
        let task = self.tokio.spawn(async move { drop(sender.send(work.await)) });
        Task { result: Mutex::new(result), abort: task.abort_handle() }
    }
}

/// Work in progress, which is cancelled when this is dropped.
pub struct Task<T> {
    result: Mutex<mpsc::Receiver<T>>,
    abort: AbortHandle,
}

impl<T> Task<T> {
    /// Waits for the result, unless the caller is interrupted.
    pub fn wait(self) -> Result<T> {
        self.wait_with(Duration::ZERO)
    }

    /// Like [`Task::wait`], for what is better finished: a commit, or tidying up after the
    /// interrupt. All such waits of a thread share one grace, since the service may be stalled.
    pub fn wait_patiently(self) -> Result<T> {
        self.wait_with(GRACE)
    }

    fn wait_with(mut self, grace: Duration) -> Result<T> {
        let stop = || interrupted_for().is_some_and(|since| since >= grace);
        let result = self.result.get_mut().unwrap_or_else(PoisonError::into_inner);
        loop {
            match result.recv_timeout(Duration::from_millis(100)) {
                Ok(value) => return Ok(value),
                Err(mpsc::RecvTimeoutError::Timeout) if !stop() => {}
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
                }
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err(Error::new(ErrorKind::Io, "the storage client gave no answer"));
                }
            }
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.abort.abort();
    }
}
