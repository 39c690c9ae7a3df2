//! One running command.

use super::*;
use smallvec::SmallVec;
use std::cell::Cell;
use weir_core::command::arguments::Arguments;
use weir_core::{ReplyWriter, Value};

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
    pub(super) is_waiting: Cell<bool>,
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
}
