//! Writing a reply.

use super::api::{Ctx, api, c_string};
use crate::error::Error;
use redis_module::raw;
use std::ffi::c_long;

/// Each method adds one element. Every `unsafe` block here needs only a live context, which `Ctx`
/// vouches for, and buffers that the server copies before it returns.
#[derive(Clone, Copy)]
pub struct Reply<'a>(Ctx<'a>);

impl<'a> Reply<'a> {
    pub(super) fn new(ctx: Ctx<'a>) -> Self {
        Self(ctx)
    }

    pub fn array(self, len: usize) -> Self {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithArray)(self.0.raw(), len as c_long) };
        self
    }

    /// Named fields: a map on RESP3, and a flat list on RESP2 or where modules can't send maps.
    pub fn map(self, pairs: usize) -> Self {
        // SAFETY: see the type.
        unsafe {
            match raw::RedisModule_ReplyWithMap {
                Some(map) => map(self.0.raw(), pairs as c_long),
                None => return self.array(pairs.saturating_mul(2)),
            }
        };
        self
    }

    pub fn integer(self, value: i64) -> Self {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.0.raw(), value) };
        self
    }

    /// A count, which stops at the largest integer that a reply can hold.
    pub fn count(self, value: u64) -> Self {
        self.integer(value.try_into().unwrap_or(i64::MAX))
    }

    pub fn flag(self, value: bool) -> Self {
        self.integer(value.into())
    }

    pub fn bytes(self, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        // SAFETY: see the type.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer)(
                self.0.raw(),
                value.as_ptr().cast(),
                value.len(),
            )
        };
        self
    }

    pub fn nil(self) {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithNull)(self.0.raw()) };
    }

    pub fn ok(self) {
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.0.raw(), c"OK".as_ptr()) };
    }

    #[cold]
    pub(super) fn error(self, error: &Error) {
        let line = c_string(&error.to_string());
        // SAFETY: see the type.
        unsafe { api!(RedisModule_ReplyWithError)(self.0.raw(), line.as_ptr()) };
    }
}
