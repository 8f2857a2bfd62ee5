//! An HTTP proxy that breaks what a test tells it to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

/// What the proxy does with one request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Passes it on.
    None,
    /// Says nothing until the client hangs up.
    Stall,
    /// Passes it on, and hangs up after this many bytes of the reply's body.
    Cut(usize),
    /// Passes it on, and hangs up instead of replying.
    LoseReply,
    /// Hangs up without passing it on.
    HangUp,
    /// Answers 503.
    Unavailable,
    /// Answers as the service does when it is asked too often.
    Throttle,
    /// Answers with a status, headers and a body.
    Reply(u16, Vec<(&'static str, String)>, Vec<u8>),
}

impl Fault {
    /// Answers with a status and a body.
    pub fn reply(status: u16, body: impl Into<Vec<u8>>) -> Fault {
        Fault::Reply(status, Vec::new(), body.into())
    }
}

/// A request as the proxy got it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    /// The operation of a JSON service, as in `ReceiveMessage`.
    pub fn operation(&self) -> &str {
        self.header("x-amz-target").rsplit('.').next().unwrap()
    }

    /// Sends it to a loopback port, and returns the whole reply.
    pub fn forward(&self, port: u16) -> io::Result<Vec<u8>> {
        let mut head = format!("{} {} HTTP/1.1\r\n", self.method, self.target);
        for (name, value) in &self.headers {
            if !["connection", "content-length", "expect"].contains(&&*name.to_ascii_lowercase()) {
                head += &format!("{name}: {value}\r\n");
            }
        }
        head += &format!("content-length: {}\r\nconnection: close\r\n\r\n", self.body.len());
        let mut server = TcpStream::connect(("127.0.0.1", port))?;
        server.write_all(&[head.as_bytes(), &self.body].concat())?;
        let mut reply = Vec::new();
        server.read_to_end(&mut reply)?;
        Ok(reply)
    }

    fn read(mut client: &TcpStream) -> io::Result<Request> {
        let mut reader = BufReader::new(client);
        let lines = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = lines.collect::<io::Result<Vec<_>>>()?;
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(String::from);
        let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
        let mut request = Request {
            method: words.next().unwrap_or_default(),
            target: words.next().unwrap_or_default(),
            headers: headers.map(|(name, value)| (name.into(), value.trim().into())).collect(),
            body: Vec::new(),
        };
        if request.header("expect") == "100-continue" {
            client.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut request.body)?;
        Ok(request)
    }
}

type Rule = Box<dyn FnMut(&Request) -> Fault + Send>;

struct State {
    rule: Rule,
    seen: Vec<Request>,
}

/// Listens on a free loopback port, for one request a connection, until it is dropped.
pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    /// A proxy for the server on a loopback port. It passes everything on until it is told otherwise.
    pub fn to(server: u16) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { rule: Box::new(|_| Fault::None), seen: Vec::new() }));
        let proxy = Proxy { port: listener.local_addr().unwrap().port(), state };
        let state = Arc::downgrade(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(state) = state.upgrade() else { break };
                thread::spawn(move || serve(client, server, state));
            }
        });
        proxy
    }

    /// A server with nothing behind it: `rule` makes every reply.
    pub fn answering(rule: impl FnMut(&Request) -> Fault + Send + 'static) -> Proxy {
        let proxy = Proxy::to(0);
        proxy.rule(rule);
        proxy
    }

    /// As in `http://127.0.0.1:4567`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Decides what happens to each request from now on. Calls come one at a time.
    pub fn rule(&self, rule: impl FnMut(&Request) -> Fault + Send + 'static) {
        self.state.lock().rule = Box::new(rule);
    }

    /// Breaks the next `times` requests that `chosen` picks.
    pub fn fail(&self, mut times: usize, fault: Fault, chosen: impl Fn(&Request) -> bool + Send + 'static) {
        self.rule(move |request| {
            if times == 0 || !chosen(request) {
                return Fault::None;
            }
            times -= 1;
            fault.clone()
        });
    }

    /// Hangs up on every request.
    pub fn down(&self) {
        self.rule(|_| Fault::HangUp);
    }

    /// Passes every request on.
    pub fn up(&self) {
        self.rule(|_| Fault::None);
    }

    /// How many of the requests so far `chosen` picks.
    pub fn count(&self, chosen: impl Fn(&Request) -> bool) -> usize {
        self.state.lock().seen.iter().filter(|request| chosen(request)).count()
    }

    /// The requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().seen.clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // With the state gone, the next connection ends the listener.
        self.state = Arc::new(Mutex::new(State { rule: Box::new(|_| Fault::HangUp), seen: Vec::new() }));
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(mut client: TcpStream, server: u16, state: Arc<Mutex<State>>) -> io::Result<()> {
    let request = Request::read(&client)?;
    let fault = {
        let mut state = state.lock();
        state.seen.push(request.clone());
        (state.rule)(&request)
    };
    let reply = match fault {
        Fault::None => request.forward(server)?,
        Fault::Stall => return client.read(&mut [0]).map(drop),
        Fault::Cut(length) => {
            let mut reply = request.forward(server)?;
            reply.truncate(memchr::memmem::find(&reply, b"\r\n\r\n").map_or(0, |end| end + 4 + length));
            reply
        }
        Fault::LoseReply => return request.forward(server).map(drop),
        Fault::HangUp => return Ok(()),
        Fault::Unavailable => reply(503, &[], b""),
        Fault::Throttle if request.operation().is_empty() => reply(503, &[], b"<Error><Code>SlowDown</Code></Error>"),
        Fault::Throttle => reply(400, &[], br#"{"__type":"ThrottlingException","message":"Rate exceeded"}"#),
        Fault::Reply(status, headers, body) => reply(status, &headers, &body),
    };
    client.write_all(&reply)
}

/// A `content-length` among the headers stands, so that a test can promise more than it sends.
fn reply(status: u16, headers: &[(&str, String)], body: &[u8]) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {status} Status\r\nconnection: close\r\n");
    if !headers.iter().any(|(name, _)| *name == "content-length") {
        head += &format!("content-length: {}\r\n", body.len());
    }
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    [head.as_bytes(), b"\r\n", body].concat()
}
