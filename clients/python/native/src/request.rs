//! The arguments of a take, in the form that the package gives them once it has checked them.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyString};
use std::time::Duration;
use weir_client::{Charge, HoldRequest, Peek, Take, Weir};

/// A key, an id or another word, from `str` or `bytes`.
#[derive(Clone)]
pub struct Bytes(pub Vec<u8>);

impl<'a, 'py> FromPyObject<'a, 'py> for Bytes {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(text) = object.cast::<PyString>() {
            Ok(Self(text.to_str()?.into()))
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            Ok(Self(bytes.as_bytes().into()))
        } else {
            let kind = object.get_type().name()?;
            Err(PyTypeError::new_err(format!("a key or an id must be str or bytes, not {kind}")))
        }
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A time, from whole milliseconds.
#[derive(Clone, Copy, FromPyObject)]
pub struct Millis(u64);

impl From<Millis> for Duration {
    fn from(Millis(ms): Millis) -> Self {
        Self::from_millis(ms)
    }
}

/// From a number, or else the word "rest".
#[derive(Clone, Copy)]
pub struct Cost(pub weir_client::Cost);

impl<'a, 'py> FromPyObject<'a, 'py> for Cost {
    type Error = PyErr;

    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyInt>() {
            Ok(Self(weir_client::Cost::Units(object.extract()?)))
        } else {
            Ok(Self(weir_client::Cost::Rest))
        }
    }
}

/// A key, its limit, and its cost if the caller gave one.
#[derive(FromPyObject)]
pub struct Claim(Bytes, String, Option<Cost>);

impl Claim {
    pub fn charge(&self) -> Charge<'_> {
        let Self(key, limit, cost) = self;
        let charge = Charge::new(key, limit);
        match cost {
            Some(Cost(weir_client::Cost::Units(units))) => charge.cost(*units),
            Some(Cost(weir_client::Cost::Rest)) => charge.rest(),
            None => charge,
        }
    }
}

pub fn charges(claims: &[Claim]) -> Vec<Charge<'_>> {
    claims.iter().map(Claim::charge).collect()
}

/// The package's `Terms`.
#[derive(FromPyObject)]
pub struct Terms {
    partial: bool,
    force: bool,
    amend: bool,
    block_ms: Option<Millis>,
    max_wait_ms: Option<Millis>,
    hold_ms: Option<Millis>,
    keep_ms: Option<Millis>,
    id: Option<Bytes>,
    replicas: u32,
    leave_units: Option<u64>,
    leave_percent: Option<u8>,
    priority: Option<u8>,
    tenant: Option<Bytes>,
    weight: Option<u16>,
}

/// Calls each of a request's methods for which there is a value.
macro_rules! with_options {
    ($request:expr, $($method:ident: $value:expr),+ $(,)?) => {{
        let mut request = $request;
        $(if let Some(value) = $value {
            request = request.$method(value);
        })+
        request
    }};
}

/// What takes and holds have in common.
macro_rules! with_terms {
    ($request:expr, $terms:expr) => {{
        let request = with_options!($request,
            block: $terms.block_ms.map(Duration::from),
            book: $terms.max_wait_ms.map(Duration::from),
            keep: $terms.keep_ms.map(Duration::from),
            id: &$terms.id,
            leave: $terms.leave_units,
            leave_percent: $terms.leave_percent,
            priority: $terms.priority,
            tenant: &$terms.tenant,
            weight: $terms.weight,
        );
        let request = if $terms.partial { request.partial() } else { request };
        if $terms.force { request.force() } else { request }
    }};
}

impl Terms {
    /// The client that waits for as many replicas as these terms ask for.
    pub fn client(&self, weir: &Weir) -> Weir {
        weir.wait_for_replicas(self.replicas)
    }

    pub fn take<'a>(&'a self, take: Take<'a>) -> Take<'a> {
        let take = with_options!(with_terms!(take, self), hold: self.hold_ms.map(Duration::from));
        if self.amend { take.amend() } else { take }
    }

    pub fn peek<'a>(&self, peek: Peek<'a>) -> Peek<'a> {
        with_options!(peek, leave: self.leave_units, leave_percent: self.leave_percent)
    }

    pub fn hold<'a>(&'a self, hold: HoldRequest<'a>) -> HoldRequest<'a> {
        with_options!(with_terms!(hold, self), ttl: self.hold_ms.map(Duration::from))
    }
}
