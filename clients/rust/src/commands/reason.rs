//! Why a call was allowed or refused.

crate::wire::reply::words! {
    /// Why a call was allowed or refused. It prints as the module's word for it.
    ///
    /// ```
    /// assert_eq!(weir_client::Reason::Limited.to_string(), "limited");
    /// ```
    Reason {
        /// The cost fits.
        Ok = "ok",
        /// Less than the cost was granted.
        Partial = "partial",
        /// The cost did not fit, and was charged anyway.
        Forced = "forced",
        /// A later turn was booked: go after the wait.
        Booked = "booked",
        /// Only a rule on trial would have refused.
        Shadow = "shadow",
        /// The id was seen before, so nothing more was charged.
        Replayed = "replayed",
        /// The cost doesn't fit now.
        Limited = "limited",
        /// The cost exceeds the capacity.
        Never = "never",
        /// A lockout is running.
        Locked = "locked",
        /// The key is suspended.
        Suspended = "suspended",
        /// The key doesn't exist.
        Missing = "missing",
        /// The key exists already.
        Exists = "exists",
        /// The counter has another value.
        Mismatch = "mismatch",
        /// Only some keys of the call know the id.
        Conflict = "conflict",
        /// The key has too many ids to decide now.
        Busy = "busy",
        /// The id is still held.
        Held = "held",
        /// The id was settled.
        Settled = "settled",
        /// The id was released.
        Released = "released",
        /// The id's hold ran out.
        Expired = "expired",
        /// The id was never seen, or is forgotten.
        Unknown = "unknown",
        /// No server could be asked, so [`OnError`](crate::OnError) allowed or refused the call.
        Unavailable = "unavailable",
    }
}
