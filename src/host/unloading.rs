//! What must be so before the server may free the module's commands.
//!
//! A server frees them on MODULE UNLOAD, but keeps pointers to them and later crashes on those:
//! in ACL users, in each client's last command, in commands that are queued in MULTI and, from
//! Redis 8 and Valkey 8 on, in commands that it has parsed ahead of running them. Weir closes the
//! connections that were using it, and refuses the unload where that would not be enough.

use super::*;
use std::time::Duration;
use weir_core::{Escaped, ensure};

/// How long no command of Weir's must have run, where I/O threads parse commands at any moment.
const QUIET: Duration = Duration::from_secs(1);

/// `idle` is the time since the last of the `commands` ran. An error says what to do.
pub fn prepare(ctx: Ctx, commands: &[Command], idle: Duration) -> Result<()> {
    let is_ours = |name: &str| {
        let family = name.split('|').next().unwrap_or_default();
        commands.iter().any(|command| command.syntax.name.to_bytes() == family.as_bytes())
    };
    ensure_no_user_names(ctx, is_ours)?;

    let list = listing(ctx, "CLIENT")?.text();
    let clients = || list.lines().map(Client);
    clients().filter(Client::is_unloading).try_for_each(|it| it.ensure_sent_nothing_more())?;
    let (users, others): (Vec<_>, Vec<_>) = clients()
        .filter(|client| !client.is_unloading())
        .partition(|client| is_ours(client.field("cmd")) || client.number("multi") > 0);
    if parses_ahead() {
        ensure_nothing_parsed_ahead(ctx, &others, idle)?;
    }
    for client in &users {
        native::run(ctx, "CLIENT", &["KILL", "ID", client.field("id")]);
    }
    if !users.is_empty() {
        warn(&format!("closed {} connections that were using its commands", users.len()));
    }
    Ok(())
}

fn listing(ctx: Ctx, command: &str) -> Result<native::Answer> {
    let answer = native::run(ctx, command, &["LIST"]);
    answer.ok_or_else(|| invalid!("it needs the {command} command; restart without the module"))
}

/// Selectors count too. They are listed in parentheses.
fn ensure_no_user_names(ctx: Ctx, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    for line in listing(ctx, "ACL")?.texts() {
        let mut words = line.split(' ').skip(1);
        let user = Escaped(words.next().unwrap_or_default().as_bytes());
        let mut rules = words.map(|word| word.trim_matches(['(', ')']));
        if let Some(rule) = rules.find(|rule| rule.strip_prefix(['+', '-']).is_some_and(&is_ours)) {
            let (rule, advice) =
                (Escaped(rule.as_bytes()), "delete the user, or reset its rules, first");
            return Err(invalid!("the ACL user {user} has the rule {rule}; {advice}"));
        }
    }
    Ok(())
}

fn parses_ahead() -> bool {
    is_valkey() || server_version() >= 0x08_00_00
}

/// No server shows what a blocked or postponed client has pipelined behind its command.
fn ensure_nothing_parsed_ahead(ctx: Ctx, clients: &[Client], idle: Duration) -> Result<()> {
    if let Some(client) = clients.iter().find(|client| client.is_blocked()) {
        let id = client.field("id");
        return Err(invalid!(
            "client {id} is blocked or paused, and may have sent Weir's commands behind that; \
             try again when no client is, or close it with CLIENT KILL ID {id}"
        ));
    }
    let is_quiet = idle >= QUIET || native::setting(ctx, "io-threads").as_deref() == Some("1");
    let advice = "stop the clients that call Weir, wait a second and try again";
    ensure!(is_quiet, "I/O threads may be parsing its commands; {advice}");
    Ok(())
}

/// A line of CLIENT LIST.
struct Client<'a>(&'a str);

impl<'a> Client<'a> {
    fn field(&self, name: &str) -> &'a str {
        let value = |field: &'a str| field.strip_prefix(name)?.strip_prefix('=');
        self.0.split(' ').find_map(value).unwrap_or_default()
    }

    fn number(&self, name: &str) -> i64 {
        self.field(name).parse().unwrap_or(0)
    }

    /// Postponed by a pause counts too, and so does unblocked but not yet resumed.
    fn is_blocked(&self) -> bool {
        self.field("flags").contains(['b', 'u'])
    }

    /// Whether it is in the middle of MODULE UNLOAD, or of an EXEC that has it. The server doesn't
    /// tell a module who unloads it.
    fn is_unloading(&self) -> bool {
        match self.field("cmd") {
            _ if self.is_blocked() => false,
            "exec" => self.number("multi") > 0,
            "module" | "module|unload" => self.number("argv-mem") > 0,
            _ => false,
        }
    }

    /// Redis counts the arguments that it has parsed ahead in `argv-mem`. Valkey doesn't.
    fn ensure_sent_nothing_more(&self) -> Result<()> {
        let has_more_words = self.number("argv-mem") > "MODULEUNLOADweir".len() as i64;
        let is_alone = self.number("multi") <= 1 && !(parses_ahead() && has_more_words);
        ensure!(
            is_alone,
            "other commands came with MODULE UNLOAD, and may be Weir's; send it on its own"
        );
        Ok(())
    }
}
