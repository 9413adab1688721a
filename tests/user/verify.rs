use trimtab_tests::{Lab, assert_has};

#[test]
fn with_allowed_signers_every_verdict_agrees_with_git() {
    let lab = Lab::local();
    lab.sh(r#"
        for kind in ed25519 ecdsa rsa; do ssh-keygen -q -t $kind -N '' -f $kind; done
        for name in ca certified lapsed; do ssh-keygen -q -t ed25519 -N '' -f $name; done
        ssh-keygen -q -s ca -I one -n dev@example.com -V 20200101:20400101 certified.pub
        ssh-keygen -q -s ca -I two -n dev@example.com -V 20200101:20210101 lapsed.pub
        git init -q plain; cd plain; git config gpg.format ssh; export GIT_COMMITTER_DATE='2024-06-01T12:00:00Z'
        git commit -q --allow-empty -m Unsigned
        for key in ed25519 ecdsa rsa certified-cert.pub lapsed-cert.pub; do git commit -q --allow-empty -S../$key -m "By $key"; done
        git update-ref HEAD $(git cat-file commit HEAD~2 | sed 's/^By/Not by/' | git hash-object -t commit -w --stdin) ; git tag altered; git reset -q --hard 'HEAD@{1}'"#);
    let commits = lab.sh("git -C plain rev-list --all");
    let mut verdicts = std::collections::BTreeSet::new();
    for file in [
        "a@example.com $(cat ed25519.pub)\n# a comment\n\nb,c $(cat ecdsa.pub)\n*@example.com $(cat rsa.pub)",
        "a namespaces=\\\"file,git\\\" $(cat ed25519.pub)\nb namespaces=\\\"file\\\" $(cat ecdsa.pub)\nc NAMESPACES=\\\"g*\\\" $(cat rsa.pub)",
        "a namespaces=\\\"*,!git\\\" $(cat ed25519.pub)\nnonsense\nb no-such-option $(cat ecdsa.pub)\nc $(cat rsa.pub)",
        "a valid-after=\\\"20240101\\\",valid-before=\\\"202406011201Z\\\" $(cat ed25519.pub)\nb valid-before=\\\"20240501\\\" $(cat ecdsa.pub)\nc valid-after=\\\"20240601120001Z\\\" $(cat rsa.pub)",
        "a valid-before=\\\"20200101\\\" $(cat rsa.pub)\nb $(cat rsa.pub)\nc namespaces=\\\"file\\\" $(cat ecdsa.pub)\nc $(cat ecdsa.pub)",
        "a namespaces=\\\"git\\\",namespaces=\\\"git\\\" $(cat ed25519.pub)\nb namespaces=\\\"git\\\", $(cat ecdsa.pub)\n,c $(cat rsa.pub)",
        "a valid-before=\\\"99991231\\\" $(cat ed25519.pub)\n\\\"b c\\\" valid-before=\\\"20990231\\\" $(cat ecdsa.pub)\nc valid-after=\\\"19700101Z\\\" $(cat rsa.pub)",
        "*@example.com cert-authority $(cat ca.pub)\na cert-authority $(cat rsa.pub)",
        "*@example.org cert-authority $(cat ca.pub)\ndev@example.com $(cat ca.pub)",
    ] {
        lab.sh(&format!("echo \"{file}\" >allowed"));
        for commit in commits.lines() {
            let git = lab.try_sh(&format!(
                "git -C plain -c gpg.ssh.allowedSignersFile=../allowed verify-commit {commit}"
            ));
            let ours =
                lab.try_sh(&format!("trimtab -C plain verify --allowed-signers ../allowed --json {commit}"));
            assert_eq!(ours.code, git.code.min(1), "{file}\n{git:?}\n{ours:?}");
            let line: serde_json::Value = serde_json::from_str(&ours.out).unwrap();
            assert_eq!((line["commit"].as_str(), line["verdict"] == "good"), (Some(commit), git.code == 0));
            verdicts.insert(line["verdict"].as_str().unwrap().to_owned());
        }
    }
    assert_eq!(Vec::from_iter(verdicts), ["bad", "good", "unsigned", "untrusted"]);
}

#[test]
fn without_a_file_commits_are_judged_by_the_fleets_policies() {
    let lab = Lab::local();
    lab.key("stranger");
    lab.push_with("-S../stranger");
    lab.sh("cd fleet; git tag pgp $(git cat-file commit HEAD | sed 's/SSH SIGNATURE/PGP SIGNATURE/' | git hash-object -t commit -w --stdin)");
    let ran = lab.try_sh("trimtab -C fleet verify HEAD~ HEAD pgp | cut -d' ' -f2");
    assert_eq!((ran.code, ran.out.as_str()), (1, "good\nuntrusted\nunsupported"));
    assert_has(&lab.refused("trimtab -C fleet verify nonsense"), "`nonsense` names no commit");
}

#[test]
fn a_revoked_key_and_a_sha256_repository_are_judged_as_git_judges_them() {
    let lab = Lab::local();
    lab.sh("git init -q --object-format=sha256 plain; echo \"a $(cat key.pub)\" >allowed; ssh-keygen -qk -f krl key.pub; cd plain
        git config gpg.format ssh; git config gpg.ssh.allowedSignersFile ../allowed; git commit -q --allow-empty -S../key -m One");
    for (revoked, code) in [("missing", 0), ("key.pub", 1), ("krl", 1)] {
        lab.sh(&format!("git -C plain config gpg.ssh.revocationFile $PWD/{revoked}"));
        let commands =
            ["git -C plain verify-commit HEAD", "trimtab -C plain verify --allowed-signers ../allowed HEAD"];
        assert_eq!(commands.map(|command| lab.try_sh(command).code), [code; 2], "{revoked}");
    }
}
