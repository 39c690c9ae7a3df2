//! The shape of a command's arguments. One description gives `COMMAND DOCS`, the usage line in
//! errors and the line that the manual is checked against.

use std::ffi::CStr;
use std::fmt;

/// It prints as the command's usage line.
#[derive(Clone, Copy)]
pub struct Syntax {
    /// In lower case.
    pub name: &'static CStr,
    /// As COMMAND INFO gives it: the number of words with the name, negated if it is a minimum.
    pub arity: i32,
    pub params: &'static [Param],
    pub keys: Keys,
    pub summary: &'static str,
    pub complexity: &'static str,
    pub is_read_only: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    None,
    /// The first argument.
    First,
    /// The first argument counts the keys that follow it.
    Counted,
}

impl Syntax {
    pub const fn new(name: &'static CStr, arity: i32, params: &'static [Param]) -> Self {
        use Shape::Key;
        let (keys, complexity) = match params {
            [Param { shape: Key, .. }, ..] => (Keys::First, "O(log ids + slots)"),
            [_, Param { shape: Key, .. }, ..] => (Keys::Counted, "O(log ids + slots) for each key"),
            _ => (Keys::None, "O(1)"),
        };
        Self { name, arity, params, keys, summary: "", complexity, is_read_only: false }
    }

    pub const fn about(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub const fn costing(self, complexity: &'static str) -> Self {
        Self { complexity, ..self }
    }

    pub const fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    pub fn is_named(&self, name: &[u8]) -> bool {
        name.eq_ignore_ascii_case(self.name.to_bytes())
    }
}

impl fmt::Display for Syntax {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name.to_string_lossy().to_ascii_uppercase();
        write!(out, "{name} {}", render(self.params, " "))
    }
}

/// A keyword of up to eight letters as a number, in any case, so that finding one takes a single
/// comparison. Any other word gives a number that no [`Param`] has.
pub(super) const fn keyword_code(mut word: &[u8]) -> u64 {
    let mut code = 0;
    while let [letter @ (b'a'..=b'z' | b'A'..=b'Z'), rest @ ..] = word
        && code >> 56 == 0
    {
        code = code << 8 | (*letter & !0x20) as u64;
        word = rest;
    }
    if word.is_empty() && code != 0 { code } else { u64::MAX }
}

/// One of 64 bits, which few keywords share.
pub(super) const fn bit_of(code: u64) -> u64 {
    1 << (code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Key,
    Integer,
    Text,
    /// The token alone.
    Flag,
    OneOf(&'static [Param]),
    Sequence(&'static [Param]),
}

impl Shape {
    pub const fn parts(self) -> &'static [Param] {
        if let Self::OneOf(parts) | Self::Sequence(parts) = self { parts } else { &[] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    pub name: &'static str,
    pub shape: Shape,
    /// The keyword that comes first, if any.
    pub token: Option<&'static str>,
    /// That keyword's [`keyword_code`], or 0.
    pub(super) code: u64,
    /// The [`bit_of`] each keyword in it, however deep, so that a search can pass most by.
    pub(super) bits: u64,
    pub optional: bool,
    pub repeated: bool,
}

pub const KEY: Param = param("key", Shape::Key);
pub const NUMKEYS: Param = integer("numkeys");
pub const KEYS: Param = KEY.repeated();

const fn param(name: &'static str, shape: Shape) -> Param {
    let mut bits = 0;
    let mut parts = shape.parts();
    while let [first, rest @ ..] = parts {
        bits = bits | first.bits;
        parts = rest;
    }
    Param { name, shape, token: None, code: 0, bits, optional: false, repeated: false }
}

pub const fn integer(name: &'static str) -> Param {
    param(name, Shape::Integer)
}

pub const fn text(name: &'static str) -> Param {
    param(name, Shape::Text)
}

pub const fn flag(token: &'static str) -> Param {
    param(token, Shape::Flag).after(token)
}

pub const fn one_of(name: &'static str, choices: &'static [Param]) -> Param {
    param(name, Shape::OneOf(choices))
}

pub const fn sequence(name: &'static str, parts: &'static [Param]) -> Param {
    param(name, Shape::Sequence(parts))
}

impl Param {
    pub const fn after(self, token: &'static str) -> Self {
        let code = keyword_code(token.as_bytes());
        assert!(code != u64::MAX, "a keyword has one to eight letters");
        Self { token: Some(token), code, bits: bit_of(code), ..self }
    }

    pub const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub const fn repeated(self) -> Self {
        Self { repeated: true, ..self }
    }

    pub(super) fn keyword(&self) -> &'static str {
        self.token.unwrap_or_default()
    }

    fn render(&self) -> String {
        let value = match self.shape {
            Shape::Flag => None,
            Shape::OneOf(choices) => Some(render(choices, " | ")),
            Shape::Sequence(parts) => Some(render(parts, " ")),
            _ => Some(self.name.to_owned()),
        };
        let words: Vec<&str> = self.token.into_iter().chain(value.as_deref()).collect();
        let once = words.join(" ");
        match self {
            Self { repeated: true, optional: true, .. } => format!("[{once} ...]"),
            Self { repeated: true, .. } => format!("{once} [{once} ...]"),
            Self { optional: true, .. } => format!("[{once}]"),
            _ => once,
        }
    }
}

fn render(params: &[Param], separator: &str) -> String {
    params.iter().map(Param::render).collect::<Vec<_>>().join(separator)
}
