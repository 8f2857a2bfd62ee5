//! A batch that is worth interrupting: many sources, Dedup, partitions and rotation.

use std::path::PathBuf;

use crate::program::{Ended, Folder, gzip};

pub const PARTITIONS: usize = 3;

/// Each source repeats some keys of the one before, so a forgotten key shows as a duplicate.
pub struct Job {
    pub sources: usize,
    pub records: usize,
    /// The size at which files rotate.
    pub rotate: &'static str,
}

impl Job {
    fn records_of(&self, source: usize) -> impl Iterator<Item = (usize, String)> {
        let first = source * self.records * 3 / 4;
        (first..first + self.records).map(move |key| (key, format!("{key},p{},\"from\n{source}\"", key % PARTITIONS)))
    }

    pub fn total(&self) -> u64 {
        (self.sources * self.records) as u64
    }

    /// A folder with the sources and `topology.toml`, which ends with `more`.
    pub fn lay_out(&self, folder: Folder, more: &str) -> Folder {
        for source in 0..self.sources {
            let text: String = self.records_of(source).map(|(_, record)| record + "\n").collect();
            let text = format!("key,part,origin\n{text}");
            folder.put(&format!("in/{source:03}.csv"), if source % 2 == 0 { gzip(text) } else { text.into() });
        }
        let rotate = self.rotate;
        let topology = format!(
            r#"
            general.checkpoint_interval = "5ms"
            input = {{ name = "List", config.Files = ["in/*.csv"] }}
            filter = [{{ name = "Dedup", config.Fields = ["key"] }}]
            [output]
            name = "FileWriter"
            config.PathString = "out/{{{{.part}}}}/{{{{.Rotation}}}}.csv.gz"
            config.RotateSize = "{rotate}"
            {more}"#
        );
        folder.put("topology.toml", topology);
        folder
    }

    /// Asserts that these files hold each key's first record once, each under one header.
    #[track_caller]
    pub fn check(&self, files: impl IntoIterator<Item = String>, context: &str) {
        let mut seen = std::collections::HashSet::new();
        let all = (0..self.sources).flat_map(|source| self.records_of(source));
        let mut want: Vec<String> = all.filter(|(key, _)| seen.insert(*key)).map(|(_, record)| record).collect();
        let mut got = Vec::new();
        for text in files {
            let body = text.strip_prefix("key,part,origin\n").unwrap_or_else(|| panic!("{context}: no header"));
            got.extend(body.split_inclusive("\"\n").map(|record| record.trim_end().to_owned()));
        }
        want.sort();
        got.sort();
        let odd = got.iter().zip(&want).find(|(got, want)| got != want);
        assert!(got == want, "{context}: {} records for {}; first difference: {odd:?}", got.len(), want.len());
    }

    #[track_caller]
    pub fn check_folder(&self, folder: &Folder, context: &str) {
        self.check(folder.published("out").iter().map(|name| folder.text(name)), context);
        let hidden = walkdir::WalkDir::new(folder.path("out")).into_iter().flatten();
        let hidden: Vec<_> = hidden.filter(|entry| entry.file_name().to_string_lossy().starts_with('.')).collect();
        assert!(hidden.is_empty(), "{context}: left {hidden:?}");
    }
}

/// The manifest of the folder's one unfinished run.
pub fn manifest(folder: &Folder) -> Option<PathBuf> {
    let jobs = std::fs::read_dir(folder.path(".processor/jobs")).ok()?;
    jobs.flatten().map(|job| job.path().join("manifest")).find(|path| path.exists())
}

/// How many records a run that reached its last stats lines had read.
pub fn records_read(ended: &Ended) -> Option<u64> {
    ended.stdout.split_once("--- Records: ")?.1.split(' ').next()?.parse().ok()
}

/// Runs `topology.toml`, and kills it at the nth step of its commits.
pub fn crash_at(folder: &Folder, step: u32) -> Ended {
    let mut command = folder.command(&["topology.toml"]);
    crate::program::Running::spawn(command.env("PROCESSOR_CRASH_AT", step.to_string())).wait()
}

/// Kills run after run, until one has died with part of the work checkpointed and published.
pub fn leave_unfinished(folder: &Folder) {
    for step in 4.. {
        assert_eq!(crash_at(folder, step).code, None, "the job ended before it could be killed");
        if !folder.published("out").is_empty() {
            return;
        }
    }
}
