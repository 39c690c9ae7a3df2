//! The calls that the package's methods are made of.
//!
//! Each returns what [`Link::call`] does. A result that is no decision comes as plain values, from which
//! the package makes its own types.

use crate::call::{Answer, decided, plain};
use crate::decision::{Decision, Names, count, seconds};
use crate::errors::at_once;
use crate::hold::Hold;
use crate::http::Admitter;
use crate::prefetch::Prefetch;
use crate::process::Driven;
use crate::reply::Reply;
use crate::request::{Bytes, Claim, Cost, Millis, Terms, charges};
use crate::settings::Settings;
use crate::store::{Link, Store};
use futures_util::future::try_join_all;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use std::sync::Arc;
use weir_client::redis::{Cmd, Value, cmd};
use weir_client::{Command, CreditOptions, Error, Node, Outcome, Result, Role, Weir};

type Object = Py<PyAny>;
/// The id that a call's errors carry, and the number of replicas that its writes wait for.
type Confirmation = (Option<Object>, u32);

const UNNAMED: Confirmation = (None, 0);

#[pyclass(frozen, weakref)]
pub struct Client {
    store: Store,
    /// A function that says whether the caller's thread may block. It is asked once in each process.
    may_block: Object,
}

impl Client {
    fn link(&self, py: Python) -> PyResult<Arc<Link>> {
        match self.store.link_if_made() {
            Some(link) => Ok(link),
            None => self.store.link(self.may_block.call0(py)?.is_truthy(py)?),
        }
    }

    fn call<F: Future<Output = Result<Answer>> + Send + 'static>(
        &self,
        py: Python,
        (id, replicas): Confirmation,
        work: impl FnOnce(Weir) -> F,
    ) -> PyResult<Object> {
        let link = self.link(py)?;
        link.call(py, Names::of_id(id), work(link.weir.wait_for_replicas(replicas)))
    }
}

#[pymethods]
impl Client {
    #[new]
    fn new(py: Python, settings: Settings, may_block: Object) -> PyResult<Self> {
        // A flood may have taken every file by the time of the first call.
        Driven::for_callers_that(may_block.call0(py)?.is_truthy(py)?).make()?;
        Ok(Self { store: Store::new(settings).map_err(at_once)?, may_block })
    }

    fn take(
        &self,
        py: Python,
        claims: Vec<Claim>,
        keys: Option<Py<PyTuple>>,
        terms: Option<Bound<PyAny>>,
    ) -> PyResult<Object> {
        let link = self.link(py)?;
        let (terms, id) = read_terms(terms)?;
        let shared = link.clone();
        link.call(py, Names { keys, id }, async move {
            let charges = charges(&claims);
            let Some(terms) = terms else {
                return shared.weir.take_all(&charges).detail().await.map(decided);
            };
            terms.take(terms.client(&shared.weir).take_all(&charges)).detail().await.map(decided)
        })
    }

    fn peek(
        &self,
        py: Python,
        claims: Vec<Claim>,
        keys: Option<Py<PyTuple>>,
        terms: Terms,
    ) -> PyResult<Object> {
        let link = self.link(py)?;
        let weir = link.weir.clone();
        link.call(py, Names { keys, id: None }, async move {
            terms.peek(weir.peek_all(&charges(&claims))).detail().await.map(decided)
        })
    }

    /// The result is the hold, its decision and its id.
    fn hold(
        &self,
        py: Python,
        claims: Vec<Claim>,
        keys: Option<Py<PyTuple>>,
        terms: Bound<PyAny>,
    ) -> PyResult<Object> {
        let link = self.link(py)?;
        let (terms, id) = (terms.extract::<Terms>()?, id_in(&terms)?);
        link.clone().call(py, Names { keys, id }, async move {
            let weir = terms.client(&link.weir);
            let hold = terms.hold(weir.hold_all(&charges(&claims))).detail().await?;
            let answer: Answer = Box::new(move |py, Names { keys, id }| {
                let id = id.map_or_else(|| hold.id().into_py_any(py), Ok)?;
                let decision = Decision::new(hold.decision().clone(), Names { keys, id: Some(id) });
                (Hold::new(hold, link), decision).into_py_any(py)
            });
            Ok(answer)
        })
    }

    fn prefetch(
        &self,
        py: Python,
        key: Bytes,
        limit: String,
        max_age: Millis,
    ) -> PyResult<Prefetch> {
        let link = self.link(py)?;
        Ok(Prefetch::new(link.weir.prefetch_with_max_age(key, limit, max_age.into()), link))
    }

    fn admitter(&self, py: Python) -> PyResult<Admitter> {
        self.link(py).map(Admitter::new)
    }

    fn give_back(&self, py: Python, key: Bytes, limit: String, units: u64) -> PyResult<Object> {
        self.call(py, UNNAMED, async move |weir| {
            weir.give_back(key, &limit, units).await.map(decided)
        })
    }

    fn throttle(
        &self,
        py: Python,
        key: Bytes,
        rate: (u64, u64, u64),
        cost: i64,
    ) -> PyResult<Object> {
        let (max_burst, count, period) = rate;
        self.call(py, UNNAMED, async move |weir| {
            weir.throttle(key, max_burst, count, period, cost).await.map(decided)
        })
    }

    fn follow(
        &self,
        py: Python,
        status: u16,
        headers: Vec<(String, Bytes)>,
        requests: Option<(Bytes, String)>,
        tokens: Option<(Bytes, String)>,
    ) -> PyResult<Object> {
        self.call(py, UNNAMED, async move |weir| {
            let mut follow = weir.follow(status, headers);
            if let Some((key, limit)) = &requests {
                follow = follow.requests(key, limit);
            }
            if let Some((key, limit)) = &tokens {
                follow = follow.tokens(key, limit);
            }
            follow.await.map(|()| plain(None::<bool>))
        })
    }

    /// `action` is "settle", "refund" or "release".
    fn end(
        &self,
        py: Python,
        action: String,
        keys: Vec<Bytes>,
        actuals: Vec<Cost>,
        confirmation: (Object, u32),
    ) -> PyResult<Object> {
        let (id, replicas) = confirmation;
        let word: Bytes = id.extract(py)?;
        let actuals: Vec<_> = actuals.into_iter().map(|Cost(cost)| cost).collect();
        self.call(py, (Some(id), replicas), async move |weir| {
            let result = match action.as_str() {
                "settle" => weir.settle_with(&keys, word, &actuals).await,
                "refund" => weir.refund_with(&keys, word, &actuals).await,
                _ => weir.release(&keys, word).await,
            };
            result.map(outcome)
        })
    }

    fn renew(&self, py: Python, keys: Vec<Bytes>, id: Object, ttl: Millis) -> PyResult<Object> {
        let word: Bytes = id.extract(py)?;
        self.call(py, (Some(id), 0), async move |weir| {
            weir.renew(&keys, word, ttl.into()).await.map(outcome)
        })
    }

    fn add_stock(
        &self,
        py: Python,
        key: Bytes,
        change: i64,
        keep: Option<Millis>,
        confirmation: Confirmation,
    ) -> PyResult<Object> {
        let word: Option<Bytes> = confirmation.0.as_ref().map(|id| id.extract(py)).transpose()?;
        self.call(py, confirmation, async move |weir| {
            let stock = match (&word, keep) {
                (Some(id), Some(keep)) => {
                    weir.add_stock_with_keep(key, change, id, keep.into()).await
                }
                _ => weir.add_stock(key, change, word.as_ref().map(Bytes::as_ref)).await,
            }?;
            Ok(plain((
                stock.allowed,
                stock.reason.as_str(),
                stock.available,
                stock.held,
                stock.sold,
            )))
        })
    }

    fn credit(
        &self,
        py: Python,
        credit: (Bytes, String, i64),
        keep: Option<Millis>,
        expires: Option<Millis>,
        confirmation: Confirmation,
    ) -> PyResult<Object> {
        let (key, limit, change) = credit;
        let word: Option<Bytes> = confirmation.0.as_ref().map(|id| id.extract(py)).transpose()?;
        self.call(py, confirmation, async move |weir| {
            let options = CreditOptions {
                id: word.as_ref().map(Bytes::as_ref),
                keep: keep.map(Into::into),
                expires: expires.map(Into::into),
            };
            let credit = weir.credit_with(key, &limit, change, options).await?;
            let (limit, remaining) = (count(credit.limit), count(credit.remaining));
            Ok(plain((credit.allowed, credit.reason.as_str(), limit, remaining)))
        })
    }

    /// Without a time, it is for ever. The result is the seconds that are left.
    fn suspend(&self, py: Python, key: Bytes, time: Option<Millis>) -> PyResult<Object> {
        self.call(py, UNNAMED, async move |weir| match time {
            Some(time) => weir.suspend(key, Some(time.into())).await.map(seconds).map(plain),
            None => weir.suspend_forever(key).await.map(|()| plain(None::<bool>)),
        })
    }

    fn delete(&self, py: Python, key: Bytes) -> PyResult<Object> {
        self.call(py, UNNAMED, async move |weir| weir.delete(key).await.map(plain))
    }

    /// Any of Weir's commands on keys. The result is its reply.
    fn run(&self, py: Python, words: Vec<Bytes>) -> PyResult<Object> {
        let command =
            Command::parse(&words).map_err(at_once)?.expect("the package knows the names");
        self.call(py, UNNAMED, async move |weir| {
            weir.run(&command).await.map(|reply| plain(Reply(reply)))
        })
    }

    /// The result has each primary's reply.
    fn run_on_primaries(&self, py: Python, words: Vec<Bytes>) -> PyResult<Object> {
        let mut command = Cmd::new();
        words.iter().for_each(|word| _ = command.arg(word.as_ref()));
        self.call(py, UNNAMED, async move |weir| {
            let primaries = primaries(&weir).await?;
            let replies = try_join_all(primaries.iter().map(|node| node.query(&command))).await?;
            Ok(plain(Reply(Value::Array(replies))))
        })
    }

    fn keys_matching(&self, py: Python, pattern: Bytes) -> PyResult<Object> {
        self.call(py, UNNAMED, async move |weir| {
            let mut keys = Vec::new();
            for node in primaries(&weir).await? {
                let mut cursor = 0;
                loop {
                    let step =
                        cmd("SCAN").arg((cursor, "MATCH", pattern.as_ref(), "COUNT", 1000)).take();
                    let (next, found): (u64, Vec<Value>) = node.query(&step).await?;
                    keys.extend(found);
                    cursor = next;
                    if cursor == 0 {
                        break;
                    }
                }
            }
            Ok(plain(Reply(Value::Array(keys))))
        })
    }

    /// Waits for the holds that are ending, and lets go of the connections. A later call makes new ones.
    fn close(&self, py: Python) -> PyResult<Object> {
        let Some(link) = self.store.unlink() else { return Ok(py.None()) };
        link.clone().call(py, Names::default(), async move {
            link.flush().await;
            Ok(plain(None::<bool>))
        })
    }
}

fn read_terms(terms: Option<Bound<PyAny>>) -> PyResult<(Option<Box<Terms>>, Option<Object>)> {
    let Some(terms) = terms else { return Ok((None, None)) };
    Ok((Some(Box::new(terms.extract()?)), id_in(&terms)?))
}

fn id_in(terms: &Bound<PyAny>) -> PyResult<Option<Object>> {
    Ok(Some(terms.getattr("id")?).filter(|id| !id.is_none()).map(Bound::unbind))
}

fn outcome(outcome: Outcome) -> Answer {
    plain((outcome.allowed, outcome.reason.as_str()))
}

async fn primaries(weir: &Weir) -> Result<Vec<Node>> {
    let mut nodes = weir.nodes().await?;
    nodes.retain(|node| node.role() == Role::Primary);
    if nodes.is_empty() { Err(Error::Unavailable("there is no primary".into())) } else { Ok(nodes) }
}
