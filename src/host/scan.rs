//! A walk over a database's keys, a few at a time.

use super::*;

/// How far a walk has come. The server may add and remove keys between its steps.
pub struct Cursor(AtomicPtr<raw::RedisModuleScanCursor>);

impl Default for Cursor {
    fn default() -> Self {
        // SAFETY: it takes no arguments.
        Self(AtomicPtr::new(unsafe { api!(RedisModule_ScanCursorCreate)() }))
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        // SAFETY: the cursor is ours, and is not used again.
        unsafe { api!(RedisModule_ScanCursorDestroy)(*self.0.get_mut()) }
    }
}

type Names = Vec<Box<[u8]>>;

impl Scope<'_> {
    pub fn has_database(&mut self, database: i32) -> bool {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_SelectDb)(self.ctx.raw(), database) == OK }
    }

    /// Looks at the next few keys, and adds the names of those that are sorted sets to `found`. It
    /// neither touches nor expires a key. Says whether there are more.
    pub fn scan_sorted_sets(&mut self, database: i32, at: &mut Cursor, found: &mut Names) -> bool {
        let (ctx, found) = (self.ctx.raw(), std::ptr::from_mut(found).cast());
        // SAFETY: the context and the cursor are live, and `found` outlives the call.
        self.has_database(database)
            && unsafe { api!(RedisModule_Scan)(ctx, *at.0.get_mut(), Some(visit), found) } != 0
    }
}

unsafe extern "C" fn visit(_ctx: RawCtx, name: RawStr, key: Handle, found: *mut c_void) {
    quietly(|| {
        // SAFETY: KeyType accepts a null handle. The name is live during the callback, and `found` is
        // the list that `scan_sorted_sets` passed.
        unsafe {
            if api!(RedisModule_KeyType)(key) as isize == raw::REDISMODULE_KEYTYPE_ZSET {
                let mut len = 0;
                let start = api!(RedisModule_StringPtrLen)(name, &mut len);
                (*found.cast::<Names>()).push(std::slice::from_raw_parts(start.cast(), len).into());
            }
        }
    });
}
