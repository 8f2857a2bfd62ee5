mod fernet;

use std::sync::{Arc, Once};

use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use self::fernet::{Fernet, Ivs};

/// Encrypts a field as a Fernet token, or decrypts one.
///
/// A record whose token is empty, altered, expired or made with another key is dropped. Keep the
/// key out of the topology by passing it as a variable.
///
/// ```toml
/// Algorithm = "fernet"
/// SrcField = "email"
/// DstField = "email"
/// AlgorithmConfig = { Key = "ZXhhbXBsZS1rZXktZG8tbm90LXVzZS10aGlzLW9uZSE=" }
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The algorithm.
    algorithm: Algorithm,
    /// The field to read.
    src_field: String,
    /// The field to write.
    dst_field: String,
    /// Decrypt instead.
    #[serde(default)]
    decrypt: bool,
    /// The algorithm's own settings.
    algorithm_config: FernetConfig,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Algorithm {
    Fernet,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
struct FernetConfig {
    /// 32 secret bytes, in base64 or hex, such as `openssl rand -base64 32` makes.
    key: String,
    /// The age in seconds, written as a string, past which a token is refused. Unset, any age will do.
    #[serde(rename = "TTL")]
    ttl: Option<String>,
}

/// How many seconds a token's time may be ahead of the clock, when its age is checked.
const CLOCK_SKEW: u64 = 60;

#[derive(Clone)]
pub struct Crypt {
    from: Field,
    to: Field,
    decrypt: bool,
    fernet: Fernet,
    ivs: Ivs,
    ttl: Option<u64>,
    now: u64,
    warning: Arc<Once>,
}

impl Crypt {
    fn open(&mut self, record: &mut Record) -> Option<()> {
        let (made, message) = self.fernet.decrypt(record.get(self.from))?;
        let is_fresh = |ttl: u64| (self.now.saturating_sub(ttl)..=self.now + CLOCK_SKEW).contains(&made);
        self.ttl.is_none_or(is_fresh).then(|| record.set(self.to, message))
    }
}

impl Filter for Crypt {
    const NAME: &str = "Crypt";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let Config { algorithm: Algorithm::Fernet, algorithm_config: FernetConfig { key, ttl }, .. } = config;
        let (from, to) = (setup.field(&config.src_field), setup.target(&config.dst_field));
        let ttl = ttl.map_or(Ok(0), |ttl| ttl.parse::<i64>()).unwrap_or_else(|_| {
            setup.mistake("AlgorithmConfig", "TTL is not a whole number of seconds, such as \"60\"");
            0
        });
        let Some(fernet) = Fernet::new(&key) else {
            anyhow::bail!("AlgorithmConfig: Key is not 32 bytes in base64 or hex; `openssl rand -base64 32` makes one");
        };
        let ttl = (ttl > 0).then_some(ttl.unsigned_abs());
        let warning = Arc::new(Once::new());
        Ok(Crypt { from, to, decrypt: config.decrypt, fernet, ivs: Ivs::default(), ttl, now: 0, warning })
    }

    fn begin_batch(&mut self) -> Result<()> {
        self.now = std::time::UNIX_EPOCH.elapsed()?.as_secs();
        Ok(())
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        if !self.decrypt {
            let iv = self.ivs.fresh();
            record.set_with(self.to, |record, token| self.fernet.encrypt(record.get(self.from), self.now, iv, token));
        } else if self.open(record).is_none() {
            let (source, line) = (&record.read().source().name, record.read().line());
            self.warning.call_once(|| {
                tracing::warn!(
                    "Crypt drops the records that it cannot decrypt, such as {source}:{line}; check Key and TTL"
                );
            });
            return Verdict::Drop;
        }
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::{convert, fault};

    const KEY: &str = "ZXhhbXBsZS1rZXktZG8tbm90LXVzZS10aGlzLW9uZSE=";

    fn crypt(decrypt: bool, ttl: &str, values: &[&str]) -> Vec<String> {
        let config =
            format!("Algorithm = 'fernet'\nDecrypt = {decrypt}\nAlgorithmConfig = {{ Key = '{KEY}', TTL = '{ttl}' }}");
        convert("Crypt", &config, values).0
    }

    #[test]
    fn trades_tokens_with_another_implementation() {
        let oracle = ::fernet::Fernet::new(KEY).unwrap();
        let messages = ["", "a", "a", "sixteen bytes...", "a little more than sixteen"];
        let ours = crypt(false, "", &messages);
        assert_ne!(ours[1], ours[2]);
        let opened: Vec<_> = ours.iter().map(|token| oracle.decrypt_with_ttl(token, 3600).unwrap()).collect();
        assert_eq!(opened, messages.map(str::as_bytes));
        let theirs = messages.map(|message| oracle.encrypt(message.as_bytes()));
        assert_eq!(crypt(true, "3600", &theirs.each_ref().map(String::as_str)), messages);
    }

    #[test]
    fn drops_tokens_that_are_bad_or_out_of_date() {
        let [old, future] = [1, u64::MAX].map(|time| {
            let mut token = Vec::new();
            super::Fernet::new(KEY).unwrap().encrypt(b"x", time, [7; 16], &mut token);
            String::from_utf8(token).unwrap()
        });
        let tokens = [&old, &future, &old.replacen("AAA", "AAB", 1), "gA==", ""];
        assert_eq!(crypt(true, "0", &tokens), ["x", "x"]);
        assert!(crypt(true, "60", &tokens).is_empty());
    }

    #[test]
    fn a_bad_key_is_not_shown() {
        let error =
            fault("Crypt", "Algorithm = 'fernet'\nSrcField = 'a'\nDstField = 'a'\nAlgorithmConfig.Key = 'hush'");
        assert!(error.contains("32 bytes") && !error.contains("hush"), "{error}");
    }
}
