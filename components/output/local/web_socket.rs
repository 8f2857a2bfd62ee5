use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::extract::ws::{self, CloseFrame, Message, WebSocketUpgrade, close_code};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use processor::metrics::Counter;
use processor::{Commit, Output, Records, Result, Run, Setup};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use url::{Host, Url};

use super::selection::Selection;
use crate::components::listener::{Address, PATIENCE, Server};

/// The bytes that a client may be behind before it misses records.
const MAX_BEHIND: usize = 4 << 20;

/// Shows records, live, to the clients of a WebSocket.
///
/// A client connects to `/subscribe` and gets a text frame for each record: a JSON array of the output's
/// `fields` (by default, all). With `/subscribe?country=Peru&kind=click` it gets the records that match any
/// of the pairs.
///
/// Nothing is replayed, and no client slows the run: one that is 4 MiB behind misses records (the counter
/// `websocket.missed`), and one that takes nothing for 10 s is dropped. At most 128 are served at once.
///
/// ```toml
/// Listener = "127.0.0.1:8080"
/// AllowedOrigins = ["https://dashboard.example.com"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// Where to listen, as `host:port`. `":8080"` is every interface. There is no TLS and no login.
    #[serde(default = "default_listener")]
    listener: Address,
    /// The origins of the web pages that may subscribe; `"*"` is any. A client that sends no `Origin` may too.
    #[serde(default)]
    allowed_origins: Vec<String>,
}

fn default_listener() -> Address {
    Address::loopback(8080)
}

pub struct WebSocket {
    hub: Arc<Hub>,
    selection: Selection,
    server: Option<Server>,
}

struct Hub {
    config: Config,
    subscribers: Mutex<Vec<Arc<Subscriber>>>,
    missed: Counter,
}

struct Subscriber {
    /// Names and values. A record must match one, unless the output has none of the names.
    wanted: Vec<(String, String)>,
    /// A batch's frames, one a line; `None` ends the subscription. `behind` bounds it.
    queue: UnboundedSender<Option<String>>,
    behind: AtomicUsize,
}

impl Output for WebSocket {
    const NAME: &str = "WebSocket";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        for origin in config.allowed_origins.iter().filter(|origin| *origin != "*" && parse_origin(origin).is_none()) {
            setup.mistake_in(origin, format!("{origin:?} is not an origin; write one such as \"https://example.com\""));
        }
        setup.resumable();
        setup.subject(config.listener.clone());
        let missed = setup.meter().counter("websocket.missed", &[]);
        let hub = Hub { config, subscribers: Mutex::default(), missed };
        Ok(WebSocket { hub: Arc::new(hub), selection: Selection::fields_or_all(setup), server: None })
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        let routes = Router::new().route("/subscribe", get(subscribe)).with_state(self.hub.clone());
        self.server = Some(Server::start(Self::NAME, &self.hub.config.listener, routes)?);
        Ok(())
    }

    fn fork(&self) -> Option<Self> {
        Some(WebSocket { hub: self.hub.clone(), selection: self.selection.clone(), server: None })
    }

    fn write(&mut self, records: &mut Records) -> Result<()> {
        let mut parcels = Vec::new();
        let subscribers = self.hub.present().clone();
        for subscriber in subscribers {
            let frames = self.frames(&subscriber, records)?;
            if !frames.is_empty() {
                subscriber.behind.fetch_add(frames.len(), Relaxed);
                parcels.push((String::from_utf8(frames)?, subscriber));
            }
        }
        records.in_order(|| {
            parcels.into_iter().for_each(|(frames, subscriber)| drop(subscriber.queue.send(Some(frames))));
            Ok(())
        })
    }

    fn checkpoint(&mut self, commit: &mut Commit) -> Result<()> {
        if let (Some(_), Some(server)) = (commit.ending(), &self.server) {
            let subscribers = self.hub.present().clone();
            subscribers.iter().for_each(|subscriber| drop(subscriber.queue.send(None)));
            server
                .wait(Duration::from_secs(3), join_all(subscribers.iter().map(|subscriber| subscriber.queue.closed())));
        }
        Ok(())
    }
}

impl WebSocket {
    fn frames(&mut self, subscriber: &Subscriber, records: &Records) -> Result<Vec<u8>> {
        let names = self.selection.names(records.columns());
        let index = |name| names.iter().position(|own| own == name);
        let wanted: Vec<_> =
            subscriber.wanted.iter().filter_map(|(name, value)| Some((index(name)?, value.as_bytes()))).collect();
        let keeps_up = subscriber.behind.load(Relaxed) <= MAX_BEHIND;
        let (mut frames, mut missed) = (Vec::new(), 0);
        for record in records.iter() {
            let mut matches = wanted.is_empty();
            if !matches {
                self.selection.each(record, |at, value| {
                    matches |= wanted.contains(&(at, value));
                    Ok(())
                })?;
            }
            if matches && keeps_up {
                self.selection.write_json(record, &mut frames)?;
                frames.push(b'\n');
            } else if matches {
                missed += 1;
            }
        }
        self.hub.missed.add(missed);
        Ok(frames)
    }
}

impl Hub {
    fn present(&self) -> MutexGuard<'_, Vec<Arc<Subscriber>>> {
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|subscriber| !subscriber.queue.is_closed());
        subscribers
    }
}

async fn subscribe(
    State(hub): State<Arc<Hub>>,
    Query(wanted): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    if text(header::ORIGIN).is_some_and(|origin| !admits(&hub.config.allowed_origins, origin, host)) {
        return (StatusCode::FORBIDDEN, "this origin is not in AllowedOrigins\n").into_response();
    }
    let (queue, parcels) = unbounded_channel();
    let subscriber = Arc::new(Subscriber { wanted, queue, behind: AtomicUsize::new(0) });
    // Joining before the handshake ends means that a client gets every record that follows it.
    hub.present().push(subscriber.clone());
    let upgrade = upgrade.max_message_size(4096).max_frame_size(4096).read_buffer_size(4096);
    upgrade.on_upgrade(async move |socket| drop(subscriber.serve(socket, parcels).await))
}

fn parse_origin(text: &str) -> Option<url::Origin> {
    Url::parse(text).ok().map(|url| url.origin()).filter(url::Origin::is_tuple)
}

/// Some client libraries send the server's own address as their origin. That counts only where it is a
/// number or `localhost`: anybody can point a name of theirs at this machine.
fn admits(allowed: &[String], origin: &str, host: &str) -> bool {
    let origin = parse_origin(origin);
    let is = |other: &str| origin.is_some() && parse_origin(other) == origin;
    let named = matches!(&origin, Some(url::Origin::Tuple(_, Host::Domain(name), _)) if name != "localhost");
    allowed.iter().any(|other| other == "*" || is(other)) || (!named && is(&format!("http://{host}")))
}

impl Subscriber {
    async fn serve(&self, mut socket: ws::WebSocket, mut parcels: UnboundedReceiver<Option<String>>) -> Result<()> {
        let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + PATIENCE / 3, PATIENCE / 3);
        loop {
            tokio::select! {
                parcel = parcels.recv() => {
                    let Some(frames) = parcel.flatten() else { break };
                    for frame in frames.lines() {
                        socket.send(Message::text(frame)).await?;
                    }
                    self.behind.fetch_sub(frames.len(), Relaxed);
                }
                message = socket.recv() => if message.transpose()?.is_none() { return Ok(()) },
                _ = pings.tick() => socket.send(Message::Ping(Default::default())).await?,
            }
        }
        socket.send(Message::Close(Some(CloseFrame { code: close_code::AWAY, reason: Default::default() }))).await?;
        // Closing on an unread reply would reset the connection, and lose frames still on their way.
        while socket.recv().await.transpose()?.is_some() {}
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::admits;

    #[test]
    fn a_page_needs_leave_unless_it_is_the_server_itself() {
        let allowed = ["https://Example.com:443/".to_owned()];
        assert!(admits(&allowed, "https://example.com", "127.0.0.1:8080"));
        assert!(admits(&[], "http://127.0.0.1:8080", "127.0.0.1:8080"));
        assert!(admits(&[], "http://localhost:8080", "localhost:8080"));
        assert!(admits(&["*".into()], "null", "127.0.0.1:8080"));
        for origin in ["http://example.com", "https://example.com.test", "http://127.0.0.1:3000", "null", ""] {
            assert!(!admits(&allowed, origin, "127.0.0.1:8080"), "{origin}");
        }
        assert!(!admits(&[], "http://example.test:8080", "example.test:8080"));
    }
}
