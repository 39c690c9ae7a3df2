//! A command, and what must be known to send it safely.

use super::block::Block;
use redis::{Arg, Cmd, ToRedisArgs};
use std::time::Duration;

/// What a second run of a command would do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It writes nothing.
    Read,
    /// It writes, and a repeat changes nothing, as with an id.
    Repeatable,
    /// A repeat would write again, so it is never resent once it may have arrived.
    Once,
}

#[derive(Clone)]
pub struct Call {
    pub command: Cmd,
    pub effect: Effect,
    /// Its words are added at each sending.
    pub block: Option<Box<Block>>,
    /// Whether it must run in database 0, whichever the client uses.
    pub needs_database_0: bool,
    /// Whether it can do without its last key, which may not exist. While a slot moves, a node
    /// refuses a command that has both keys that it holds and keys that it doesn't.
    pub may_drop_last_key: bool,
    key_count: usize,
    /// Which word is the first key. redis-rs assumes the first argument, which `numkeys` isn't.
    key_at: usize,
    /// For a command without keys: the key whose server it is for.
    beside: Option<Vec<u8>>,
}

impl Call {
    /// `NAME key`.
    pub fn on_key(name: &str, key: &[u8], effect: Effect) -> Self {
        Self::named(name, 1, effect).arg(key)
    }

    /// `NAME numkeys key [key ...]`.
    pub fn on_keys<'a>(
        name: &str,
        keys: impl ExactSizeIterator<Item = &'a [u8]>,
        effect: Effect,
    ) -> Self {
        let call = Self { key_count: keys.len(), ..Self::named(name, 2, effect) }.arg(keys.len());
        keys.fold(call, Self::arg)
    }

    /// `NAME script numkeys key [key ...]`.
    pub fn script<'a>(
        name: &str,
        script: &str,
        keys: impl ExactSizeIterator<Item = &'a [u8]>,
        effect: Effect,
    ) -> Self {
        let call = Self { key_count: keys.len(), ..Self::named(name, 3, effect) };
        let call = call.arg((script, keys.len()));
        keys.fold(call, Self::arg)
    }

    /// `NAME`, as a question to the server that has `key`.
    pub fn beside(name: &str, key: &[u8]) -> Self {
        Self { key_count: 0, beside: Some(key.to_vec()), ..Self::named(name, 1, Effect::Read) }
    }

    fn named(name: &str, key_at: usize, effect: Effect) -> Self {
        let mut command = Cmd::with_capacity(8, 128);
        command.arg(name);
        Self {
            command,
            effect,
            block: None,
            needs_database_0: false,
            may_drop_last_key: false,
            key_count: 1,
            key_at,
            beside: None,
        }
    }

    pub fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        self.command.arg(argument);
        self
    }

    pub fn flag(self, keyword: &str, is_given: bool) -> Self {
        self.arg(is_given.then_some(keyword))
    }

    pub fn option(self, keyword: &str, value: Option<impl ToRedisArgs>) -> Self {
        self.arg(value.map(|value| (keyword, value)))
    }

    /// Adds `ID id`, which makes the call safe to repeat.
    pub fn id(mut self, id: Option<&[u8]>) -> Self {
        if id.is_some() {
            self.effect = Effect::Repeatable;
        }
        self.option("ID", id)
    }

    /// For a call that has `numkeys` before its keys.
    pub fn without_last_key(&self) -> Self {
        let mut command = Cmd::new();
        let key_count = self.key_count - 1;
        for (index, word) in self.words().enumerate() {
            if index == self.key_at - 1 {
                command.arg(key_count);
            } else if index != self.key_at + key_count {
                command.arg(word);
            }
        }
        let block = self.block.clone();
        Self { command, key_count, block, may_drop_last_key: false, beside: None, ..*self }
    }

    pub fn name(&self) -> &[u8] {
        word(&self.command, 0)
    }

    /// The command's name and its arguments.
    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        words(&self.command)
    }

    pub fn key(&self) -> &[u8] {
        self.beside.as_deref().unwrap_or_else(|| word(&self.command, self.key_at))
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.words().skip(self.key_at).take(self.key_count)
    }
}

pub fn words(command: &Cmd) -> impl ExactSizeIterator<Item = &[u8]> {
    command.args_iter().map(bytes)
}

/// The command's name at 0, and its arguments from 1 on.
pub fn word(command: &Cmd, index: usize) -> &[u8] {
    command.args_iter().nth(index).map_or(b"", bytes)
}

fn bytes(argument: Arg<&[u8]>) -> &[u8] {
    if let Arg::Simple(word) = argument { word } else { b"" }
}

/// A duration as the module takes it. Rounding up keeps a short one from becoming 0.
pub fn millis(duration: Duration) -> u64 {
    duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}
