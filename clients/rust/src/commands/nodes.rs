//! The commands that concern one node: `CL.STATS`, `CL.TOP` and `CL.POLICY`, and a scan of its keys.

use crate::store::transport::{Failure, Server};
use crate::wire::reply::{self, Elements, Fields};
use crate::{Error, Info, Result, Weir};
use futures_util::future::{BoxFuture, join_all};
use redis::{Cmd, FromRedisValue, Value, cmd};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The keys that one step of a scan looks at. So few keep the server's other clients from waiting.
const SCAN_COUNT: usize = 200;

/// One server of a deployment. Its calls go to it alone, and are never resent.
///
/// ```
/// # use weir_client::{TopBy, Weir};
/// # async fn example(weir: Weir) -> weir_client::Result<()> {
/// for node in weir.nodes().await? {
///     println!("{} is a {}", node.address(), node.role());
///     node.set_policy("api", "100/m").await?;
///     let refused = node.stats().await?.get("api").map(|stats| stats.refused);
///     let heaviest = node.top(10, TopBy::Units).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Node {
    weir: Weir,
    server: Arc<Server>,
    role: Role,
}

/// A connection of its own to database 0 of a [`Node`], for commands that depend on each other,
/// such as `WATCH`, `MULTI` and `EXEC`. It never reconnects, and dropping it closes it.
/// [`Node::session_if_it_serves`] has an example.
pub struct Session {
    address: String,
    send: Box<dyn Fn(Cmd) -> BoxFuture<'static, Result<Value, Failure>> + Send + Sync>,
}

/// What a [`Node`] does in its deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It decides.
    Primary,
    /// It copies a primary.
    Replica,
}

/// The decisions of a [`Node`] under one name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// The calls that were allowed.
    pub allowed: u64,
    /// The calls that were refused.
    pub refused: u64,
    /// The calls that only a rule on trial would have refused.
    pub shadowed: u64,
    /// The units that were charged.
    pub units: u64,
}

/// What [`Node::top`] ranks keys by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TopBy {
    /// The most refused.
    Refusals,
    /// The heaviest consumers.
    Units,
    /// Those whom a trial would have refused.
    Shadowed,
}

impl Weir {
    /// Every node as it is now, the primaries first, with those that are known but down. [`Node`]
    /// has an example.
    pub async fn nodes(&self) -> Result<Vec<Node>> {
        let census = self.store.census().await?.into_iter();
        let mut nodes: Vec<_> =
            census.map(|(server, role)| Node { weir: self.clone(), server, role }).collect();
        nodes.sort_by(|a, b| (a.role, a.address()).cmp(&(b.role, b.address())));
        Ok(nodes)
    }
}

impl Node {
    /// The host and port, or the path of a socket.
    pub fn address(&self) -> &str {
        &self.server.address
    }

    /// Its role when it was listed.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Runs any command, such as `INFO`.
    ///
    /// ```
    /// # async fn example(node: weir_client::Node) -> weir_client::Result<()> {
    /// let keys: u64 = node.query(&weir_client::redis::cmd("DBSIZE")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        Ok(T::from_redis_value(self.server.ask(command).await?)?)
    }

    /// Opens a [`Session`] and runs `first` on it. `None` if another node of the cluster serves
    /// that command's key.
    ///
    /// ```
    /// # use weir_client::redis::cmd;
    /// # async fn example(node: weir_client::Node) -> weir_client::Result<()> {
    /// if let Some(session) = node.session_if_it_serves(cmd("WATCH").arg("weir:policies")).await? {
    ///     let count: u64 = session.query(cmd("HLEN").arg("weir:policies")).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn session_if_it_serves(&self, first: &Cmd) -> Result<Option<Session>> {
        let connection = self.server.connect_to_database_0();
        match connection.send(first.clone()).await {
            Ok(_) => Ok(Some(Session {
                address: self.address().into(),
                send: Box::new(move |command| Box::pin(connection.send(command))),
            })),
            Err(Failure::Redirected { .. }) => Ok(None),
            Err(failure) => Err(failure.into_error(self.address())),
        }
    }

    /// The decisions by name, since the start or the last reset.
    pub async fn stats(&self) -> Result<BTreeMap<String, Tally>> {
        let rows: BTreeMap<String, Value> = self.query(&cmd("CL.STATS")).await?;
        let read = |(name, row)| {
            let row = Fields::of(row)?;
            let stats = Tally {
                allowed: row.read("allowed")?,
                refused: row.read("refused")?,
                shadowed: row.read("shadowed")?,
                units: row.read("units")?,
            };
            Ok((name, stats))
        };
        rows.into_iter().map(read).collect()
    }

    /// Clears the statistics and the top keys.
    pub async fn reset_stats(&self) -> Result<()> {
        self.query(cmd("CL.STATS").arg("RESET")).await
    }

    /// Up to `count` keys with their figures for this minute and the last, the highest first.
    pub async fn top(&self, count: u32, by: TopBy) -> Result<Vec<(Vec<u8>, u64)>> {
        let by = match by {
            TopBy::Refusals => "REFUSALS",
            TopBy::Units => "UNITS",
            TopBy::Shadowed => "SHADOWED",
        };
        reply::list(self.query(cmd("CL.TOP").arg((count, "BY", by))).await?, |row| {
            let mut row = Elements::of(row)?;
            Ok((row.read()?, row.read()?))
        })
    }

    /// The policies in force, by name.
    pub async fn policies(&self) -> Result<BTreeMap<String, String>> {
        self.query(cmd("CL.POLICY").arg("LIST")).await
    }

    /// The limit of the policy `name`, if there is one.
    pub async fn policy(&self, name: &str) -> Result<Option<String>> {
        self.query(cmd("CL.POLICY").arg(("GET", name))).await
    }

    /// Sets a policy on this node alone. [`Weir::share`] sets one on all.
    pub async fn set_policy(&self, name: &str, limit: &str) -> Result<()> {
        self.query(cmd("CL.POLICY").arg(("SET", name, limit))).await
    }

    /// Deletes a policy of this node, and says whether there was one.
    pub async fn delete_policy(&self, name: &str) -> Result<bool> {
        self.query(cmd("CL.POLICY").arg(("DEL", name))).await
    }

    /// One short step of a `SCAN`: the next cursor, and what the keys that match `pattern` hold.
    ///
    /// The cursor 0 starts and ends a scan, and a key may come twice. A key that is not Weir's, or
    /// that Weir can't read, comes with [`Error::Command`].
    ///
    /// ```
    /// # async fn example(node: weir_client::Node) -> weir_client::Result<()> {
    /// let (cursor, keys) = node.scan(b"user:*", 0).await?;
    /// # Ok(()) }
    /// ```
    pub async fn scan(
        &self,
        pattern: &[u8],
        cursor: u64,
    ) -> Result<(u64, Vec<(Vec<u8>, Result<Info>)>)> {
        let mut step = Elements::of(
            self.query(cmd("SCAN").arg((cursor, "MATCH", pattern, "COUNT", SCAN_COUNT))).await?,
        )?;
        let (cursor, keys): (u64, Vec<Vec<u8>>) = (step.read()?, step.read()?);
        if keys.is_empty() {
            return Ok((cursor, Vec::new()));
        }
        let infos = self.infos(&keys).await?;
        let mut found = Vec::new();
        for (key, info) in keys.into_iter().zip(infos) {
            match info.transpose() {
                Some(Err(error)) if !matches!(error, Error::Command(_)) => return Err(error),
                info => found.extend(info.map(|info| (key, info))),
            }
        }
        Ok((cursor, found))
    }

    async fn infos(&self, keys: &[Vec<u8>]) -> Result<Vec<Result<Option<Info>>>> {
        if !self.weir.uses_module() {
            return Ok(join_all(keys.iter().map(|key| self.weir.info(key))).await);
        }
        let questions: Vec<_> = keys.iter().map(|key| cmd("CL.INFO").arg(key).take()).collect();
        let mut infos = Vec::new();
        for (key, reply) in keys.iter().zip(self.server.ask_all(&questions).await?) {
            infos.push(match reply {
                Ok(reply) => reply::optional(reply, Info::read),
                Err(Failure::Redirected { .. }) => self.weir.info(key).await,
                Err(failure) => Err(failure.into_error(self.address())),
            });
        }
        Ok(infos)
    }
}

impl Session {
    /// Runs any command.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        let reply = (self.send)(command.clone()).await;
        Ok(T::from_redis_value(reply.map_err(|failure| failure.into_error(&self.address))?)?)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Session").field("address", &self.address).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Node {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Node")
            .field("address", &self.address())
            .field("role", &self.role)
            .finish()
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(if *self == Self::Primary { "primary" } else { "replica" })
    }
}
