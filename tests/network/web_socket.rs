use std::net::{SocketAddr, TcpStream};

use tungstenite::client::IntoClientRequest;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::{FROM_TCP, address_of, records, send};
use crate::program::{Folder, Running};

fn start(folder: &Folder) -> (Running, SocketAddr, SocketAddr) {
    let output = r#"
        [output]
        name = "WebSocket"
        procs = 32
        fields = ["word", "id"]
        config = { Listener = "127.0.0.1:0", AllowedOrigins = ["https://allowed.example"] }
    "#;
    let program = folder.start(&format!("{FROM_TCP}{output}"));
    let (input, output) = (address_of(&program, "TCP"), address_of(&program, "WebSocket"));
    (program, input, output)
}

/// The client, or the status that refused it.
fn subscribe(address: SocketAddr, query: &str, origin: Option<&str>) -> Result<WebSocket<TcpStream>, u16> {
    let mut request = format!("ws://{address}/subscribe{query}").into_client_request().unwrap();
    request.headers_mut().extend(origin.map(|origin| (tungstenite::http::header::ORIGIN, origin.parse().unwrap())));
    match tungstenite::client(request, TcpStream::connect(address).unwrap()) {
        Ok((client, _)) => Ok(client),
        Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

/// The text frames up to the server's goodbye.
fn frames(mut client: WebSocket<TcpStream>) -> Vec<String> {
    let mut frames = Vec::new();
    loop {
        match client.read().unwrap() {
            Message::Text(text) => frames.push(text.to_string()),
            Message::Close(_) => return frames,
            _ => {}
        }
    }
}

#[test]
fn each_client_gets_the_records_that_it_selects() {
    let folder = Folder::new();
    let (program, input, output) = start(&folder);
    let clients = ["", "?id=1&word=a+b&word=none", "?fields=id&unknown=1"]
        .map(|query| subscribe(output, query, None).unwrap())
        .map(|client| std::thread::spawn(|| frames(client)));
    send(input, b"1,\"q\"\"\n\"\n2,\xff\n3,a b\n");
    program.stop().status(0);
    let [all, some, ignoring] = clients.map(|client| client.join().unwrap());
    assert_eq!(all, [r#"["q\"\n","1"]"#, "[\"\u{fffd}\",\"2\"]", r#"["a b","3"]"#]);
    assert_eq!(some, [all[0].as_str(), all[2].as_str()]);
    assert_eq!(ignoring, all);
}

#[test]
fn a_page_from_another_origin_needs_leave() {
    let folder = Folder::new();
    let (_program, _, output) = start(&folder);
    let refusal = |origin: &str| subscribe(output, "", Some(origin)).err();
    assert_eq!(refusal("https://other.example"), Some(403));
    assert_eq!(refusal("null"), Some(403));
    assert_eq!(refusal("https://allowed.example"), None);
    assert_eq!(refusal(&format!("http://{output}")), None);
}

#[test]
fn a_client_that_reads_nothing_holds_up_nothing() {
    let folder = Folder::new();
    let (program, input, output) = start(&folder);
    let _stalled = subscribe(output, "", None).unwrap();
    let attentive = subscribe(output, "?id=7", None).unwrap();
    let attentive = std::thread::spawn(|| frames(attentive));
    send(input, format!("0,{}\n", "x".repeat(4000)).repeat(6000) + &records(7..8));
    program.stop().status(0).says("total[w:6001 r:6001");
    assert_eq!(attentive.join().unwrap(), [r#"["w7","7"]"#]);
}
