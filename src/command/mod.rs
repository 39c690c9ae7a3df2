//! The module's commands: those of the core, which decide on keys, and four about this node.

mod deciding;
mod numbers;
pub mod policy;
mod share;
pub mod stats;
pub mod waiting;

use crate::host::{Access, Command, Handler};
use weir_core::command::{COMMANDS, syntax::Syntax};

const OWN: [Command; 4] = [policy::POLICY, share::SHARE, stats::STATS, stats::TOP];

/// The core's commands come first, in their own order.
#[expect(clippy::indexing_slicing, reason = "it runs in the compiler")]
pub static TABLE: [Command; COMMANDS.len() + OWN.len()] = {
    let (mut table, mut row) = ([OWN[0]; COMMANDS.len() + OWN.len()], 0);
    while row < table.len() {
        let own = row.saturating_sub(COMMANDS.len());
        table[row] = if row < COMMANDS.len() { on_keys(&COMMANDS[row].syntax) } else { OWN[own] };
        row += 1;
    }
    table
};

const fn on_keys(syntax: &'static Syntax) -> Command {
    let route: Handler = match syntax.name.to_bytes() {
        b"cl.throttle" => numbers::throttle,
        b"cl.incr" => numbers::step::<true>,
        b"cl.decr" => numbers::step::<false>,
        b"cl.take" => deciding::take,
        _ => deciding::run,
    };
    match syntax.is_read_only {
        true => Command::new(syntax, Access::Read, route).with_tips("nondeterministic_output"),
        false => Command::new(syntax, Access::Write, route),
    }
}

#[cfg(test)]
mod tests {
    use super::TABLE;

    #[test]
    fn the_reference_has_each_command_of_the_table_and_no_other() {
        let lines = include_str!("../../docs/reference/commands.md").lines();
        let documented: Vec<_> = lines
            .filter_map(|line| line.strip_prefix("    "))
            .filter(|line| line.starts_with("CL."))
            .collect();
        let registered: Vec<_> = TABLE.iter().map(|row| row.syntax.to_string()).collect();
        assert_eq!(documented, registered);
    }
}
