//! Keys made from text that users control.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use sha2::{Digest, Sha256};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/').remove(b'@');
const LONGEST_PART: usize = 200;

/// Joins your `prefix` and users' `parts` with colons.
///
/// A part is percent-encoded, so it can't choose a hash tag or pose as two parts. A long one is
/// replaced by its hash.
///
/// ```
/// assert_eq!(weir_client::key_for("user", ["{eve}:admin", "7"]), "user:%7Beve%7D%3Aadmin:7");
/// ```
pub fn key_for(prefix: &str, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    parts.into_iter().fold(prefix.to_owned(), |key, part| key + ":" + &escaped(part.as_ref()))
}

/// Stands for a secret in a key, which administrators and statistics can see. It is the first 32
/// hexadecimal digits of the SHA-256.
///
/// ```
/// assert_eq!(weir_client::hashed("abc"), "ba7816bf8f01cfea414140de5dae2223");
/// ```
pub fn hashed(secret: impl AsRef<[u8]>) -> String {
    format!("{:.32x}", Sha256::digest(secret))
}

/// The prefix of middleware that was given none, when a request has passed so many others like it.
/// Two limits then count apart, and the first keeps its keys.
///
/// ```
/// assert_eq!([0, 1].map(weir_client::nested_prefix), ["http", "http2"]);
/// ```
pub fn nested_prefix(passed: usize) -> String {
    if passed == 0 { "http".into() } else { format!("http{}", passed + 1) }
}

fn escaped(part: &[u8]) -> String {
    let text = percent_encode(part, ESCAPED).to_string();
    if text.len() <= LONGEST_PART { text } else { format!("#{:x}", Sha256::digest(part)) }
}
