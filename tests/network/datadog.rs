use std::collections::BTreeMap;
use std::net::UdpSocket;

use super::{FROM_TCP, address_of, send};
use crate::program::{Folder, eventually};

const REST: &str = r#"
    [validation]
    id = '^\d+$'
    [[filter]]
    name = "NotNull"
    config.Fields = ["word"]
    [[filter]]
    name = "NotNull"
    config.Fields = ["id"]
    [output]
    name = "Nop"
    [metrics]
    name = "datadog"
    config = { Prefix = "shop", Host = "${AGENT}", Tags = ["env:test", "odd|,#"], send_logs = true }
"#;

fn receive(agent: &UdpSocket, lines: &mut Vec<String>) {
    let mut datagram = [0; 9000];
    while let Ok(length) = agent.recv(&mut datagram) {
        assert!(length <= 1432);
        lines.extend(str::from_utf8(&datagram[..length]).unwrap().lines().map(String::from));
    }
}

/// The sum of each count's increments, by its line without the value.
fn counts(lines: &[String]) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (sample, tags) in lines.iter().filter_map(|line| line.split_once("|c|")) {
        let (name, increment) = sample.split_once(':').unwrap();
        *sums.entry(format!("{name} {tags}")).or_default() += increment.parse::<u64>().unwrap();
    }
    sums
}

#[test]
fn the_agent_gets_bakers_names_as_increments_and_the_log() {
    let agent = UdpSocket::bind("127.0.0.1:0").unwrap();
    agent.set_nonblocking(true).unwrap();
    let folder = Folder::new().env("AGENT", agent.local_addr().unwrap());
    let program = folder.start(&format!("{FROM_TCP}{REST}"));
    let (address, mut lines) = (address_of(&program, "TCP"), Vec::new());
    send(address, "1,a\n2,\nx,b\n");
    eventually("the first record is reported", || {
        receive(&agent, &mut lines);
        lines.iter().any(|line| line.starts_with("shop.processed_lines:1|"))
    });
    send(address, "3,c\n4,\n5,e\n");
    send(address, b"\x1f\x8b\x08");
    program.stop().status(0);
    receive(&agent, &mut lines);

    let tags = "#env:test,odd___";
    let counts = counts(&lines);
    for (name, more, total) in [
        ("processed_lines", "", 3),
        ("error_lines", "", 3),
        ("error_lines.id", "", 1),
        ("filtered_lines", ",filter_name:notnull", 2),
        ("filtered_lines", ",filter_name:notnull_2", 0),
    ] {
        assert_eq!(counts.get(&format!("shop.{name} {tags}{more}")), Some(&total), "{name}{more} in {counts:?}");
    }
    let event = lines.iter().find(|line| line.contains("}:closed a connection")).unwrap();
    let (lengths, rest) = event.strip_prefix("_e{").unwrap().split_once("}:").unwrap();
    let length: usize = lengths.split(',').map(|length| length.parse::<usize>().unwrap()).sum();
    assert!(rest[length + 1..].starts_with("|d:") && rest.ends_with(&format!("|s:baker|t:warning|{tags}")), "{event}");
}
