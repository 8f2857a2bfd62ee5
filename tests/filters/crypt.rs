//! Fernet tokens, traded with Python's `cryptography`.

use super::batch;
use crate::program::{Folder, Running};

const KEY: &str = "ZXhhbXBsZS1rZXktZG8tbm90LXVzZS10aGlzLW9uZSE=";

#[test]
fn python_reads_our_tokens_and_we_read_its() {
    let folder = Folder::new().env("KEY", KEY);
    let config =
        "Algorithm = 'fernet'\nSrcField = 'a'\nDstField = 'a'\nAlgorithmConfig = { Key = '${KEY}', TTL = '3600' }";
    let messages = ["a", "sixteen bytes...", "café au lait and more than one block"];
    folder.put("in.csv", format!("a\n{}\n", messages.join("\n"))).run(&batch("Crypt", config)).status(0);

    let program = "import os; from cryptography.fernet import Fernet
fernet = Fernet(os.environ['KEY'])
print('a')
for token in open('out/o.csv'):
    print(fernet.encrypt(b'seen ' + fernet.decrypt(token.strip(), ttl=3600)).decode())";
    let mut python = folder.command_of(crate::servers::python(&["cryptography==51.0.1"]));
    let theirs = Running::spawn(python.args(["-c", program])).wait().status(0).stdout;

    folder.put("in.csv", theirs).run(&batch("Crypt", &format!("{config}\nDecrypt = true"))).status(0);
    assert_eq!(folder.lines("out"), messages.map(|message| format!("seen {message}")));
}
