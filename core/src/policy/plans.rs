//! The policies as a key's plan finds them. Only the key knows which one it follows, so each call
//! brings them all.

use crate::limit::{Limit, Name};
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::sync::Arc;

/// `None` in a store that reads the policies only when it learns that it needs them.
#[derive(Clone, Debug)]
pub struct Plans(pub(super) Option<Arc<BTreeMap<Name, Arc<Limit>>>>);

impl Plans {
    pub fn none() -> Self {
        Self(Some(Arc::default()))
    }

    pub fn get(&self, name: &Name) -> Result<Option<&Arc<Limit>>> {
        Ok(self.0.as_ref().ok_or(Error::PlansUnread)?.get(name))
    }
}
