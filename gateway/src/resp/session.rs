//! What a connection's commands mean, and the answers to those that concern only the connection.

use super::reply::{Protocol, Reply, error_line};
use super::request::Words;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use weir_client::redis::Value;
use weir_client::{Command, hashed};
use weir_core::Quoted;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const NO_TRANSACTIONS: &str = "nothing was run, since this port has no transactions: use CL.MTAKE, \
    or a pipeline without MULTI, such as redis-py's pipeline(transaction=False)";

/// What to do about a command.
pub enum Step {
    Answer(Reply),
    Run(Command),
    Delete(Words),
    Quit,
}

pub struct Session<'a> {
    /// Comparing hashes takes a time that tells nothing about the password.
    password_hash: Option<&'a str>,
    id: i64,
    pub is_logged_in: bool,
    /// Drivers send a whole transaction before they read a reply, so all of it must be turned down.
    is_in_transaction: bool,
    pub protocol: Protocol,
}

fn text(text: &str) -> Value {
    Value::BulkString(text.into())
}

impl<'a> Session<'a> {
    pub fn new(password_hash: Option<&'a str>) -> Self {
        static NEXT_ID: AtomicI64 = AtomicI64::new(1);
        let (id, is_logged_in) = (NEXT_ID.fetch_add(1, Relaxed), password_hash.is_none());
        Self {
            password_hash,
            id,
            is_logged_in,
            is_in_transaction: false,
            protocol: Protocol::Resp2,
        }
    }

    pub fn interpret(&mut self, words: &[Vec<u8>]) -> Step {
        let (name, arguments) = words.split_first().expect("a command has a name");
        let is = |word: &[u8], keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        Step::Answer(match (&name.to_ascii_uppercase()[..], arguments) {
            (b"QUIT", _) => return Step::Quit,
            (b"EXEC", _) if self.is_in_transaction => {
                self.is_in_transaction = false;
                Err(format!("EXECABORT {NO_TRANSACTIONS}"))
            }
            (b"DISCARD", _) if self.is_in_transaction => {
                self.is_in_transaction = false;
                Ok(Value::Okay)
            }
            _ if self.is_in_transaction => Err(format!("ERR {NO_TRANSACTIONS}")),
            (b"HELLO", _) => self.hello(arguments),
            (b"AUTH", [password]) => self.log_in(b"default", password),
            (b"AUTH", [user, password]) => self.log_in(user, password),
            _ if !self.is_logged_in => Err(no_login()),
            (b"MULTI", _) => {
                self.is_in_transaction = true;
                Ok(Value::Okay)
            }
            (b"PING", []) => Ok(Value::SimpleString("PONG".into())),
            (b"PING" | b"ECHO", [message]) => Ok(Value::BulkString(message.clone())),
            (b"SELECT", [database]) if database == b"0" => Ok(Value::Okay),
            (b"SELECT", [_]) => {
                Err("ERR this port has only database 0; choose another in the gateway's --url"
                    .into())
            }
            (b"CLIENT", [action, _]) if is(action, "SETNAME") => Ok(Value::Okay),
            (b"CLIENT", [action, _, _]) if is(action, "SETINFO") => Ok(Value::Okay),
            // redis-cli asks for its hints in this way.
            (b"COMMAND", []) => Ok(Value::Array(Vec::new())),
            (b"COMMAND", [action, ..]) if is(action, "DOCS") => Ok(Value::Map(Vec::new())),
            // Some drivers send nothing else until they have seen that the server isn't loading.
            (b"INFO", _) => Ok(text(&format!(
                "# Server\r\nweir_gateway_version:{VERSION}\r\nredis_mode:standalone\r\n\
                 role:master\r\nloading:0\r\n"
            ))),
            (b"DEL", [_, ..]) => return Step::Delete(arguments.to_vec()),
            (b"AUTH" | b"PING" | b"ECHO" | b"SELECT" | b"DEL", _) => {
                Err(format!("ERR wrong number of arguments for {}", Quoted(name)))
            }
            (b"CL.STATS" | b"CL.TOP" | b"CL.POLICY", _) => Err(format!(
                "ERR {} concerns one server with the module, so send it there; \
                 this port has CL.SHARE for policies",
                Quoted(name)
            )),
            _ => match Command::parse(words) {
                Ok(Some(command)) => return Step::Run(command),
                Ok(None) => Err(format!(
                    "ERR unknown command {}: weir-gateway serves only Weir's commands and DEL",
                    Quoted(name)
                )),
                Err(error) => Err(error_line(error)),
            },
        })
    }

    fn log_in(&mut self, user: &[u8], password: &[u8]) -> Reply {
        match self.password_hash {
            None => Err("ERR this port has no password; --resp-password would give it one".into()),
            Some(hash) if user == b"default" && hashed(password) == hash => {
                self.is_logged_in = true;
                Ok(Value::Okay)
            }
            Some(_) => Err("WRONGPASS the password is wrong, or the user isn't default".into()),
        }
    }

    /// `HELLO [version [AUTH user password] [SETNAME name]]`.
    fn hello(&mut self, arguments: &[Vec<u8>]) -> Reply {
        let protocol = match arguments.first().map(Vec::as_slice) {
            None => self.protocol,
            Some(b"2") => Protocol::Resp2,
            Some(b"3") => Protocol::Resp3,
            Some(_) => return Err("NOPROTO this port speaks versions 2 and 3 of RESP".into()),
        };
        let mut options = arguments.get(1..).unwrap_or_default();
        while let [keyword, values @ ..] = options {
            options = match (&keyword.to_ascii_uppercase()[..], values) {
                (b"AUTH", [user, password, rest @ ..]) => {
                    self.log_in(user, password).and(Ok(rest))?
                }
                (b"SETNAME", [_, rest @ ..]) => rest,
                // The word may be a misplaced password, so the error doesn't show it.
                _ => {
                    return Err(
                        "ERR write HELLO [2 | 3 [AUTH user password] [SETNAME name]]".into()
                    );
                }
            };
        }
        if !self.is_logged_in {
            return Err(no_login());
        }
        self.protocol = protocol;
        let fields = [
            ("server", text("weir-gateway")),
            ("version", text(VERSION)),
            ("proto", Value::Int(protocol as i64)),
            ("id", Value::Int(self.id)),
            ("mode", text("standalone")),
            ("role", text("master")),
            ("modules", Value::Array(Vec::new())),
        ];
        Ok(Value::Map(fields.map(|(name, value)| (text(name), value)).into()))
    }
}

fn no_login() -> String {
    "NOAUTH Authentication required.".into()
}
