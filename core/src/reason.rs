//! Why a call was allowed or refused.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    pub const fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Partial => "partial",
            Self::Booked => "booked",
            Self::Forced => "forced",
            Self::Shadow => "shadow",
            Self::Replayed => "replayed",
            Self::Limited => "limited",
            Self::Never => "never",
            Self::Locked => "locked",
            Self::Suspended => "suspended",
            Self::Held => "held",
            Self::Missing => "missing",
            Self::Mismatch => "mismatch",
            Self::Exists => "exists",
            Self::Conflict => "conflict",
            Self::Busy => "busy",
            Self::Settled => "settled",
            Self::Released => "released",
            Self::Expired => "expired",
            Self::Unknown => "unknown",
        }
    }
}
