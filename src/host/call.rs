//! One running command.

use super::{Ctx, Key, Kind, Reply, Result, Scope, Str, Use, access, blocking, failure, optional};
use smallvec::SmallVec;
use std::cell::Cell;
use weir_core::command::arguments::Arguments;
use weir_core::{Quoted, ReplyWriter, Value};

pub struct Call<'a> {
    pub scope: Scope<'a>,
    /// The command's place in the module's table.
    pub row: usize,
    pub given: Arguments<'a>,
    /// All that follows the command's name.
    pub(super) strings: &'a [Str<'a>],
    /// The keys among them.
    pub(super) names: &'a [Str<'a>],
    /// The ticket of a blocked client whose command is being tried again.
    pub woken: Option<u64>,
    pub(super) waits_on: Cell<bool>,
}

/// A command's declared keys, and no others: an undeclared key would bypass ACLs and slots. They
/// can be opened once, since a second handle would dangle after a write through the first.
pub struct DeclaredKeys<'a> {
    pub(super) ctx: Ctx<'a>,
    pub(super) names: &'a [Str<'a>],
    pub(super) purpose: Use,
}

impl<'a> DeclaredKeys<'a> {
    /// Opens the keys for as long as `work` runs.
    #[inline(always)]
    pub fn open<T>(self, work: impl FnOnce(&mut [Key<'a>]) -> T) -> T {
        let (mut one, mut several);
        work(if let [only] = self.names {
            one = [Key::open(self.ctx, *only, self.purpose)];
            &mut one
        } else {
            several = SmallVec::new();
            self.open_several(&mut several);
            &mut several
        })
    }

    /// For a command that has one key. The compiler then leaves the loops over its keys out.
    #[inline(always)]
    pub fn open_one(self) -> Result<[Key<'a>; 1]> {
        let name = self.names.first().ok_or_else(|| failure("find a command's key"))?;
        Ok([Key::open(self.ctx, *name, self.purpose)])
    }

    /// Opening a key that has expired, or reading one that is missing, runs other modules' callbacks.
    /// Those may delete any key, which would leave its handle dangling. So each later key is first
    /// opened and closed while none is held, and then opened in a way that announces nothing.
    /// A write spares itself that if the server can show that all of its keys are alive, as Redis
    /// 7.2 and Valkey can.
    fn open_several(self, keys: &mut SmallVec<[Key<'a>; 4]>) {
        let open = |name: &Str<'a>, purpose| Key::open(self.ctx, *name, purpose);
        if self.purpose == Use::Write && optional!(RedisModule_GetOpenKeyModesAll).is_some() {
            let opened = self.names.iter().map(|name| open(name, Use::WriteIfAlive));
            opened.take_while(|key| key.kind() != Kind::Missing).for_each(|key| keys.push(key));
            if keys.len() == self.names.len() {
                return;
            }
            keys.clear();
        }
        let later = self.names.get(1..).unwrap_or_default();
        later.iter().for_each(|name| drop(open(name, self.purpose)));
        keys.extend(self.names.first().map(|name| open(name, self.purpose)));
        later.iter().for_each(|name| keys.push(open(name, Use::Upkeep)));
    }
}

impl Call<'_> {
    pub fn reply(&self) -> Reply<'_> {
        Reply::new(self.scope.ctx)
    }

    pub fn answer(&self, value: &Value) -> Result<()> {
        self.reply().value(value);
        Ok(())
    }

    /// How a line of the log ends that tells what the command changed. A script has no user to name.
    pub fn by_whom(&self) -> String {
        let user = access::user_name(self.scope.ctx);
        user.map_or_else(String::new, |user| format!(" by user {}", Quoted(user.as_str().bytes())))
    }

    /// Refuses a user who may not run `command`, one of the module's administrative commands.
    pub fn require_right_to(&self, command: &str, args: &[&[u8]]) -> Result<()> {
        access::require_right_to(self.scope.ctx, command, args)
    }

    /// False in MULTI, in a script and on a replica.
    pub fn may_block(&self) -> bool {
        self.woken.is_some() || blocking::is_allowed(self.scope.ctx)
    }

    /// In place of a reply: blocks the client under `ticket`.
    pub fn block(&self, ticket: u64) {
        blocking::block(self.scope.ctx, self.names, ticket);
    }

    /// In place of a reply to a woken client.
    pub fn stay_blocked(&self) {
        self.waits_on.set(true);
    }

    /// The error that the server would give if the command came now. It checks a woken client
    /// against neither its ACL nor `min-replicas-to-write`.
    pub fn check_as_if_new(&self) -> Result<()> {
        access::check_as_if_new(self.scope.ctx, self.scope.event, self.strings)
    }
}
