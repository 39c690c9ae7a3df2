//! What the middleware needs: whom a request comes from, its key, and its admission.

use crate::call::{Answer, plain};
use crate::decision::{Decision, Names};
use crate::errors::at_once;
use crate::process::Owned;
use crate::request::{Bytes, Claim, charges};
use crate::store::Link;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use std::sync::{Arc, Mutex};
use weir_client::Visit;

#[pyfunction]
pub fn key_for(prefix: &str, parts: Vec<Bytes>) -> String {
    weir_client::key_for(prefix, parts)
}

#[pyfunction]
pub fn hashed(secret: Bytes) -> String {
    weir_client::hashed(secret)
}

#[pyfunction]
pub fn nested_prefix(passed: usize) -> String {
    weir_client::nested_prefix(passed)
}

/// What may be believed of the headers that name a caller.
#[pyclass(frozen)]
pub struct Addresses(weir_client::Addresses);

#[pymethods]
impl Addresses {
    #[new]
    fn new(
        proxies: Vec<String>,
        hops: usize,
        header: Option<&str>,
        ipv6_prefix: u8,
    ) -> PyResult<Self> {
        let build = || {
            let addresses = weir_client::Addresses::default().trusted_hops(hops);
            let addresses = addresses.trusted_proxies(proxies)?.ipv6_prefix(ipv6_prefix)?;
            match header {
                Some(name) => addresses.trusted_header(name),
                None => Ok(addresses),
            }
        };
        build().map(Self).map_err(at_once)
    }

    /// The caller's address and network, or `None` if neither `peer` nor a header gives one.
    fn caller(&self, peer: &str, headers: &Bound<PyAny>) -> Option<(String, String)> {
        let peer = self.0.read(peer.as_bytes()).map(|peer| peer.address);
        let header = |name: &str| headers.get_item(name).ok()?.extract::<String>().ok();
        self.0.caller(peer, header).map(|caller| (caller.address.to_string(), caller.network))
    }
}

/// It serves one process. In a forked child, `is_of_this_process` tells the package to make another.
#[pyclass(frozen)]
pub struct Admitter(Owned<(Arc<weir_client::Admitter>, Arc<Link>)>);

impl Admitter {
    pub fn new(link: Arc<Link>) -> Self {
        Self(Owned::new((weir_client::Admitter::new(link.weir.clone()).into(), link)))
    }
}

#[pymethods]
impl Admitter {
    fn is_of_this_process(&self) -> bool {
        self.0.get().is_some()
    }

    /// The first claim is the caller's own. The result is a decision, and a ticket or `None`.
    fn admit(
        &self,
        py: Python,
        claims: Vec<Claim>,
        limit_varies: bool,
        may_be_forgiven: bool,
    ) -> PyResult<Py<PyAny>> {
        let parts = self.0.get().expect("the package asks first whether it is of this process");
        let (admitter, link) = parts.clone();
        parts.1.call(py, Names::default(), async move {
            let mut charges = charges(&claims);
            let mut visit = Visit::new(charges.remove(0));
            visit.also = charges;
            visit.limit_varies = limit_varies;
            visit.may_be_forgiven = may_be_forgiven;
            let (decision, ticket) = admitter.admit(&visit).await?;
            let ticket = ticket.map(|ticket| Ticket {
                has_slot: ticket.has_slot(),
                inner: Owned::new((Mutex::new(Some(ticket)), link)),
            });
            let answer: Answer =
                Box::new(|py, names| (Decision::new(decision, names), ticket).into_py_any(py));
            Ok(answer)
        })
    }
}

/// A request's hold. If it is dropped without being ended, its slot is freed all the same.
#[pyclass(frozen)]
pub struct Ticket {
    #[pyo3(get)]
    has_slot: bool,
    inner: Owned<(Mutex<Option<weir_client::Ticket>>, Arc<Link>)>,
}

#[pymethods]
impl Ticket {
    /// Does nothing a second time, or in a forked child.
    fn end(&self, py: Python, is_forgiven: bool) -> PyResult<Py<PyAny>> {
        let Some((ticket, link)) = self.inner.get() else { return Ok(py.None()) };
        let Some(mut ticket) = ticket.lock().unwrap().take() else { return Ok(py.None()) };
        if is_forgiven {
            ticket.forgive();
        }
        let ending = async move { ticket.end().await.map(|()| plain(None::<bool>)) };
        link.call_to_the_end(py, Names::default(), ending)
    }
}
