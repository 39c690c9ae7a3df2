//! The shape of a command's arguments. One description gives `COMMAND DOCS`, the usage line in
//! errors and the line that the manual is checked against.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    pub name: &'static str,
    pub shape: Shape,
    /// The keyword that comes first, if any.
    pub token: Option<&'static str>,
    pub optional: bool,
    pub repeated: bool,
}

pub const KEY: Param = param("key", Shape::Key);

const fn param(name: &'static str, shape: Shape) -> Param {
    Param { name, shape, token: None, optional: false, repeated: false }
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
        Self { token: Some(token), ..self }
    }

    pub const fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    pub const fn repeated(self) -> Self {
        Self { repeated: true, ..self }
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

pub fn usage(command: &str, params: &[Param]) -> String {
    format!("{} {}", command.to_ascii_uppercase(), render(params, " "))
}
