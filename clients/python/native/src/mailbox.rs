//! How calls leave an event loop, and how their results come back to it.
//!
//! Each way goes in batches, since waking another thread costs more than a call does. The loop watches
//! one socket, which becomes readable when the first result of a batch is there.

use crate::call::{Answer, Call, Work, result_of};
use crate::decision::Names;
use crate::errors::at_once;
use crate::process::IN_BACKGROUND;
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use pyo3::prelude::*;
use pyo3::{intern, pyclass};
use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use weir_client::{Error, Result};

/// A call that has yet to be started.
type Unsent = Abortable<BoxFuture<'static, Result<Answer>>>;

/// One event loop's calls. Only that loop's thread uses it.
#[pyclass]
pub struct Mailbox {
    last_ticket: u64,
    outbox: Mutex<Vec<(u64, Unsent)>>,
    waiters: HashMap<u64, Waiter>,
    inbox: Arc<Inbox>,
}

struct Waiter {
    /// A future of asyncio, or gevent's AsyncResult.
    future: Py<PyAny>,
    names: Names,
    work: AbortHandle,
}

struct Inbox {
    answers: Mutex<Vec<(u64, Result<Answer>)>>,
    ringing_end: UnixStream,
    listening_end: UnixStream,
}

impl Inbox {
    fn new() -> std::io::Result<Self> {
        let (ringing_end, listening_end) = UnixStream::pair()?;
        listening_end.set_nonblocking(true)?;
        Ok(Self { answers: Mutex::default(), ringing_end, listening_end })
    }

    async fn put(&self, ticket: u64, answer: Result<Answer>) {
        let is_first = {
            let mut answers = self.answers.lock().unwrap();
            answers.push((ticket, answer));
            answers.len() == 1
        };
        if is_first {
            // The calls whose replies came with this one end first, and so join the batch.
            tokio::task::yield_now().await;
            (&self.ringing_end).write_all(&[1]).expect("the inbox has the other end, and reads it");
        }
    }

    fn take_all(&self) -> Vec<(u64, Result<Answer>)> {
        // A loop may be woken though there is nothing to read.
        let _ = (&self.listening_end).read(&mut [0; 64]);
        std::mem::take(&mut self.answers.lock().unwrap())
    }
}

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> PyResult<Self> {
        let inbox = Inbox::new().map_err(|error| at_once(Error::Overloaded(error.to_string())))?;
        Ok(Self {
            last_ticket: 0,
            outbox: Mutex::default(),
            waiters: HashMap::new(),
            inbox: Arc::new(inbox),
        })
    }

    /// When this is readable, call `deliver`.
    fn fileno(&self) -> i32 {
        self.inbox.listening_end.as_raw_fd()
    }

    fn is_idle(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Returns the call's ticket, and whether it is the first that waits for `send`.
    fn post(&mut self, call: &Call, future: Py<PyAny>) -> (u64, bool) {
        let Work { future: work, names, .. } = call.take_work();
        let (handle, registration) = AbortHandle::new_pair();
        self.last_ticket += 1;
        self.waiters.insert(self.last_ticket, Waiter { future, names, work: handle });
        let outbox = self.outbox.get_mut().unwrap();
        outbox.push((self.last_ticket, Abortable::new(work, registration)));
        (self.last_ticket, outbox.len() == 1)
    }

    /// Starts the calls that have been posted.
    fn send(&mut self) -> PyResult<()> {
        let calls = std::mem::take(self.outbox.get_mut().unwrap());
        let inbox = self.inbox.clone();
        IN_BACKGROUND.start()?.spawn(async move {
            for (ticket, work) in calls {
                let inbox = inbox.clone();
                tokio::spawn(async move {
                    let panicked = |_| Ok(Err(Error::Command("the client panicked".into())));
                    let work = AssertUnwindSafe(work).catch_unwind();
                    if let Ok(answer) = work.await.unwrap_or_else(panicked) {
                        inbox.put(ticket, answer).await;
                    }
                });
            }
        });
        Ok(())
    }

    /// The caller has stopped waiting.
    fn cancel(&mut self, ticket: u64) {
        if let Some(waiter) = self.waiters.remove(&ticket) {
            waiter.work.abort();
        }
    }

    /// Gives each call that has ended its result.
    fn deliver(mailbox: &Bound<Self>) -> PyResult<()> {
        let py = mailbox.py();
        let answers = mailbox.borrow().inbox.take_all();
        for (ticket, answer) in answers {
            // No borrow may last while Python runs, since a collection of garbage can cancel a call.
            let waiter = mailbox.borrow_mut().waiters.remove(&ticket);
            let Some(Waiter { future, names, .. }) = waiter else { continue };
            if future.call_method0(py, intern!(py, "done"))?.is_truthy(py)? {
                continue;
            }
            match result_of(py, answer, names) {
                Ok(value) => future.call_method1(py, intern!(py, "set_result"), (value,))?,
                Err(error) => future.call_method1(py, "set_exception", (error.into_value(py),))?,
            };
        }
        Ok(())
    }
}
