//! The API's function pointers, its context and its strings.

use super::*;
use std::marker::PhantomData;
use std::mem::{ManuallyDrop, MaybeUninit};

pub type RawCtx = *mut raw::RedisModuleCtx;
pub type Handle = *mut raw::RedisModuleKey;
pub type RawStr = *mut raw::RedisModuleString;

pub const OK: c_int = raw::REDISMODULE_OK as c_int;
pub const ERR: c_int = raw::REDISMODULE_ERR as c_int;

/// A function that only newer servers have. Version numbers don't tell, since Valkey reports two.
macro_rules! optional {
    ($name:ident) => {{
        // SAFETY: the pointer is written once, before any callback runs.
        #[allow(unused_unsafe)]
        let function = unsafe { redis_module::raw::$name };
        function
    }};
}

/// A function that every supported server has.
macro_rules! api {
    ($name:ident) => {
        $crate::host::optional!($name)
            .unwrap_or_else(|| $crate::host::api::absent(stringify!($name)))
    };
}
pub(super) use {api, optional};

#[cold]
#[expect(clippy::panic, reason = "the guard turns it into an error reply")]
pub fn absent(name: &str) -> ! {
    panic!("this server lacks {name}")
}

/// The context of a callback that is still running.
#[derive(Clone, Copy)]
pub struct Ctx<'a>(RawCtx, PhantomData<&'a ()>);

impl Ctx<'_> {
    /// # Safety
    /// `raw` must be the running callback's context, and the result must not outlive the callback.
    pub unsafe fn new(raw: RawCtx) -> Self {
        Self(raw, PhantomData)
    }

    pub fn raw(self) -> RawCtx {
        self.0
    }

    pub fn flags(self) -> u32 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetContextFlags)(self.0) }.cast_unsigned()
    }
}

/// Whether the server is Redis 6.2, which lacks much that came with 7.0.
pub fn is_redis_6() -> bool {
    optional!(RedisModule_ReplyWithMap).is_none()
}

pub fn is_redis_7_0() -> bool {
    !is_redis_6() && !has_categories_and_dry_runs()
}

/// Whether the server is of Redis 7.2's generation or later, which brought ACL categories for
/// module commands and dry runs of `RM_Call`.
pub fn has_categories_and_dry_runs() -> bool {
    optional!(RedisModule_SetCommandACLCategories).is_some()
}

/// As 0xMMmmpp. Valkey gives the version of Redis that it descends from.
pub fn server_version() -> c_int {
    // SAFETY: it takes no arguments.
    unsafe { api!(RedisModule_GetServerVersion)() }
}

pub fn is_valkey() -> bool {
    let (name, mut function) = (c"ValkeyModule_Call", null_mut::<std::ffi::c_void>());
    // SAFETY: the server writes one pointer, if it knows the name.
    unsafe { api!(RedisModule_GetApi)(name.as_ptr(), (&raw mut function).cast()) == OK }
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
    let Some(log) = optional!(RedisModule_Log) else { return };
    // SAFETY: the context may be null, and the message is data for a fixed format.
    unsafe { log(null_mut(), c"warning".as_ptr(), c"%s".as_ptr(), line.as_ptr()) };
}

/// A server string that stays alive and unchanged for `'a`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Str<'a>(RawStr, PhantomData<&'a [u8]>);

impl<'a> Str<'a> {
    /// # Safety
    /// `raw` must stay alive and unchanged for `'a`.
    pub unsafe fn new(raw: RawStr) -> Self {
        Self(raw, PhantomData)
    }

    pub fn raw(self) -> RawStr {
        self.0
    }

    pub fn bytes(self) -> &'a [u8] {
        let mut len = 0;
        // SAFETY: the server returns a non-null buffer of `len` bytes that lives as the string does.
        unsafe {
            let start = api!(RedisModule_StringPtrLen)(self.0, &mut len);
            std::slice::from_raw_parts(start.cast(), len)
        }
    }
}

/// Gives `read` a callback's arguments, as strings and as their bytes.
///
/// # Safety
/// `argv` must hold `argc` strings that outlive the call.
pub unsafe fn with_arguments<T>(
    argv: *mut RawStr,
    argc: c_int,
    read: impl FnOnce(&[Str], &[&[u8]]) -> T,
) -> T {
    let strings: &[Str] = match usize::try_from(argc) {
        // SAFETY: by the contract above. With no arguments `argv` may be null.
        Ok(count @ 1..) => unsafe { std::slice::from_raw_parts(argv.cast(), count) },
        _ => &[],
    };
    // Collecting into a SmallVec instead costs 1% of a call.
    let (mut few, mut many) = ([MaybeUninit::uninit(); 24], Vec::new());
    let room = few.get_mut(..strings.len()).unwrap_or_else(|| {
        many = vec![MaybeUninit::uninit(); strings.len()];
        &mut many
    });
    for (word, string) in room.iter_mut().zip(strings) {
        word.write(string.bytes());
    }
    // SAFETY: `room` is as long as `strings`, so all of it was written.
    read(strings, unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), room.len()) })
}

/// A reference to a server string, given up on drop.
pub struct Owned(RawStr);

impl Owned {
    pub fn new(bytes: &[u8]) -> Self {
        let create = api!(RedisModule_CreateString);
        // SAFETY: the server copies the bytes. With no context, freeing is left to `drop`.
        Self(unsafe { create(null_mut(), bytes.as_ptr().cast(), bytes.len()) })
    }

    /// Takes over a string that the server returned, unless it returned null.
    ///
    /// # Safety
    /// `string` must be null, or a reference that is the caller's to free.
    pub unsafe fn adopt(string: RawStr) -> Option<Self> {
        (!string.is_null()).then(|| Self(string))
    }

    /// Hands the reference to whoever will free it.
    pub fn into_raw(self) -> RawStr {
        ManuallyDrop::new(self).0
    }

    pub fn as_str(&self) -> Str<'_> {
        Str(self.0, PhantomData)
    }

    pub fn raw(&self) -> RawStr {
        self.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: this reference is ours. Weir never turns on automatic memory management.
        unsafe { api!(RedisModule_FreeString)(null_mut(), self.0) }
    }
}

/// A server string that is kept from one callback to the next.
pub struct Kept(AtomicPtr<raw::RedisModuleString>);

impl Kept {
    pub const fn empty() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    pub fn get(&self) -> RawStr {
        self.0.load(Relaxed)
    }

    pub fn set(&self, bytes: Option<&[u8]>) {
        let new = bytes.map_or(null_mut(), |bytes| Owned::new(bytes).into_raw());
        // SAFETY: the old string came from `into_raw` above, or is null.
        drop(unsafe { Owned::adopt(self.0.swap(new, Relaxed)) });
    }
}
