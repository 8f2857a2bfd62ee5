//! What a daemon tells its supervisor, and how it fails to start.

use std::net::TcpStream;
use std::os::unix::net::UnixDatagram;

use super::{FROM_TCP, address_of, taken_port};
use crate::program::{Folder, eventually};

const TO_NOP: &str = "[output]\nname = 'Nop'\n";

/// A folder whose programs report to a stand-in for systemd.
fn supervised() -> (Folder, UnixDatagram) {
    let folder = Folder::new();
    let path = folder.path("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_nonblocking(true).unwrap();
    (folder.env("NOTIFY_SOCKET", path.display()), socket)
}

fn notice(socket: &UnixDatagram) -> Option<String> {
    let mut text = [0; 100];
    socket.recv(&mut text).ok().map(|length| String::from_utf8_lossy(&text[..length]).trim().into())
}

#[test]
fn it_is_ready_once_it_listens() {
    let (folder, systemd) = supervised();
    let program = folder.start(&format!("{FROM_TCP}{TO_NOP}"));
    eventually("it is ready", || notice(&systemd).is_some_and(|notice| notice == "READY=1"));
    assert!(program.stderr().contains("TCP is listening"));
    TcpStream::connect(address_of(&program, "TCP")).unwrap();
    program.stop().status(0);
    assert_eq!(notice(&systemd).unwrap(), "STOPPING=1");
}

#[test]
fn a_port_in_use_fails_with_the_remedy_and_is_never_ready() {
    let ((folder, systemd), (_listener, taken)) = (supervised(), taken_port());
    for (component, topology) in [
        ("TCP", FROM_TCP.replace("127.0.0.1:0", &taken) + TO_NOP),
        ("WebSocket", format!("{FROM_TCP}[output]\nname = 'WebSocket'\nconfig.Listener = '{taken}'")),
        ("Prometheus", format!("{FROM_TCP}{TO_NOP}[metrics]\nname = 'Prometheus'\nconfig.Listener = '{taken}'")),
    ] {
        let ended = folder.run(&topology).status(1);
        ended.says(&format!("({component}): cannot listen on {taken}")).says("give Listener another");
        assert_eq!(notice(&systemd), None);
    }
}

#[test]
fn an_unusable_state_folder_fails_before_it_listens() {
    let folder = Folder::new();
    // Permissions would not stop a test that runs as root.
    folder.put("file", "").put("topology.toml", format!("{FROM_TCP}{TO_NOP}"));
    let ended = folder.call(&["--state-dir", "file/state", "topology.toml"]).status(1);
    assert!(!ended.says("file/state").says("make it writable, or pass --state-dir").stderr.contains("listening"));
}

#[test]
fn a_second_daemon_of_the_same_job_is_refused() {
    let folder = Folder::new();
    let first = folder.start(&format!("{FROM_TCP}{TO_NOP}"));
    address_of(&first, "TCP");
    folder.call(&["topology.toml"]).status(1).says("another run with the same input and outputs");
    first.stop().status(0);
}
