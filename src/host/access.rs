//! Who may run a command, where the server's own check can't say.
//!
//! It can't for `CL.STATS RESET`, since a command that runs bare can have no subcommands, nor
//! before Redis 7.2, where module commands are in no category, nor for a client that has waited.

use super::*;
use std::collections::BTreeSet;

const DENIED: Error = Error::NotAdministrator("it needs the @admin and @dangerous categories");
const UNREADABLE: Error = Error::NotAdministrator(
    "before Redis 7.2 it must come from a client, not a script, and needs the ACL command",
);

impl Call<'_> {
    /// How a line of the log ends that tells what the command changed. A script has no user to name.
    pub fn by_whom(&self) -> String {
        let by = |user: Owned| format!(" by user {}", weir_core::Quoted(user.as_str().bytes()));
        user_name(self.scope.ctx).map_or_else(String::new, by)
    }

    /// Refuses a user who may not run `command`, one of the administrative ones, with `args`.
    pub fn require_right_to(&self, command: &str, args: &[&[u8]]) -> Result<()> {
        let ctx = self.scope.ctx;
        let is_allowed = if has_categories_and_dry_runs() {
            native::objection(ctx, Check::Access, command, args).is_none()
        } else {
            let listing = |category: &str| native::run(ctx, "ACL", &["CAT", category]);
            let members = |name: &str| listing(name).map(|it| it.texts()).unwrap_or_default();
            let action = String::from_utf8_lossy(args.first().unwrap_or(&&b""[..])).to_lowercase();
            grants(&command_rules(ctx).ok_or(UNREADABLE)?, command, &action, members)
        };
        if is_allowed { Ok(()) } else { Err(DENIED) }
    }

    /// The error that the server would give if the command came now. It checks a woken client
    /// against neither its ACL nor `min-replicas-to-write`.
    pub fn check_as_if_new(&self) -> Result<()> {
        let Scope { ctx, event: command, .. } = self.scope;
        let objection = if has_categories_and_dry_runs() {
            let args: Vec<&[u8]> = self.strings.iter().map(|word| word.bytes()).collect();
            native::objection(ctx, Check::Admission, &command.to_string_lossy(), &args)
        } else if !is_still_permitted(ctx, command, self.strings) {
            Some("NOPERM this user may no longer run the command on these keys".into())
        } else {
            lacks_replicas(ctx).then(|| "NOREPLICAS Not enough good replicas to write.".into())
        };
        objection.map_or(Ok(()), |error| Err(Error::Server(error)))
    }
}

/// Redis 6.2 gives a module no way to know.
fn is_still_permitted(ctx: Ctx, command: &CStr, args: &[Str]) -> bool {
    let find = optional!(RedisModule_GetModuleUserFromUserName);
    let Some((find, name)) = find.zip(user_name(ctx)) else { return true };
    let check = api!(RedisModule_ACLCheckCommandPermissions);
    let command = Owned::new(command.to_bytes());
    let mut words = Vec::from_iter([command.as_str()].iter().chain(args).map(|word| word.raw()));
    // SAFETY: the strings are live, and the user, if there is one, is ours to free.
    unsafe {
        let Some(user) = find(name.raw()).as_mut() else { return false };
        let status = check(user, words.as_mut_ptr(), words.len() as _);
        api!(RedisModule_FreeModuleUser)(user);
        status == OK
    }
}

/// INFO counts the good replicas only while `min-replicas-to-write` is in force.
fn lacks_replicas(ctx: Ctx) -> bool {
    let Some(info) = native::run(ctx, "INFO", &["replication"]) else { return false };
    let count = |line: &str| line.strip_prefix("min_slaves_good_slaves:")?.parse().ok();
    let wanted = || native::setting(ctx, "min-replicas-to-write")?.parse::<u64>().ok();
    info.text().lines().find_map(count).is_some_and(|good| Some(good) < wanted())
}

/// The name of the connected client's user. A script's client has none.
fn user_name(ctx: Ctx) -> Option<Owned> {
    // SAFETY: the context is live, and the string is ours to free. GetCurrentUserName would see
    // through scripts, but crashes on a client that has no user.
    unsafe {
        let client = api!(RedisModule_GetClientId)(ctx.raw());
        Owned::adopt(raw::RedisModule_GetClientUserNameById?(ctx.raw(), client))
    }
}

/// The `commands` field of ACL GETUSER.
fn command_rules(ctx: Ctx) -> Option<String> {
    let user = user_name(ctx)?;
    let fields = native::run(ctx, "ACL", &[&b"GETUSER"[..], user.as_str().bytes()])?.texts();
    fields.into_iter().skip_while(|text| text != "commands").nth(1)
}

/// Whether the rules name `command` or its `action`, or else are beyond doubt an administrator's:
/// they start from everything, and keep most of `@admin` with the right to change users.
///
/// These servers rebuild the rules from a bitmap, so `+@all -@dangerous -@slow` may come back
/// without the word `dangerous`. Only their effect counts. `members` lists a category's commands.
fn grants(rules: &str, command: &str, action: &str, members: impl Fn(&str) -> Vec<String>) -> bool {
    let family = |name: &str| name.split('|').next().unwrap_or_default().to_owned();
    let admin = BTreeSet::from_iter(members("admin"));
    let (mut kept, mut by_name) = (BTreeSet::new(), None);
    for (sign, target) in rules.split(' ').filter_map(|rule| rule.split_at_checked(1)) {
        let covered = match target.strip_prefix('@') {
            Some("all") => admin.iter().cloned().collect(),
            Some(category) => members(category),
            None => admin.iter().filter(|name| family(name) == target).cloned().collect(),
        };
        for name in covered.into_iter().chain([target.to_owned()]) {
            _ = if sign == "+" { kept.insert(name) } else { kept.remove(&name) };
        }
        if target == command || target.split_once('|') == Some((command, action)) {
            by_name = Some(sign == "+");
        }
    }
    let keeps_most = kept.intersection(&admin).count() > admin.len() / 2;
    // Redis 6.2 has no subcommands.
    let changing_users = if admin.contains("acl|setuser") { "acl|setuser" } else { "acl" };
    by_name.unwrap_or(rules.starts_with("+@all") && keeps_most && kept.contains(changing_users))
}

#[cfg(test)]
mod tests {
    fn grants(rules: &str) -> bool {
        super::grants(rules, "cl.policy", "set", |category| {
            let names: &[&str] = match category {
                "admin" | "dangerous" => &["config|set", "acl|setuser", "debug", "module", "save"],
                "slow" => &["config|set", "acl|setuser", "debug", "module", "keys"],
                _ => &["publish"],
            };
            names.iter().map(|name| name.to_string()).collect()
        })
    }

    #[test]
    fn the_effect_of_the_rules_decides_and_not_their_spelling() {
        for rules in ["+@all", "+@all -debug", "+@all -@pubsub", "-@all +@read +cl.policy"] {
            assert!(grants(rules), "{rules}");
        }
        for rules in [
            "",
            "-@all +cl.top",
            "-@all +@admin",
            "+@all -@dangerous",
            "+@all -@slow -save",
            "+@all -config -module -save",
            "+@all -acl",
            "+@all -cl.policy|set",
            "-@all +cl.policy|get",
            "+@all -cl.policy",
        ] {
            assert!(!grants(rules), "{rules}");
        }
    }
}
