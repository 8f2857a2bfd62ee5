//! Fernet tokens: a version, a time, an IV, AES-128-CBC ciphertext and an HMAC of all those.
//!
//! The `fernet` crate allocates several times a token, and refuses one from the future even when no
//! lifetime is asked for. It is the oracle in the tests.

use aes::Aes128;
use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockDecryptMut, BlockEncryptMut, InnerIvInit, KeyInit as _};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use hmac::{Hmac, KeyInit as _, Mac};
use sha2::Sha256;

const VERSION: u8 = 0x80;
const BLOCK: usize = 16;
const HEADER: usize = 1 + 8 + BLOCK;
const SIGNATURE: usize = 32;

/// A key, ready for use.
#[derive(Clone)]
pub struct Fernet {
    signer: Hmac<Sha256>,
    cipher: Aes128,
    /// The token in hand, before or after base64.
    raw: Vec<u8>,
}

impl Fernet {
    /// Reads 32 bytes in hex, or in either base64 alphabet.
    pub fn new(text: &str) -> Option<Fernet> {
        let mut key = [0; 32];
        if text.len() == 64 {
            faster_hex::hex_decode(text.as_bytes(), &mut key).ok()?;
        } else {
            key = STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()?.try_into().ok()?;
        }
        let (signer, cipher) = (Hmac::new_from_slice(&key[..16]).ok()?, Aes128::new(key[16..].into()));
        Some(Fernet { signer, cipher, raw: Vec::new() })
    }

    /// Puts a token in the empty `token`.
    pub fn encrypt(&mut self, message: &[u8], now: u64, iv: [u8; BLOCK], token: &mut Vec<u8>) {
        let raw = &mut self.raw;
        raw.clear();
        raw.push(VERSION);
        raw.extend(now.to_be_bytes());
        raw.extend(iv);
        raw.resize(HEADER + (message.len() + 1).next_multiple_of(BLOCK), 0);
        let encryptor = cbc::Encryptor::inner_iv_init(&self.cipher, &iv.into());
        encryptor.encrypt_padded_b2b_mut::<Pkcs7>(message, &mut raw[HEADER..]).expect("there is room for the padding");
        raw.extend(self.signer.clone().chain_update(&raw).finalize().into_bytes());
        token.resize(raw.len().div_ceil(3) * 4, 0);
        URL_SAFE.encode_slice(raw, token).expect("there is room for the token");
    }

    /// The time and the message of a token, if this key made it.
    pub fn decrypt(&mut self, token: &[u8]) -> Option<(u64, &[u8])> {
        self.raw.clear();
        URL_SAFE.decode_vec(token, &mut self.raw).ok()?;
        let (signed, signature) = self.raw.split_last_chunk_mut::<SIGNATURE>()?;
        self.signer.clone().chain_update(&signed).verify_slice(signature).ok()?;
        let [VERSION, rest @ ..] = signed else { return None };
        let (time, rest) = rest.split_first_chunk_mut::<8>()?;
        let (iv, ciphertext) = rest.split_first_chunk_mut::<BLOCK>()?;
        let decryptor = cbc::Decryptor::inner_iv_init(&self.cipher, &(*iv).into());
        Some((u64::from_be_bytes(*time), decryptor.decrypt_padded_mut::<Pkcs7>(ciphertext).ok()?))
    }
}

/// IVs from the system's random source, fetched many at a time. A clone starts with none, so that
/// no two workers use the same.
#[derive(Default)]
pub struct Ivs(Vec<[u8; BLOCK]>);

impl Ivs {
    /// An IV that was never given before.
    pub fn fresh(&mut self) -> [u8; BLOCK] {
        self.0.pop().unwrap_or_else(|| {
            self.0.resize(256, [0; BLOCK]);
            getrandom::fill(self.0.as_flattened_mut()).expect("the system gives no random bytes");
            self.fresh()
        })
    }
}

impl Clone for Ivs {
    fn clone(&self) -> Ivs {
        Ivs::default()
    }
}
