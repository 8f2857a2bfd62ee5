use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{FROM_TCP, address_of, id_of, records, send, sorted};
use crate::program::{Folder, Running, eventually, gzip};

const TO_FILES: &str = r#"
    [[output]]
    name = "FileWriter"
    config.PathString = "out/{{.UUID}}-{{.Rotation}}.csv"
    [[output]]
    name = "FileWriter"
    from = "rejects"
    config = { PathString = "rejects/{{.UUID}}-{{.Rotation}}.csv", Header = false }
"#;

/// `more` goes on from the input's section.
fn start(more: &str) -> (Folder, Running, SocketAddr) {
    let folder = Folder::new();
    let program = folder.start(&format!("{FROM_TCP}{more}{TO_FILES}"));
    let address = address_of(&program, "TCP");
    (folder, program, address)
}

#[test]
fn many_connections_in_any_compression_keep_their_order() {
    let (folder, program, address) = start("");
    std::thread::scope(|scope| {
        for sender in 0..12 {
            let [first, second] = [0, 5000].map(|at| records(sender * 10_000 + at..sender * 10_000 + at + 5000));
            let content = match sender % 3 {
                0 => (first + second.trim_end()).into_bytes(),
                1 => [gzip(first), gzip(second.trim_end())].concat(),
                _ => zstd::encode_all((first + &second).as_bytes(), 1).unwrap(),
            };
            scope.spawn(move || send(address, content));
        }
    });
    program.stop().status(0);
    assert!(sorted(&folder) == records(0..120_000));
    let mut ids: Vec<usize> = folder.lines("out").iter().map(|line| id_of(line)).collect();
    ids.sort_by_key(|id| id / 10_000);
    assert!(ids.is_sorted());
}

#[test]
fn a_stop_takes_what_open_and_waiting_connections_have_sent() {
    let (folder, program, address) = start("config.MaxConnections = 1");
    let connect = |id| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(records(id..id + 1).as_bytes()).unwrap();
        stream
    };
    let _open: Vec<TcpStream> = (0..6).map(connect).collect();
    eventually("the limit is reached", || program.stderr().contains("raise MaxConnections"));
    program.stop().status(0);
    assert_eq!(sorted(&folder), records(0..6));
}

#[test]
fn a_client_that_breaks_off_keeps_its_complete_lines() {
    let (folder, program, address) = start("");
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all((records(0..100) + "100,cu").as_bytes()).unwrap();
    encoder.flush().unwrap();
    send(address, encoder.get_ref());
    send(address, records(100..110));
    program.stop().status(0).says("closed a connection").says("tcp://127.0.0.1:");
    assert_eq!(sorted(&folder), records(0..110));
    let rejects = folder.lines("rejects");
    assert!(matches!(&rejects[..], [cut] if cut.contains(",101,") && cut.ends_with("\"100,cu\"")), "{rejects:?}");
}

#[test]
fn a_huge_line_or_a_broken_stream_disturbs_no_other_client() {
    let (folder, program, address) = start("[general]\nmax_record_size = '64KiB'");
    let mut steady = TcpStream::connect(address).unwrap();
    steady.write_all(records(0..10).as_bytes()).unwrap();
    send(address, format!("{}{}\n{}", records(10..20), "x".repeat(3 << 20), records(20..30)));
    send(address, b"\x1f\x8b\x08\0\0\0\0\0\0\0\xff\xff\xff\xff");
    send(address, b"PK\x03\x04\0\0\0\0\0\0\0\0");
    send(address, "");
    steady.write_all(records(30..40).as_bytes()).unwrap();
    let ended = program.stop().status(0);
    assert_eq!(ended.stderr.matches("closed a connection").count(), 2, "{}", ended.stderr);
    assert_eq!(sorted(&folder), records(0..40));
    let rejects = folder.lines("rejects");
    assert!(rejects.len() == 2 && rejects.iter().any(|reject| reject.contains("larger than 64KiB")), "{rejects:?}");
}

#[test]
fn a_silent_connection_gives_up_its_place() {
    let (folder, program, address) = start("config.IdleTimeout = '1s'\nconfig.MaxConnections = 1");
    let mut silent = TcpStream::connect(address).unwrap();
    silent.write_all(records(0..1).as_bytes()).unwrap();
    send(address, records(1..2));
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
    program.stop().status(0).says("timed out");
    assert_eq!(sorted(&folder), records(0..2));
}

#[test]
fn a_wrong_address_is_a_mistake_with_its_line() {
    let topology = FROM_TCP.replace("127.0.0.1:0", "6000") + "[output]\nname = 'Nop'";
    Folder::new().run(&topology).status(2).says("topology.toml:5").says("is not host:port");
}
