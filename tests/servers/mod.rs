//! Real servers for the tests: installed on first use, bound to loopback, and gone with the test process.

// Which of these are used depends on the features.
#![allow(dead_code)]

mod install;
mod moto;
pub mod proxy;

use std::fs;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

#[allow(unused_imports)]
pub use self::{
    install::{npm, python},
    moto::{Bucket, moto},
    proxy::{Fault, Proxy, Request},
};
use crate::program::{AWS_ENV, eventually, free_port};

/// Becomes the server, beside a watcher that ends their process group once stdin closes. Stdin closes
/// however the test process ends, which no destructor can promise.
const LAUNCHER: &str = r#"exec 3<&0; (cat <&3 >/dev/null; kill -s KILL 0) & exec "$@" </dev/null 3<&-"#;

/// A server process on a free port of 127.0.0.1. Dropping it ends it.
pub struct Server {
    pub port: u16,
    child: Child,
}

impl Server {
    /// Runs the command that `command` makes for a port, and waits until it listens there.
    pub fn start(command: impl FnOnce(u16) -> Command) -> Server {
        let port = free_port();
        let command = command(port);
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut launcher = Command::new("sh");
        launcher.args(["-c", LAUNCHER, "sh"]).arg(command.get_program()).args(command.get_args());
        launcher.envs(AWS_ENV).envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        launcher.current_dir(command.get_current_dir().unwrap_or(".".as_ref())).process_group(0);
        let sink = || log.as_file().try_clone().unwrap();
        let mut server =
            Server { port, child: launcher.stdin(Stdio::piped()).stdout(sink()).stderr(sink()).spawn().unwrap() };
        eventually("the server listens", || {
            let ended = server.child.try_wait().unwrap();
            assert!(ended.is_none(), "{command:?} ended:\n{}", fs::read_to_string(log.path()).unwrap());
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    /// As in `http://127.0.0.1:4567`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
