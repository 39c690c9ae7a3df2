//! Passwords that change, such as the tokens of a cloud's identity service.

use crate::error::one_line;
use crate::seldom::Seldom;
use crate::{Error, Result};
use futures_util::future::BoxFuture;
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::Instant;

/// How long an answer of the hook serves all connections.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

/// A login, as [`Builder::credentials`](crate::Builder::credentials) gives it.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    /// `None` for the user that the builder or the URL names, or else the default user.
    pub user: Option<String>,
    /// The password, or the token that stands for it.
    pub password: String,
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Credentials").field("user", &self.user).finish_non_exhaustive()
    }
}

type Fetch = dyn Fn() -> BoxFuture<'static, Result<Credentials, String>> + Send + Sync;

pub struct CredentialsHook {
    fetch: Box<Fetch>,
    last: Mutex<Option<(Instant, Credentials)>>,
}

impl CredentialsHook {
    pub fn new<F, E>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: std::fmt::Display,
    {
        let fetch = move || -> BoxFuture<'static, _> {
            let answer = fetch();
            Box::pin(async { answer.await.map_err(one_line) })
        };
        Self { fetch: Box::new(fetch), last: Mutex::default() }
    }

    /// If the hook fails, its last answer may still be good.
    pub async fn current(&self) -> Result<Credentials> {
        let last = self.last.lock().unwrap().clone();
        if let Some((_, recent)) = last.clone().filter(|(at, _)| at.elapsed() < TRUSTED_FOR) {
            return Ok(recent);
        }
        let credentials = match ((self.fetch)().await, last) {
            (Ok(credentials), _) => credentials,
            (Err(fault), Some((_, last))) => {
                static FAILURES: Seldom = Seldom::new();
                FAILURES.warn(format_args!("the credentials could not be renewed: {fault}"));
                last
            }
            (Err(fault), None) => return Err(Error::Denied(format!("no credentials: {fault}"))),
        };
        *self.last.lock().unwrap() = Some((Instant::now(), credentials.clone()));
        Ok(credentials)
    }
}
