//! A hash key, which is read whole and written one field at a time.

use super::api::{Owned, RawStr, Str, api};
use super::{Key, Kind, replication};
use crate::error::Result;
use redis_module::raw;
use std::ffi::{c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};

type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]);

const NO_FLAGS: c_int = 0;
/// What the server takes as a value to mean "delete the field".
const DELETE: RawStr = without_provenance_mut(1);

unsafe extern "C" fn on_field(
    _key: *mut raw::RedisModuleKey,
    field: RawStr,
    value: RawStr,
    visit: *mut c_void,
) {
    // SAFETY: `visit_fields` passes its visitor, and the server keeps the strings during the call.
    let (visit, field, value) =
        unsafe { (&mut *visit.cast::<Visitor>(), Str::new(field), Str::new(value)) };
    let _ = super::guard::guarded(|| {
        visit(field.bytes(), value.bytes());
        Ok(())
    });
}

impl Key<'_> {
    /// Shows `visit` each field of a hash with its value. Any other key has none.
    pub fn visit_fields(&self, mut visit: Visitor) {
        if self.kind != Kind::Hash || self.handle.is_null() {
            return;
        }
        // SAFETY: the handle is open, the cursor is ours, and the visitor outlives the scan.
        unsafe {
            let cursor = api!(RedisModule_ScanCursorCreate)();
            while api!(RedisModule_ScanKey)(
                self.handle,
                cursor,
                Some(on_field),
                (&raw mut visit).cast(),
            ) != 0
            {}
            api!(RedisModule_ScanCursorDestroy)(cursor);
        }
    }

    /// Any key but a hash has none.
    pub fn has_field(&self, field: &[u8]) -> bool {
        let (field, mut exists) = (Owned::new(field), 0 as c_int);
        let only_asking = raw::REDISMODULE_HASH_EXISTS as c_int;
        if self.kind == Kind::Hash && !self.handle.is_null() {
            // SAFETY: the handle is open, the server writes one integer, and the list ends in null.
            unsafe {
                let end = null_mut::<c_void>();
                api!(RedisModule_HashGet)(
                    self.handle,
                    only_asking,
                    field.raw(),
                    &raw mut exists,
                    end,
                )
            };
        }
        exists != 0
    }

    /// Sets or deletes a field of a missing or hash key.
    pub fn set_field(&mut self, field: &[u8], value: Option<&[u8]>) -> Result<()> {
        self.begin_write()?;
        let (field, value) = (Owned::new(field), value.map(Owned::new));
        let new = value.as_ref().map_or(DELETE, Owned::raw);
        // SAFETY: the handle is open, the list ends in null, and the server copies the strings.
        unsafe {
            api!(RedisModule_HashSet)(self.handle, NO_FLAGS, field.raw(), new, null_mut::<c_void>())
        };
        self.kind = Kind::Hash;
        match &value {
            Some(value) => replication::with_words(
                self.ctx,
                c"HSET",
                self.name,
                &[field.as_str(), value.as_str()],
            ),
            None => replication::with_words(self.ctx, c"HDEL", self.name, &[field.as_str()]),
        }
    }
}
