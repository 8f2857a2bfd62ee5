//! SIGHUP.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::Signal;

use super::{FROM_TCP, address_of, id_of, log_entries, records, send, sorted, taken_port};
use crate::program::{Ended, Folder, Running, eventually};

const TO_FILES: &str = "[[output]]\nname = 'FileWriter'\nconfig.PathString = 'out/{{.Rotation}}.csv'\n";

fn filter(name: &str, config: &str) -> String {
    format!("[[filter]]\nname = '{name}'\nconfig = {{ {config} }}\n")
}

/// Adds the field `version`, which tells the topology that a record went through.
fn version(number: usize) -> String {
    filter("Set", &format!("Values = ['{number} AS version']"))
}

struct Daemon {
    folder: Folder,
    program: Running,
}

impl Daemon {
    fn start(topology: &str) -> Daemon {
        let folder = Folder::new();
        Daemon { program: folder.start(topology), folder }
    }

    fn connect(&self) -> TcpStream {
        TcpStream::connect(address_of(&self.program, "TCP")).unwrap()
    }

    /// The messages in the log that hold a text.
    fn messages(&self, text: &str) -> Vec<String> {
        let stderr = self.program.stderr();
        let messages = log_entries(&stderr).filter_map(|entry| entry["msg"].as_str().map(String::from));
        messages.filter(|message| message.contains(text)).collect()
    }

    /// Asks for a reload, and returns the next message that holds `awaited`.
    #[track_caller]
    fn signal(&self, topology: &str, awaited: &str) -> String {
        let before = self.messages(awaited).len();
        self.folder.put("topology.toml", topology);
        self.program.signal(Signal::HUP);
        eventually("it has answered", || self.messages(awaited).len() > before);
        self.messages(awaited).remove(before)
    }

    #[track_caller]
    fn reload(&self, topology: &str) {
        assert_eq!(self.signal(topology, "reloaded"), "reloaded topology.toml");
    }

    /// Waits until so many records have been read, counting from the input's last start.
    fn await_read(&self, count: usize) {
        eventually("the records are read", || {
            let stdout = self.program.stdout();
            let last = stdout.rsplit("total[").next().and_then(|rest| rest.split(' ').nth(1));
            last == Some(&format!("r:{count}"))
        });
    }

    fn stop(self) -> (Folder, Ended) {
        (self.folder, self.program.stop().status(0))
    }
}

/// Writes records until `done`, in pieces that end in the middle of lines. Returns how many.
fn load(mut stream: TcpStream, first: usize, pieces: &AtomicUsize, done: &AtomicBool) -> usize {
    let mut sent = 0;
    while !done.load(Relaxed) {
        for piece in records(first + sent..first + sent + 40).as_bytes().chunks(301) {
            stream.write_all(piece).unwrap();
            pieces.fetch_add(1, Relaxed);
            std::thread::sleep(Duration::from_millis(1));
        }
        sent += 40;
    }
    sent
}

#[test]
fn a_hundred_reloads_under_load_lose_and_repeat_nothing() {
    const APART: usize = 100_000_000;
    let topology = |number: usize| {
        let more = if number % 3 == 1 { filter("NotNull", "Fields = ['word']") } else { String::new() };
        let output = TO_FILES.replace(".csv", [".csv", ".csv.gz"][number / 2 % 2]);
        format!("{FROM_TCP}{more}{}{output}", version(number))
    };
    let daemon = Daemon::start(&topology(0));
    let (pieces, done) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let senders = [0, 1, 2].map(|sender| {
        let (stream, pieces, done) = (daemon.connect(), pieces.clone(), done.clone());
        std::thread::spawn(move || load(stream, sender * APART, &pieces, &done))
    });
    for number in 1..=100 {
        let before = pieces.load(Relaxed);
        eventually("more is sent", || pieces.load(Relaxed) > before + 6);
        daemon.reload(&topology(number));
    }
    done.store(true, Relaxed);
    let sent = senders.map(|sender| sender.join().unwrap());
    let (folder, ended) = daemon.stop();
    assert!(!ended.stderr.contains("closed a connection"), "{}", ended.stderr);
    ended.says(&format!("{0} read = {0} written", sent.iter().sum::<usize>()));

    let written = sorted(&folder);
    let rows: Vec<(&str, &str)> = written.lines().map(|line| line.rsplit_once(',').unwrap()).collect();
    let expected: String = (0..3).map(|sender| records(sender * APART..sender * APART + sent[sender])).collect();
    assert!(rows.iter().map(|(record, _)| *record).eq(expected.lines()));
    let mut versions: Vec<_> = rows.iter().map(|(record, version)| (id_of(record) / APART, id_of(version))).collect();
    versions.dedup();
    assert!(versions.is_sorted() && versions.len() > 30, "{versions:?}");
}

#[test]
fn a_topology_that_cannot_run_leaves_the_old_one_running_and_says_why() {
    let (_listener, taken) = taken_port();
    let daemon = Daemon::start(&format!("{FROM_TCP}{}{TO_FILES}", version(1)));
    let mut connection = daemon.connect();
    let new = format!("{FROM_TCP}{}{TO_FILES}", version(2));
    let cases = [
        (format!("{new}[[filter"), "topology.toml:12"),
        (new.clone() + &filter("NotNull", "Fields = ['wort']"), "did you mean \"word\""),
        (super::FROM_FILE.to_owned() + TO_FILES, "not endless"),
        (new.clone() + &filter("Lookup", "File = 'gone.csv', On = ['id'], Add = ['x']"), "gone.csv"),
        (format!("{new}[[output]]\nname = 'WebSocket'\nconfig.Listener = '{taken}'"), "cannot listen"),
        (format!("{new}[metrics]\nname = 'Prometheus'\nconfig.Listener = '{taken}'"), "cannot listen"),
    ];
    for (id, (topology, cause)) in cases.iter().enumerate() {
        let message = daemon.signal(topology, "reloaded");
        assert!(message.contains("the old topology goes on") && message.contains(cause), "{message}");
        connection.write_all(records(id..id + 1).as_bytes()).unwrap();
    }
    daemon.await_read(6);
    daemon.reload(&new);
    connection.write_all(b"6,w6\n").unwrap();
    assert_eq!(sorted(&daemon.stop().0), records(0..6).replace('\n', ",1\n") + "6,w6,2\n");
}

#[test]
fn an_open_connection_is_bound_to_the_new_fields_and_outlives_new_limits() {
    let daemon = Daemon::start(&format!("{FROM_TCP}{TO_FILES}"));
    let mut connection = daemon.connect();
    connection.write_all(b"word,id,more\nw0,0,x\n").unwrap();
    daemon.await_read(1);
    let input = FROM_TCP.replace("\"word\"]", "\"more\", \"word\"]");
    daemon.reload(&format!(
        "{input}{}{TO_FILES}[general]\nmax_record_size = '1MiB'",
        filter("NotNull", "Fields = ['more']")
    ));
    connection.write_all(b"w1,1,y\nw2,2,\n").unwrap();
    let (folder, ended) = daemon.stop();
    ended.says("until the next start");
    assert_eq!(sorted(&folder), "0,w0,x\n1,y,w1\n");
}

#[test]
fn an_unchanged_filter_keeps_its_state_through_reloads_and_a_restart() {
    let dedup = filter("Dedup", "Fields = ['id']");
    let daemon = Daemon::start(&format!("{FROM_TCP}{dedup}{TO_FILES}"));
    send(address_of(&daemon.program, "TCP"), records(0..10));
    daemon.await_read(10);
    let moved =
        format!("{FROM_TCP}{}{dedup}{}", filter("NotNull", "Fields = ['id']"), TO_FILES.replace("csv", "csv.zst"));
    daemon.reload(&moved);
    send(address_of(&daemon.program, "TCP"), records(5..20));
    let (folder, _) = daemon.stop();

    let program = folder.start(&moved);
    send(address_of(&program, "TCP"), records(0..30));
    program.stop().status(0);
    assert_eq!(sorted(&folder), records(0..30));
}

#[test]
fn a_filter_keeps_its_keys_if_the_topology_without_it_cannot_start() {
    let (_listener, taken) = taken_port();
    let dedup = format!("{FROM_TCP}{}{TO_FILES}", filter("Dedup", "Fields = ['id']"));
    let daemon = Daemon::start(&dedup);
    send(address_of(&daemon.program, "TCP"), records(0..10));
    daemon.await_read(10);
    daemon
        .signal(&format!("{FROM_TCP}{TO_FILES}[[output]]\nname = 'WebSocket'\nconfig.Listener = '{taken}'"), "goes on");
    send(address_of(&daemon.program, "TCP"), records(5..20));
    daemon.await_read(25);
    daemon.signal(&(FROM_TCP.replace("127.0.0.1:0", &taken) + TO_FILES), "listening");
    send(address_of(&daemon.program, "TCP"), records(0..30));
    // Once it has really gone, it forgets.
    daemon.await_read(30);
    daemon.reload(&format!("{FROM_TCP}{TO_FILES}"));
    daemon.reload(&dedup);
    send(address_of(&daemon.program, "TCP"), records(29..30));
    assert_eq!(sorted(&daemon.stop().0), records(0..30) + &records(29..30));
}

#[test]
fn open_windows_are_kept_until_their_filter_goes() {
    let count = filter("Aggregate", "Window = '1h', Time = 'id', Values = ['count(*) AS n']");
    for next_input in [FROM_TCP.to_owned(), format!("{FROM_TCP}config.MaxConnections = 9\n")] {
        let daemon = Daemon::start(&format!("{FROM_TCP}{count}{TO_FILES}"));
        let mut connection = daemon.connect();
        connection.write_all(b"9,a\n").unwrap();
        daemon.await_read(1);
        daemon.reload(&format!("{FROM_TCP}{count}{}{TO_FILES}", version(2)));
        connection.write_all(b"9,b\n").unwrap();
        daemon.await_read(2);
        daemon
            .signal(&format!("{next_input}{TO_FILES}"), if next_input == FROM_TCP { "reloaded" } else { "listening" });
        assert_eq!(daemon.stop().0.lines("out"), ["1970-01-01T00:00:00Z,2,2"]);
    }
}

#[test]
fn a_changed_input_starts_again_with_the_state_or_falls_back() {
    let (_listener, taken) = taken_port();
    let rest = filter("Dedup", "Fields = ['id']") + TO_FILES;
    let daemon = Daemon::start(&format!("{FROM_TCP}{rest}"));
    send(address_of(&daemon.program, "TCP"), records(0..10));
    daemon.signal(&format!("{FROM_TCP}config.MaxConnections = 9\n{rest}"), "listening");
    send(address_of(&daemon.program, "TCP"), records(5..20));
    daemon.signal(&(FROM_TCP.replace("127.0.0.1:0", &taken) + &rest), "listening");
    assert!(daemon.messages("not reloaded")[0].contains("cannot listen"));
    send(address_of(&daemon.program, "TCP"), records(0..30));
    assert_eq!(sorted(&daemon.stop().0), records(0..30));
}

#[test]
fn following_more_files_reads_none_again() {
    let topology = |files: &str| {
        format!(
            "fields.names = ['id', 'word']\ninput = {{ name = 'List', config = {{ Files = [{files}], Follow = true }} }}\n{TO_FILES}"
        )
    };
    let folder = Folder::new();
    folder.put("a.csv", records(0..3)).put("b.csv", records(3..5));
    let daemon = Daemon { program: folder.start(&topology("'a.csv'")), folder };
    daemon.await_read(3);
    daemon.signal(&topology("'a.csv', 'b.csv'"), "the input has changed");
    daemon.await_read(2);
    assert_eq!(sorted(&daemon.stop().0), records(0..5));
}

#[test]
fn the_upload_can_come_change_and_go() {
    let plain = format!("{FROM_TCP}{TO_FILES}");
    let upload = |to: &str| format!("{plain}[upload]\nname = 'Local'\nconfig.Directory = '{to}'");
    let daemon = Daemon::start(&plain);
    let mut connection = daemon.connect();
    for (id, next) in [upload("first"), upload("second"), plain.clone()].iter().enumerate() {
        connection.write_all(records(id..id + 1).as_bytes()).unwrap();
        daemon.await_read(id + 1);
        daemon.reload(next);
    }
    connection.write_all(b"3,w3\n").unwrap();
    let (folder, _) = daemon.stop();
    assert_eq!(["out", "first", "second"].map(|name| folder.lines(name).join(" ")), ["0,w0 3,w3", "1,w1", "2,w2"]);
}

#[test]
#[cfg(feature = "sqlite")]
fn a_table_is_not_cleared_again() {
    let table = "[[output]]\nname = 'SQLite'\nconfig = { PathString = 'out/a.db', TableName = 't', Clear = true }\n";
    let daemon = Daemon::start(&format!("{FROM_TCP}{table}"));
    let mut connection = daemon.connect();
    connection.write_all(records(0..3).as_bytes()).unwrap();
    daemon.await_read(3);
    daemon.reload(&format!("{FROM_TCP}[[output]]\nname = 'Nop'\n{table}"));
    connection.write_all(records(3..5).as_bytes()).unwrap();
    assert_eq!(super::sqlite::count(&daemon.stop().0), 5);
}
