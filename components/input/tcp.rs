//! Connections.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU16;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use processor::config::Period;
use processor::{Feed, Input, Result, Run, Setup, Source};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::listener::{Address, BACKLOG};

/// Reads records from TCP connections until it is stopped.
///
/// Each connection is one source: plain, gzip or zstd. There is no reply and no TLS. A sender is slowed
/// down while the outputs are behind. A connection that breaks keeps its complete records and disturbs
/// no other. A stop takes all that has arrived, also on connections that were still waiting.
///
/// ```toml
/// Listener = "127.0.0.1:6000"
/// IdleTimeout = "10m"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// Where to listen, as `host:port`. `":6000"` is every interface.
    #[serde(default = "default_listener")]
    listener: Address,
    /// How many connections are read at once. Up to 1,024 more wait their turn.
    #[serde(default = "default_max_connections")]
    max_connections: NonZeroU16,
    /// Closes a connection that has been silent for this long. A sender learns of that only after its next
    /// write, which is lost. So by default a connection is closed only when its peer has not answered
    /// keepalive probes for about two minutes.
    idle_timeout: Option<Period>,
}

fn default_listener() -> Address {
    Address::loopback(6000)
}

fn default_max_connections() -> NonZeroU16 {
    const { NonZeroU16::new(512).unwrap() }
}

pub struct Tcp {
    config: Config,
    listener: Option<TcpListener>,
}

impl Input for Tcp {
    const NAME: &str = "TCP";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        setup.endless();
        setup.subject(config.listener.clone());
        Ok(Tcp { config, listener: None })
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        self.listener = Some(self.config.listener.listen(Self::NAME)?);
        Ok(())
    }

    fn run(&mut self, feed: &Feed) -> Result<()> {
        let (config, listener) = (&self.config, self.listener.take().context("not open")?);
        // Holds one item for each connection being read.
        let (enter, leave) = &crossbeam_channel::bounded(config.max_connections.get().into());
        thread::scope(|scope| {
            let mut warned = false;
            for (stream, peer) in arrivals(listener, feed) {
                if enter.is_full() && !std::mem::replace(&mut warned, true) {
                    tracing::warn!("a connection waits because {} are open; raise MaxConnections", enter.len());
                }
                enter.send(())?;
                let reader = thread::Builder::new().name("tcp".into()).spawn_scoped(scope, move || {
                    if let Err(error) = read(feed, stream, peer, config.idle_timeout) {
                        tracing::warn!("closed a connection: {error:#}");
                    }
                    let _ = leave.recv();
                });
                if let Err(error) = reader {
                    // Only a failed run makes the other readers end, and the scope waits for them.
                    feed.run().fail(anyhow::anyhow!("cannot start a thread: {error}; lower MaxConnections"));
                    break;
                }
            }
            Ok(())
        })
    }
}

/// Connections until a stop, then those that wait in the backlog: their senders believe them accepted.
fn arrivals(listener: TcpListener, feed: &Feed) -> impl Iterator<Item = (TcpStream, SocketAddr)> {
    // Senders that keep coming must not hold up the stop for ever.
    let mut late = 0..=BACKLOG;
    std::iter::from_fn(move || {
        loop {
            let stopping = feed.run().is_stopping();
            if stopping {
                late.next()?;
            }
            match listener.accept() {
                Ok(connection) => return Some(connection),
                Err(error) if error.kind() == ErrorKind::WouldBlock && stopping => return None,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    let patience = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
                    let _ = poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&patience));
                }
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection yet: {error}");
                    thread::sleep(Duration::from_secs(1));
                }
            }
        }
    })
}

fn read(feed: &Feed, stream: TcpStream, peer: SocketAddr, idle: Option<Period>) -> Result<()> {
    // This fails only on a socket that is already dead, whose records can still be read.
    let _ = keep_alive(&stream);
    feed.read(Source::new(format!("tcp://{peer}")), feed.interruptible(stream, idle.map(|idle| idle.0)))
}

fn keep_alive(stream: &TcpStream) -> io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, Duration::from_secs(60))?;
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(10))?;
    Ok(sockopt::set_tcp_keepcnt(stream, 6)?)
}
