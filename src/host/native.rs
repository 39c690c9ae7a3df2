//! Running the server's own commands. Nothing on a call's usual path does this.

use super::*;

/// The reply to a command, freed on drop.
pub struct Answer(*mut raw::RedisModuleCallReply);

impl Drop for Answer {
    fn drop(&mut self) {
        // SAFETY: the reply is ours and not null.
        unsafe { api!(RedisModule_FreeCallReply)(self.0) }
    }
}

impl Answer {
    /// The text of a string reply, and otherwise nothing.
    pub fn text(&self) -> String {
        // SAFETY: the reply is live.
        unsafe { text_of(self.0) }
    }

    /// The value of an integer reply.
    pub fn integer(&self) -> i64 {
        // SAFETY: the reply is live.
        unsafe { api!(RedisModule_CallReplyInteger)(self.0) }
    }

    /// The text of each element of an array reply.
    pub fn texts(&self) -> Vec<String> {
        let element = api!(RedisModule_CallReplyArrayElement);
        // SAFETY: the reply is live and owns its elements. One past the end is null.
        let text = |index| unsafe { element(self.0, index).as_mut().map(|it| text_of(it)) };
        (0..usize::MAX).map_while(text).collect()
    }
}

/// # Safety
/// `reply` must be live.
unsafe fn text_of(reply: *mut raw::RedisModuleCallReply) -> String {
    let mut len = 0;
    // SAFETY: by the contract above. A reply that is no string gives null.
    unsafe {
        let start = api!(RedisModule_CallReplyStringPtr)(reply, &mut len);
        let bytes = (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast(), len));
        String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
    }
}

/// With a `check`, it is only a dry run.
fn call(ctx: Ctx, check: Option<Check>, name: &str, args: &[impl AsRef<[u8]>]) -> Option<Answer> {
    let format = match check {
        // When a woken client runs a command that may not replicate, Redis 7.0 drops the writes
        // that were waiting to. None of these commands writes, so `!` adds nothing of its own.
        None if is_redis_7_0() => c"!v",
        None => c"v",
        Some(Check::Access) => c"DCv",
        Some(Check::Memory) => c"DMv",
        Some(Check::Slot) => c"Dv",
        Some(Check::Admission) => c"DCSv",
    };
    let args: Vec<Owned> = args.iter().map(|word| Owned::new(word.as_ref())).collect();
    let strings: Vec<RawStr> = args.iter().map(Owned::raw).collect();
    let (call, name, format) = (api!(RedisModule_Call), c_string(name), format.as_ptr());
    // SAFETY: the context is live, and `v` is an array of live strings and its length.
    let reply = unsafe { call(ctx.raw(), name.as_ptr(), format, strings.as_ptr(), strings.len()) };
    (!reply.is_null()).then(|| Answer(reply))
}

/// `None` if the command is renamed away, or in a cluster if its keys are not served here.
pub fn run(ctx: Ctx, command: &str, args: &[impl AsRef<[u8]>]) -> Option<Answer> {
    call(ctx, None, command, args)
}

/// The value of one of the server's settings.
pub fn setting(ctx: Ctx, name: &str) -> Option<String> {
    run(ctx, "CONFIG", &["GET", name])?.texts().into_iter().nth(1)
}

/// What a dry run checks, besides the command's name, its arity and its slot.
#[derive(Clone, Copy)]
pub enum Check {
    /// The caller's ACL, inside a script too.
    Access,
    Memory,
    /// Nothing more.
    Slot,
    /// The caller's ACL, and whether the server takes writes.
    Admission,
}

/// The error that the server would give in place of running the command, without the leading
/// minus. Only for servers that have dry runs.
pub fn objection(ctx: Ctx, check: Check, name: &str, args: &[impl AsRef<[u8]>]) -> Option<String> {
    let answer = call(ctx, Some(check), name, args)?;
    let mut len = 0;
    // SAFETY: the reply is live, and owns the `len` bytes.
    let sent: &[u8] = unsafe {
        let start = api!(RedisModule_CallReplyProto)(answer.0, &mut len);
        // A run that would have gone ahead has no reply on Redis, and an empty one on Valkey 9.1.
        (len > 0).then(|| std::slice::from_raw_parts(start.cast(), len))?
    };
    Some(String::from_utf8_lossy(sent).trim_start_matches('-').trim_end().to_owned())
}
