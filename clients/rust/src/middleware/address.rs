//! The address that a request comes from.

use http::request::Parts;
use ipnet::{IpNet, Ipv6Net};
use std::net::{IpAddr, SocketAddr};

/// The caller's address as a part of a key, or `None` if the server didn't record the peer.
///
/// Each proxy appends the address that it saw to `X-Forwarded-For`. This walks back through the
/// trusted ones, since the caller may have written whatever lies beyond them.
pub fn of(request: &Parts, trusted_proxies: &[IpNet]) -> Option<String> {
    let lines = request.headers.get_all("x-forwarded-for").iter();
    let entries = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    let mut hops = entries.rev().map_while(parse);
    let mut caller = peer(request)?.to_canonical();
    while trusted_proxies.iter().any(|proxy| proxy.contains(&caller))
        && let Some(hop) = hops.next()
    {
        caller = hop.to_canonical();
    }
    Some(match caller {
        IpAddr::V4(address) => address.to_string(),
        // One subscriber has a whole /64, and could take a fresh address for each request.
        IpAddr::V6(address) => Ipv6Net::new_assert(address, 64).trunc().to_string(),
    })
}

/// Some proxies write the port too.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?.trim();
    entry.parse().or_else(|_| entry.parse().map(|address: SocketAddr| address.ip())).ok()
}

fn peer(request: &Parts) -> Option<IpAddr> {
    #[cfg(feature = "axum")]
    if let Some(info) = request.extensions.get::<axum::extract::ConnectInfo<SocketAddr>>() {
        return Some(info.0.ip());
    }
    request.extensions.get::<SocketAddr>().map(SocketAddr::ip)
}
