//! The only code that knows the server's module API, and the only `unsafe` code.
//!
//! It calls the API through `redis_module::raw`, because the crate's own wrappers allocate on
//! every call, panic on NUL bytes and let panics through to the server.
#![allow(unsafe_code)]

mod access;
mod api;
mod blocking;
mod bus;
mod call;
mod clock;
mod config;
mod counted_keys;
mod definition;
mod dispatch;
mod expiry;
mod guard;
mod hash;
mod info;
mod key;
mod lifecycle;
mod memory;
mod module_flags;
mod native;
mod register;
mod replication;
mod reply;
mod scan;
mod scope;
mod sorted_set;
mod timer;
mod unloading;

// What every file here shares, through `use super::*`.
use crate::error::{Error, Result, invalid};
use api::*;
use definition::{MODULE, module};
use guard::{guarded, in_background, quietly};
use native::Check;
use redis_module::raw;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering::Relaxed};

pub use api::{RawCtx, RawStr, warn};
pub use call::{Call, DeclaredKeys};
pub use clock::now;
pub use definition::{Access, Action, Command, Handler, Module, Setting};
pub use key::{Key, Kind, Use};
pub use lifecycle::{load, unload};
pub use reply::Reply;
pub use scan::Cursor;
pub use scope::Scope;

// Weir's memory counts toward `used_memory`. Tests have no server to allocate from.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: redis_module::alloc::RedisAlloc = redis_module::alloc::RedisAlloc;

/// Exports the two symbols that a server looks for.
macro_rules! export {
    ($module:expr) => {
        #[allow(unsafe_code)]
        const _: () = {
            use $crate::host::{RawCtx, RawStr, load, unload};

            #[unsafe(no_mangle)]
            unsafe extern "C" fn RedisModule_OnLoad(ctx: RawCtx, args: *mut RawStr, n: i32) -> i32 {
                // SAFETY: these are the server's own arguments, passed on unchanged.
                unsafe { load(&$module, ctx, args, n) }
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn RedisModule_OnUnload(ctx: RawCtx) -> i32 {
                // SAFETY: this is the server's own argument, passed on unchanged.
                unsafe { unload(ctx) }
            }
        };
    };
}
pub(crate) use export;
