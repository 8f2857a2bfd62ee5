//! Each tutorial runs as it is written.

use std::fs::{self, File};
use std::io::Write;

use rustix::process::Signal;

use super::page::Page;
use super::{checkout, example};
use crate::program::{Running, eventually};

macro_rules! tutorials {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            Page::read(&format!("tutorials/{}/README.md", stringify!($name).replace('_', "-"))).run();
        }
    )*};
}

tutorials!(basic, access_logs, word_count, best_bid, privacy_scrub, two_stage, custom_filter, stateful_filter);

/// The last section of the stateful tutorial, but with the restart after the fifth click: no later
/// click is the third user's, so only a timer from the first run can end that cart.
#[test]
fn carts_and_their_timers_survive_a_restart() {
    let restarted_after = |signal| {
        let folder = checkout().env("CLICKS", "live.csv").env("FOLLOW", "true");
        let clicks = fs::read_to_string(folder.path("tutorials/stateful-filter/clicks.csv")).unwrap();
        let clicks: Vec<_> = clicks.split_inclusive('\n').collect();
        let start = || {
            Running::spawn(folder.command_of(example("stateful-filter")).arg("tutorials/stateful-filter/topology.toml"))
        };
        let rows = |kind: &str| {
            let mut rows = folder.lines(&format!("out/carts/{kind}"));
            rows.retain(|row| row != "user,items,cents");
            rows.sort();
            rows
        };

        folder.put("live.csv", clicks[..6].concat());
        let first = start();
        eventually("the first order is published", || !rows("orders").is_empty());
        first.signal(signal);
        first.wait();
        assert_eq!(rows("abandoned"), [""; 0]);

        let mut live = File::options().append(true).open(folder.path("live.csv")).unwrap();
        live.write_all(clicks[6..].concat().as_bytes()).unwrap();
        let second = start();
        eventually("both carts are abandoned", || rows("abandoned").len() >= 2);
        second.stop().status(0).says("Records: 2 read");
        assert_eq!(rows("orders"), ["u1,2,4300", "u2,1,800"]);
        assert_eq!(rows("abandoned"), ["u2,1,2400", "u3,1,800"]);
    };
    std::thread::scope(|scope| {
        for signal in [Signal::INT, Signal::KILL] {
            scope.spawn(move || restarted_after(signal));
        }
    });
}
