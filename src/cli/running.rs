//! Running one topology as a process: logs, signals, stats and the exit status.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use tracing::{error, info, warn};

use super::arguments::Arguments;
use super::stats::Display;
use crate::project::Recording;
use crate::{Control, Loader, Registry, Result, RunOptions, Status, Summary};

pub(super) fn run(registry: &Registry, arguments: &Arguments) -> Result<u8> {
    let path = arguments.topology.clone().context("name a topology")?;
    let loader = arguments.loader(registry)?;
    let topology = loader.load(&path)?;

    let terminal = std::io::stderr().is_terminal();
    let display = Arc::new(Display::new(terminal, topology.uses_stdout()));
    arguments.start_log(display.bar());
    if arguments.pprof.is_some() {
        warn!("-pprof is for Go programs, and does nothing here");
    }

    let mut options = RunOptions::in_folder(&arguments.state_dir);
    Signals::handle(options.control.clone(), topology.is_endless().then_some((loader, path)))?;
    options.on_ready = Some(Arc::new(|()| notify(&[NotifyState::Ready])));
    let ticking = display.clone();
    options.on_stats = Some(Arc::new(move |stats| ticking.tick(stats)));
    let (summary_path, shown) = (arguments.summary.clone(), Arc::new(OnceLock::new()));
    let recording = Recording::begin(&arguments.state_dir, &topology, |_| ());
    recording.observe(&mut options);
    let (told, recorded) = (shown.clone(), recording.clone());
    options.on_end = Some(Arc::new(move |summary| {
        display.end(&summary.stats);
        tell(summary);
        recorded.finish(summary, 0);
        let saved = summary_path.iter().try_for_each(|path| {
            std::fs::write(path, serde_json::to_string(summary)? + "\n")
                .with_context(|| format!("cannot write {}", path.display()))
        });
        let _ = told.set((summary.status, saved.inspect_err(|error| error!("{error:#}")).is_ok()));
    }));
    let summary = topology.run(&options);
    let (status, saved) = shown.get().copied().unwrap_or((summary.status, true));
    if status != summary.status {
        tell(&summary);
        recording.finish(&summary, 0);
    }
    Ok(if saved { summary.status } else { Status::Failed }.code())
}

pub(super) fn tell(summary: &Summary) {
    match (&summary.message, summary.status) {
        (Some(message), Status::Failed) => error!("{message}"),
        (Some(message), _) => warn!("{message}"),
        (None, _) => {}
    }
}

/// Tells systemd, if it is listening.
fn notify(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}

/// Passes signals on to the run, and tells whoever starts further runs.
pub(super) struct Signals {
    /// The first signal that asked for a stop.
    pub stopped: Arc<OnceLock<i32>>,
    woken: crossbeam_channel::Receiver<()>,
}

impl Signals {
    /// `daemon` is how to load the topology again. A batch leaves SIGHUP alone, so that `nohup` works.
    pub fn handle(control: Control, daemon: Option<(Loader, PathBuf)>) -> Result<Signals> {
        // With SIGXFSZ caught, a file that passes the limit is a write error like any other.
        let mut signals = signal_hook::iterator::Signals::new(
            [SIGINT, SIGTERM, SIGXFSZ].into_iter().chain(daemon.as_ref().map(|_| SIGHUP)),
        )?;
        let (stopped, (wake, woken)) = (Arc::new(OnceLock::new()), crossbeam_channel::bounded(1));
        let first = stopped.clone();
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            let mut interrupts = 0;
            for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
                if let (SIGHUP, Some((loader, path))) = (signal, &daemon) {
                    match loader.load(path) {
                        Ok(topology) if topology.is_endless() => control.reload(topology),
                        Ok(_) => error!("not reloaded, since the new input is not endless; the old topology goes on"),
                        Err(mistakes) => error!("not reloaded; the old topology goes on:\n{mistakes}"),
                    }
                    continue;
                }
                interrupts += i32::from(signal == SIGINT);
                if interrupts > 1 {
                    // The last checkpoint stands, as after any kill.
                    std::process::exit(128 + SIGINT);
                }
                info!("stopping{}", if signal == SIGINT { "; interrupt again to quit at once" } else { "" });
                notify(&[NotifyState::Stopping]);
                let _ = first.set(signal);
                let _ = wake.try_send(());
                control.stop_for(signal);
            }
        })?;
        Ok(Signals { stopped, woken })
    }

    /// Waits, but not past a stop. Returns whether none has come.
    pub fn sleep(&self, time: Duration) -> bool {
        let _ = self.woken.recv_timeout(time);
        self.stopped.get().is_none()
    }
}
