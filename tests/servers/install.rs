//! Installs the packages that tests need, once, in `$PROCESSOR_TEST_TOOLS` or else below `target`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The interpreter of a virtual environment that has these packages, given as `name==version`.
pub fn python(packages: &[&str]) -> PathBuf {
    let folder = install("python", packages, |folder| {
        run(Command::new("python3").args(["-m", "venv"]).arg(folder));
        run(Command::new(folder.join("bin/python"))
            .args(["-m", "pip", "install", "-q", "--no-compile"])
            .args(packages));
    });
    folder.join("bin/python")
}

/// A folder whose `node_modules` has these packages, given as `name@version`.
pub fn npm(packages: &[&str]) -> PathBuf {
    install("npm", packages, |folder| {
        run(Command::new("npm").args(["install", "--no-audit", "--no-fund", "--prefix"]).arg(folder).args(packages));
    })
}

fn install(kind: &str, packages: &[&str], fill: impl FnOnce(&Path)) -> PathBuf {
    let tools = std::env::var_os("PROCESSOR_TEST_TOOLS").map_or(env!("CARGO_TARGET_TMPDIR").into(), PathBuf::from);
    let name =
        format!("{kind}-{}", packages.join("-")).replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
    fs::create_dir_all(&tools).unwrap();
    let lock = File::create(tools.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let folder = std::path::absolute(tools.join(name)).unwrap();
    let installed = folder.join(".installed");
    if !installed.exists() {
        // An interrupted installation may have left anything.
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        fill(&folder);
        File::create(installed).unwrap();
    }
    folder
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}
