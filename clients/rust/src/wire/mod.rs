//! Words at the wire: commands on their way out, and replies on their way in. Every store takes and
//! gives these, so that the calls above it can't tell which store they have.

pub mod block;
pub mod call;
pub mod engine;
pub mod reply;
