//! Network addresses, and the sockets that components listen on.

mod http;

use std::fmt;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::anyhow;
pub use http::{PATIENCE, Server};
use processor::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many connections the kernel holds until they are accepted.
pub const BACKLOG: u16 = 1024;

/// `host:port`. With no host, every interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Address {
    host: String,
    port: u16,
}

impl Address {
    /// A port that only this machine can reach.
    pub fn loopback(port: u16) -> Address {
        Address { host: Ipv4Addr::LOCALHOST.to_string(), port }
    }

    pub fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        if self.host.is_empty() {
            // The first takes IPv4 too; the second is for a machine without IPv6.
            return Ok(vec![(Ipv6Addr::UNSPECIFIED, self.port).into(), (Ipv4Addr::UNSPECIFIED, self.port).into()]);
        }
        Ok((self.host.as_str(), self.port).to_socket_addrs()?.collect())
    }

    /// Binds a socket that does not block, and logs its address, which tells what port 0 became.
    pub fn listen(&self, component: &str) -> Result<TcpListener> {
        let bind = || -> io::Result<TcpListener> {
            let listener = TcpListener::bind(&self.resolve()?[..])?;
            rustix::net::listen(&listener, BACKLOG.into())?;
            listener.set_nonblocking(true)?;
            tracing::info!(address = %listener.local_addr()?, "{component} is listening");
            Ok(listener)
        };
        bind().map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::AddrInUse => "stop the program that has the port, or give Listener another",
                io::ErrorKind::PermissionDenied => "give Listener a port from 1024 up",
                _ => "give Listener an address of this machine",
            };
            anyhow!("cannot listen on {self}: {error}; {remedy}")
        })
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Address, String> {
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = match host.strip_prefix('[') {
                Some(bracketed) => bracketed.strip_suffix(']').filter(|host| host.contains(':'))?,
                None if host.chars().all(|c| c.is_alphanumeric() || ".-_".contains(c)) => host,
                None => return None,
            };
            Some(Address { host: host.into(), port: port.parse().ok()? })
        };
        parse()
            .ok_or_else(|| format!("{text:?} is not host:port; write one such as \"127.0.0.1:6000\" or \"[::1]:6000\""))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl From<Address> for String {
    fn from(address: Address) -> String {
        address.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address, String> {
        text.to_owned().try_into()
    }

    #[test]
    fn only_an_empty_host_means_every_interface() {
        let resolved =
            |text| parse(text).unwrap().resolve().unwrap().iter().map(SocketAddr::to_string).collect::<Vec<_>>();
        assert_eq!(resolved(":6000"), ["[::]:6000", "0.0.0.0:6000"]);
        assert_eq!(resolved("[::1]:1"), ["[::1]:1"]);
        assert_eq!(resolved(&Address::loopback(80).to_string()), ["127.0.0.1:80"]);
        for wrong in ["6000", "host", "host:", "host:65536", "::1:80", "[]:80", "[::1:80", "tcp://host:80", " :80"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn whatever_parses_prints_as_itself() {
        let mut random = fastrand::Rng::with_seed(1);
        let texts =
            (0..20_000).map(|_| (0..7).map(|_| random.choice(["[", "]", ":", "1", "é", "."]).unwrap()).collect());
        let parsed: Vec<Address> = texts.filter_map(|text: String| parse(&text).ok()).collect();
        assert!(parsed.len() > 20, "{}", parsed.len());
        for address in parsed {
            assert_eq!(parse(&address.to_string()), Ok(address));
        }
    }
}
