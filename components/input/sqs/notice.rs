//! Finds the S3 objects that a message announces.

use percent_encoding::percent_decode_str;
use processor::config::Pattern;
use serde_json::Value;

use crate::components::aws::s3::Bucket;

/// Where a message holds its path.
pub enum Layout {
    /// The whole body.
    Plain,
    /// An S3 event or a path, bare or inside an SNS envelope.
    Event,
    /// What a JMESPath expression yields.
    Json(jmespath::Expression<'static>),
}

#[derive(Debug, PartialEq)]
pub struct Object {
    pub bucket: String,
    pub key: String,
    /// The key as it was written, where the sender may not have encoded it.
    pub undecoded: Option<String>,
    /// What `FilePathFilter` searches, and the `url` metadata.
    pub path: String,
}

pub struct Notices {
    pub layout: Layout,
    pub bucket: Option<String>,
    pub filter: Option<Pattern>,
}

impl Notices {
    /// The objects to read: none for a message of no interest. An error is a reject's reason.
    pub fn objects(&self, body: &str) -> Result<Vec<Object>, &'static str> {
        let json =
            |text| serde_json::from_str::<Value>(text).map_err(|_| "the message is not JSON; check MessageFormat");
        let mut objects = match &self.layout {
            Layout::Plain => vec![self.at_path(body)?],
            Layout::Json(expression) => {
                let found = expression.search(json(body)?).ok();
                let path = found.as_ref().and_then(|found| found.as_string());
                vec![self.at_path(path.ok_or("MessageExpression yields no string for the message")?)?]
            }
            Layout::Event => {
                let outer = json(body)?;
                match outer["Message"].as_str() {
                    Some(inner) if inner.trim_start().starts_with('{') => self.of_event(&json(inner)?)?,
                    Some(path) => vec![self.at_path(path)?],
                    None => self.of_event(&outer)?,
                }
            }
        };
        objects.retain(|object| self.filter.as_ref().is_none_or(|filter| filter.is_match(object.path.as_bytes())));
        Ok(objects)
    }

    fn of_event(&self, event: &Value) -> Result<Vec<Object>, &'static str> {
        fn place(entry: &Value) -> Result<(Option<&str>, &str), &'static str> {
            Ok((
                entry["bucket"]["name"].as_str(),
                entry["object"]["key"].as_str().ok_or("the S3 event has no object key")?,
            ))
        }
        if let Some(records) = event["Records"].as_array() {
            let created =
                |record: &&Value| record["eventName"].as_str().is_none_or(|name| name.contains("ObjectCreated"));
            let object = |record: &Value| place(&record["s3"]).and_then(|(bucket, key)| self.object("s3", bucket, key));
            return records.iter().filter(created).map(object).collect();
        }
        if event["detail-type"] == "Object Created" {
            // EventBridge does not document whether it encodes keys.
            let (bucket, key) = place(&event["detail"])?;
            let object = self.object("s3", bucket, key)?;
            return Ok(vec![Object { undecoded: (object.key != key).then(|| key.into()), ..object }]);
        }
        if event["Event"] == "s3:TestEvent" || event["source"] == "aws.s3" {
            return Ok(Vec::new());
        }
        Err("the message is neither an SNS notification nor an S3 event; check MessageFormat")
    }

    fn at_path(&self, path: &str) -> Result<Object, &'static str> {
        let path = path.trim();
        match path.split_once("://") {
            Some((scheme @ ("s3" | "s3a" | "s3n"), rest)) => {
                let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
                self.object(scheme, Some(bucket), key)
            }
            _ => self.object("s3", None, path),
        }
    }

    fn object(&self, scheme: &str, named: Option<&str>, encoded: &str) -> Result<Object, &'static str> {
        let spaced = encoded.replace('+', " ");
        let key = percent_decode_str(&spaced).decode_utf8().map_err(|_| "the object's key is not UTF-8")?.into_owned();
        if !(1..=1024).contains(&key.len()) {
            return Err("the object's key is empty, or longer than the 1,024 bytes that S3 allows");
        }
        // Only a plain message's own bucket comes before `Bucket`.
        let named = named.filter(|_| self.bucket.is_none() || matches!(self.layout, Layout::Plain));
        let (bucket, path) = match (named, &self.bucket) {
            (Some(bucket), _) if Bucket::is_name(bucket) => (bucket, format!("{scheme}://{bucket}/{key}")),
            (Some(_), _) => return Err("the message's bucket is not a bucket's name"),
            (None, Some(bucket)) => (bucket.as_str(), key.clone()),
            (None, None) => return Err("the message names no bucket; set Bucket, or check MessageFormat"),
        };
        Ok(Object { bucket: bucket.into(), key, undecoded: None, path })
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use serde_json::json;

    use super::*;

    fn find(layout: Layout, bucket: Option<&str>, body: impl ToString) -> Result<Vec<String>, &'static str> {
        let notices = Notices { layout, bucket: bucket.map(Into::into), filter: Pattern::new("gz$").ok() };
        let show = |object: Object| format!("{}|{}|{}", object.bucket, object.key, object.path);
        Ok(notices.objects(&body.to_string())?.into_iter().map(show).collect())
    }

    fn record(name: &str, key: &str) -> Value {
        json!({"eventName": name, "s3": {"bucket": {"name": "b"}, "object": {"key": key}}})
    }

    #[test]
    fn bucket_overrides_all_but_a_plain_url() {
        assert_eq!(find(Layout::Plain, Some("own"), "s3n://b/a.gz\n").unwrap(), ["b|a.gz|s3n://b/a.gz"]);
        assert_eq!(find(Layout::Plain, Some("own"), "a.gz").unwrap(), ["own|a.gz|a.gz"]);
        assert_eq!(find(Layout::Event, Some("own"), json!({"Message": "s3://b/a.gz"})).unwrap(), ["own|a.gz|a.gz"]);
        assert_eq!(find(Layout::Event, Some("own"), json!({"Message": "a.gz"})).unwrap(), ["own|a.gz|a.gz"]);
    }

    #[test]
    fn reads_every_created_object_of_an_event_bare_or_in_sns() {
        let event = json!({"Records": [
            record("ObjectCreated:Put", "d%3D1/a+b%2Bc%2525.gz"),
            record("ObjectRemoved:Delete", "gone.gz"),
            record("ObjectCreated:Put", "filtered.txt"),
            record("ObjectCreated:Copy", "z.gz"),
        ]});
        let expected = ["b|d=1/a b+c%25.gz|s3://b/d=1/a b+c%25.gz", "b|z.gz|s3://b/z.gz"];
        assert_eq!(find(Layout::Event, None, &event).unwrap(), expected);
        assert_eq!(find(Layout::Event, None, json!({"Message": event.to_string()})).unwrap(), expected);
    }

    #[test]
    fn other_events_name_nothing() {
        for event in [json!({"Event": "s3:TestEvent"}), json!({"source": "aws.s3", "detail-type": "Object Deleted"})] {
            assert_eq!(find(Layout::Event, None, event), Ok(Vec::new()));
        }
    }

    #[test]
    fn refuses_what_names_no_object() {
        let deep = "[".repeat(100_000);
        let wrong = ["", "{", "[]", "{}", r#"{"Message": ""}"#, r#"{"Message": "a.gz"}"#, r#"{"Records": [1]}"#, &deep];
        for body in wrong.into_iter().chain([r#"{"Message": "s3://b/%ff"}"#, r#"{"Message": "s3://a:b/c.gz"}"#]) {
            assert!(find(Layout::Event, None, body).is_err(), "{body:.40}");
        }
        assert!(find(Layout::Json(jmespath::compile("a").unwrap()), None, json!({"a": 1})).is_err());
    }

    #[test]
    fn any_key_survives_its_encoding() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let letters = std::iter::repeat_with(|| random.choice("a /+%2é?#\"".chars().collect::<Vec<_>>()).unwrap());
            let key = letters.take(12).collect::<String>() + ".gz";
            let encoded = utf8_percent_encode(&key, NON_ALPHANUMERIC).to_string().replace("%20", "+");
            let event = json!({"Records": [record("ObjectCreated:Put", &encoded)]});
            assert_eq!(find(Layout::Event, Some("own"), event).unwrap(), [format!("own|{key}|{key}")]);
        }
    }
}
