//! Writing a reply.

use super::api::{Ctx, api, c_string};
use crate::error::Error;
use redis_module::raw;
use std::ffi::c_long;
use weir_core::ReplyWriter;

/// Every `unsafe` block here needs only a live context, which `Ctx` vouches for, and buffers that
/// the server copies before it returns.
pub struct Reply<'a>(Ctx<'a>);

impl<'a> Reply<'a> {
    pub(super) fn new(ctx: Ctx<'a>) -> Self {
        Self(ctx)
    }

    #[cold]
    pub(super) fn error(self, error: &Error) {
        let line = c_string(&error.to_string());
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithError)(self.0.raw(), line.as_ptr()) };
    }
}

impl ReplyWriter for Reply<'_> {
    fn list(&mut self, len: usize) -> &mut Self {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithArray)(self.0.raw(), len as c_long) };
        self
    }

    /// A map on RESP3, and a flat list on RESP2 or where modules can't send maps.
    fn map(&mut self, pairs: usize) -> &mut Self {
        // SAFETY: see the type.
        unsafe {
            match raw::RedisModule_ReplyWithMap {
                Some(map) => map(self.0.raw(), pairs as c_long),
                None => return self.list(pairs.saturating_mul(2)),
            }
        };
        self
    }

    fn integer(&mut self, value: i64) -> &mut Self {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.0.raw(), value) };
        self
    }

    fn bytes(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        let (start, len) = (value.as_ref().as_ptr().cast(), value.as_ref().len());
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithStringBuffer)(self.0.raw(), start, len) };
        self
    }

    fn nil(&mut self) -> &mut Self {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithNull)(self.0.raw()) };
        self
    }

    fn ok(&mut self) -> &mut Self {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.0.raw(), c"OK".as_ptr()) };
        self
    }
}
