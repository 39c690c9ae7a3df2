//! The hash that has the shared policies, on the primary that serves it.

use super::change::Change;
use super::fields::{Fields, name_of};
use crate::survey::{Survey, primaries, trouble};
use anyhow::{Context, bail, ensure};
use weir_client::redis::{Cmd, Value, cmd};
use weir_client::{Error, Node, Session, Weir};
use weir_core::policy::{MAX_POLICIES, SHARED_KEY};

pub struct Shared {
    pub fields: Fields,
    session: Session,
    uses_module: bool,
}

impl Shared {
    pub async fn read(weir: &Weir) -> anyhow::Result<Self> {
        Self::read_after(weir, cmd("HLEN").arg(SHARED_KEY)).await
    }

    /// If anybody else changes the hash from now on, [`apply`](Self::apply) fails.
    pub async fn read_to_change(weir: &Weir) -> anyhow::Result<Self> {
        Self::read_after(weir, cmd("WATCH").arg(SHARED_KEY)).await
    }

    /// Only the primary that serves the hash accepts `first`.
    async fn read_after(weir: &Weir, first: &Cmd) -> anyhow::Result<Self> {
        let nodes = weir.nodes().await?;
        let open = async |node: &Node| node.session_if_it_serves(first).await;
        let Survey { answers, failures } = Survey::of(primaries(&nodes), open).await;
        let Some(session) = answers.into_iter().find_map(|(_, session)| session) else {
            let troubles = failures.iter().map(|(node, error)| trouble(node, error));
            let cause = troubles.reduce(|all, next| format!("{all}; {next}"));
            bail!(
                "can't read weir:policies: {}",
                cause.as_deref().unwrap_or("no primary serves it now; try again")
            );
        };
        let fields = session.query(cmd("HGETALL").arg(SHARED_KEY)).await;
        let fields = fields.context("can't read weir:policies")?;
        Ok(Self { fields, session, uses_module: weir.uses_module() })
    }

    /// Makes the changes in one transaction. A transaction goes on after a command that fails, so
    /// whatever could fail just one of them is checked first.
    pub async fn apply(&self, changes: &[Change]) -> anyhow::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.check(changes).context("nothing was changed")?;
        self.queue(changes).await.context("nothing was changed")?;
        let replies = match self.session.query::<Value>(&cmd("EXEC")).await {
            Ok(Value::Array(replies)) => replies,
            Ok(_) => bail!(
                "nothing was changed, since somebody else changed the shared policies meanwhile; try again"
            ),
            Err(error @ Error::Unavailable(_)) => {
                bail!(
                    "{error}; either all changes were made or none, and `policies diff` tells which"
                )
            }
            Err(error) => bail!("nothing was changed: {error}"),
        };
        let errors: Vec<_> =
            replies.into_iter().filter_map(|it| it.extract_error().err()).collect();
        match errors.first() {
            None => Ok(()),
            Some(error) if errors.len() == changes.len() => bail!("nothing was changed: {error}"),
            Some(error) => bail!("some changes failed, and `policies diff` tells which: {error}"),
        }
    }

    fn check(&self, changes: &[Change]) -> anyhow::Result<()> {
        let added = changes.iter().filter(|change| change.old.is_none()).count();
        let deleted = changes.iter().filter(|change| change.new.is_none()).count();
        let count = self.fields.len() + added - deleted;
        ensure!(
            count.max(self.fields.len()) <= MAX_POLICIES,
            "at most {MAX_POLICIES} policies can be shared, and with those on the server there are more; delete some, as --prune does"
        );
        Ok(())
    }

    /// After an error the transaction is left open, and ends unrun with its connection.
    async fn queue(&self, changes: &[Change]) -> Result<(), Error> {
        // Without MULTI the commands would run one by one, so its answer must come first.
        self.session.query::<()>(&cmd("MULTI")).await?;
        // Deletions come first, to make room.
        let (deletions, others): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.new.is_none());
        for Change { name, new, .. } in deletions.into_iter().chain(others) {
            let command = match new {
                Some(policy) if !self.uses_module => {
                    cmd("HSET").arg((SHARED_KEY, name, &policy.text)).take()
                }
                Some(policy) => cmd("CL.SHARE").arg((SHARED_KEY, "SET", name, &policy.text)).take(),
                None if self.uses_module && name_of(name).is_some() => {
                    cmd("CL.SHARE").arg((SHARED_KEY, "DEL", name)).take()
                }
                // CL.SHARE would refuse such a field, or take `@api` for `api`.
                None => cmd("HDEL").arg((SHARED_KEY, name)).take(),
            };
            self.session.query::<()>(&command).await?;
        }
        Ok(())
    }
}
