//! What is read before any signature has been checked: a commit, a signature and a policy.
#![no_main]

use base64::{Engine, engine::general_purpose::STANDARD};
use trimtab_fleet::{
    Tree,
    trust::{AllowedSigners, Chain, Commit, verify},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(commit) = Commit::parse("", bytes) {
        let _ = (commit.signer(), commit.subject(), commit.trailer("Trimtab-Fleet"));
    }
    let armored =
        format!("-----BEGIN SSH SIGNATURE-----\n{}\n-----END SSH SIGNATURE-----", STANDARD.encode(bytes));
    assert!(verify(armored.as_bytes(), "git", b"a message that nobody has signed").is_err());
    let _ = Chain::read(&Tree::from_iter([("trust/1.toml", bytes)]));
    let _ = AllowedSigners::parse("", &String::from_utf8_lossy(bytes), |_| Some(0));
});
