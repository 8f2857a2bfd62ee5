use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{FROM_TCP, address_of, send};
use crate::program::{Folder, eventually};

const REST: &str = r#"
    [[filter]]
    name = "NotNull"
    config.Fields = ["word"]
    [output]
    name = "Nop"
    [metrics]
    name = "Prometheus"
    config.Listener = "127.0.0.1:0"
"#;

/// The whole response, head and body.
fn get(address: SocketAddr, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}

#[test]
fn it_serves_counts_and_probes_but_no_contents() {
    let folder = Folder::new();
    let program = folder.start(&format!("{FROM_TCP}{REST}"));
    let address = address_of(&program, "Prometheus");
    assert!(get(address, "/healthz").starts_with("HTTP/1.1 200"));
    eventually("it is ready", || get(address, "/readyz").starts_with("HTTP/1.1 200"));
    assert!(get(address, "/other").starts_with("HTTP/1.1 404"));

    send(address_of(&program, "TCP"), "1,private\n2,\n3,private\n4,\"private\"x\n");
    let wanted = [
        "processor_read_records_total 4",
        "processor_written_records_total 2",
        r#"processor_stage_dropped_records_total{stage="filter 1 (NotNull)"} 1"#,
        r#"processor_rejected_records_total{stage="input"} 1"#,
        "# TYPE processor_checkpoint_age_seconds gauge",
    ];
    eventually("the records are counted", || {
        let page = get(address, "/metrics");
        wanted.iter().all(|wanted| page.lines().any(|line| line == *wanted))
    });
    assert!(!get(address, "/metrics").contains("private"));
    let page = get(address, "/");
    assert!(
        ["text/html", ">NotNull<", ">4 records read<", ">2 written<"].iter().all(|part| page.contains(part)),
        "{page}"
    );
    assert!(!page.contains("private"));
}

#[test]
fn slow_and_broken_clients_stall_nothing_and_lose_their_place() {
    let folder = Folder::new();
    let program = folder.start(&format!("{FROM_TCP}{REST}"));
    let address = address_of(&program, "Prometheus");
    send(address, b"\0\xff not HTTP\r\n\r\n");
    let mut slow: Vec<TcpStream> = (0..140).map(|_| TcpStream::connect(address).unwrap()).collect();
    slow.iter_mut().for_each(|client| client.write_all(b"GET /metr").unwrap());
    send(address_of(&program, "TCP"), "1,a\n");
    eventually("the record is written", || program.stdout().contains("total[w:1 "));
    assert!(get(address, "/metrics").contains("\nprocessor_written_records_total 1\n"));
    assert_eq!(slow[0].read(&mut [0]).unwrap_or(0), 0);
    program.stop().status(0);
}
