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
mod scope;
mod sorted_set;
mod timer;
mod unloading;

pub use api::warn;
pub use call::{Call, DeclaredKeys};
pub use clock::now;
pub use definition::{Access, Action, Command, Handler, Module, Setting};
pub use key::{Key, Kind, Use};
pub use lifecycle::{load, unload};
pub use redis_module::raw::{RedisModuleCtx, RedisModuleString};
pub use replication::NativeCommands;
pub use reply::Reply;
pub use scope::Scope;

// Weir's memory counts toward `used_memory`. Tests have no server to allocate from.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: redis_module::alloc::RedisAlloc = redis_module::alloc::RedisAlloc;

/// Exports the two symbols that a server looks for.
macro_rules! export {
    ($module:expr) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn RedisModule_OnLoad(
            ctx: *mut $crate::host::RedisModuleCtx,
            argv: *mut *mut $crate::host::RedisModuleString,
            argc: std::ffi::c_int,
        ) -> std::ffi::c_int {
            // SAFETY: these are the server's own arguments, passed on unchanged.
            unsafe { $crate::host::load(&$module, ctx, argv, argc) }
        }

        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn RedisModule_OnUnload(
            ctx: *mut $crate::host::RedisModuleCtx,
        ) -> std::ffi::c_int {
            // SAFETY: this is the server's own argument, passed on unchanged.
            unsafe { $crate::host::unload(ctx) }
        }
    };
}
pub(crate) use export;
