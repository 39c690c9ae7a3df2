//! The shared policies, which this process reads from their hash as a node with the module does.

use crate::store::transport::Transport;
use crate::wire::call::{Call, Effect};
use crate::wire::engine;
use crate::{Error, Result};
use redis::{FromRedisValue, Value};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::Instant;
use weir_core::Limits;
use weir_core::policy::{Fields, MAX_POLICIES, SHARED_KEY, Share};

const TRUSTED_FOR: Duration = Duration::from_secs(1);
/// Between two tries in the background, while the hash has never been read.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Policies {
    pub limits: Mutex<Limits>,
    has_met_a_plan: AtomicBool,
    has_read_hash: AtomicBool,
    /// When the hash was last asked for. Whoever holds the lock talks to the hash.
    asked: tokio::sync::Mutex<Option<Instant>>,
    /// Why the hash has never been read, and when that was last found.
    failure: Mutex<Option<(Instant, Error)>>,
}

fn on_hash(command: &str, effect: Effect) -> Call {
    let mut call = Call::on_key(command, SHARED_KEY, effect);
    call.needs_database_0 = true;
    call
}

impl Policies {
    pub fn new() -> Self {
        let mut limits = Limits::new(Default::default(), |line| log::warn!("{line}"));
        limits.hide_plans(true);
        Self {
            limits: Mutex::new(limits),
            has_met_a_plan: AtomicBool::new(false),
            has_read_hash: AtomicBool::new(false),
            asked: Default::default(),
            failure: Mutex::default(),
        }
    }

    pub fn has_met_a_plan(&self) -> bool {
        self.has_met_a_plan.load(Relaxed)
    }

    fn are_known(&self) -> bool {
        self.has_read_hash.load(Relaxed)
    }

    /// Reads the policies, and lets keys follow them.
    pub async fn reveal_plans(&self, transport: &Arc<Transport>, started: Instant) -> Result<()> {
        match self.refresh(transport, started).await {
            Err(error) if !self.are_known() => return Err(error),
            _ => {}
        }
        self.has_met_a_plan.store(true, Relaxed);
        self.limits.lock().unwrap().hide_plans(false);
        Ok(())
    }

    /// Brings them up to date for a call on `key` with these `limits`. If the hash can't be reached,
    /// the last ones stay in force. In a cluster its shard may have been down from the start, while
    /// the others are well. A limit's own rules then apply.
    pub async fn prepare_for(
        self: &Arc<Self>,
        key: &[u8],
        mut limits: impl Iterator<Item = &[u8]>,
        transport: &Arc<Transport>,
        started: Instant,
    ) -> Result<()> {
        let failure = self.failure.lock().unwrap().clone().filter(|_| transport.is_cluster());
        let result = match failure {
            Some((failed, outage @ Error::Unavailable(_))) => {
                if failed.elapsed() >= RETRY_PAUSE && self.asked.try_lock().is_ok() {
                    let policies = self.clone();
                    let transport = transport.clone();
                    tokio::spawn(async move { policies.refresh(&transport, started).await });
                }
                Err(outage)
            }
            _ => self.refresh(transport, started).await,
        };
        let has_rules =
            |text| weir_core::limit::parse(text).is_ok_and(|named| named.limit.is_some());
        match result {
            Err(error) if self.are_known() => {
                // The call would otherwise wait out the same silent server a second time.
                let is_silent = matches!(error, Error::Unavailable(_))
                    && started.elapsed() >= transport.timeout
                    && transport.have_one_owner(SHARED_KEY, key);
                if is_silent { Err(error.without_a_run()) } else { Ok(()) }
            }
            Err(Error::Unavailable(_)) if transport.is_cluster() && limits.all(has_rules) => Ok(()),
            result => result,
        }
    }

    /// Once they are known, a hash that can't be reached holds up only the call that asks for it.
    async fn refresh(&self, transport: &Arc<Transport>, started: Instant) -> Result<()> {
        let mut asked = match self.asked.try_lock() {
            Ok(asked) => asked,
            Err(_) if self.are_known() => return Ok(()),
            Err(_) => self.asked.lock().await,
        };
        if asked.is_some_and(|at| at.elapsed() < TRUSTED_FOR) {
            return Ok(());
        }
        // A try that failed while this call waited for it speaks for this call too.
        if let Some((_, error)) =
            self.failure.lock().unwrap().clone().filter(|(at, _)| *at > started)
        {
            return Err(error);
        }
        let result = self.load(transport).await;
        match &result {
            Err(error) if asked.is_none() => {
                *self.failure.lock().unwrap() = Some((Instant::now(), error.clone()));
                return result;
            }
            Err(error) => log::warn!("the shared policies could not be read again: {error}"),
            Ok(()) => {}
        }
        *asked = Some(Instant::now());
        result
    }

    async fn load(&self, transport: &Arc<Transport>) -> Result<()> {
        let fields =
            match transport.send(&on_hash("HGETALL", Effect::Read), 0, Instant::now()).await {
                Ok(reply) => Ok(Fields::from_redis_value(reply)?),
                Err(Error::Command(fault)) => Err(fault),
                Err(error) => return Err(error),
            };
        let fields = fields.and_then(|fields| match fields.len() {
            ..=MAX_POLICIES => Ok(fields),
            _ => Err(format!("it has over {MAX_POLICIES} fields")),
        });
        self.limits.lock().unwrap().update_shared(fields);
        self.has_read_hash.store(true, Relaxed);
        *self.failure.lock().unwrap() = None;
        Ok(())
    }

    /// `CL.SHARE`.
    pub async fn share(
        &self,
        transport: &Arc<Transport>,
        arguments: &[&[u8]],
        replicas: u32,
    ) -> Result<Value> {
        let _turn = self.asked.lock().await;
        self.load(transport).await?;
        let Share(name, policy) = engine::share(&self.limits.lock().unwrap(), arguments)?;
        let call = match &policy {
            Some(policy) => on_hash("HSET", Effect::Repeatable).arg((name.as_str(), &policy.text)),
            None => on_hash("HDEL", Effect::Once).arg(name.as_str()),
        };
        let count = transport.send(&call, replicas, Instant::now()).await?;
        let reply = if policy.is_some() { Value::Okay } else { count };
        self.limits.lock().unwrap().shared_mut().set(name, policy);
        Ok(reply)
    }
}
