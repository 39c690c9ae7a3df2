//! What `CL.CREDIT` and `CL.STOCK ADD` share: an id that makes them safe to repeat.

use super::syntax::{Param, sequence, text};
use super::{Options, arguments};
use crate::key::{Keep, Key, Record};
use crate::{Quoted, Reason, Result, ensure};

const ID: Param = text("id").after("ID");
const KEEP: Param = text("d").after("KEEP").optional();
pub const OPTIONS: Param = sequence("id_options", &[ID, KEEP]).optional();

/// The id, and how long to remember it.
pub fn read_options<'a>(options: &Options<'a>) -> Result<(Option<&'a [u8]>, Keep)> {
    ensure!(options.has(&ID) || !options.has(&KEEP), "KEEP needs an ID");
    let id = options.get(&ID).map(arguments::id).transpose()?;
    Ok((id, options.duration_ms(&KEEP, 0)?.map_or(Keep::ADJUSTMENT, Keep::exactly)))
}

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
            let id = Quoted(id);
            let is_repeat = (first.status, first.cost) == (record.status, record.cost);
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
