//! Which column and which fields a JSON key supplies.

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::Field;
use crate::record::{FieldTable, Layout, normalize};

/// What one key supplies.
#[derive(Clone, Debug, Default)]
pub(in crate::format) struct Target {
    pub column: Option<u32>,
    /// With each, whether it spells the key exactly. If two keys supply a field, that one wins.
    pub fields: SmallVec<[(Field, bool); 2]>,
}

/// The keys that one source's layout has a use for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keys {
    as_written: HashMap<String, Target>,
    /// By normalised name, the fields that have no column, since the first record lacked their key.
    unseen: HashMap<String, Vec<Field>>,
}

impl Keys {
    /// `spellings` are further keys for columns, where this source writes them in its own way.
    pub fn bind<'a>(layout: &mut Layout, fields: &FieldTable, spellings: impl Iterator<Item = (&'a str, u32)>) {
        let mut keys = Keys::default();
        let titles = layout.columns.iter().zip(0..).map(|(column, at)| (column.title.clone(), at));
        for (key, at) in titles.chain(spellings.map(|(key, at)| (key.into(), at))) {
            let readers = layout.reads.iter().filter(|read| read.1 == at && fields.name(read.0) != key);
            let fields = readers.map(|&(field, _)| (field, false)).collect();
            keys.as_written.insert(key, Target { column: Some(at), fields });
        }
        for (field, named) in fields.iter().filter(|(_, named)| named.from_source) {
            keys.as_written.entry(named.name.clone()).or_default().fields.insert(0, (field, true));
            let name = normalize(&named.name);
            if !name.is_empty() && layout.reads.iter().all(|read| read.0 != field) {
                let alike = keys.unseen.entry(name).or_default();
                layout.aliases.extend(alike.iter().flat_map(|&other| [(field, other), (other, field)]));
                alike.push(field);
            }
        }
        layout.keys = keys;
    }

    pub(super) fn target(&self, key: &str) -> Target {
        let mut target = self.as_written.get(key).cloned().unwrap_or_default();
        for &field in self.unseen.get(&normalize(key)).into_iter().flatten() {
            if !target.fields.contains(&(field, true)) {
                target.fields.push((field, false));
            }
        }
        target
    }
}
