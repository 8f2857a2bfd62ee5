use md5::Md5;
use processor::{Field, Filter, Record, Result, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

/// Writes the hash of a field. An empty value is hashed too.
///
/// Anyone can hash a guess. To hide values that can be guessed, such as addresses, use `Set` with
/// `hmac_sha256` and a secret key.
///
/// ```toml
/// SrcField = "url"
/// DstField = "url_id"
/// Function = "sha256"
/// Encoding = "hex"
/// ```
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The field to read.
    src_field: String,
    /// The field to write.
    dst_field: String,
    /// The hash function.
    function: Function,
    /// How the hash is written. Unset, it is raw bytes.
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Function {
    Md5,
    Sha256,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Hex,
}

#[derive(Clone)]
pub struct Hash {
    from: Field,
    to: Field,
    function: Function,
    encoding: Option<Encoding>,
}

impl Hash {
    #[inline]
    fn write<D: Digest>(&self, record: &mut Record) {
        let digest = D::digest(record.get(self.from));
        match self.encoding {
            None => record.set(self.to, &digest),
            Some(Encoding::Hex) => {
                let mut buffer = [0; 64];
                let hex = faster_hex::hex_encode(&digest, &mut buffer).expect("no digest is longer than 32 bytes");
                record.set(self.to, hex.as_bytes());
            }
        }
    }
}

impl Filter for Hash {
    const NAME: &str = "Hash";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        let Config { src_field, dst_field, function, encoding } = config;
        Ok(Hash { from: setup.field(&src_field), to: setup.target(&dst_field), function, encoding })
    }

    #[inline]
    fn process(&mut self, record: &mut Record) -> Verdict {
        match self.function {
            Function::Md5 => self.write::<Md5>(record),
            Function::Sha256 => self.write::<Sha256>(record),
        }
        Verdict::Keep
    }
}

#[cfg(test)]
mod tests {
    use super::super::trial::convert;

    #[test]
    fn writes_the_standard_digests() {
        let hex =
            |function: &str, value| convert("Hash", &format!("Function = '{function}'\nEncoding = 'hex'"), &[value]).0;
        assert_eq!(hex("md5", ""), ["d41d8cd98f00b204e9800998ecf8427e"]);
        assert_eq!(hex("sha256", "abc"), ["ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"]);
    }
}
