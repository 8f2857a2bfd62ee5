//! The components that listen or report, the local outputs, and the reference.

mod datadog;
mod partition;
mod prometheus;
mod reference;
mod reload;
mod reports;
#[cfg(feature = "sqlite")]
mod sqlite;
mod start;
mod tcp;
mod web_socket;

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use crate::program::{Folder, Running, eventually};

/// The start of a topology that reads records of two fields from any free port.
const FROM_TCP: &str = r#"
    fields.names = ["id", "word"]
    [input]
    name = "TCP"
    config.Listener = "127.0.0.1:0"
"#;

/// The same from `in.csv`.
const FROM_FILE: &str = r#"
    fields.names = ["id", "word"]
    [input]
    name = "List"
    config.Files = ["in.csv"]
"#;

fn log_entries(stderr: &str) -> impl Iterator<Item = serde_json::Value> {
    stderr.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// Where a component listens, once it has logged that.
fn address_of(program: &Running, component: &str) -> SocketAddr {
    let find = || {
        let stderr = program.stderr();
        let failed = |line: &str| line.contains(r#""level":"error""#) && !line.contains("not reloaded");
        assert!(!stderr.lines().any(failed) && !stderr.starts_with("topology.toml"), "{stderr}");
        let entry = log_entries(&stderr).filter(|entry| entry["msg"] == format!("{component} is listening")).last()?;
        entry["address"].as_str()?.parse().ok()
    };
    eventually("it listens", || find().is_some());
    find().unwrap()
}

/// Sends all of `content` on a new connection, and waits until the program has closed it.
fn send(address: SocketAddr, content: impl AsRef<[u8]>) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(content.as_ref()).unwrap();
    // A program that refuses the content may have reset the connection already.
    let _ = stream.shutdown(Shutdown::Write);
    let _ = stream.read(&mut [0]);
}

/// The number that a record of [`records`] starts with.
fn id_of(line: &str) -> usize {
    line.split(',').next().unwrap().parse().unwrap()
}

/// The lines of the published files below `out`, by their ids.
fn sorted(folder: &Folder) -> String {
    let mut lines = folder.lines("out");
    lines.sort_by_key(|line| id_of(line));
    lines.into_iter().map(|line| line + "\n").collect()
}

/// A port that is in use for as long as the listener lives.
fn taken_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn records(ids: std::ops::Range<usize>) -> String {
    ids.map(|id| format!("{id},w{id}\n")).collect()
}
