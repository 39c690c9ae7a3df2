//! The compare-and-set: the arguments of `swap.lua`, and its reply.
//!
//! The script's keys are those of the swap, and then mostly the list of turns. Its argument is the swap
//! in MessagePack. One packed argument keeps a large batch within any host's bound on arguments. It
//! is one flat list, since Lua's tables are dear.
//!
//! ```text
//! swap  = number of keys, now_ms, slack_ms, has_writes, is_full, turn, key, ...
//! turn  = false, or if it may join the list of turns: [token, lease_ms, may_claim]
//! key   = plan, false, false; or for the usual write: value seen or false, new value, new TTL
//! plan  = [content seen, PTTL seen, how to write, TTL to write, value, set]
//! set   = false, or if it was or becomes a sorted set: [[probe, ...], [to add, ...], [to remove, ...]]
//! probe = [start, end, is_backward, depth, members to fetch if the key differs, [member seen, ...]]
//! ```
//!
//! The usual write gives a string or a missing key a new value and a new expiry, whatever its expiry was.
//!
//! Expiries travel as times to live, so that a client whose idea of the time lags ends no key early.
//! The PTTL seen is false if nothing depends on it, which saves the script a third of its commands.
//!
//! The reply is `[0]` if the swap was made. Otherwise it is 1, and then the words of a [`Miss`]. An
//! error means that nothing was written.

use super::content::{Form, Probe};
use super::draft::{Draft, Found, Write};
use super::turns::Turn;
use crate::Result;
use crate::wire::call::{Call, Effect, millis};
use crate::wire::reply::{self, Elements};
use redis::{FromRedisValue, Value};
use rmp::encode::{self, ByteBuf};
use weir_core::Time;

/// The items of the flat list that a swap has for itself, and for each key.
const ITEMS_OF_A_SWAP: usize = 6;
const ITEMS_OF_A_KEY: usize = 3;

/// One try at making `keys` what their `drafts` are.
pub struct Swap<'keys, 'a> {
    pub keys: &'keys [&'keys [u8]],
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
    /// Without one, the swap respects the list of turns, but never joins it.
    pub turn: Option<&'a Turn>,
}

/// A swap that is ready to be sent.
pub struct Packed<'keys> {
    keys: &'keys [&'keys [u8]],
    argument: Vec<u8>,
    has_writes: bool,
    pub replicas: u32,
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

    /// Some servers would write a large Lua number with an exponent, so a TTL travels as text.
    fn ttl(&mut self, ms: u64) -> &mut Self {
        self.bytes(itoa::Buffer::new().format(ms.max(1)))
    }

    fn members(&mut self, members: &[impl AsRef<[u8]>]) -> &mut Self {
        members.iter().fold(self.list(members.len()), Self::bytes)
    }
}

impl<'keys> Swap<'keys, '_> {
    /// `WAIT` covers only its own connection's writes, so for replicas a key is written in any case.
    fn write_of<'d>(&self, draft: &'d Draft) -> Option<Write<'d>> {
        draft.write(self.replicas > 0)
    }

    pub fn has_writes(&self) -> bool {
        self.drafts.iter().any(|draft| self.write_of(draft).is_some())
    }

    pub fn pack(&self) -> Packed<'keys> {
        let mut out = Packer(ByteBuf::with_capacity(128 * self.drafts.len()));
        let now_ms = if self.is_servers_time { self.now.ms() } else { 0 };
        let has_writes = self.has_writes();
        out.list(ITEMS_OF_A_SWAP + self.drafts.len() * ITEMS_OF_A_KEY);
        out.number(self.drafts.len()).number(now_ms).number(self.slack_ms);
        out.flag(has_writes).flag(self.is_full);
        match self.turn {
            Some(Turn { token, lease, may_claim, .. }) => {
                out.list(3).number(*token).number(millis(*lease)).flag(*may_claim)
            }
            None => out.flag(false),
        };
        self.drafts.iter().for_each(|draft| self.pack_key(draft, &mut out));
        Packed { keys: self.keys, argument: out.0.into_vec(), has_writes, replicas: self.replicas }
    }

    fn pack_key(&self, draft: &Draft, out: &mut Packer) {
        let write = self.write_of(draft);
        match (&draft.before.form, &write, draft.expires_ms.filter(|_| draft.replaces_ttl())) {
            (Form::String(seen), Some(Write::String(value)), Some(at_ms)) => {
                out.bytes(seen).bytes(value).ttl(self.ttl_ms(at_ms));
            }
            (Form::Missing, Some(Write::String(value)), Some(at_ms)) => {
                out.flag(false).bytes(value).ttl(self.ttl_ms(at_ms));
            }
            _ => {
                self.pack_plan(draft, write, out);
                out.flag(false).flag(false);
            }
        }
    }

    fn ttl_ms(&self, at_ms: u64) -> u64 {
        at_ms.saturating_sub(self.now.ms())
    }

    fn pack_plan(&self, draft: &Draft, write: Option<Write>, out: &mut Packer) {
        let before = &draft.before;
        let was_set = before.form.is_sorted_set();
        let is_set = draft.form().is_sorted_set();
        let replaces_ttl = write.is_some() && draft.replaces_ttl();
        out.list(6).bytes(before.form.spelled());
        match replaces_ttl {
            true => out.flag(false),
            false => out.number(before.expires_ms.map_or(-1, |at_ms| self.ttl_ms(at_ms) as i64)),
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
            Some(at_ms) => out.bytes(how).ttl(self.ttl_ms(at_ms)),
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

impl Packed<'_> {
    /// `command` is `EVAL` or `EVALSHA`, and `script` the source or its digest.
    pub fn call(&self, command: &str, script: &str, turns_key: Option<&[u8]>) -> Call {
        // A key can come back to the same bytes, as a counter does, so a second run could write again.
        let effect = if self.has_writes { Effect::Once } else { Effect::Read };
        let keys: Vec<_> = self.keys.iter().copied().chain(turns_key).collect();
        let mut call = Call::script(command, script, keys.into_iter(), effect);
        call.may_drop_last_key = turns_key.is_some();
        call.arg(&self.argument[..])
    }
}

impl Miss {
    /// `None` if the swap was made.
    pub fn read(reply: Value) -> Result<Option<Self>> {
        let mut reply = Elements::of(reply)?;
        if reply.allowed()? {
            return Ok(None);
        }
        match &reply.read::<String>()?[..] {
            "wait" => return Ok(Some(Self::Wait(reply.read()?))),
            "clock" => return Ok(Some(Self::Clock)),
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
        Ok(Some(Self::Found(keys)))
    }
}
