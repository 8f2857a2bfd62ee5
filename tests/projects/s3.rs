//! Builds that read from S3 and upload to it.

use super::{Project, TOTALS, topology};
use crate::program::{Folder, Running, eventually};
use crate::servers::{Bucket, Proxy, moto};

fn project() -> (Folder, Bucket, Proxy) {
    let (proxy, bucket) = (Proxy::to(moto().port), Bucket::new());
    let folder = Folder::new().env("AWS_ENDPOINT_URL", proxy.url());
    let paths = "Prefix = 'clean', SourceBasePath = 'tmp', StagingPath = 'staging'";
    let upload = format!("[upload]\nname = 'S3'\nconfig = {{ Bucket = '{}', {paths} }}\n", bucket.name);
    folder.put("z-clean.toml", topology(&bucket.url("in/*.csv"), "tmp/{{.who}}/{{.Source}}.csv", &upload));
    folder.put("a-totals.toml", topology(&bucket.url("clean/"), "out/totals.csv", TOTALS));
    (folder, bucket, proxy)
}

#[test]
fn an_unchanged_bucket_costs_listings_alone_and_changes_follow_through() {
    let (folder, bucket, proxy) = project();
    bucket.put("in/a.csv", "who,amount\nann,1\nbo,2\n").put("in/b.csv", "who,amount\ncy,3\n");
    folder.build(&[]).status(0);
    assert_eq!(folder.totals(), "ann,1 bo,2 cy,3");
    let others_since = |start: usize| -> Vec<String> {
        let others = proxy.requests().into_iter().skip(start).filter(|request| !request.target.contains("list-type=2"));
        others.map(|request| format!("{} {}", request.method, request.target.split('?').next().unwrap())).collect()
    };
    let start = proxy.requests().len();
    assert_eq!(folder.build(&[]).status(0).stdout.matches("up to date").count(), 2);
    assert_eq!(others_since(start), [""; 0]);

    let start = proxy.requests().len();
    bucket.put("in/c.csv", "who,amount\ndi,4\n");
    folder.build(&["z-clean.toml"]).status(0);
    assert_eq!(
        others_since(start),
        [format!("GET /{}/in/c.csv", bucket.name), format!("PUT /{}/clean/di/c.csv", bucket.name)]
    );

    bucket.put("in/a.csv", "who,amount\nann,7\ncy,2\n").delete("clean/cy/b.csv");
    bucket.delete("in/c.csv");
    folder.build(&["--prune"]).status(0);
    assert_eq!(bucket.keys(), ["clean/ann/a.csv", "clean/cy/a.csv", "clean/cy/b.csv", "in/a.csv", "in/b.csv"]);
    assert_eq!(folder.totals(), "ann,7 cy,5");
    folder.call(&["inspect", "out/totals.csv"]).status(0).says(&format!("└─ {}", bucket.url("in/b.csv")));
}

#[test]
fn a_watch_sees_new_objects() {
    let (folder, bucket, _proxy) = project();
    let watch = Running::spawn(&mut folder.command(&["build", "--watch", "--settle", "200ms"]));
    eventually("it watches", || watch.stderr().contains("watching"));
    bucket.put("in/a.csv", "who,amount\nann,1\n");
    eventually("it is built", || folder.totals() == "ann,1");
    watch.stop().status(0);
}

#[test]
fn a_new_project_runs_against_s3_with_its_other_settings() {
    let (folder, bucket) = (Folder::new().env("AWS_ENDPOINT_URL", moto().url()), Bucket::named("my-bucket"));
    folder.call(&["new", "."]).status(0);
    bucket.put("orders/day.csv", folder.text("data/orders.csv"));
    folder.build(&["--env-file", "production.env"]).status(0);
    folder.build(&["--env-file", "local.env", "--prune"]).status(0);
    assert_eq!(bucket.text("totals/totals.csv"), folder.text("out/totals.csv"));
}
