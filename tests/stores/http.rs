//! List over HTTP.

use super::{concatenate, rows};
use crate::program::{Folder, Running, gzip};
use crate::servers::{Fault, Proxy};

#[test]
fn files_and_lists_are_fetched_through_redirects() {
    let server = Proxy::answering(|request| match &*request.target {
        "/list" => Fault::reply(200, format!("http://{0}/get?page=1\nhttp://{0}/get?page=2\n", request.header("host"))),
        "/get?page=1" => Fault::Reply(200, vec![("etag", "\"1\"".into())], gzip(rows(0..2))),
        "/get?page=2" => Fault::Reply(302, vec![("location", "/moved".into())], Vec::new()),
        _ => Fault::Reply(200, vec![("etag", "\"1\"".into())], rows(2..4).into()),
    });
    let folder = Folder::new();
    folder.run(&concatenate(&format!("Files = ['@{}/list']", server.url()))).status(0);
    assert_eq!(folder.text("out/all.csv"), rows(0..4));
}

#[test]
fn a_busy_server_is_asked_again() {
    let mut replies = [Fault::Unavailable, Fault::HangUp, Fault::reply(200, rows(0..2))].into_iter();
    let (server, folder) = (Proxy::answering(move |_| replies.next().unwrap()), Folder::new());
    folder.run(&concatenate(&format!("Files = ['{}/a.csv']", server.url()))).status(0);
    assert_eq!(folder.text("out/all.csv"), rows(0..2));
}

#[test]
fn a_bad_reply_fails_the_run_without_showing_credentials() {
    let cut = Fault::Reply(200, vec![("content-length", "1000".into())], rows(0..3).into());
    for (reply, message) in [(Fault::reply(404, "0,a\n"), "404"), (Fault::reply(206, "0,a\n"), "206"), (cut, "a.csv")] {
        let server = Proxy::answering(move |_| reply.clone());
        let folder = Folder::new();
        let files = format!("Files = ['http://me:hunter2@127.0.0.1:{}/a.csv?token=hunter2']", server.port);
        let ended = folder.put("t.toml", concatenate(&files)).call(&["-v", "t.toml"]);
        let ended = ended.status(1).says(message).says(&format!("{}/a.csv", server.url()));
        assert!(!format!("{ended:?}").contains("hunter2"), "{ended:?}");
        assert_eq!(server.requests()[0].header("authorization"), "Basic bWU6aHVudGVyMg==");
        assert_eq!(folder.published("out"), [""; 0]);
    }
}

#[test]
fn a_killed_download_resumes() {
    let server = Proxy::answering(|_| Fault::Reply(200, vec![("etag", "\"1\"".into())], rows(0..200_000).into()));
    let (folder, files) = (Folder::new(), format!("Files = ['{}/a.csv']", server.url()));
    folder.put("t.toml", format!("general.checkpoint_interval = '1ms'\n{}", concatenate(&files)));
    let run =
        |step: u32| Running::spawn(folder.command(&["t.toml"]).env("PROCESSOR_CRASH_AT", step.to_string())).wait();
    (3..).map(run).find(|ended| ended.code.is_some()).unwrap().status(0).says("resuming an unfinished run");
    assert!(folder.text("out/all.csv") == rows(0..200_000));
}
