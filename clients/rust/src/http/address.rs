//! Whom an HTTP request comes from: its address behind proxies, and the key for that address.

use crate::{Error, Result, key_for};
use ipnet::{IpNet, Ipv6Net};
use std::net::{IpAddr, Ipv4Addr};

/// How to find a request's caller, and which addresses count as one. By default the caller is the
/// peer, and an IPv6 /64 is one caller. An IPv4 caller who comes through NAT64 or Teredo counts by
/// the IPv4 address. It works with any HTTP library.
///
/// ```
/// # use weir_client::Addresses;
/// let addresses = Addresses::default().trusted_proxies(["10.0.0.0/8"])?;
/// let peer = "10.0.0.1".parse().ok();
/// let caller = addresses.caller(peer, |_name| ["2001:db8::7"]).unwrap();
/// assert_eq!(caller.network, "2001:db8::/64");
/// assert_eq!(caller.key("http"), "http:address:2001%3Adb8%3A%3A/64");
/// # Ok::<(), weir_client::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Addresses {
    proxies: Vec<IpNet>,
    /// Whether a peer without an address is a proxy.
    trusts_unix: bool,
    hops: usize,
    header: Option<String>,
    ipv6_prefix: u8,
}

/// Where a request comes from. [`Addresses`] has an example.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caller {
    /// The address, behind any trusted proxies.
    pub address: IpAddr,
    /// The address as a key should have it: for IPv6, the subscriber's whole network.
    pub network: String,
}

impl Caller {
    /// The key under which middleware with this `prefix` counts the caller. It has two parts after
    /// the prefix, so that no user's name can spend an address's quota.
    pub fn key(&self, prefix: &str) -> String {
        key_for(prefix, ["address", &self.network])
    }
}

/// The key under which middleware with the default settings counts `address`, as for a ban. For
/// other settings, use [`Addresses::group`] and [`Caller::key`].
///
/// ```
/// let key = weir_client::address_key([203, 0, 113, 9].into());
/// assert_eq!(key, "http:address:203.0.113.9");
/// ```
pub fn address_key(address: IpAddr) -> String {
    Addresses::default().group(address).key("http")
}

impl Default for Addresses {
    fn default() -> Self {
        // One subscriber has a whole /64, and could take a fresh address for each request.
        Self { proxies: Vec::new(), trusts_unix: false, hops: 0, header: None, ipv6_prefix: 64 }
    }
}

impl Addresses {
    /// The addresses or networks of your own proxies, whose `X-Forwarded-For` is believed. `unix`
    /// stands for a proxy on a Unix socket.
    pub fn trusted_proxies(
        self,
        proxies: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let parse = |text: &str| {
            let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            network
                .map_err(|_| Error::Invalid(format!("the proxy {text:?} is no address or network")))
        };
        let (unix, networks): (Vec<_>, Vec<_>) =
            proxies.into_iter().partition(|proxy| proxy.as_ref().trim() == "unix");
        let proxies = networks.iter().map(|proxy| parse(proxy.as_ref().trim()));
        Ok(Self { proxies: proxies.collect::<Result<_>>()?, trusts_unix: !unix.is_empty(), ..self })
    }

    /// Believes the nearest `count` proxies, whatever their addresses. Use it only where no request
    /// can go round them.
    pub fn trusted_hops(self, count: usize) -> Self {
        Self { hops: count, ..self }
    }

    /// Believes this header, such as `CF-Connecting-IP`, in place of `X-Forwarded-For`: from the
    /// trusted proxies if there are any, and otherwise from every peer.
    pub fn trusted_header(self, name: &str) -> Result<Self> {
        let name = name.trim().to_ascii_lowercase();
        let is_allowed =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_allowed) {
            return Err(Error::Invalid(format!("{name:?} is no name of a header")));
        }
        Ok(Self { header: Some(name), ..self })
    }

    /// The length of the IPv6 networks that count as one caller. The default is 64.
    pub fn ipv6_prefix(self, length: u8) -> Result<Self> {
        if length > 128 {
            return Err(Error::Invalid(format!("ipv6_prefix must be at most 128: {length}")));
        }
        Ok(Self { ipv6_prefix: length, ..self })
    }

    /// The caller of a request from `peer`, or `None` if nothing that is believed names one.
    /// `header` gives the request's lines of a header, in order, by its name in lower case.
    ///
    /// Each proxy appends the address that it saw to `X-Forwarded-For`. This walks back through the
    /// trusted ones, since the caller may have written whatever lies beyond them.
    pub fn caller<Lines: IntoIterator<Item: AsRef<[u8]>>>(
        &self,
        peer: Option<IpAddr>,
        header: impl FnOnce(&str) -> Lines,
    ) -> Option<Caller> {
        let mut caller = peer.map(|peer| peer.to_canonical());
        let has_proxies = !self.proxies.is_empty() || self.trusts_unix;
        let trusts_any_peer = self.hops > 0 || (self.header.is_some() && !has_proxies);
        if trusts_any_peer || caller.map_or(self.trusts_unix, |peer| self.is_proxy(peer)) {
            let name = self.header.as_deref().unwrap_or("x-forwarded-for");
            let lines: Vec<_> = header(name).into_iter().collect();
            let entries = lines.iter().flat_map(|line| line.as_ref().split(|byte| *byte == b','));
            for (hop, passed) in entries.rev().map_while(parse).zip(1..) {
                caller = Some(hop);
                if self.header.is_some() || (passed >= self.hops && !self.is_proxy(hop)) {
                    break;
                }
            }
        }
        caller.map(|address| self.group(address))
    }

    /// The caller that has this address.
    pub fn group(&self, address: IpAddr) -> Caller {
        let address = behind_translator(address.to_canonical());
        let network = match address {
            IpAddr::V4(address) => address.to_string(),
            // A site's own translator (RFC 8215) has the IPv4 address in a place of its choosing.
            IpAddr::V6(address) if matches!(address.segments(), [0x64, 0xff9b, 1, ..]) => {
                Ipv6Net::from(address).to_string()
            }
            IpAddr::V6(address) => {
                Ipv6Net::new_assert(address, self.ipv6_prefix).trunc().to_string()
            }
        };
        Caller { address, network }
    }

    /// The caller whose address a proxy has written so, perhaps with brackets, a port or a zone.
    pub fn read(&self, text: &[u8]) -> Option<Caller> {
        parse(text).map(|address| self.group(address))
    }

    fn is_proxy(&self, address: IpAddr) -> bool {
        self.proxies.iter().any(|proxy| proxy.contains(&address))
    }
}

/// NAT64 and Teredo put unrelated IPv4 callers into one /64, each with its address at the end.
fn behind_translator(address: IpAddr) -> IpAddr {
    let IpAddr::V6(translated) = address else { return address };
    let last_bits = translated.to_bits() as u32;
    match translated.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, ..] => Ipv4Addr::from_bits(last_bits).into(),
        [0x2001, 0, ..] => Ipv4Addr::from_bits(!last_bits).into(),
        _ => address,
    }
}

/// Proxies may write an address with brackets, a port or a zone.
fn parse(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry).ok()?.trim();
    let host = match (entry.strip_prefix('['), entry.split_once(':')) {
        (Some(bracketed), _) => bracketed.split(']').next()?,
        (None, Some((host, port))) if !port.contains(':') => host,
        _ => entry,
    };
    Some(host.split('%').next()?.parse::<IpAddr>().ok()?.to_canonical())
}
