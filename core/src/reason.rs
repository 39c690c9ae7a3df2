//! Why a call was allowed or refused.

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::FromRepr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Reason {
    Ok,
    Partial,
    Booked,
    Forced,
    Shadow,
    Replayed,
    Limited,
    Never,
    Locked,
    Suspended,
    Missing,
    Mismatch,
    Exists,
    Conflict,
    Busy,
    // Where the keys of one call disagree about a hold, the earliest of these five is given.
    Held,
    Settled,
    Released,
    Expired,
    Unknown,
}

impl Reason {
    pub const fn refuses(self) -> bool {
        use Reason::*;
        !matches!(self, Ok | Partial | Booked | Forced | Shadow | Replayed)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}
