//! The other nodes of a cluster: messages to and from them, and which of them has a key.

use super::*;
use std::slice::from_raw_parts;

const MESSAGE_TYPE: u8 = 1;
const NODE_ID_BYTES: usize = 40;

/// Outside a cluster this does nothing.
pub fn start(ctx: Ctx) {
    let register = api!(RedisModule_RegisterClusterMessageReceiver);
    // SAFETY: the context is the load's, and `stop` replaces the callback before an unload.
    unsafe { register(ctx.raw(), MESSAGE_TYPE, Some(receive)) };
}

/// A server keeps a receiver after an unload, and crashes at the next message. Before Redis 8.8,
/// removing it leaves a dangling pointer too. So it is replaced by a function that lies outside
/// this library, reads no argument and does no harm.
pub fn stop(ctx: Ctx) {
    type Harmless = unsafe extern "C" fn() -> libc::pid_t;
    // SAFETY: in the C calling convention a function may be given arguments that it doesn't take,
    // and its result may be ignored.
    unsafe {
        let receiver =
            std::mem::transmute::<Harmless, raw::RedisModuleClusterMessageReceiver>(libc::getpid);
        api!(RedisModule_RegisterClusterMessageReceiver)(ctx.raw(), MESSAGE_TYPE, receiver);
    }
}

/// After an unload and a new load, the context points to the module that was freed. It is not used.
unsafe extern "C" fn receive(_: RawCtx, sender: *const c_char, _: u8, bytes: *const u8, len: u32) {
    // SAFETY: the server keeps both buffers until this returns. A node's id has no terminator.
    let (sender, bytes) =
        unsafe { (from_raw_parts(sender.cast(), NODE_ID_BYTES), from_raw_parts(bytes, len as _)) };
    quietly(|| module().map(|it| (it.receive)(String::from_utf8_lossy(sender).into(), bytes)));
}

impl Scope<'_> {
    /// Sends to one node, or to all. A node that is down misses it.
    pub fn send(&self, node: Option<&str>, message: &[u8]) {
        let node = node.map(|id| c_string(&format!("{id:NODE_ID_BYTES$}")));
        let target = node.as_ref().map_or(std::ptr::null(), |id| id.as_ptr());
        let (start, len) = (message.as_ptr().cast(), message.len() as u32);
        let send = api!(RedisModule_SendClusterMessage);
        // SAFETY: the context is live, the id has its full length, and the server copies the bytes.
        unsafe { send(self.ctx.raw(), target, MESSAGE_TYPE, start, len) };
    }

    /// The id of the primary that owns the slot of `key`, as this node sees it.
    pub fn owner_of(&self, key: &[u8]) -> Option<String> {
        self.slot_and_owner(key)?.1.into_iter().next()
    }

    /// The error for a blocked client whose `key` is another node's by now. Only Redis 6.2 needs
    /// it: later servers redirect such a client themselves.
    pub fn missing_redirect(&self, key: &[u8]) -> Option<String> {
        let (slot, owner) = is_redis_6().then(|| self.slot_and_owner(key))??;
        let [_, address, flags, ..] = &owner[..] else { return None };
        let address = address.split('@').next()?;
        (!flags.contains("myself")).then(|| format!("MOVED {slot} {address}"))
    }

    /// The owner is the first eight fields of its line in CLUSTER NODES. Its slots follow those.
    fn slot_and_owner(&self, key: &[u8]) -> Option<(i64, Vec<String>)> {
        let slot = native::run(self.ctx, "CLUSTER", &[&b"KEYSLOT"[..], key])?.integer();
        let has_slot = |slots: &str| {
            let (first, last) = slots.split_once('-').unwrap_or((slots, slots));
            matches!((first.parse(), last.parse()), (Ok(from), Ok(to)) if (from..=to).contains(&slot))
        };
        let nodes = native::run(self.ctx, "CLUSTER", &["NODES"])?.text();
        let owner = nodes.lines().find(|line| line.split(' ').skip(8).any(has_slot))?;
        Some((slot, owner.split(' ').take(8).map(str::to_owned).collect()))
    }
}
