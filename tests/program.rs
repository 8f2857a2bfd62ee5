//! Runs the program in a scratch folder and reads what it wrote.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Keeps every AWS client away from the instance metadata address and from real accounts.
pub const AWS_ENV: [(&str, &str); 5] = [
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("AWS_ACCESS_KEY_ID", "testtest"),
    ("AWS_SECRET_ACCESS_KEY", "testtesttest"),
    ("AWS_REGION", "us-east-1"),
    ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
];

/// A working directory, with the environment that the program gets there.
pub struct Folder {
    root: tempfile::TempDir,
    env: Vec<(String, String)>,
}

impl Folder {
    pub fn new() -> Folder {
        Folder { root: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    pub fn env(mut self, name: &str, value: impl ToString) -> Folder {
        self.env.push((name.into(), value.to_string()));
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.path().join(name)
    }

    /// Writes a file as it is given.
    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Folder {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// A file's content, decompressed.
    pub fn text(&self, name: &str) -> String {
        unpack(&fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}")))
    }

    /// The files below a folder that are not hidden, sorted, relative to the working directory.
    pub fn published(&self, folder: &str) -> Vec<String> {
        let walk = walkdir::WalkDir::new(self.path(folder)).min_depth(1).into_iter();
        let visible = walk.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
        let files = visible.flatten().filter(|entry| entry.file_type().is_file());
        let mut names: Vec<_> =
            files.map(|file| file.path().strip_prefix(self.root.path()).unwrap().display().to_string()).collect();
        names.sort();
        names
    }

    /// The lines of all the published files below a folder.
    pub fn lines(&self, folder: &str) -> Vec<String> {
        self.published(folder)
            .iter()
            .flat_map(|name| self.text(name).lines().map(String::from).collect::<Vec<_>>())
            .collect()
    }

    /// Another program, set up to run here.
    pub fn command_of(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.root.path()).stdin(Stdio::null());
        command.env_remove("NOTIFY_SOCKET");
        command.env_remove("PROCESSOR_STATE_DIR").env_remove("AWS_PROFILE").envs(AWS_ENV).envs(self.env.clone());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.command_of(env!("CARGO_BIN_EXE_processor"));
        command.args(args);
        command
    }

    /// Runs the program to its end.
    pub fn call(&self, args: &[&str]) -> Ended {
        Running::spawn(&mut self.command(args)).wait()
    }

    /// Starts a topology, saved as `topology.toml`.
    pub fn start(&self, topology: &str) -> Running {
        Running::spawn(&mut self.put("topology.toml", topology).command(&["topology.toml"]))
    }

    /// Runs a topology to its end.
    pub fn run(&self, topology: &str) -> Ended {
        self.start(topology).wait()
    }
}

/// A process, killed when this is dropped.
pub struct Running {
    pub child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Running {
    pub fn spawn(command: &mut Command) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let sink = |file: &tempfile::NamedTempFile| File::options().append(true).open(file.path()).unwrap();
        let child = command.stdout(sink(&stdout)).stderr(sink(&stderr)).spawn().unwrap();
        Running { child, stdout, stderr }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stdout.path()).unwrap()).into()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stderr.path()).unwrap()).into()
    }

    /// Sends SIGTERM and waits.
    pub fn stop(self) -> Ended {
        self.signal(Signal::TERM);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ended {
        let ended = within(Duration::from_secs(180), || self.child.try_wait().unwrap().is_some());
        assert!(ended, "the program hangs:\n{}", self.stderr());
        Ended { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn status(self, code: i32) -> Ended {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that it printed this text. Quotes match their escaped form in JSON logs too.
    #[track_caller]
    pub fn says(self, text: &str) -> Ended {
        let printed = format!("{}{}", self.stdout, self.stderr);
        assert!(printed.contains(text) || printed.replace("\\\"", "\"").contains(text), "no {text:?} in:\n{printed}");
        self
    }
}

fn within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
    true
}

/// Waits until something is true, and fails if it never is.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(within(Duration::from_secs(120), condition), "gave up waiting until {what}");
}

/// A port below those that the system hands out, so that nothing takes it before its server binds it.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(10_000..30_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// The text of gzip, zstd or plain content. A cut stream fails the test.
pub fn unpack(content: &[u8]) -> String {
    let mut text = Vec::new();
    match content {
        [0x1f, 0x8b, ..] => drop(flate2::read::MultiGzDecoder::new(content).read_to_end(&mut text).unwrap()),
        [0x28, 0xb5, ..] => text = zstd::decode_all(content).unwrap(),
        _ => text = content.into(),
    }
    String::from_utf8_lossy(&text).into()
}
