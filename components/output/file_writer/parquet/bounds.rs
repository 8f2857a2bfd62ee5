//! A column's least and greatest value, by which readers skip row groups.

use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::super::columns::Type;

/// Longer bounds are left out of the footer, which every reader loads whole.
const LONGEST: usize = 256;

/// `values` are as [`Strip::iter`](super::strip::Strip::iter) gives them.
pub fn statistics<'a>(values: impl Iterator<Item = (&'a [u8], u128)>, kind: Type, nulls: usize) -> Statistics {
    let nulls = Some(nulls as u64);
    match kind {
        Type::Text => {
            // With its first byte highest, the head settles nearly every comparison.
            let (least, greatest) = bounds(values.map(|(value, head)| (head.swap_bytes(), value)));
            let short = [least, greatest].iter().flatten().all(|(_, value)| value.len() <= LONGEST);
            let [least, greatest] = [least, greatest]
                .map(|bound| bound.filter(|_| short).map(|(_, value)| ByteArray::from(value.to_vec())));
            Statistics::byte_array(least, greatest, None, nulls, false)
        }
        Type::Int | Type::Timestamp => {
            let (least, greatest) = bounds(values.map(|(_, head)| head as i64));
            Statistics::int64(least, greatest, None, nulls, false)
        }
        Type::Date => {
            let (least, greatest) = bounds(values.map(|(_, head)| head as i32));
            Statistics::int32(least, greatest, None, nulls, false)
        }
        Type::Bool => {
            let (least, greatest) = bounds(values.map(|(_, head)| head != 0));
            Statistics::boolean(least, greatest, None, nulls, false)
        }
        Type::Float => {
            let (least, greatest) = bounds(values.map(|(_, head)| f64::from_bits(head as u64)));
            Statistics::Double(ValueStatistics::new(least, greatest, None, nulls, false).with_nan_count(Some(0)))
        }
    }
}

fn bounds<T: PartialOrd + Copy>(mut values: impl Iterator<Item = T>) -> (Option<T>, Option<T>) {
    let Some(first) = values.next() else { return (None, None) };
    let (mut least, mut greatest) = (first, first);
    values.for_each(|value| {
        if value < least {
            least = value;
        } else if value > greatest {
            greatest = value;
        }
    });
    (Some(least), Some(greatest))
}
