use std::ops::Range;

use processor::metrics::Counter;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use super::url;

/// Writes the first value of one parameter in a URL's query, decoded.
///
/// The URL may be relative. If the parameter is absent the destination is cleared; so it is if the
/// URL is invalid, and the stats count that.
///
/// ```toml
/// SrcField = "url"
/// DstField = "campaign"
/// Param = "utm_campaign"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field that holds the URL.
    src_field: String,
    /// The field to write.
    dst_field: String,
    /// The parameter's name.
    param: String,
}

#[derive(Clone)]
pub struct UrlParam {
    from: Field,
    to: Field,
    name: Vec<u8>,
    decoded: Vec<u8>,
    cleared: Counter,
}

enum Value {
    /// A part of the URL that needs no decoding.
    Plain(Range<usize>),
    /// It is in `decoded`.
    Decoded,
}

impl UrlParam {
    #[inline]
    fn find(&mut self, url: &[u8], query: Range<usize>) -> Option<Value> {
        let mut start = query.start;
        while start < query.end {
            let rest = &url[start..query.end];
            let mark = memchr::memchr3(b'&', b'%', b'+', rest).unwrap_or(rest.len());
            let is_plain = rest.get(mark).is_none_or(|&byte| byte == b'&');
            let pair = &rest[..if is_plain { mark } else { memchr::memchr(b'&', rest).unwrap_or(rest.len()) }];
            let end = start + pair.len();
            let value = match is_plain {
                true => self.plain_value(pair).map(|length| Value::Plain(end - length..end)),
                false => self.decode_value(pair).map(|()| Value::Decoded),
            };
            if value.is_some() && memchr::memchr(b';', pair).is_none() {
                return value;
            }
            start = end + 1;
        }
        None
    }

    /// The length of the value, if the pair has the right name.
    #[inline]
    fn plain_value(&self, pair: &[u8]) -> Option<usize> {
        match pair.strip_prefix(&*self.name)? {
            _ if self.name.contains(&b'=') => None,
            [] => Some(0),
            [mark, value @ ..] => (*mark == b'=').then_some(value.len()),
        }
    }

    /// Decodes the value, if the pair has the right name and is well formed.
    fn decode_value(&mut self, pair: &[u8]) -> Option<()> {
        let mut halves = pair.splitn(2, |&byte| byte == b'=');
        self.decoded.clear();
        url::unescape(halves.next()?, &mut self.decoded).filter(|()| self.decoded == self.name)?;
        self.decoded.clear();
        url::unescape(halves.next().unwrap_or_default(), &mut self.decoded)
    }
}

impl Filter for UrlParam {
    const NAME: &str = "URLParam";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        Ok(UrlParam {
            from: setup.field(&config.src_field),
            to: setup.target(&config.dst_field),
            name: config.param.into(),
            decoded: Vec::new(),
            cleared: setup.meter().cleared(),
        })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        let url = record.get(self.from);
        let query = url::query(url);
        if query.is_none() {
            self.cleared.add(1);
        }
        match query.and_then(|query| self.find(url, query)) {
            Some(Value::Plain(range)) => record.copy_part(self.from, range, self.to),
            Some(Value::Decoded) => record.set(self.to, &self.decoded),
            None => record.clear(self.to),
        }
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::convert;

    #[test]
    fn takes_the_first_well_formed_pair() {
        let urls = ["?kk=1&k=a=b", "?%6b=a+b%21", "?k=%&k=1;2&k=3#4", "?k&k=1", "k=1", "//a b?k=1"];
        let (values, cleared) = convert("URLParam", "Param = 'k'", &urls);
        assert_eq!(values, ["a=b", "a b!", "3", "", "", ""]);
        assert_eq!(cleared, 1);
    }
}
