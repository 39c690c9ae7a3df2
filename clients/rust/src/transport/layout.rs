//! Finds out which server has which keys.

use super::server::Server;
use crate::reply::{self, Elements, Fields};
use crate::{Error, Result};
use redis::cluster_routing::Slot;
use redis::{ConnectionInfo, FromRedisValue, RedisConnectionInfo, Value};
use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};
use std::time::Duration;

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
    timeout: Duration,
    found: Mutex<HashMap<String, Arc<Server>>>,
}

/// One row of `CLUSTER SLOTS`.
pub struct Shard {
    slots: RangeInclusive<u16>,
    /// Hosts and ports, the primary's first.
    pub endpoints: Vec<(String, u16)>,
}

impl Directory {
    pub fn new(seeds: Vec<ConnectionInfo>, group: Option<Group>, timeout: Duration) -> Self {
        let seeds = seeds.into_iter().map(|info| Server::new(info, timeout)).collect();
        Self { seeds, group, timeout, found: Mutex::default() }
    }

    /// The server that `guide` knows under this host and port.
    pub fn server(&self, guide: &Server, host: &str, port: u16) -> Arc<Server> {
        let mut info = guide.neighbour(host, port);
        if let Some(group) = &self.group {
            info = info.set_redis_settings(group.settings.clone());
        }
        let mut found = self.found.lock().unwrap();
        let entry = found.entry(info.addr().to_string());
        entry.or_insert_with(|| Server::new(info, self.timeout)).clone()
    }

    /// The same for `host:port`.
    pub fn server_at(&self, guide: &Server, address: &str) -> Result<Arc<Server>> {
        let parts =
            address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) =
            parts.ok_or_else(|| Error::UnexpectedReply(format!("{address:?} is no address")))?;
        Ok(self.server(guide, host, port))
    }

    /// Asks one server after another for the layout, until one answers. It returns that one too.
    pub async fn discover(&self, known: Option<&Layout>) -> Result<(Layout, Arc<Server>)> {
        let mut guides = self.seeds.clone();
        if let Some(Layout::Cluster { members, .. }) = known {
            guides.splice(..0, members.iter().cloned());
        }
        guides.sort_by_key(|guide| guide.breaker.is_open());
        let mut causes = Vec::new();
        for guide in guides {
            match self.layout_from(&guide).await {
                Err(Error::Unavailable(cause)) => causes.push(cause),
                Err(mistake) => return Err(mistake),
                Ok(layout) => {
                    // Servers that have left are forgotten once nothing refers to them.
                    self.found.lock().unwrap().retain(|_, server| Arc::strong_count(server) > 1);
                    return Ok((layout, guide));
                }
            }
        }
        Err(Error::Unavailable(causes.join("; ")))
    }

    async fn layout_from(&self, guide: &Arc<Server>) -> Result<Layout> {
        let mode: String = Fields::of(guide.ask(&redis::cmd("HELLO")).await?)?.read("mode")?;
        let mistake = |fault: &str| Err(Error::Invalid(format!("{} {fault}", guide.address)));
        match (mode.as_str(), &self.group) {
            ("sentinel", Some(group)) => Ok(Layout::Single(self.primary(guide, group).await?)),
            ("sentinel", None) => mistake("is a Sentinel: give the name of the group to use"),
            (_, Some(_)) => mistake("is no Sentinel, but the name of a group was given"),
            ("cluster", None) => Ok(self.cluster(guide, shards(guide).await?)),
            _ if self.seeds.len() > 1 => mistake("is in no cluster, so it must be the only URL"),
            _ => Ok(Layout::Single(guide.clone())),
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
        let (mut owners, mut members) = (HashMap::new(), HashMap::new());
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
