//! A hash key, which is read whole and written one field at a time.

use super::*;
use std::ptr::without_provenance_mut;

type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]);

const NO_FLAGS: c_int = 0;
const END: RawStr = null_mut();
/// What the server takes as a value to mean "delete the field".
const DELETE: RawStr = without_provenance_mut(1);

unsafe extern "C" fn on_field(_: Handle, field: RawStr, value: RawStr, visit: *mut c_void) {
    // SAFETY: `visit_fields` passes its visitor, and the server keeps the strings during the call.
    quietly(|| unsafe {
        (*visit.cast::<Visitor>())(Str::new(field).bytes(), Str::new(value).bytes())
    });
}

impl Key<'_> {
    /// Shows `visit` each field of a hash with its value. Any other key has none.
    pub fn visit_fields(&self, mut visit: Visitor) {
        let (scan, visit) = (api!(RedisModule_ScanKey), (&raw mut visit).cast());
        // SAFETY: the handle is open, the cursor is ours, and the visitor outlives the scan.
        unsafe {
            let cursor = api!(RedisModule_ScanCursorCreate)();
            while self.is_open_as(Kind::Hash)
                && scan(self.handle, cursor, Some(on_field), visit) != 0
            {}
            api!(RedisModule_ScanCursorDestroy)(cursor);
        }
    }

    /// Any key but a hash has none.
    pub fn has_field(&self, field: &[u8]) -> bool {
        let (field, mut exists) = (Owned::new(field), 0 as c_int);
        let (get, only_asking) = (api!(RedisModule_HashGet), raw::REDISMODULE_HASH_EXISTS as c_int);
        if self.is_open_as(Kind::Hash) {
            // SAFETY: the handle is open, the server writes one integer, and the list ends in null.
            unsafe { get(self.handle, only_asking, field.raw(), &raw mut exists, END) };
        }
        exists != 0
    }

    /// Sets or deletes a field of a missing or hash key.
    pub fn set_field(&mut self, field: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.begin_write()?;
        let (field, value) = (Owned::new(field), value.map(Owned::new));
        let new = value.as_ref().map_or(DELETE, Owned::raw);
        // SAFETY: the handle is open, the list ends in null, and the server copies the strings.
        unsafe { api!(RedisModule_HashSet)(self.handle, NO_FLAGS, field.raw(), new, END) };
        self.kind = Kind::Hash;
        let command = if value.is_some() { c"HSET" } else { c"HDEL" };
        let words = Vec::from_iter([&field].into_iter().chain(&value).map(Owned::as_str));
        replication::with_words(self.ctx, command, self.name, &words)
    }
}
