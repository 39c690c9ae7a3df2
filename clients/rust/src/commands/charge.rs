//! What a call asks of one key.

use crate::{Error, Result};
use redis::{RedisWrite, ToRedisArgs};

/// A number of units, or what the key before can't pay. [`Weir::settle_with`](crate::Weir::settle_with)
/// has an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cost {
    /// So many units. At the start of a chain, they are the cost of the whole chain.
    Units(u64),
    /// What the key before this one can't pay.
    Rest,
}

impl Cost {
    pub(crate) fn units(self) -> Option<u64> {
        if let Self::Units(units) = self { Some(units) } else { None }
    }

    pub(crate) fn each(units: &[u64]) -> Vec<Self> {
        units.iter().copied().map(Self::Units).collect()
    }

    /// Checks that one command can serve each chain. `groups` are positions among `costs`.
    pub(crate) fn check_chains(costs: &[Self], groups: &[Vec<usize>]) -> Result<()> {
        if costs.first() == Some(&Self::Rest) {
            return Err(Error::Invalid("`rest` can't be the first cost".into()));
        }
        let is_cut = |group: &Vec<usize>| {
            group.iter().any(|&at| costs[at] == Self::Rest && !group.contains(&(at - 1)))
        };
        match groups.iter().any(is_cut) {
            true => Err(Error::Invalid(
                "a key with the cost `rest` must be in the slot of the key before it; give both a common hash tag".into(),
            )),
            false => Ok(()),
        }
    }
}

impl ToRedisArgs for Cost {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        match self {
            Self::Units(units) => units.write_redis_args(out),
            Self::Rest => out.write_arg(b"rest"),
        }
    }
}

/// A key, its limit and a cost: one part of a call on several keys.
///
/// ```
/// let tokens = weir_client::Charge::new("tokens:1", "90k/m").cost(4000);
/// ```
#[derive(Clone, Copy, Debug, Hash)]
pub struct Charge<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) limit: &'a str,
    pub(crate) cost: Cost,
    /// False while its cost is only the default, which an amendment takes for "as it is".
    pub(crate) has_cost: bool,
}

impl<'a> Charge<'a> {
    /// A charge of one unit.
    pub fn new(key: &'a (impl AsRef<[u8]> + ?Sized), limit: &'a str) -> Self {
        Self { key: key.as_ref(), limit, cost: Cost::Units(1), has_cost: false }
    }

    /// The units to charge.
    #[must_use]
    pub fn cost(self, cost: u64) -> Self {
        Self { cost: Cost::Units(cost), has_cost: true, ..self }
    }

    /// Makes this key pay what the key before it can't. The first key of such a chain has the whole
    /// cost, and each part's `granted` is its share. In a cluster a chain must be in one slot.
    ///
    /// ```
    /// # use weir_client::{Charge, Weir};
    /// # async fn example(weir: Weir) -> weir_client::Result<()> {
    /// let plan = Charge::new("{ann}plan", "calendar 1000/month").cost(30);
    /// let decision = weir.take_all(&[plan, Charge::new("{ann}wallet", "wallet").rest()]).await?;
    /// let paid_from_wallet = decision.parts()[1].granted;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn rest(self) -> Self {
        Self { cost: Cost::Rest, has_cost: true, ..self }
    }

    /// Gives `cost` to each charge but those that pay the rest.
    pub(crate) fn set_costs(charges: &mut [Self], cost: u64) {
        for charge in charges.iter_mut().filter(|charge| charge.cost != Cost::Rest) {
            *charge = charge.cost(cost);
        }
    }

    /// No policy or override can supply `stock`, so the call's own text always has the word.
    pub(crate) fn is_on_stock(&self) -> bool {
        self.has_word("stock")
    }

    /// Whether it is on stock or a wallet, or on a `total`, which may stand for one.
    pub(crate) fn can_grow(&self) -> bool {
        self.is_on_stock()
            || self.has_word("wallet")
            || self.has_word("total") && self.has_word("0")
    }

    pub(crate) fn has_word(&self, wanted: &str) -> bool {
        self.words().any(|word| word.eq_ignore_ascii_case(wanted))
    }

    /// The limit's `@name`, without the `@`.
    pub(crate) fn name(&self) -> Option<&str> {
        self.words().next()?.strip_prefix('@')
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        let is_gap = |character: char| character.is_whitespace() || matches!(character, ';' | ',');
        self.limit.split(is_gap).filter(|word| !word.is_empty())
    }
}
