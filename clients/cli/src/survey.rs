//! Asks every node the same question, and keeps the answers apart from the failures.

use crate::text::printable;
use futures_util::future::join_all;
use weir_client::{Error, Node, Role};

pub struct Survey<'a, T> {
    pub answers: Vec<(&'a Node, T)>,
    pub failures: Vec<(&'a Node, Error)>,
}

impl<'a, T> Survey<'a, T> {
    /// The nodes are asked at the same time, so those that are down cost one timeout in all.
    pub async fn of(
        nodes: impl IntoIterator<Item = &'a Node>,
        ask: impl AsyncFn(&Node) -> Result<T, Error>,
    ) -> Self {
        let results = join_all(nodes.into_iter().map(async |node| (node, ask(node).await))).await;
        let mut survey = Self { answers: Vec::new(), failures: Vec::new() };
        for (node, result) in results {
            match result {
                Ok(answer) => survey.answers.push((node, answer)),
                Err(error) => survey.failures.push((node, error)),
            }
        }
        survey
    }

    /// What is wrong with each node that did not answer.
    pub fn troubles(&self) -> impl Iterator<Item = String> {
        self.failures.iter().map(|(node, error)| trouble(node, error))
    }

    /// The same, as a line for each.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        self.troubles().map(|trouble| format!("Left out: {trouble}"))
    }

    /// Names the nodes that are left out, on stderr. It is an error if all are.
    pub fn report_gaps(&self) -> anyhow::Result<()> {
        self.gaps().for_each(|line| eprintln!("{line}"));
        anyhow::ensure!(!self.answers.is_empty(), "no node could answer");
        Ok(())
    }
}

pub fn primaries(nodes: &[Node]) -> impl Iterator<Item = &Node> {
    nodes.iter().filter(|node| node.role() == Role::Primary)
}

/// What is wrong with a node, such as "replica 10.0.0.2:6379 is down (Connection refused)".
pub fn trouble(node: &Node, error: &Error) -> String {
    let (role, address) = (node.role(), node.address());
    let without_address = |cause: &str| cause.replacen(&format!("{address}: "), "", 1);
    printable(match error {
        Error::Unavailable(cause) => {
            format!("{role} {address} is down ({})", without_address(cause))
        }
        Error::Denied(cause) => {
            format!("{role} {address} denies access ({})", without_address(cause))
        }
        Error::ModuleMissing { .. } => format!("{role} {address} doesn't have the Weir module"),
        other => format!("{role} {address} gave an error ({other})"),
    })
}

/// Such as "3 primaries and 1 replica".
pub fn census(nodes: &[Node]) -> String {
    let primaries = primaries(nodes).count();
    let plural = |count, one, many| format!("{count} {}", if count == 1 { one } else { many });
    let replicas = plural(nodes.len() - primaries, "replica", "replicas");
    format!("{} and {replicas}", plural(primaries, "primary", "primaries"))
}
