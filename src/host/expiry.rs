//! A key's absolute expiry time, also on servers before 6.2.8, whose API has only relative ones.

use super::*;

const NO_EXPIRY: i64 = -1;

/// # Safety
/// `key` must be open.
pub unsafe fn get(key: Handle) -> Option<u64> {
    // SAFETY: by the contract above.
    let at_ms = unsafe {
        match raw::RedisModule_GetAbsExpire {
            Some(get) => get(key),
            None => within_one_ms(|now_ms| match api!(RedisModule_GetExpire)(key) {
                NO_EXPIRY => NO_EXPIRY,
                left_ms => now_ms.saturating_add(left_ms),
            }),
        }
    };
    at_ms.try_into().ok()
}

/// # Safety
/// `key` must be open.
pub unsafe fn set(key: Handle, at_ms: Option<u64>) -> Result<()> {
    let at_ms = at_ms.map_or(NO_EXPIRY, |at_ms| at_ms.try_into().unwrap_or(i64::MAX));
    // SAFETY: by the contract above.
    let status = unsafe {
        let set_left = |key, left_ms| api!(RedisModule_SetExpire)(key, left_ms);
        match raw::RedisModule_SetAbsExpire {
            Some(set) => set(key, at_ms),
            None if at_ms == NO_EXPIRY => set_left(key, NO_EXPIRY),
            None => within_one_ms(|now_ms| set_left(key, at_ms.saturating_sub(now_ms).max(0))),
        }
    };
    succeeded(status, "set an expiry")
}

/// Repeats `convert` until the server's clock did not tick while it ran, so that a relative time
/// means exactly the absolute one that replicas get.
#[cold]
fn within_one_ms<T>(convert: impl Fn(i64) -> T) -> T {
    const RETRIES: usize = 8;
    // SAFETY: it takes no arguments.
    let clock = || unsafe { api!(RedisModule_Milliseconds)() };
    for _ in 0..RETRIES {
        let now_ms = clock();
        let result = convert(now_ms);
        if clock() == now_ms {
            return result;
        }
    }
    convert(clock())
}
