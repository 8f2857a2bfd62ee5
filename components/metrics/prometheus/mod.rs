//! The HTTP endpoints for monitoring.

mod exposition;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use exposition::Timers;
use parking_lot::Mutex;
use processor::metrics::Stats;
use processor::{Metrics, Result, Run, Setup};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::components::listener::{Address, Server};

/// Serves the run's figures to Prometheus, and answers health probes.
///
/// `/metrics` has the figures, at most a second old. `/healthz` answers 200 while the process lives, and
/// `/readyz` from the first second of the run until it begins to stop. `/` is a live page of the stages and
/// their counts. Nothing served holds record contents.
///
/// ```toml
/// Listener = "127.0.0.1:9464"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// Where to listen, as `host:port`. `":9464"` is every interface. There is no TLS and no login.
    #[serde(default = "default_listener")]
    listener: Address,
}

fn default_listener() -> Address {
    Address::loopback(9464)
}

pub struct Prometheus {
    listener: Address,
    latest: Arc<Mutex<Latest>>,
    server: Option<Server>,
}

/// Requests are answered from this copy, so that none touches the engine.
#[derive(Default)]
struct Latest {
    stats: Stats,
    timers: Timers,
    reported: bool,
}

impl Metrics for Prometheus {
    const NAME: &str = "Prometheus";
    type Config = Config;

    fn build(config: Config, _: &mut Setup) -> Result<Self> {
        Ok(Prometheus { listener: config.listener, latest: Arc::default(), server: None })
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.latest.lock().stats = run.stats();
        let run = run.clone();
        let ready =
            async move |State(latest): State<Arc<Mutex<Latest>>>| match (run.is_stopping(), latest.lock().reported) {
                (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
                (false, false) => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
                (false, true) => (StatusCode::OK, "ready\n"),
            };
        let routes = Router::new()
            .route("/", get(page))
            .route("/metrics", get(metrics))
            .route("/healthz", get("alive\n"))
            .route("/readyz", get(ready))
            .with_state(self.latest.clone());
        self.server = Some(Server::start(Self::NAME, &self.listener, routes)?);
        Ok(())
    }

    fn report(&mut self, stats: &Stats) -> Result<()> {
        let mut latest = self.latest.lock();
        latest.timers.add(&stats.measures);
        latest.stats.clone_from(stats);
        latest.reported = true;
        Ok(())
    }
}

async fn page(State(latest): State<Arc<Mutex<Latest>>>) -> Html<String> {
    Html(processor::report::live_page(&latest.lock().stats))
}

async fn metrics(State(latest): State<Arc<Mutex<Latest>>>) -> impl IntoResponse {
    let latest = latest.lock();
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        exposition::render(&latest.stats, &latest.timers),
    )
}
