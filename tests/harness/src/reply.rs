//! A reply, and the one-line notation that the tests and the manual write it in.

use redis::Value;
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Nil,
    Integer(i64),
    Text(Vec<u8>),
    List(Vec<Reply>),
    /// Names and values in turn.
    Map(Vec<Reply>),
    Error(String),
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        match value {
            Value::Nil => Self::Nil,
            Value::Int(number) => Self::Integer(number),
            Value::Okay => Self::Text("OK".into()),
            Value::BulkString(bytes) => Self::Text(bytes),
            Value::SimpleString(text) | Value::VerbatimString { text, .. } => {
                Self::Text(text.into())
            }
            Value::Array(items) | Value::Set(items) | Value::Push { data: items, .. } => {
                Self::List(items.into_iter().map(Self::from).collect())
            }
            Value::Map(pairs) => {
                Self::Map(pairs.into_iter().flat_map(<[Value; 2]>::from).map(Self::from).collect())
            }
            Value::ServerError(error) => {
                Self::Error(format!("{} {}", error.code(), error.details().unwrap_or_default()))
            }
            other => panic!("no test expects {other:?}"),
        }
    }
}

impl Reply {
    #[track_caller]
    pub fn int(&self) -> i64 {
        self.to_string().parse().unwrap_or_else(|_| panic!("{self} is no integer"))
    }

    #[track_caller]
    pub fn bytes(&self) -> &[u8] {
        let Self::Text(bytes) = self else { panic!("{self} is no text") };
        bytes
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        let (Self::List(items) | Self::Map(items)) = self else { panic!("{self} is no list") };
        items
    }

    #[track_caller]
    pub fn field(&self, name: &str) -> &Self {
        let pair = self.items().chunks(2).find(|pair| pair[0].is(name));
        &pair.unwrap_or_else(|| panic!("{self} has no field {name}"))[1]
    }

    pub fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    /// Whether a decision says "go ahead".
    #[track_caller]
    pub fn is_allowed(&self) -> bool {
        self[0].int() == 0
    }

    /// A decision's last element.
    #[track_caller]
    pub fn reason(&self) -> String {
        self.items().last().unwrap().to_string()
    }

    /// Whether the reply prints as `pattern`, where `*` is any one value and `~N` is a number
    /// within a tenth of N, for times that run on while a test does.
    pub fn is(&self, pattern: &str) -> bool {
        fn words(text: &str) -> Vec<&str> {
            let pieces = text.split([',', ' ', '\n']).flat_map(|word| {
                let inner = word.trim_start_matches(['[', '{']);
                let value = inner.trim_end_matches([']', '}']);
                [&word[..word.len() - inner.len()], value, &inner[value.len()..]]
            });
            pieces.filter(|piece| !piece.is_empty()).collect()
        }
        let text = self.to_string();
        let (found, wanted) = (words(&text), words(pattern));
        found.len() == wanted.len()
            && found.into_iter().zip(wanted).all(|(found, wanted)| {
                match (found.parse::<u64>(), wanted.strip_prefix('~').map(str::parse::<u64>)) {
                    (Ok(found), Some(Ok(about))) => found.abs_diff(about) <= about.div_ceil(10),
                    _ => wanted == "*" || wanted == found,
                }
            })
    }
}

impl std::ops::Index<usize> for Reply {
    type Output = Self;

    #[track_caller]
    fn index(&self, index: usize) -> &Self {
        &self.items()[index]
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let joined =
            |items: &[Self]| items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Nil => write!(out, "nil"),
            Self::Integer(number) => write!(out, "{number}"),
            Self::Text(bytes) => write!(out, "{}", String::from_utf8_lossy(bytes)),
            Self::List(items) => write!(out, "[{}]", joined(items)),
            Self::Map(items) => write!(out, "{{{}}}", joined(items)),
            Self::Error(message) => write!(out, "(error) {message}"),
        }
    }
}

#[test]
fn a_pattern_matches_only_its_own_shape() {
    let inner = Reply::List(vec![Reply::Integer(95), Reply::Text("ok".into())]);
    let reply = Reply::List(vec![Reply::Integer(0), inner]);
    assert!(reply.is("[0, [95, ok]]") && reply.is("[*, [~100, *]]"));
    for other in ["[0, 95, ok]", "[1, [95, ok]]", "[0, [~200, ok]]", "[0, *]", "{0, [95, ok]}"] {
        assert!(!reply.is(other), "{other}");
    }
}
