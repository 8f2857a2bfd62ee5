//! Hashes, in lower-case hex.

use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::super::Type::Text;
use super::super::convert::Refusal;
use super::{Function, Outcome, Value, kernel, plain, prepared};

pub const ALL: &[Function] = &[
    plain("md5", &[Text], Text, |args, out| hex(&Md5::digest(args[0].text()), out)),
    plain("sha256", &[Text], Text, |args, out| hex(&Sha256::digest(args[0].text()), out)),
    prepared("hmac_sha256", &[Text, Text], Text, |constants| {
        // Keying is half the work, so a constant key is absorbed once.
        let fixed = constants[1].filter(|key| !key.is_null()).map(|key| keyed(key.text())).transpose()?;
        kernel(move |args, out| {
            let mac = fixed.clone().map_or_else(|| keyed(args[1].text()), Ok)?;
            hex(&mac.chain_update(args[0].text()).finalize().into_bytes(), out)
        })
    }),
];

fn keyed(key: &[u8]) -> Result<Hmac<Sha256>, Refusal> {
    let mac = Hmac::new_from_slice(key).ok().filter(|_| !key.is_empty());
    mac.ok_or("the key is empty, so anybody could recompute the result")
}

fn hex<'a>(digest: &[u8], out: &'a mut Vec<u8>) -> Outcome<'a> {
    out.resize(2 * digest.len(), 0);
    faster_hex::hex_encode(digest, out).expect("the buffer has two bytes for each");
    Ok(Value::Text(out))
}
