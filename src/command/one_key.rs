//! What the commands share that change one key and may free units for its waiters.

use super::waiting::call_waiters;
use crate::background::cleaning::store_of;
use crate::engine::Limiter;
use crate::error::Result;
use crate::host::{Call, DeclaredKeys};
use crate::store;

/// Works on a command's one key, and then calls its waiters.
pub fn change_key<'a, T>(
    call: &Call<'a>,
    keys: DeclaredKeys<'a>,
    work: impl FnOnce(&mut Limiter) -> Result<T>,
) -> Result<T> {
    let answer = store::transact_one(&mut store_of(&call.scope, &mut keys.open_one()?), work)?;
    call_waiters(call).map(|()| answer)
}
