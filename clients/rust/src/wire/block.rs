//! BLOCK and the options that go with it. A call has them apart from its words, since whoever makes
//! the caller wait must know them, and a try that doesn't wait must leave them out.

use super::call::millis;
use super::engine;
use crate::Result;
use redis::Cmd;
use std::time::Duration;
use weir_core::Standing;
use weir_core::command::arguments::Options;
use weir_core::command::take::Reserve;
use weir_core::command::take::sharing::{PRIORITY, TENANT, WEIGHT, read_standing};

#[derive(Clone)]
pub struct Block {
    /// How long the caller may be kept in line.
    pub time: Duration,
    pub standing: Standing,
    pub leave: Option<Reserve>,
    /// The cost on each key.
    pub costs: Vec<u64>,
    /// Whether a key is a stock or a wallet, for which no cost is too large to wait for.
    pub can_grow: bool,
    /// PRIORITY, TENANT and WEIGHT with their values, as far as the call has them.
    words: Vec<Vec<u8>>,
}

impl Block {
    /// `given` has the options that go with BLOCK. The caller fills in what it knows of the keys.
    pub fn new(time: Duration, given: &Options) -> Result<Self> {
        let standing = read_standing(given).map_err(engine::rejection)?;
        let options = [PRIORITY, TENANT, WEIGHT].into_iter();
        let pairs =
            options.filter_map(|option| Some([option.token?.as_bytes(), given.get(&option)?]));
        let words = pairs.flatten().map(<[u8]>::to_vec).collect();
        Ok(Self { time, standing, leave: None, costs: Vec::new(), can_grow: false, words })
    }

    /// Adds the options to a command that may wait for as long as is `left`.
    pub fn write(&self, left: Duration, command: &mut Cmd) {
        command.arg(("BLOCK", millis(left).max(1))).arg(&self.words);
    }
}
