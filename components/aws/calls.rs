//! Calls to queues, streams and tables: which failures pass by themselves, and how to wait them out.

use std::fmt;
use std::time::Duration;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use processor::Run;
use tracing::{debug, warn};

use super::{explain, is_transient, runtime, unless_stopped};

/// The region of a queue, stream or table unless its config names one. It is Baker's.
pub fn default_region() -> String {
    "us-west-2".into()
}

/// A call that has failed, after the SDK's own retries.
#[derive(Debug)]
pub struct Failure {
    code: String,
    text: String,
    passing: bool,
}

impl Failure {
    /// Whether the service gave this error code.
    pub fn is(&self, code: &str) -> bool {
        self.code == code
    }

    /// Whether the same call may succeed later.
    pub fn is_passing(&self) -> bool {
        self.passing || self.is_throttling()
    }

    fn is_throttling(&self) -> bool {
        ["Throttl", "ThroughputExceeded", "LimitExceeded", "OverLimit"].iter().any(|part| self.code.contains(part))
    }
}

impl<E: ProvideErrorMetadata + std::error::Error + Send + Sync + 'static> From<SdkError<E>> for Failure {
    fn from(error: SdkError<E>) -> Failure {
        let code = error.code().unwrap_or_default().to_owned();
        // Credentials that could not be renewed, or have just expired, may be there at the next attempt.
        let credentials = matches!(error, SdkError::DispatchFailure(_)) || code.starts_with("ExpiredToken");
        Failure { text: explain(&error), passing: credentials || is_transient(&error), code }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Failure {}

/// The pause after so many failures in a row, from 0: it doubles up to ten seconds, with jitter.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(100 << failures.min(7)).min(Duration::from_secs(10)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// Makes a call once.
pub fn once<T, E: Into<Failure>>(call: impl Future<Output = Result<T, E>>) -> Result<T, Failure> {
    runtime().block_on(call).map_err(Into::into)
}

/// Repeats a call until it succeeds or fails for good. `None` if the run stops first.
pub fn persist<T, E: Into<Failure>>(
    run: &Run,
    what: impl fmt::Display,
    mut call: impl AsyncFnMut() -> Result<T, E>,
) -> Result<Option<T>, Failure> {
    let attempts = async {
        let mut failures = 0;
        loop {
            match call().await.map_err(Into::into) {
                Err(failure) if failure.is_throttling() => debug!("cannot {what} yet: {failure}"),
                Err(failure) if failure.is_passing() => warn!("cannot {what}, and will try again: {failure}"),
                settled => return settled,
            }
            tokio::time::sleep(backoff(failures)).await;
            failures += 1;
        }
    };
    runtime().block_on(unless_stopped(run, attempts)).transpose()
}
