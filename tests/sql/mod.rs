//! SQL expressions, and the filters that take them.

mod aggregate;
mod daemon;
mod duckdb;
mod expressions;

/// A topology that reads `in/*.csv` through one filter and writes `output`.
fn topology(filter: &str, config: &str, output: &str) -> String {
    format!(
        "[input]\nname = 'List'\nconfig.Files = ['in/*.csv']\n\
         [[filter]]\nname = '{filter}'\n[filter.config]\n{config}\n\
         [output]\nname = 'FileWriter'\nconfig.PathString = '{output}'\n"
    )
}

/// A TOML list of strings.
fn list(items: &[impl AsRef<str>]) -> String {
    serde_json::to_string(&items.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap().replace('$', "$$")
}
