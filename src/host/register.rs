//! Registers the command table, with as much metadata as the server takes.

use super::counted_keys::{KEY_LOOKUP, KeyLookup};
use super::dispatch::{ENTRIES, Entry};
use super::*;
use std::mem::zeroed;
use weir_core::command::syntax::{Keys, Param, Shape};

type Created = *mut raw::RedisModuleCommand;

pub fn commands(ctx: Ctx, module: &Module) -> Result<()> {
    if let Some(add_category) = optional!(RedisModule_AddACLCategory) {
        // SAFETY: the context is the load's. The category outlives an unload, so that adding it
        // again fails, harmlessly.
        unsafe { add_category(ctx.raw(), module.name.as_ptr()) };
    }
    for (row, command) in module.commands.iter().enumerate() {
        let entry = *ENTRIES.get(row).ok_or_else(|| failure("take this many commands"))?;
        create(ctx, command, entry)?;
        let Some(find) = optional!(RedisModule_GetCommand) else { continue };
        let category = module.name.to_string_lossy();
        for action in [None].into_iter().chain(command.actions.iter().map(Some)) {
            // SAFETY: the context is the load's, and each command is created before it is sought.
            unsafe {
                let mut created = find(ctx.raw(), command.syntax.name.as_ptr());
                if let Some(action) = action {
                    add_action(created, command.access, action, entry)?;
                    let name = [command.syntax.name, action.name].map(CStr::to_string_lossy);
                    created = find(ctx.raw(), c_string(&name.join("|")).as_ptr());
                }
                describe(created, command, action)?;
                categorize(created, command.access, &category)?;
            }
        }
    }
    Ok(())
}

/// The flags of a command, and its ACL categories.
fn flags_and_categories(access: Access) -> (&'static str, &'static str) {
    match access {
        Access::Write => ("write fast", "write fast"),
        Access::Read => ("readonly fast", "read fast"),
        Access::Monitor => ("allow-loading allow-stale", "slow"),
        Access::AdminWrite => ("admin write", "admin dangerous slow write"),
        Access::Admin => ("admin allow-loading allow-stale", "admin dangerous slow"),
    }
}

/// # Safety
/// `parent` must be a command of the module that is loading.
unsafe fn add_action(parent: Created, access: Access, action: &Action, run: Entry) -> Result<()> {
    // This is the one flag besides `write` that keeps a command out of read-only scripts.
    let changes = if action.changes { " may-replicate" } else { "" };
    let flags = c_string(&format!("{}{changes}", flags_and_categories(access).0));
    let (create, name) = (api!(RedisModule_CreateSubcommand), action.name.as_ptr());
    // SAFETY: by the contract above, and the server copies the strings.
    let status = unsafe { create(parent, name, Some(run), flags.as_ptr(), 0, 0, 0) };
    succeeded(status, "create a subcommand")
}

fn create(ctx: Ctx, command: &Command, entry: Entry) -> Result<()> {
    // A command with subcommands has no function of its own.
    let entry = (command.actions.is_empty() || is_redis_6()).then_some(entry);
    let is_asked = command.syntax.keys == Keys::Counted && *KEY_LOOKUP == KeyLookup::Callback;
    let find_keys = if is_asked { " getkeys-api" } else { "" };
    let flags = c_string(&format!("{}{find_keys}", flags_and_categories(command.access).0));
    let (name, key) = (command.syntax.name, c_int::from(command.syntax.keys == Keys::First));
    let create = api!(RedisModule_CreateCommand);
    // SAFETY: the context is the load's, and the server copies the strings.
    let status = unsafe { create(ctx.raw(), name.as_ptr(), entry, flags.as_ptr(), key, key, key) };
    succeeded(status, &format!("create {name:?}; another module, such as redis-cell, may have it"))
}

/// # Safety
/// `created` must be a command of the module that is loading.
unsafe fn categorize(created: Created, access: Access, own: &str) -> Result<()> {
    let Some(set_categories) = optional!(RedisModule_SetCommandACLCategories) else {
        return Ok(());
    };
    // SAFETY: by the contract above.
    let set = |categories: &str| unsafe { set_categories(created, c_string(categories).as_ptr()) };
    let (_, standard) = flags_and_categories(access);
    // Redis 7.2 has no custom categories, and one unknown name drops them all.
    if matches!(access, Access::Write | Access::Read) && set(&format!("{standard} {own}")) == OK {
        return Ok(());
    }
    succeeded(set(standard), "set ACL categories")
}

/// # Safety
/// `created` must be a command of the module that is loading.
unsafe fn describe(created: Created, command: &Command, action: Option<&Action>) -> Result<()> {
    let version = raw::RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<raw::RedisModuleCommandArg>(),
    };
    let (syntax, spec) =
        (command.syntax, |keys, position| key_spec(command.access, keys, position));
    let has_two_specs = syntax.keys == Keys::Counted && *KEY_LOOKUP == KeyLookup::SpecAndFirstKey;
    // SAFETY: a zeroed spec ends the list.
    let mut key_specs = [spec(Keys::First, 2), spec(syntax.keys, 1), unsafe { zeroed() }];
    let key_specs = if has_two_specs { &mut key_specs[..] } else { &mut key_specs[1..] };
    // The key arguments point to the spec that finds them all.
    let mut arena = Arena { key_spec_index: has_two_specs.into(), ..Arena::default() };
    let tips = action.map_or(command.tips, |action| action.tips);
    let info = raw::RedisModuleCommandInfo {
        version: &version,
        summary: arena.text(syntax.summary),
        complexity: arena.text(syntax.complexity),
        since: null(),
        history: null_mut(),
        tips: if tips.is_empty() { null() } else { arena.text(tips) },
        arity: syntax.arity,
        key_specs: if syntax.keys == Keys::None { null_mut() } else { key_specs.as_mut_ptr() },
        args: arena.params(if action.is_none() { syntax.params } else { &[] }),
    };
    // SAFETY: everything that `info` points to lives to the end of this function, and is copied.
    succeeded(unsafe { api!(RedisModule_SetCommandInfo)(created, &info) }, "describe a command")
}

/// `position` is that of the one key, or of `numkeys`.
fn key_spec(access: Access, keys: Keys, position: c_int) -> raw::RedisModuleCommandKeySpec {
    // SAFETY: plain C data, for which zero means "not given".
    let mut spec: raw::RedisModuleCommandKeySpec = unsafe { zeroed() };
    let usage = match access.writes() {
        true => raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE,
        false => raw::REDISMODULE_CMD_KEY_RO,
    };
    spec.flags = (usage | raw::REDISMODULE_CMD_KEY_ACCESS).into();
    spec.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    spec.bs.index.pos = position;
    if keys == Keys::Counted {
        spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_KEYNUM;
        spec.fk.keynum.firstkey = 1;
        spec.fk.keynum.keystep = 1;
    } else {
        spec.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_RANGE;
        spec.fk.range.keystep = 1;
    }
    spec
}

/// Owns what a command's description points to.
#[derive(Default)]
struct Arena {
    key_spec_index: c_int,
    texts: Vec<CString>,
    lists: Vec<Vec<raw::RedisModuleCommandArg>>,
}

impl Arena {
    fn text(&mut self, text: &str) -> *const c_char {
        self.texts.push(c_string(text));
        self.texts.last().map_or(null(), |text| text.as_ptr())
    }

    fn params(&mut self, params: &[Param]) -> *mut raw::RedisModuleCommandArg {
        if params.is_empty() {
            return null_mut();
        }
        let mut list: Vec<_> = params.iter().map(|param| self.param(param)).collect();
        // SAFETY: a zeroed argument ends the list.
        list.push(unsafe { zeroed() });
        self.lists.push(list);
        self.lists.last_mut().map_or(null_mut(), Vec::as_mut_ptr)
    }

    fn param(&mut self, param: &Param) -> raw::RedisModuleCommandArg {
        let type_ = match param.shape {
            Shape::Key => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY,
            Shape::Integer => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER,
            Shape::Text => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING,
            Shape::Flag => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN,
            Shape::OneOf(_) => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF,
            Shape::Sequence(_) => raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK,
        };
        let flag = |set: bool, flag: u32| if set { flag.cast_signed() } else { 0 };
        raw::RedisModuleCommandArg {
            name: self.text(&param.name.to_ascii_lowercase()),
            type_,
            key_spec_index: if param.shape == Shape::Key { self.key_spec_index } else { -1 },
            token: param.token.map_or(null(), |token| self.text(token)),
            flags: flag(param.optional, raw::REDISMODULE_CMD_ARG_OPTIONAL)
                | flag(param.repeated, raw::REDISMODULE_CMD_ARG_MULTIPLE),
            subargs: self.params(param.shape.parts()),
            // SAFETY: plain C data, for which zero means "not given".
            ..unsafe { zeroed() }
        }
    }
}
