//! What a filter can say in advance about the records that it will drop.

use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Field;

pub(crate) type Test = Box<dyn FnMut(&[u8]) -> Answer>;

/// What a [`Sieve`] says of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The filter drops such a record, provided that the earlier sieves gave `Pass` or `Keep`.
    Drop,
    /// The next sieve may be asked.
    Pass,
    /// The same. If every sieve says so, up to one that is [`last`](Sieve::last), the filter keeps the record as it is.
    Keep,
    /// Only the filter can tell, as when it would reject the record.
    Unknown,
}

/// True is `Pass`, and false is `Drop`.
impl From<bool> for Answer {
    #[inline]
    fn from(passes: bool) -> Answer {
        if passes { Answer::Pass } else { Answer::Drop }
    }
}

/// A test of one field, declared with [`Setup::sieve`](crate::Setup::sieve).
///
/// In a batch over Parquet, the engine applies the first filter's sieves to whole columns: once for
/// each entry of a dictionary, and with [`Bounds`] to a row group's least and greatest values. A row
/// that fails is counted as dropped without being read, and the others reach the filter unless all in
/// their batch are sure to be kept. So a sieve saves time and must change no result.
#[derive(Clone)]
#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
pub struct Sieve {
    pub(crate) field: Field,
    /// Makes a copy of the test.
    pub(crate) test: Arc<dyn Fn() -> Test + Send + Sync>,
    pub(crate) bounds: Option<Bounds>,
    pub(crate) is_last: bool,
}

/// The range outside which a [`Sieve`] drops every value of some kind. It may be wider than need be.
#[derive(Clone, Debug, PartialEq)]
pub enum Bounds {
    /// Integers, decimals with a point, and floats that are zero or between 10<sup>−15</sup> and 10<sup>15</sup> in size.
    Numbers(RangeInclusive<f64>),
    /// ISO dates and RFC 3339 times of the years 1 to 9999, in Unix microseconds.
    Times(RangeInclusive<i64>),
}

impl Sieve {
    /// `test` sees the field's value and depends on nothing else. It gives a `bool` or an [`Answer`].
    pub fn new<A: Into<Answer>>(field: Field, mut test: impl FnMut(&[u8]) -> A + Clone + Send + 'static) -> Sieve {
        let test = Mutex::new(move |value: &[u8]| test(value).into());
        Sieve { field, test: Arc::new(move || Box::new(test.lock().clone())), bounds: None, is_last: false }
    }

    /// Declares that the filter tests nothing after this.
    pub fn last(self) -> Sieve {
        Sieve { is_last: true, ..self }
    }

    /// Declares that the test gives `Drop` outside these bounds, `Unknown` for no value of their kind, and `Keep`
    /// between any two for which it does.
    pub fn within(self, bounds: Bounds) -> Sieve {
        Sieve { bounds: Some(bounds), ..self }
    }
}
