//! The API's function pointers, and its strings.

use crate::error::{Error, Result};
use redis_module::raw;
use std::ffi::{CString, c_int};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

pub type Ctx = *mut raw::RedisModuleCtx;
pub type Str = *mut raw::RedisModuleString;

pub const OK: c_int = raw::REDISMODULE_OK as c_int;
pub const ERR: c_int = raw::REDISMODULE_ERR as c_int;

/// A function that every supported server has. Newer ones are matched as the `Option` they are,
/// since version numbers don't tell: Valkey reports two.
macro_rules! api {
    ($name:ident) => {
        match redis_module::raw::$name {
            Some(function) => function,
            None => $crate::host::api::absent(stringify!($name)),
        }
    };
}
pub(super) use api;

#[cold]
#[expect(clippy::panic, reason = "the guard turns it into an error reply")]
pub fn absent(name: &str) -> ! {
    panic!("this server lacks {name}")
}

/// Whether the server is of Redis 7.2's generation or later, which brought ACL categories for
/// module commands and dry runs of `RM_Call`.
pub fn has_categories_and_dry_runs() -> bool {
    // SAFETY: the pointer is written once, before any callback runs.
    unsafe { raw::RedisModule_SetCommandACLCategories }.is_some()
}

pub fn succeeded(status: c_int, action: &str) -> Result<()> {
    if status == OK { Ok(()) } else { Err(failure(action)) }
}

#[cold]
pub fn failure(action: &str) -> Error {
    Error::Internal(format!("the server refused to {action}"))
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

pub fn warn(message: &str) {
    let line = c_string(&format!("weir: {message}"));
    // SAFETY: the context may be null, and the message is data for a fixed format.
    unsafe {
        if let Some(log) = raw::RedisModule_Log {
            log(null_mut(), c"warning".as_ptr(), c"%s".as_ptr(), line.as_ptr());
        }
    }
}

/// # Safety
/// `string` must stay alive and unchanged for `'a`.
pub unsafe fn bytes<'a>(string: Str) -> &'a [u8] {
    let mut len = 0;
    // SAFETY: the server returns a non-null buffer of `len` bytes, which lives as the string does.
    unsafe {
        let start = api!(RedisModule_StringPtrLen)(string, &mut len);
        std::slice::from_raw_parts(start.cast(), len)
    }
}

/// Gives `read` a callback's arguments, as strings and as their bytes.
///
/// # Safety
/// `argv` must hold `argc` strings that outlive the call.
#[inline(always)]
pub unsafe fn with_arguments<T>(
    argv: *mut Str,
    argc: c_int,
    read: impl FnOnce(&[Str], &[&[u8]]) -> T,
) -> T {
    let strings = match usize::try_from(argc) {
        // SAFETY: by the contract above. With no arguments `argv` may be null.
        Ok(count @ 1..) => unsafe { std::slice::from_raw_parts(argv, count) },
        _ => &[],
    };
    let (mut few, mut many) = ([MaybeUninit::uninit(); 24], Vec::new());
    let room = few.get_mut(..strings.len()).unwrap_or_else(|| {
        many = vec![MaybeUninit::uninit(); strings.len()];
        &mut many
    });
    for (word, string) in room.iter_mut().zip(strings) {
        // SAFETY: by the contract above.
        word.write(unsafe { bytes(*string) });
    }
    // SAFETY: `room` is as long as `strings`, so all of it was written.
    read(strings, unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), room.len()) })
}

/// A reference to a server string, given up on drop.
pub struct Owned(pub Str);

impl Owned {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the server copies the bytes. With no context, freeing is left to `drop`.
        Self(unsafe {
            api!(RedisModule_CreateString)(null_mut(), bytes.as_ptr().cast(), bytes.len())
        })
    }

    /// Takes over a string that the server returned, unless it returned null.
    pub fn adopt(string: Str) -> Option<Self> {
        (!string.is_null()).then(|| Self(string))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: `self` holds a reference, and nothing changes the string.
        unsafe { bytes(self.0) }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this reference is ours. Weir never turns on automatic memory management.
        unsafe { api!(RedisModule_FreeString)(null_mut(), self.0) }
    }
}

/// A server string that is kept from one callback to the next.
pub struct Kept(std::sync::atomic::AtomicPtr<raw::RedisModuleString>);

impl Kept {
    pub const fn empty() -> Self {
        Self(std::sync::atomic::AtomicPtr::new(null_mut()))
    }

    pub fn get(&self) -> Str {
        self.0.load(std::sync::atomic::Ordering::Relaxed)
    }

    pub fn set(&self, bytes: Option<&[u8]>) {
        let new =
            bytes.map_or(null_mut(), |bytes| std::mem::ManuallyDrop::new(Owned::new(bytes)).0);
        drop(Owned::adopt(self.0.swap(new, std::sync::atomic::Ordering::Relaxed)));
    }
}

/// The text of a string reply.
///
/// # Safety
/// `reply` must be live.
pub unsafe fn reply_text(reply: *mut raw::RedisModuleCallReply) -> Option<String> {
    let mut len = 0;
    // SAFETY: by the contract above. A reply that is no string gives null.
    unsafe {
        let start = api!(RedisModule_CallReplyStringPtr)(reply, &mut len);
        (!start.is_null()).then(|| {
            String::from_utf8_lossy(std::slice::from_raw_parts(start.cast(), len)).into_owned()
        })
    }
}

/// The reply to an `RM_Call`, freed on drop.
pub struct CallReply(pub *mut raw::RedisModuleCallReply);

impl CallReply {
    pub fn adopt(reply: *mut raw::RedisModuleCallReply) -> Option<Self> {
        (!reply.is_null()).then(|| Self(reply))
    }

    /// The error in this reply to a dry run, as it would be sent. A run that would have gone ahead
    /// has no reply on Redis, and on Valkey 9.1 an empty one, which is not fit to be parsed.
    pub fn refusal(&self) -> Option<&[u8]> {
        let mut len = 0;
        // SAFETY: the reply is ours and not null, and owns the `len` bytes.
        unsafe {
            let start = api!(RedisModule_CallReplyProto)(self.0, &mut len);
            (len > 0).then(|| std::slice::from_raw_parts(start.cast(), len))
        }
    }
}

impl Drop for CallReply {
    fn drop(&mut self) {
        // SAFETY: the reply is ours and not null.
        unsafe { api!(RedisModule_FreeCallReply)(self.0) }
    }
}
