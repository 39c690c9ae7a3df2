//! The compare-and-set: the arguments of `swap.lua`, and its reply.
//!
//! The script's keys are those of each swap, and then mostly the list of turns. Its arguments are the swaps
//! in MessagePack, the number of their keys, and `full` if they must pass a full server. One packed
//! argument keeps a large batch within any host's bound on arguments. It is one flat list, since
//! Lua's tables are dear.
//!
//! ```text
//! swap  = number of keys, now_ms, slack_ms, has_writes, token, lease_ms, may_claim, key, ...
//! key   = content seen, PTTL seen, how to write, TTL to write, value, set
//! set   = false, or if it was or becomes a sorted set: [[probe, ...], [to add, ...], [to remove, ...]]
//! probe = [start, end, is_backward, depth, members to fetch if the key differs, [member seen, ...]]
//! ```
//!
//! Expiries travel as times to live, so that a client whose idea of the time lags ends no key early.
//! The PTTL seen is false if nothing depends on it, which saves the script a third of its commands.
//!
//! The reply is `[0]` if every swap was made. Otherwise it is 1, and then `[index, miss]` for each
//! swap that was not. An error means that nothing was written.

use super::content::{Form, Probe};
use super::draft::{Draft, Found, Write};
use super::turns::Turn;
use crate::store::transport::Transport;
use crate::wire::call::{Call, Effect, millis, words};
use crate::wire::reply::{self, Elements};
use crate::{Error, Result};
use redis::{Cmd, FromRedisValue, Value};
use rmp::encode::{self, ByteBuf};
use sha1_smol::Sha1;
use std::sync::{Arc, LazyLock};
use tokio::time::Instant;
use weir_core::Time;

/// The items of the flat list that a swap has for itself, and for each key.
const ITEMS_OF_A_SWAP: usize = 7;
const ITEMS_OF_A_KEY: usize = 6;

const SCRIPT: &str = include_str!("swap.lua");
static DIGEST: LazyLock<String> = LazyLock::new(|| Sha1::from(SCRIPT).digest().to_string());

/// One try at making `keys` what their `drafts` are.
pub struct Swap<'a> {
    pub keys: &'a [&'a [u8]],
    pub drafts: &'a [Draft],
    pub now: Time,
    /// Whether the server's clock must show about `now`. That of a test doesn't.
    pub is_servers_time: bool,
    /// How many milliseconds that clock may be off. A time to live may be off by a second more.
    pub slack_ms: u64,
    /// The replicas that must confirm it.
    pub replicas: u32,
    /// Whether the server is full, and the swap adds no key and no id.
    pub is_full: bool,
    pub turn: &'a Turn,
}

/// Why a swap was not made.
pub enum Miss {
    /// The keys at these places hold something else.
    Found(Vec<(usize, Found)>),
    /// So many other batches have their turn first.
    Wait(u32),
    /// The server's clock has stepped.
    Clock,
}

/// MessagePack as Redis's Lua reads it, which knows no type for bytes but the string.
#[derive(Default)]
struct Packer(ByteBuf);

impl Packer {
    fn list(&mut self, len: usize) -> &mut Self {
        let _ = encode::write_array_len(&mut self.0, len as u32);
        self
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let _ = encode::write_str_len(&mut self.0, bytes.as_ref().len() as u32);
        self.0.as_mut_vec().extend_from_slice(bytes.as_ref());
        self
    }

    fn number(&mut self, number: impl TryInto<i64>) -> &mut Self {
        let _ = encode::write_sint(&mut self.0, number.try_into().unwrap_or(i64::MAX));
        self
    }

    fn flag(&mut self, flag: bool) -> &mut Self {
        let _ = encode::write_bool(&mut self.0, flag);
        self
    }

    fn members(&mut self, members: &[impl AsRef<[u8]>]) -> &mut Self {
        members.iter().fold(self.list(members.len()), Self::bytes)
    }
}

impl Swap<'_> {
    /// `WAIT` covers only its own connection's writes, so for replicas a key is written in any case.
    fn write_of<'d>(&self, draft: &'d Draft) -> Option<Write<'d>> {
        draft.write(self.replicas > 0)
    }

    pub fn has_writes(&self) -> bool {
        self.drafts.iter().any(|draft| self.write_of(draft).is_some())
    }

    fn pack(&self, has_writes: bool, out: &mut Packer) {
        let now_ms = if self.is_servers_time { self.now.ms() } else { 0 };
        let turn = self.turn;
        out.number(self.drafts.len()).number(now_ms).number(self.slack_ms).flag(has_writes);
        out.number(turn.token).number(millis(turn.lease)).flag(turn.may_claim);
        self.drafts.iter().for_each(|draft| self.pack_key(draft, out));
    }

    fn pack_key(&self, draft: &Draft, out: &mut Packer) {
        let before = &draft.before;
        let write = self.write_of(draft);
        let was_set = before.form.is_sorted_set();
        let is_set = draft.form().is_sorted_set();
        let ttl_ms = |at_ms: u64| at_ms.saturating_sub(self.now.ms());
        let replaces_ttl = write.is_some() && draft.has_new_expiry && !draft.is_expiry_read.get();
        out.bytes(before.form.spelled());
        match replaces_ttl {
            true => out.flag(false),
            false => out.number(before.expires_ms.map_or(-1, |at_ms| ttl_ms(at_ms) as i64)),
        };

        let (how, value, add, remove): (_, &[u8], &[_], &[_]) = match &write {
            None => ("", b"", &[], &[]),
            Some(Write::Delete) => ("delete", b"", &[], &[]),
            Some(Write::String(value)) => ("string", value, &[], &[]),
            Some(Write::NewSet(members)) => ("set", b"", members, &[]),
            Some(Write::Edit { add, remove }) => ("edit", b"", add, remove),
        };
        let stays_in_place = how == "edit" || !was_set && !is_set;
        match draft.expires_ms {
            _ if stays_in_place && !replaces_ttl && draft.expires_ms == before.expires_ms => {
                out.bytes(how).bytes("keep")
            }
            None => out.bytes(how).bytes("never"),
            // Some servers would write a large Lua number with an exponent.
            Some(at_ms) => out.bytes(how).bytes(ttl_ms(at_ms).max(1).to_string()),
        };
        out.bytes(value);

        if was_set || is_set {
            out.list(3).list(draft.probes().len());
            for (probe, &depth) in draft.probes().iter() {
                out.list(6).bytes(&probe.start).bytes(&probe.end).flag(probe.is_backward);
                out.number(depth).number(Probe::read_ahead(depth));
                out.members(&before.met_by(probe).take(depth).collect::<Vec<_>>());
            }
            out.members(add).members(remove);
        } else {
            out.flag(false);
        }
    }
}

impl Miss {
    fn read(reply: Value) -> Result<Self> {
        let mut reply = Elements::of(reply)?;
        match &reply.read::<String>()?[..] {
            "wait" => return Ok(Self::Wait(reply.read()?)),
            "clock" => return Ok(Self::Clock),
            _ => {}
        }
        let mut keys = Vec::new();
        while reply.are_left() {
            let mut key = Elements::of(reply.value()?)?;
            let place = key.read()?;
            let form = Form::read(&key.read::<Vec<u8>>()?)?;
            let member = |member| Ok(Vec::from_redis_value(member)?);
            let ttl_ms = key.count()?;
            let members = key.list(|list| reply::list(list, member))?;
            keys.push((place, Found { form, ttl_ms, members }));
        }
        Ok(Self::Found(keys))
    }
}

/// The swaps for one call of the script.
#[derive(Default)]
pub struct Swaps {
    /// This is no command, but a list of words that needs few allocations.
    keys: Cmd,
    packed: Packer,
    count: usize,
    has_writes: bool,
    is_full: bool,
}

impl Swaps {
    pub fn key_count(&self) -> usize {
        words(&self.keys).len()
    }

    pub fn add(&mut self, swap: &Swap, has_writes: bool) {
        self.keys.arg(swap.keys);
        swap.pack(has_writes, &mut self.packed);
        self.count += 1;
        self.has_writes |= has_writes;
        self.is_full |= swap.is_full;
    }

    /// For each swap, `None` if it was made. A server that lacks the script has run nothing.
    pub async fn send(
        &self,
        transport: &Arc<Transport>,
        turns_key: Option<&[u8]>,
        replicas: u32,
    ) -> Result<Vec<Option<Miss>>> {
        let send = async |call: Call| transport.send(&call, replicas, Instant::now()).await;
        let mut reply = Elements::of(match send(self.call("EVALSHA", &DIGEST, turns_key)).await {
            Err(Error::Command(fault)) if fault.starts_with("NOSCRIPT") => {
                send(self.call("EVAL", SCRIPT, turns_key)).await?
            }
            result => result?,
        })?;
        let mut results: Vec<_> = (0..self.count).map(|_| None).collect();
        let are_all_made = reply.allowed()?;
        while !are_all_made && reply.are_left() {
            let mut miss = Elements::of(reply.value()?)?;
            let result = results.get_mut(miss.read::<usize>()?);
            let result = result.ok_or_else(|| Error::UnexpectedReply("it names no swap".into()))?;
            *result = Some(Miss::read(miss.value()?)?);
        }
        Ok(results)
    }

    fn call(&self, command: &str, script: &str, turns_key: Option<&[u8]>) -> Call {
        // A key can come back to the same bytes, as a counter does, so a second run could write again.
        let effect = if self.has_writes { Effect::Once } else { Effect::Read };
        let keys: Vec<_> = words(&self.keys).chain(turns_key).collect();
        let mut call = Call::script(command, script, keys.into_iter(), effect);
        call.may_drop_last_key = turns_key.is_some();
        let mut list = Packer::default();
        list.list(self.count * ITEMS_OF_A_SWAP + self.key_count() * ITEMS_OF_A_KEY);
        list.0.as_mut_vec().extend_from_slice(self.packed.0.as_slice());
        call.arg(list.0.as_slice()).arg(self.key_count()).flag("full", self.is_full)
    }
}
