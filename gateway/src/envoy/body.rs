//! Reads a request's body, with memory only for the bytes that have come.

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes};
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::timeout;

/// The bytes that all unfinished requests together may have.
static ROOM: Semaphore = Semaphore::const_new(64 << 20);
/// How long a request that has begun to arrive may keep its room.
const PATIENCE: Duration = Duration::from_secs(30);

pub enum Unread {
    TooLarge,
    NoRoom,
    /// The peer has gone, or stalled.
    Unfinished,
}

/// `announced` gives the length that the body's first bytes say it has, or 0.
pub async fn read(
    mut body: impl Body<Data = Bytes> + Unpin,
    most_bytes: usize,
    announced: fn(&[u8]) -> usize,
) -> Result<Bytes, Unread> {
    let check = |bytes: &[u8]| match bytes.len().max(announced(bytes)) > most_bytes {
        true => Err(Unread::TooLarge),
        false => Ok(()),
    };
    let first = next_piece(&mut body).await?.unwrap_or_default();
    // Nearly every request comes in one piece, and needs no copy and no timer.
    if body.is_end_stream() {
        return check(&first).map(|()| first);
    }
    let gather = async {
        let (mut gathered, mut next) = (Vec::new(), Some(first));
        let mut room = ROOM.try_acquire_many(0).map_err(|_| Unread::NoRoom)?;
        while let Some(piece) = next {
            room.merge(ROOM.try_acquire_many(piece.len() as u32).map_err(|_| Unread::NoRoom)?);
            gathered.extend_from_slice(&piece);
            // A piece keeps the connection's whole buffer alive.
            drop(piece);
            check(&gathered)?;
            next = next_piece(&mut body).await?;
        }
        Ok(gathered.into())
    };
    Box::pin(timeout(PATIENCE, gather)).await.unwrap_or(Err(Unread::Unfinished))
}

async fn next_piece(body: &mut (impl Body<Data = Bytes> + Unpin)) -> Result<Option<Bytes>, Unread> {
    let frame = body.frame().await.transpose().map_err(|_| Unread::Unfinished)?;
    Ok(frame.and_then(|frame| frame.into_data().ok()))
}
