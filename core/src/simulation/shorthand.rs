//! The commands on one key, as the simulations call them.

use crate::command::Value;
use crate::command::controls::Control;
use crate::command::credit::Credit;
use crate::command::inspect::Question;
use crate::command::stock::{self, Restock};
use crate::error::Result;
use crate::key::{Keep, Key};
use crate::limit::Limit;
use crate::policy::CallLimit;
use crate::reason::Reason;
use crate::time::Wait;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    pub available: u64,
    pub held: u64,
    pub sold: u64,
}

impl Key<'_> {
    pub fn set_stock(&mut self, unsold: u64, only_if_new: bool) -> Result<Reason> {
        Restock::Set { unsold, only_if_new }.decide(self)
    }

    pub fn add_stock(&mut self, delta: i64, id: Option<&[u8]>) -> Result<Reason> {
        Restock::Add { delta, id, keep: Keep::ADJUSTMENT }.decide(self)
    }

    pub fn levels(&self) -> Levels {
        let [available, held, sold] = stock::levels(&self.counts);
        Levels { available, held, sold }
    }

    pub fn credit(
        &mut self,
        asked: &Arc<CallLimit>,
        delta: i64,
        id: Option<&[u8]>,
        keep_ms: u64,
    ) -> Result<Value> {
        Credit { asked: asked.clone(), delta, lasts_ms: None, id, keep: Keep::exactly(keep_ms) }
            .apply(self)
    }

    pub fn suspend(&mut self, length: Wait) -> Value {
        Control::Suspend(length).apply(self).unwrap()
    }

    pub fn set_override(&mut self, limit: Limit, length: Wait) -> Result<()> {
        let replacement = crate::key::Replacement::Limit(limit.into());
        Control::SetOverride(replacement, length, crate::policy::Plans::none())
            .apply(self)
            .map(drop)
    }

    pub fn reset(&mut self) -> Result<Value> {
        Control::Reset.apply(self)
    }

    /// A number in the reply of CL.INFO.
    pub fn info(&mut self, field: &str) -> Result<u64> {
        let Value::Map(fields) = Question::Info.answer_from(self, Wait::Never)? else {
            unreachable!()
        };
        let pair = fields.chunks(2).find(|pair| pair[0] == field.into()).unwrap();
        Ok(pair[1].to_string().parse().unwrap())
    }
}
