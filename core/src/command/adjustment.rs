//! What `CL.CREDIT` and `CL.STOCK ADD` share: an id that makes them safe to repeat.

use crate::key::{Key, Record};
use crate::{Quoted, Reason, Result, ensure};

/// Runs `adjust`, unless `id` shows that this is a repeat, or the key has no room for the id. If
/// that gives `Ok`, the key remembers `record` under the id.
pub fn once(
    key: &mut Key,
    id: Option<&[u8]>,
    record: &Record,
    adjust: impl FnOnce(&mut Key) -> Result<Reason>,
) -> Result<Reason> {
    let Some(id) = id else { return adjust(key) };
    match key.holds().recall(id)? {
        Some(first) => {
            let (id, is_repeat) =
                (Quoted(id), (first.status, first.cost) == (record.status, record.cost));
            ensure!(is_repeat, "id {id} was used for something else; give each call its own id");
            Ok(Reason::Replayed)
        }
        None if !key.holds().wait_for_room()?.is_none() => Ok(Reason::Busy),
        None => match adjust(key)? {
            Reason::Ok => key.holds().add_id(id, record).map(|()| Reason::Ok),
            refusal => Ok(refusal),
        },
    }
}
