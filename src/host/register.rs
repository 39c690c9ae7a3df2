//! Registers the command table, with as much metadata as the server takes.

use super::api::{Ctx, OK, api, c_string, failure, is_redis_6, succeeded};
use super::counted_keys::{KEY_LOOKUP, KeyLookup};
use super::dispatch::ENTRIES;
use super::{Access, Action, Command, Module};
use crate::error::Result;
use redis_module::raw;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use weir_core::command::syntax::{Keys, Param, Shape};

pub fn commands(ctx: Ctx, module: &Module) -> Result<()> {
    // SAFETY: the context is the load's. The category outlives an unload, so that adding it again
    // fails, harmlessly.
    unsafe {
        if let Some(add_category) = raw::RedisModule_AddACLCategory {
            add_category(ctx.raw(), module.name.as_ptr());
        }
    }
    for (row, command) in module.commands.iter().enumerate() {
        create(ctx, row, command)?;
        // SAFETY: the context is the load's, and the command exists now.
        unsafe {
            if let Some(find) = raw::RedisModule_GetCommand {
                let created = find(ctx.raw(), command.syntax.name.as_ptr());
                let category = module.name.to_string_lossy();
                describe(created, command, None)?;
                categorize(created, command.access, &category)?;
                for action in command.actions {
                    let name = create_action(created, row, command, action)?;
                    describe(find(ctx.raw(), name.as_ptr()), command, Some(action))?;
                    categorize(find(ctx.raw(), name.as_ptr()), command.access, &category)?;
                }
            }
        }
    }
    Ok(())
}

fn access_flags(access: Access) -> &'static str {
    match access {
        Access::Write => "write fast",
        Access::Read => "readonly fast",
        Access::Monitor => "allow-loading allow-stale",
        Access::AdminWrite => "admin write",
        Access::Admin => "admin allow-loading allow-stale",
    }
}

/// Returns the subcommand's full name.
///
/// # Safety
/// `parent` must be a command of the module that is loading.
unsafe fn create_action(
    parent: *mut raw::RedisModuleCommand,
    row: usize,
    command: &Command,
    action: &Action,
) -> Result<CString> {
    // This is the one flag besides `write` that keeps a command out of read-only scripts.
    let changes = if action.changes { " may-replicate" } else { "" };
    let flags = c_string(&format!("{}{changes}", access_flags(command.access)));
    let (name, entry) = (action.name.as_ptr(), ENTRIES.get(row).copied());
    // SAFETY: by the contract above, and the server copies the strings.
    let status =
        unsafe { api!(RedisModule_CreateSubcommand)(parent, name, entry, flags.as_ptr(), 0, 0, 0) };
    succeeded(status, "create a subcommand")?;
    Ok(c_string(&[command.syntax.name, action.name].map(CStr::to_string_lossy).join("|")))
}

fn create(ctx: Ctx, row: usize, command: &Command) -> Result<()> {
    let entry = ENTRIES.get(row).ok_or_else(|| failure("take this many commands"))?;
    let access = access_flags(command.access);
    // A command with subcommands has no function of its own.
    let entry = (command.actions.is_empty() || is_redis_6()).then_some(*entry);
    let is_asked = command.syntax.keys == Keys::Counted && *KEY_LOOKUP == KeyLookup::Callback;
    let find_keys = if is_asked { " getkeys-api" } else { "" };
    let flags = c_string(&format!("{access}{find_keys}"));
    let first = c_int::from(command.syntax.keys == Keys::First);
    // SAFETY: the context is the load's, and the server copies the strings.
    let status = unsafe {
        api!(RedisModule_CreateCommand)(
            ctx.raw(),
            command.syntax.name.as_ptr(),
            entry,
            flags.as_ptr(),
            first,
            first,
            first,
        )
    };
    succeeded(
        status,
        &format!(
            "create {:?}; another module, such as redis-cell, may have it",
            command.syntax.name
        ),
    )
}

/// # Safety
/// `created` must be a command of the module that is loading.
unsafe fn categorize(
    created: *mut raw::RedisModuleCommand,
    access: Access,
    own: &str,
) -> Result<()> {
    // SAFETY: the pointer is written once, before any callback runs.
    let Some(set_categories) = (unsafe { raw::RedisModule_SetCommandACLCategories }) else {
        return Ok(());
    };
    // SAFETY: by the contract above.
    let set = |categories: &str| unsafe { set_categories(created, c_string(categories).as_ptr()) };
    let (standard, for_applications) = match access {
        Access::Write => ("write fast", true),
        Access::Read => ("read fast", true),
        Access::Monitor => ("slow", false),
        Access::AdminWrite => ("admin dangerous slow write", false),
        Access::Admin => ("admin dangerous slow", false),
    };
    // Redis 7.2 has no custom categories, and one unknown name drops them all.
    if for_applications && set(&format!("{standard} {own}")) == OK {
        return Ok(());
    }
    succeeded(set(standard), "set ACL categories")
}

/// # Safety
/// `created` must be a command of the module that is loading.
unsafe fn describe(
    created: *mut raw::RedisModuleCommand,
    command: &Command,
    action: Option<&Action>,
) -> Result<()> {
    let version = raw::RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<raw::RedisModuleCommandKeySpec>(),
        sizeof_arg: size_of::<raw::RedisModuleCommandArg>(),
    };
    let mut arena = Arena::default();
    let spec = |keys, position| key_spec(command.access, keys, position);
    let mut key_specs = match command.syntax.keys {
        Keys::Counted if *KEY_LOOKUP == KeyLookup::SpecAndFirstKey => {
            vec![spec(Keys::First, 2), spec(Keys::Counted, 1)]
        }
        keys => vec![spec(keys, 1)],
    };
    // The key arguments point to the spec that finds them all.
    arena.key_spec_index = c_int::from(key_specs.len() > 1);
    // SAFETY: a zeroed spec ends the list.
    key_specs.push(unsafe { zeroed() });
    let info = raw::RedisModuleCommandInfo {
        version: &version,
        summary: arena.text(command.syntax.summary),
        complexity: arena.text(command.syntax.complexity),
        since: null(),
        history: null_mut(),
        tips: match action.map_or(command.tips, |action| action.tips) {
            "" => null(),
            tips => arena.text(tips),
        },
        arity: command.syntax.arity,
        key_specs: if command.syntax.keys == Keys::None {
            null_mut()
        } else {
            key_specs.as_mut_ptr()
        },
        args: arena.params(if action.is_none() { command.syntax.params } else { &[] }),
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
        let (type_, parts): (_, &[Param]) = match param.shape {
            Shape::Key => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY, &[]),
            Shape::Integer => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER, &[]),
            Shape::Text => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING, &[]),
            Shape::Flag => (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN, &[]),
            Shape::OneOf(parts) => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF, parts)
            }
            Shape::Sequence(parts) => {
                (raw::RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK, parts)
            }
        };
        let flag = |set: bool, flag: u32| if set { flag.cast_signed() } else { 0 };
        raw::RedisModuleCommandArg {
            name: self.text(&param.name.to_ascii_lowercase()),
            type_,
            key_spec_index: if param.shape == Shape::Key { self.key_spec_index } else { -1 },
            token: param.token.map_or(null(), |token| self.text(token)),
            summary: null(),
            since: null(),
            flags: flag(param.optional, raw::REDISMODULE_CMD_ARG_OPTIONAL)
                | flag(param.repeated, raw::REDISMODULE_CMD_ARG_MULTIPLE),
            deprecated_since: null(),
            subargs: self.params(parts),
            display_text: null(),
        }
    }
}
