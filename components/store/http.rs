//! Fetches files over HTTP.

use std::io::Read;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow, ensure};
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::percent_decode_str;
use processor::{Body, Result, Source};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::{Content, Entry, Location, Opener};

/// How long a reply may wait unread. Servers hang up on a client that does not read.
const FRESH: Duration = Duration::from_secs(5);

/// The milliseconds before each further request, after a broken connection or a busy server.
const PAUSES: [u64; 3] = [100, 500, 2000];

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is what the AWS clients use")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("processor/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_per_read(Some(Duration::from_secs(120)))
        // Some servers close a connection without having said so, which would fail the next request on it.
        .max_idle_connections(0)
        .build()
        .new_agent()
});

pub struct Reply {
    /// Fails if it ends before the length that the server gave.
    pub body: Box<dyn Read + Send>,
    size: Option<u64>,
    modified: Option<SystemTime>,
    version: Option<String>,
}

pub fn get(url: &str) -> Result<Reply> {
    let call = |url: &Url| AGENT.get(url.as_str()).call();
    let parsed = Url::parse(url)?;
    let mut reply = call(&parsed);
    for pause in PAUSES {
        match &reply {
            Ok(reply) if matches!(reply.status().as_u16(), 408 | 429 | 500 | 502..=504) => {}
            Err(ureq::Error::Io(_) | ureq::Error::ConnectionFailed) => {}
            _ => break,
        }
        std::thread::sleep(Duration::from_millis(pause));
        reply = call(&parsed);
    }
    let reply = reply.map_err(|error| match error {
        // These quote a URL, credentials and all.
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => anyhow!("the URL, or one that it redirects to, is malformed"),
        other => anyhow!("{other}"),
    })?;
    ensure!(reply.status() == 200, "the server answered {}", reply.status());
    let header = |name| reply.headers().get(name).and_then(|value| value.to_str().ok());
    let size = reply.body().content_length();
    let time = header("last-modified").and_then(|time| DateTimeParser::new().parse_timestamp(time).ok());
    let version = header("etag").map(String::from).or(time.map(|time| format!("{}-{time}", size.unwrap_or(0))));
    Ok(Reply {
        size,
        modified: time.and_then(|time| time.try_into().ok()),
        version,
        body: Box::new(reply.into_body().into_reader()),
    })
}

/// What the URL alone tells of a file.
pub fn entry(url: &str) -> Entry {
    let mut source = Source::new(Location::Http(url).to_string());
    source.relative = source.name.rsplit('/').next().map(|name| percent_decode_str(name).decode_utf8_lossy().into());
    source.url = Some(url.into());
    if let Ok(mut parsed) = Url::parse(url) {
        // The name leaves out the query, which may hold a token, yet the query tells files apart.
        source.key = parsed.query().map(|query| format!("{}?{:016x}", source.name, xxh3_64(query.as_bytes())));
        if parsed.authority().contains('@') && parsed.set_username("").and(parsed.set_password(None)).is_ok() {
            source.url = Some(parsed.into());
        }
    }
    Entry { source, content: Content::Url(url.into()) }
}

/// Asks for a file and fills in its size, time and version. It uses GET, as signed URLs refuse HEAD.
pub fn request(url: String, source: &mut Source) -> Result<Opener> {
    let mut reply = get(&url).with_context(|| format!("cannot read {}", source.name))?;
    (source.size, source.modified, source.version) = (reply.size, reply.modified, reply.version.clone());
    let asked = Instant::now();
    Ok(Box::new(move || {
        if asked.elapsed() > FRESH {
            drop(reply.body);
            let version = reply.version;
            reply = get(&url)?;
            ensure!(reply.version == version, "it changed while it was waiting to be read; run again");
        }
        Ok(Body::Reader(reply.body))
    }))
}
