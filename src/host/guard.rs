//! A panic that reached the server would abort it, so every callback runs inside [`guarded`].

use super::*;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use weir_core::Escaped;

/// Runs `body`, turning a panic into a log line and an error.
pub fn guarded<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    // Unwind safety: a command stages its changes in locals and writes last, and open keys close
    // as they drop.
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(report(panic)))
}

/// For a callback that has nobody to give an error to.
pub fn quietly<T>(body: impl FnOnce() -> T) {
    let _ = guarded(|| Ok(body()));
}

/// Runs a callback that no command caused.
///
/// # Safety
/// `ctx` must be the running callback's context.
pub unsafe fn in_background(ctx: RawCtx, body: impl FnOnce(&Module, &mut Scope)) {
    // SAFETY: by the contract above.
    quietly(|| module().map(|it| body(it, &mut Scope::in_background(unsafe { Ctx::new(ctx) }))));
}

#[cold]
fn report(panic: Box<dyn Any + Send>) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let text = formatted.or_else(|| panic.downcast_ref::<&str>().copied());
    let message = Escaped(text.unwrap_or("a panic").as_bytes()).to_string();
    warn(&format!("caught a panic: {message}"));
    Error::Internal(message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_one_line_error() {
        assert_eq!(guarded(|| Ok(7)), Ok(7));
        assert_eq!(guarded::<()>(|| panic!("plain")), Err(Error::Internal("plain".into())));
        let line = "two\r\nlines";
        assert_eq!(
            guarded::<()>(|| panic!("{line}")),
            Err(Error::Internal(r"two\r\nlines".into()))
        );
    }
}
