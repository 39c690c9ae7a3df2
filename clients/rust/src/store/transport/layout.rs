//! Finds out which server has which keys.

use super::dial::Dialer;
use super::server::Server;
use crate::wire::reply::{self, Elements, Fields};
use crate::{Error, Result};
use futures_util::stream::{self, StreamExt};
use redis::cluster_routing::Slot;
use redis::{ConnectionInfo, FromRedisValue, RedisConnectionInfo, Value};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

pub enum Layout {
    /// A lone server, or the primary that Sentinel named.
    Single(Arc<Server>),
    Cluster {
        owners: HashMap<Slot, Arc<Server>>,
        /// Every node that serves slots, replicas included.
        members: Vec<Arc<Server>>,
    },
}

impl Layout {
    pub fn owner(&self, key: &[u8]) -> Option<Arc<Server>> {
        match self {
            Self::Single(server) => Some(server.clone()),
            Self::Cluster { owners, .. } => owners.get(&Slot::for_key(key)).cloned(),
        }
    }

    pub fn members(&self) -> &[Arc<Server>] {
        match self {
            Self::Single(server) => std::slice::from_ref(server),
            Self::Cluster { members, .. } => members,
        }
    }
}

/// The group that the Sentinels watch.
pub struct Group {
    pub name: String,
    /// The login and database for the group's servers.
    pub settings: RedisConnectionInfo,
}

/// The servers that the user named, and those that they have led to.
pub struct Directory {
    pub seeds: Vec<Arc<Server>>,
    /// If there is one, the seeds are Sentinels.
    pub group: Option<Group>,
    dialer: Dialer,
    /// The server that last told the layout. It is asked first.
    last_guide: Mutex<Option<Arc<Server>>>,
    found: Mutex<HashMap<String, Arc<Server>>>,
}

/// What one server says about the layout.
enum Answer {
    Sure(Layout),
    /// A Sentinel has named a primary that can't be asked. It counts if no other knows better.
    Unverified(Layout),
}

/// One row of `CLUSTER SLOTS`.
pub struct Shard {
    slots: RangeInclusive<u16>,
    /// Hosts and ports, the primary's first.
    pub endpoints: Vec<(String, u16)>,
}

impl Directory {
    pub fn new(seeds: Vec<ConnectionInfo>, group: Option<Group>, dialer: Dialer) -> Self {
        // Sentinels keep the URL's login.
        let hook = dialer.hook.clone().filter(|_| group.is_none());
        let seed = |info| Server::new(info, Dialer { hook: hook.clone(), ..dialer.clone() });
        let seeds = seeds.into_iter().map(seed).collect();
        Self { seeds, group, dialer, last_guide: Mutex::default(), found: Mutex::default() }
    }

    /// The server that `guide` knows under this host and port.
    pub fn server(&self, guide: &Server, host: &str, port: u16) -> Arc<Server> {
        let mut info = guide.neighbour(host, port);
        if let Some(group) = &self.group {
            info = info.set_redis_settings(group.settings.clone());
        }
        let mut found = self.found.lock().unwrap();
        let entry = found.entry(info.addr().to_string());
        entry.or_insert_with(|| Server::new(info, self.dialer.clone())).clone()
    }

    /// The same for `host:port`.
    pub fn server_at(&self, guide: &Server, address: &str) -> Result<Arc<Server>> {
        let parts =
            address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) =
            parts.ok_or_else(|| Error::UnexpectedReply(format!("{address:?} is no address")))?;
        Ok(self.server(guide, host, port))
    }

    /// Asks one server after another for the layout, until one knows it. It returns that one too.
    pub async fn discover(&self, known: Option<&Layout>) -> Result<(Layout, Arc<Server>)> {
        let mut guides = self.seeds.clone();
        if let Some(Layout::Cluster { members, .. }) = known {
            guides.splice(..0, members.iter().cloned());
        }
        let last = self.last_guide.lock().unwrap().clone();
        let is_last =
            |guide: &Arc<Server>| last.as_ref().is_some_and(|last| Arc::ptr_eq(last, guide));
        guides.sort_by_key(|guide| (guide.breaker.is_open(), !is_last(guide)));
        // Calls wait for the first layout, so then silent servers must cost one timeout in all.
        let at_once = if known.is_some() { 1 } else { guides.len() };
        let questions: Vec<_> = guides.iter().map(|guide| self.layout_from(guide)).collect();
        let mut answers = stream::iter(questions).buffered(at_once);
        let mut found = None;
        let mut first_mistake = None;
        let mut causes = Vec::new();
        for guide in &guides {
            match answers.next().await.expect("an answer from each guide") {
                Ok(Answer::Sure(layout)) => {
                    found = Some((layout, guide.clone()));
                    break;
                }
                Ok(Answer::Unverified(layout)) => _ = found.get_or_insert((layout, guide.clone())),
                Err(Error::Unavailable(cause)) => causes.push(cause),
                Err(mistake) => _ = first_mistake.get_or_insert(mistake),
            }
        }
        let Some((layout, guide)) = found else {
            return Err(first_mistake.unwrap_or_else(|| Error::Unavailable(causes.join("; "))));
        };
        *self.last_guide.lock().unwrap() = Some(guide.clone());
        // Servers that have left are forgotten once nothing refers to them.
        self.found.lock().unwrap().retain(|_, server| Arc::strong_count(server) > 1);
        Ok((layout, guide))
    }

    async fn layout_from(&self, guide: &Arc<Server>) -> Result<Answer> {
        let mistake = |fault: &str| Err(Error::Invalid(format!("{} {fault}", guide.address)));
        let mode: String = match hello(guide).await {
            Ok(fields) if fields.read::<String>("garnet_version").is_ok() => {
                return mistake("is Garnet, whose scripts are not atomic, so limits wouldn't hold");
            }
            Ok(fields) => fields.read("mode")?,
            // Only a proxy knows no HELLO, and a proxy shows itself as one server.
            Err(Error::Command(fault)) if fault.contains("unknown command") => "standalone".into(),
            Err(error) => return Err(error),
        };
        match (mode.as_str(), &self.group) {
            ("sentinel", Some(group)) => verify(self.primary(guide, group).await?, guide).await,
            ("sentinel", None) => mistake("is a Sentinel: give the name of the group to use"),
            (_, Some(_)) => mistake("is no Sentinel, but the name of a group was given"),
            ("cluster", None) => Ok(Answer::Sure(self.cluster(guide, shards(guide).await?))),
            _ if self.seeds.len() > 1 => mistake("is in no cluster, so it must be the only URL"),
            _ => Ok(Answer::Sure(Layout::Single(guide.clone()))),
        }
    }

    async fn primary(&self, sentinel: &Server, group: &Group) -> Result<Arc<Server>> {
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(&group.name);
        match reply::optional(sentinel.ask(&question).await?, endpoint)? {
            Some((host, port)) => Ok(self.server(sentinel, &host, port)),
            None => Err(Error::Invalid(format!(
                "the Sentinel at {} watches no group named {:?}",
                sentinel.address, group.name
            ))),
        }
    }

    fn cluster(&self, guide: &Server, shards: Vec<Shard>) -> Layout {
        let mut owners = HashMap::new();
        let mut members = HashMap::new();
        for shard in shards {
            for (index, (host, port)) in shard.endpoints.iter().enumerate() {
                let server = self.server(guide, host, *port);
                if index == 0 {
                    let slots = shard.slots.clone().filter_map(Slot::new);
                    owners.extend(slots.map(|slot| (slot, server.clone())));
                }
                members.insert(server.address.clone(), server);
            }
        }
        Layout::Cluster { owners, members: members.into_values().collect() }
    }
}

async fn hello(server: &Server) -> Result<Fields> {
    Fields::of(server.ask(&redis::cmd("HELLO")).await?)
}

/// A Sentinel may be out of date, so the server that it names is asked for its role. `HELLO` tells
/// that as `ROLE` does, and needs no permission.
async fn verify(named: Arc<Server>, sentinel: &Server) -> Result<Answer> {
    if named.breaker.is_open() {
        return Ok(Answer::Unverified(Layout::Single(named)));
    }
    match hello(&named).await.and_then(|fields| fields.read::<String>("role")).as_deref() {
        Ok("replica") => Err(Error::Unavailable(format!(
            "the Sentinel at {} names {}, which is a replica",
            sentinel.address, named.address
        ))),
        Ok(_) => Ok(Answer::Sure(Layout::Single(named))),
        Err(_) => Ok(Answer::Unverified(Layout::Single(named))),
    }
}

pub async fn shards(guide: &Server) -> Result<Vec<Shard>> {
    reply::list(guide.ask(redis::cmd("CLUSTER").arg("SLOTS")).await?, |row| {
        let mut row = Elements::of(row)?;
        let mut shard = Shard { slots: row.read()?..=row.read()?, endpoints: Vec::new() };
        while row.are_left() {
            shard.endpoints.push(endpoint(row.value()?)?);
        }
        Ok(shard)
    })
}

fn endpoint(reply: Value) -> Result<(String, u16)> {
    let mut reply = Elements::of(reply)?;
    let host = Option::<String>::from_redis_value(reply.value()?)?;
    Ok((host.unwrap_or_default(), reply.read()?))
}
