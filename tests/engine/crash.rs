//! Kills a batch that has Dedup, partitions, rotation and an upload to S3, and runs it again.

use std::time::Instant;

use rustix::process::Signal;

use super::job::{Job, crash_at, manifest, records_read};
use crate::program::{Folder, Running};
use crate::servers::{Bucket, moto};

fn with_bucket(job: &Job) -> (Folder, Bucket) {
    let bucket = Bucket::new();
    let upload = format!(
        "[upload]\nname = 'S3'\nconfig = {{ Bucket = '{}', SourceBasePath = 'out', StagingPath = 'staging' }}",
        bucket.name
    );
    (job.lay_out(Folder::new().env("AWS_ENDPOINT_URL", moto().url()), &upload), bucket)
}

#[track_caller]
fn check(job: &Job, folder: &Folder, bucket: &Bucket, context: &str) {
    job.check(bucket.keys().iter().map(|key| bucket.text(key)), context);
    assert_eq!((folder.published("out"), folder.published("staging")), (vec![], vec![]), "{context}");
    assert_eq!(manifest(folder), None, "{context}");
}

#[test]
fn a_kill_at_every_step_of_the_commit_leaves_each_record_once() {
    let job = Job { sources: 4, records: 150, rotate: "500B" };
    for step in 1.. {
        let (folder, bucket) = with_bucket(&job);
        let survived = crash_at(&folder, step).code.is_some();
        // The run that recovers is killed as well.
        if !survived && crash_at(&folder, 1 + step % 4).code.is_none() {
            folder.call(&["topology.toml"]).status(0);
        }
        check(&job, &folder, &bucket, &format!("killed at step {step}"));
        if survived {
            assert!(step > 15, "only {step} steps were met");
            return;
        }
    }
}

/// `PROCESSOR_KILLS=500` makes it the long run.
#[test]
fn kills_at_random_moments_leave_each_record_once() {
    let wanted: u32 = std::env::var("PROCESSOR_KILLS").map_or(15, |count| count.parse().unwrap());
    let job = Job { sources: 6, records: 14_000, rotate: "30KB" };
    let (folder, bucket) = with_bucket(&job);
    let start = Instant::now();
    folder.call(&["topology.toml"]).status(0);
    let undisturbed = start.elapsed();
    check(&job, &folder, &bucket, "undisturbed");

    let (mut random, mut kills, mut jobs, mut resumed_midway) = (fastrand::Rng::with_seed(4), 0, 0, 0);
    while kills < wanted || resumed_midway == 0 {
        let (folder, bucket) = with_bucket(&job);
        jobs += 1;
        for attempt in 0.. {
            let running = Running::spawn(&mut folder.command(&["topology.toml"]));
            if attempt < 5 {
                std::thread::sleep(undisturbed.mul_f64(random.f64() * 0.4));
                running.signal(Signal::KILL);
            }
            let ended = running.wait();
            kills += u32::from(ended.code.is_none());
            // The last stats come just before the mark, and a run that is marked finished is done.
            if let (Some(read), None) = (records_read(&ended), manifest(&folder)) {
                assert!(matches!(ended.code, None | Some(0)), "{ended:?}");
                resumed_midway += u32::from(read < job.total());
                break;
            }
            assert_eq!(ended.code, None, "{ended:?}");
        }
        check(&job, &folder, &bucket, &format!("job {jobs}"));
        assert!(jobs < 20 + wanted, "the kills interrupt nothing");
    }
    println!("{kills} kills in {jobs} jobs, of which {resumed_midway} ended in a run that read only a part");
}
