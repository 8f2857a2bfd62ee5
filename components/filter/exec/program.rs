//! A running program, and the pipes to and from it.
//!
//! One thread both writes and reads, without blocking on either, so that a program which waits for
//! room for its output can never wait for one that waits to give it input.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use processor::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};

/// Takes the program's output, piece by piece.
pub type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Dropping it ends the program, and whatever that has started.
pub struct Program {
    name: String,
    child: Child,
    /// Whether the child has ended, so that its id may now be another's.
    ended: bool,
    stdin: Option<PipeWriter>,
    /// The program's own end of its stdin, which shows what it has left unread.
    unread: PipeReader,
    stdout: Option<PipeReader>,
    buffer: Vec<u8>,
    timeout: Duration,
}

impl Program {
    /// Starts a program. It may keep a caller waiting for `timeout` without reading or writing.
    pub fn start(name: &str, arguments: &[String], timeout: Duration) -> Result<Program> {
        let ((unread, stdin), (stdout, written)) = (io::pipe()?, io::pipe()?);
        rustix::io::ioctl_fionbio(&stdin, true)?;
        rustix::io::ioctl_fionbio(&stdout, true)?;
        // In a group of its own it does not get the terminal's Ctrl-C, and so can still be drained.
        let child =
            Command::new(name).args(arguments).stdin(unread.try_clone()?).stdout(written).process_group(0).spawn();
        let child = child.with_context(|| {
            format!("cannot start {name:?} (Command is the program, then each argument as an item of its own)")
        })?;
        let (name, buffer) = (name.into(), vec![0; 64 << 10]);
        Ok(Program { name, child, ended: false, stdin: Some(stdin), unread, stdout: Some(stdout), buffer, timeout })
    }

    /// Gives the program all of `input`, and takes the output that it has by then.
    pub fn feed(&mut self, mut input: &[u8], take: Take) -> Result<()> {
        let mut heard = Instant::now();
        while !input.is_empty() {
            let written = ready(self.stdin.as_ref().map_or(Ok(0), |mut stdin| stdin.write(input)))?;
            input = &input[written.unwrap_or(0)..];
            if self.read(take)? || written.is_some() {
                heard = Instant::now();
            } else if self.has_ended()? {
                return Err(self.left_early());
            } else {
                self.wait(heard)?;
            }
        }
        Ok(())
    }

    /// Closes the program's stdin, takes the rest of its output, and sees that it ends well.
    pub fn close(mut self, take: Take) -> Result<()> {
        self.stdin = None;
        let mut heard = Instant::now();
        loop {
            if self.read(take)? {
                heard = Instant::now();
            } else if self.has_ended()? && self.stdout.is_none() {
                return if rustix::io::ioctl_fionread(&self.unread)? == 0 { Ok(()) } else { Err(self.left_early()) };
            } else {
                self.wait(heard)?;
            }
        }
    }

    /// Whether there was any output, or its end.
    fn read(&mut self, take: Take) -> Result<bool> {
        let Some(stdout) = &mut self.stdout else { return Ok(false) };
        match ready(stdout.read(&mut self.buffer))? {
            None => return Ok(false),
            Some(0) => self.stdout = None,
            Some(length) => take(&self.buffer[..length])?,
        }
        Ok(true)
    }

    /// It is an error if the program has failed.
    fn has_ended(&mut self) -> Result<bool> {
        let Some(status) = self.child.try_wait()? else { return Ok(false) };
        self.ended = true;
        ensure!(status.success(), "{} failed ({status})", self.name);
        Ok(true)
    }

    fn left_early(&self) -> processor::Error {
        anyhow::anyhow!("{} ended with records unread; it must read its stdin to the end", self.name)
    }

    /// Waits until a pipe is ready, or for a moment: no pipe shows that the program has ended.
    fn wait(&self, heard: Instant) -> Result<()> {
        let silence = heard.elapsed();
        if silence > self.timeout {
            let what = if self.stdin.is_some() { "read or written anything" } else { "ended after its stdin closed" };
            bail!("{} has not {what} within {:?}; raise Timeout if it needs longer", self.name, self.timeout);
        }
        let pipes = [
            self.stdin.as_ref().map(|pipe| PollFd::from_borrowed_fd(pipe.as_fd(), PollFlags::OUT)),
            self.stdout.as_ref().map(|pipe| PollFd::from_borrowed_fd(pipe.as_fd(), PollFlags::IN)),
        ];
        let moment = Timespec::try_from(silence.clamp(Duration::from_millis(1), Duration::from_millis(100)))?;
        ready(poll(&mut pipes.into_iter().flatten().collect::<Vec<_>>(), Some(&moment)).map_err(Into::into))?;
        Ok(())
    }
}

/// `None` if the call should be made again later.
fn ready(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        if !self.ended {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
