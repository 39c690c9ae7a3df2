//! Lists every server of a deployment, those that are down too.

use super::layout::{Directory, Group, Layout, shards};
use super::server::Server;
use crate::wire::reply::{self, Fields};
use crate::{Result, Role};
use redis::{FromRedisValue, InfoDict};
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

pub type Census = Vec<(Arc<Server>, Role)>;

impl Directory {
    /// `guide` is the server that `layout` came from.
    pub async fn census(&self, layout: &Layout, guide: &Server) -> Result<Census> {
        match (layout, &self.group) {
            (Layout::Cluster { .. }, _) => self.cluster_nodes(guide).await,
            (Layout::Single(primary), Some(group)) => {
                let mut census = self.watched_replicas(guide, group).await?;
                census.push((primary.clone(), Role::Primary));
                Ok(census)
            }
            (Layout::Single(server), None) => self.relatives(server.clone()).await,
        }
    }

    /// `CLUSTER SLOTS` leaves out failed replicas and empty primaries, so this reads the lines of
    /// `CLUSTER NODES`: `id ip:port@bus[,hostname] flags ...`.
    async fn cluster_nodes(&self, guide: &Server) -> Result<Census> {
        let endpoints = shards(guide).await?.into_iter().flat_map(|shard| shard.endpoints);
        let preferred_hosts: HashSet<_> = endpoints.map(|(host, _)| host).collect();
        let lines = String::from_redis_value(guide.ask(redis::cmd("CLUSTER").arg("NODES")).await?)?;
        let rows: Vec<_> = lines.lines().filter_map(ClusterNode::read).collect();
        let uses_names = rows.iter().any(|row| preferred_hosts.contains(row.name));
        let members = rows.iter().map(|row| {
            let host = if uses_names && !row.name.is_empty() { row.name } else { row.ip };
            (self.server(guide, host, row.port), row.role)
        });
        Ok(members.collect())
    }

    async fn watched_replicas(&self, sentinel: &Server, group: &Group) -> Result<Census> {
        let replicas =
            sentinel.ask(redis::cmd("SENTINEL").arg("REPLICAS").arg(&group.name)).await?;
        reply::list(replicas, |replica| {
            let replica = Fields::of(replica)?;
            let host: String = replica.read("ip")?;
            Ok((self.server(sentinel, &host, replica.read("port")?), Role::Replica))
        })
    }

    /// Follows the replication links from `first` in both directions. A server can be met under
    /// several addresses, so each is known by its run id.
    async fn relatives(&self, first: Arc<Server>) -> Result<Census> {
        let mut census = Vec::new();
        let mut addresses = HashSet::new();
        let mut run_ids = HashSet::new();
        let mut queue = VecDeque::from([(first, Role::Primary)]);
        while let Some((server, presumed_role)) = queue.pop_front() {
            if !addresses.insert(server.address.clone()) {
                continue;
            }
            let info = match server.ask(&redis::cmd("INFO")).await {
                Ok(info) => InfoDict::from_redis_value(info)?,
                Err(error) if census.is_empty() => return Err(error),
                // Whoever asks this server next learns what is wrong with it.
                Err(_) => {
                    census.push((server, presumed_role));
                    continue;
                }
            };
            if !run_ids.insert(info.get::<String>("run_id")) {
                continue;
            }
            let primary = info.get::<String>("master_host").zip(info.get("master_port"));
            let role = if primary.is_some() { Role::Replica } else { Role::Primary };
            let links = (0..).map_while(|index| info.get::<String>(&format!("slave{index}")));
            let replicas = links.filter_map(|link| Some((linked_replica(&link)?, Role::Replica)));
            for ((host, port), role) in replicas.chain(primary.zip(Some(Role::Primary))) {
                queue.push_back((self.server(&server, &host, port), role));
            }
            census.push((server, role));
        }
        Ok(census)
    }
}

/// Reads `ip=10.0.0.2,port=6379,state=online,...`.
fn linked_replica(link: &str) -> Option<(String, u16)> {
    let field = |name| link.split(',').find_map(|field| field.strip_prefix(name));
    Some((field("ip=")?.into(), field("port=")?.parse().ok()?))
}

struct ClusterNode<'a> {
    ip: &'a str,
    name: &'a str,
    port: u16,
    role: Role,
}

impl<'a> ClusterNode<'a> {
    /// `None` for a node that is still joining, or whose address is lost.
    fn read(line: &'a str) -> Option<Self> {
        let mut words = line.split(' ').skip(1);
        let (address, rest) = words.next()?.split_once('@')?;
        let flags = words.next()?;
        let (ip, port) = address.rsplit_once(':')?;
        let has = |flag| flags.split(',').any(|own| own == flag);
        (!has("handshake") && !has("noaddr")).then_some(Self {
            ip,
            name: rest.split(',').nth(1).unwrap_or_default(),
            port: port.parse().ok()?,
            role: if has("master") { Role::Primary } else { Role::Replica },
        })
    }
}
