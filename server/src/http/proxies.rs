//! Finding the client's address behind trusted proxies.

use std::{
    net::{IpAddr, SocketAddr},
    str::FromStr,
    sync::Arc,
};

use axum::{
    extract::{Request, State},
    http::HeaderMap,
};
use ipnet::IpNet;

use super::peer::Peer;

/// An address or a network whose `X-Forwarded-For` is believed.
#[derive(Clone)]
pub struct TrustedProxy(IpNet);

impl FromStr for TrustedProxy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network = text.parse().or_else(|_| text.parse().map(|one: IpAddr| one.to_canonical().into()));
        network
            .map(Self)
            .map_err(|_| "write an IP address such as 127.0.0.1, or a network such as 10.0.0.0/24")
    }
}

/// Some proxies add the port.
fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip())).ok()
}

/// Each proxy appends the address that it sees. So the list is read from its end, and only for as long as a trusted
/// proxy has written it: the client may have made up the rest.
fn client(proxies: &[TrustedProxy], mut address: IpAddr, headers: &HeaderMap) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").into_iter().rev();
    let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
    while proxies.iter().any(|TrustedProxy(network)| network.contains(&address.to_canonical()))
        && let Some(before) = hops.next().and_then(parse_hop)
    {
        address = before;
    }
    address
}

/// From here on, the request's [`Peer`] has the client's address.
pub async fn resolve(State(proxies): State<Arc<[TrustedProxy]>>, mut request: Request) -> Request {
    if let Some(&peer) = request.extensions().get::<Peer>() {
        let address = client(&proxies, peer.address, request.headers());
        request.extensions_mut().insert(Peer { address, ..peer });
    }
    request
}

#[cfg(test)]
mod tests {
    use std::error::Error;

    use axum::http::HeaderValue;

    use super::*;

    #[test]
    fn only_what_a_trusted_proxy_has_written_is_believed() -> Result<(), Box<dyn Error>> {
        let proxies = ["127.0.0.1".parse()?, "10.0.0.0/24".parse()?];
        let cases: [(&str, &[&[u8]], &str); 8] = [
            ("192.0.2.9", &[b"192.0.2.1"], "192.0.2.9"),
            ("127.0.0.1", &[], "127.0.0.1"),
            ("::ffff:127.0.0.1", &[b"192.0.2.1:443"], "192.0.2.1"),
            ("127.0.0.1", &[b"[2001:db8::1]:443"], "2001:db8::1"),
            ("127.0.0.1", &[b"192.0.2.2, 192.0.2.1, 10.0.0.7"], "192.0.2.1"),
            ("127.0.0.1", &[b"192.0.2.2", b"192.0.2.1"], "192.0.2.1"),
            ("127.0.0.1", &[b"\xff, 192.0.2.1"], "192.0.2.1"),
            ("127.0.0.1", &[b"192.0.2.2, unknown"], "127.0.0.1"),
        ];
        for (from, lines, expected) in cases {
            let mut headers = HeaderMap::new();
            for line in lines {
                headers.append("x-forwarded-for", HeaderValue::from_bytes(line)?);
            }
            assert_eq!(client(&proxies, from.parse()?, &headers).to_string(), expected, "{headers:?}");
        }
        Ok(())
    }
}
