use std::hash::BuildHasher;

use anyhow::{Context, ensure};
use hashbrown::HashTable;
use processor::config::Period;
use processor::format::{CsvOptions, Table};
use processor::{Field, Filter, Record, Result, Run, Setup, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::key;
use super::side_input::SideInput;
use crate::components::expression::list;
use crate::components::store::{self, Location};

/// Adds fields from the row of a table that has the record's key.
///
/// The table is a file with a header, read as a source is and held in memory. Keys are compared as
/// text, and one with an empty part matches nothing. Two rows that give one key different values
/// are an error.
///
/// ```toml
/// File = "users.csv"
/// On = ["bidder = id"]
/// Add = ["country", "bidder_name = name"]
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The table: a path, or an `s3://` or `https://` URL.
    file: String,
    /// The key. Each part is a name that the record and the table share, or `field = column`.
    on: Vec<String>,
    /// What to add, in the same form.
    #[serde(default)]
    add: Vec<String>,
    /// What becomes of a record whose key is not in the table.
    #[serde(default)]
    missing: Missing,
    /// How often the table is read again. If that fails, the old one stays in use.
    refresh_every: Option<Period>,
    /// The AWS region of the bucket. Unset, it comes from the environment.
    region: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Missing {
    /// It goes on, with the added fields empty.
    #[default]
    Empty,
    /// It is dropped.
    Drop,
    /// It is a reject.
    Reject,
}

#[derive(Clone)]
pub struct Lookup {
    on: Vec<Field>,
    add: Vec<Field>,
    missing: Missing,
    reason: String,
    loader: Loader,
    refresh_every: Option<Period>,
    rows: SideInput<Rows>,
    key: Vec<u8>,
}

/// What it takes to read the table.
#[derive(Clone)]
struct Loader {
    file: String,
    region: Option<String>,
    csv: CsvOptions,
    on: Vec<String>,
    add: Vec<String>,
}

/// The values to add, for each key.
#[derive(Default)]
struct Rows {
    /// Each row's key and then its values, side by side so that one fetch from memory has both.
    list: Vec<u8>,
    /// Where each row starts in `list`.
    starts: HashTable<usize>,
    hasher: foldhash::fast::RandomState,
}

impl Rows {
    fn items(&self, start: usize) -> impl Iterator<Item = &[u8]> {
        list::items(&self.list[start..])
    }

    /// The values of a key's row, and then those of later rows.
    #[inline]
    fn get(&self, key: &[u8]) -> Option<impl Iterator<Item = &[u8]> + use<'_>> {
        let start = self.starts.find(self.hasher.hash_one(key), |&start| self.items(start).next() == Some(key))?;
        Some(self.items(*start).skip(1))
    }

    fn insert<'a>(&mut self, key: &[u8], values: impl Iterator<Item = &'a [u8]>) {
        let start = self.list.len();
        list::push(&mut self.list, key);
        values.for_each(|value| list::push(&mut self.list, value));
        let hash = |&start: &usize| self.hasher.hash_one(list::items(&self.list[start..]).next().unwrap_or_default());
        self.starts.insert_unique(hash(&start), start, hash);
    }
}

impl Loader {
    fn load(&self) -> Result<Rows> {
        let name = Location::parse(&self.file)?.to_string();
        let table = Table::read(&name, store::open(&self.file, self.region.as_deref())?, &self.csv)?;
        self.index(&table).with_context(|| format!("cannot use {name}"))
    }

    fn index(&self, table: &Table) -> Result<Rows> {
        let columns = |names: &[String]| names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>();
        let (on, add) = (columns(&self.on)?, columns(&self.add)?);
        let (mut rows, mut key) =
            (Rows { starts: HashTable::with_capacity(table.rows.len()), ..Rows::default() }, Vec::new());
        let has_key = |(row, _): &(&Vec<Vec<u8>>, usize)| on.iter().all(|&column| !row[column].is_empty());
        for (row, number) in table.rows.iter().zip(1..).filter(has_key) {
            key.clear();
            key::append(on.iter().map(|&column| &row[column][..]), &mut key);
            let values = add.iter().map(|&column| &row[column][..]);
            if let Some(earlier) = rows.get(&key) {
                ensure!(
                    earlier.take(add.len()).eq(values),
                    "row {number} below the header gives other values to the {} of an earlier row; \
                     remove one of them, or add a column to On",
                    self.on.join(" and ")
                );
                continue;
            }
            rows.insert(&key, values);
        }
        Ok(rows)
    }
}

/// The fields and the columns of a list of `name` or `field = column`.
fn sides(pairs: &[String]) -> (Vec<&str>, Vec<String>) {
    let split = pairs.iter().map(|pair| pair.split_once('=').unwrap_or((pair, pair)));
    split.map(|(field, column)| (field.trim(), column.trim().to_string())).unzip()
}

impl Filter for Lookup {
    const NAME: &str = "Lookup";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if config.on.is_empty() {
            setup.mistake("On", "name at least one field");
        }
        if config.add.is_empty() && matches!(config.missing, Missing::Empty) {
            setup.mistake("Add", "name the columns to add, or set Missing to \"drop\" or \"reject\"");
        }
        match Location::parse(&config.file) {
            Ok(location) => setup.reads(&globset::escape(&location.to_string())),
            Err(error) => setup.mistake("File", error),
        }
        let ((keys, on), (added, add)) = (sides(&config.on), sides(&config.add));
        Ok(Lookup {
            on: setup.fields(&keys),
            add: added.iter().map(|name| setup.add_field(name)).collect(),
            missing: config.missing,
            reason: format!("the table has no row for this {}", keys.join(" and ")),
            loader: Loader { file: config.file, region: config.region, csv: setup.csv().clone(), on, add },
            refresh_every: config.refresh_every,
            rows: SideInput::default(),
            key: Vec::new(),
        })
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        let loader = self.loader.clone();
        self.rows = SideInput::load(run, self.refresh_every, move || loader.load())?;
        Ok(())
    }

    fn begin_batch(&mut self) -> Result<()> {
        self.rows.update();
        Ok(())
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let key = match self.on[..] {
            [field] => record.get(field),
            _ => {
                self.key.clear();
                key::append(self.on.iter().map(|&field| record.get(field)), &mut self.key);
                &self.key
            }
        };
        match (self.rows.get(key), self.missing) {
            (Some(values), _) => self.add.iter().zip(values).for_each(|(&to, value)| record.set(to, value)),
            (None, Missing::Empty) => self.add.iter().for_each(|&to| record.clear(to)),
            (None, Missing::Drop) => return Verdict::Drop,
            (None, Missing::Reject) => return Verdict::reject(self.reason.clone()),
        }
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use processor::testing::Applied;

    use super::super::trial::run;

    fn join(table: &str, config: &str) -> Result<Applied, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, table).unwrap();
        let config = format!("File = {:?}\n{config}", file.path());
        run("Lookup", &config, &[["1", "x"], ["1", "y"], ["", "x"]]).map_err(|error| format!("{error:#}"))
    }

    #[test]
    fn joins_on_several_columns() {
        let table = "Item Id;b;size;name\n1;x;9;one\n1;x;9;one\n;x;8;blank\n;x;7;blank\n";
        let join = |missing: &str| {
            join(table, &format!("On = ['a = item_id', 'b']\nAdd = ['label = name', 'size']\nMissing = '{missing}'"))
                .unwrap()
        };
        assert_eq!(join("empty").titles, ["a", "b", "label", "size"]);
        assert_eq!(join("empty").rows, [["1", "x", "one", "9"], ["1", "y", "", ""], ["", "x", "", ""]]);
        assert_eq!(join("drop").rows, [["1", "x", "one", "9"]]);
        assert_eq!(join("reject").rejects, ["the table has no row for this a and b"; 2]);
    }

    #[test]
    fn refuses_a_table_that_is_ambiguous_or_lacks_a_column() {
        let error = |table| join(table, "On = ['a']\nAdd = ['size']").unwrap_err();
        assert!(error("a,size\n1,9\n2,9\n1,8\n").contains("row 3 below the header"));
        assert!(error("a,sizes\n1,9\n").contains("did you mean \"sizes\""));
    }
}
