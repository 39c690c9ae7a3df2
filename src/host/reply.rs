//! Writing a reply.

use super::*;
use std::ffi::c_long;
use weir_core::{ReplyWriter, Value};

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

    /// A map is a flat list on RESP2, or where modules can't send maps.
    fn value(&mut self, value: &Value) -> &mut Self {
        let ctx = self.0.raw();
        // SAFETY: see the type.
        unsafe {
            match (value, raw::RedisModule_ReplyWithMap) {
                (Value::Nil, _) => _ = api!(RedisModule_ReplyWithNull)(ctx),
                (Value::Ok, _) => _ = api!(RedisModule_ReplyWithSimpleString)(ctx, c"OK".as_ptr()),
                (Value::Integer(number), _) => _ = self.integer(*number),
                (Value::Bytes(bytes), _) => _ = self.bytes(bytes),
                (Value::Map(items), Some(map)) => _ = map(ctx, items.len() as c_long / 2),
                (Value::Map(items) | Value::List(items), _) => _ = self.list(items.len()),
            }
        }
        let (Value::Map(items) | Value::List(items)) = value else { return self };
        items.iter().fold(self, Self::value)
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
}
