//! What the AWS components share: one runtime, one way to configure a client, readable errors, and S3.
//!
//! Nothing here runs until it is called, so a job without AWS pays nothing for it.

pub mod calls;
pub mod s3;

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use processor::Run;
use tokio::runtime::Runtime;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the 20 seconds for which SQS holds a poll.
const REPLY_TIMEOUT: Duration = Duration::from_secs(45);
/// The SDK's own 5 seconds give up on transfers that a busy machine has merely delayed.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The runtime on which every AWS request runs. It starts on first use.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        // The workers need cores too, and threads that hand requests to each other cost more than they gain.
        let threads = std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2);
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(threads).thread_name("aws").enable_all().build();
        runtime.expect("cannot start the threads for AWS requests")
    });
    &RUNTIME
}

/// The settings for a client. What is `None` comes from the environment or the profile, as
/// credentials do. It blocks, so call it outside [`runtime`].
pub fn config(region: Option<&str>, endpoint: Option<&str>) -> SdkConfig {
    let http = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(http)
        .timeout_config(timeouts(REPLY_TIMEOUT))
        .stalled_stream_protection(StalledStreamProtectionConfig::enabled().grace_period(STALL_TIMEOUT).build());
    if let Some(endpoint) = endpoint {
        loader = loader.endpoint_url(endpoint);
    }
    if let Some(region) = region {
        loader = loader.region(Region::new(region.to_owned()));
    }
    let config = runtime().block_on(loader.load());
    if config.region().is_some() { config } else { config.into_builder().region(Region::new("us-east-1")).build() }
}

/// Waits for some work, or gives it up once the run is stopping.
async fn unless_stopped<T>(run: &Run, work: impl Future<Output = T>) -> Option<T> {
    let stop = async {
        while !run.is_stopping() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! { biased; () = stop => None, done = work => Some(done) }
}

fn timeouts(reply: Duration) -> TimeoutConfig {
    TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(reply).build()
}

/// One line on why a request to any AWS service failed. The SDK's own text is just "service error".
pub fn explain<E: ProvideErrorMetadata + Error + 'static>(error: &SdkError<E, HttpResponse>) -> String {
    match error {
        SdkError::ServiceError(failure) => {
            let status = format!("HTTP {}", failure.raw().status().as_u16());
            match (failure.err().code(), failure.err().message()) {
                (Some(code), Some(message)) => format!("{code}: {message} ({status})"),
                (Some(code), None) => format!("{code} ({status})"),
                (None, _) => status,
            }
        }
        SdkError::TimeoutError(_) => "no reply in time".into(),
        SdkError::DispatchFailure(failure) if failure.is_io() || failure.is_timeout() => {
            format!("cannot reach the service: {}", root_cause(error))
        }
        _ => root_cause(error),
    }
}

/// Whether the same request may succeed later: the network failed, or the service is busy or broken.
pub fn is_transient<E: ProvideErrorMetadata>(error: &SdkError<E, HttpResponse>) -> bool {
    match error {
        SdkError::ServiceError(failure) => {
            let busy = |code: &str| code.contains("Throttl") || code.contains("Throughput") || code == "RequestTimeout";
            matches!(failure.raw().status().as_u16(), 408 | 429 | 500 | 502..=504)
                || failure.err().code().is_some_and(busy)
        }
        SdkError::DispatchFailure(failure) => failure.is_io() || failure.is_timeout() || failure.as_other().is_some(),
        SdkError::TimeoutError(_) | SdkError::ResponseError(_) => true,
        _ => false,
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
