use std::{fs, path::Path};

use trimtab_fleet::trust::{Fault, Key, verify};

/// `SSHSIG_VECTORS` is a copy of regress/unittests/sshsig/testdata from openssh-portable.
#[test]
#[ignore = "needs OpenSSH's test vectors in SSHSIG_VECTORS"]
fn openssh_own_vectors_verify_and_nothing_near_them_does() {
    let folder = std::env::var("SSHSIG_VECTORS").expect("SSHSIG_VECTORS names no folder");
    let read = |name: &str| fs::read_to_string(Path::new(&folder).join(name)).unwrap();
    let (namespace, message) = (read("namespace"), read("signed-data"));
    let check = |name: &str, namespace: &str, message: &str| {
        verify(read(&format!("{name}.sig")).as_bytes(), namespace.trim(), message.as_bytes())
    };
    for name in ["ed25519", "ecdsa", "rsa", "ed25519_sk", "ecdsa_sk", "ecdsa_sk_webauthn"] {
        assert_eq!(
            check(name, &namespace, &message),
            Ok(read(&format!("{name}.pub")).parse::<Key>().unwrap()),
            "{name}"
        );
        assert_eq!(check(name, "git", &message), Err(Fault::Bad), "{name}");
        assert_eq!(check(name, &namespace, &format!("{message}!")), Err(Fault::Bad), "{name}");
    }
    assert!(matches!(check("mldsa44-ed25519", &namespace, &message), Err(Fault::Unsupported(_))));
}
