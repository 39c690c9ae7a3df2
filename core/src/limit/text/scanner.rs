//! Reads limit text piece by piece, with any spacing between the pieces.

use crate::Quoted;

#[derive(Clone, Copy)]
pub struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim())
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    /// The next run of characters that pass `wanted`. It ends at a space, and may be empty.
    pub fn run(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.0.find(|next: char| next.is_whitespace() || !wanted(next));
        let (run, rest) = end.and_then(|end| self.0.split_at_checked(end)).unwrap_or((self.0, ""));
        self.0 = rest.trim_start();
        run
    }

    /// The text up to a space, or to a sign that joins rules.
    pub fn word(&mut self) -> &'a str {
        self.run(|next| !matches!(next, ',' | ';'))
    }

    pub fn letters(&mut self) -> &'a str {
        self.run(char::is_alphabetic)
    }

    /// Passes over the next letters if they are one of `words`, in any case.
    pub fn eat_word(&mut self, words: &[&str]) -> bool {
        let letters = self.clone().letters();
        words.iter().any(|word| word.eq_ignore_ascii_case(letters)) && self.eat(letters)
    }

    pub fn rest(&self) -> &'a str {
        self.0
    }

    /// Passes over `sign` if it is next.
    pub fn eat(&mut self, sign: &str) -> bool {
        self.0.strip_prefix(sign).map(|rest| self.0 = rest.trim_start()).is_some()
    }

    /// The next word, for an error message.
    pub fn culprit(mut self) -> Quoted<'a> {
        Quoted(self.run(|_| true).as_bytes())
    }
}
