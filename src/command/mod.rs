//! The commands. Each family has one file with its metadata, its parser and its handler.

mod arguments;
mod batch;
pub mod controls;
pub mod counter;
mod decisions;
pub mod holds;
pub mod inspect;
mod one_key;
pub mod policy;
mod share;
pub mod stats;
pub mod stock;
pub mod take;
pub mod throttle;
pub mod waiting;

use crate::host::Command;

pub const TABLE: &[Command] = &[
    throttle::THROTTLE,
    counter::INCR,
    counter::DECR,
    counter::MINCR,
    take::TAKE,
    take::PEEK,
    take::MTAKE,
    take::MPEEK,
    holds::SETTLE,
    holds::RELEASE,
    holds::RENEW,
    holds::REFUND,
    inspect::HOLDS,
    stock::STOCK,
    controls::SUSPEND,
    controls::RESUME,
    controls::OVERRIDE,
    controls::CREDIT,
    controls::RESET,
    inspect::INFO,
    policy::POLICY,
    share::SHARE,
    stats::STATS,
    stats::TOP,
];

#[cfg(test)]
mod tests {
    use super::TABLE;
    use crate::syntax::usage;

    #[test]
    fn the_reference_has_each_command_of_the_table_and_no_other() {
        let lines = include_str!("../../docs/commands.md").lines();
        let documented: Vec<_> = lines
            .filter_map(|line| line.strip_prefix("    "))
            .filter(|line| line.starts_with("CL."))
            .collect();
        let registered: Vec<_> =
            TABLE.iter().map(|row| usage(row.name.to_str().unwrap(), row.params)).collect();
        assert_eq!(documented, registered);
    }
}
