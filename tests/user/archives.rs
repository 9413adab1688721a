//! An archive unpacks to the tree that its own tool gives.

use trimtab_tests::{FileHost, Lab, assert_has};

/// `plain` fits the oldest formats. `odd` has long and strange names, holes, links and attributes.
const TREES: &str = r#"
    mkdir -p plain/{bin,empty,.hidden}; printf '#!/bin/sh\n' | tee plain/bin/run >plain/script; chmod 755 plain/bin/run
    echo text >plain/.hidden/a; : >plain/nothing; ln -s bin/run plain/link; seq 20000 >plain/numbers
    cp -a plain odd; cd odd; deep=$(printf 'folder-%s/' $(seq 30)); long=$(printf 'n%.0s' $(seq 200)); mkdir -p $deep
    echo deep >$deep$long; ln -s $deep$long far; ln $deep$long same; ln -P link relink; ln -s /no/where dangling
    for name in 'with space' 'évora 東京' 'back\slash' -dash; do echo "$name" >"./$name"; done
    truncate -s 3M hole-only holes ends-in-data $deep/holes; echo end >>ends-in-data; echo end >>$deep/holes
    for n in $(seq 0 59); do echo $n | dd of=holes bs=32k seek=$n conv=notrunc status=none; done
    python3 -c "import os; os.setxattr('numbers', 'user.a', b'one\n\ntwo\0')"
    cd ..; cp -a odd broken; echo x >"broken/line
break-$long"
    git init -q repo; cp -a odd/. repo; git -C repo add -A; git -C repo commit -qm all
    git init -q bare; cp plain/script bare; git -C bare add -A; git -C bare commit -qm all"#;

/// Each path with its type, whether it may be run, and its target or its hash.
const LIST: &str = "list() { (cd $1; find . -mindepth 1 \\( -type f -perm /111 -printf 'x' -o -true \\) -printf '%y %p %l\\0' | sort -z | tr '\\0' '\\n'
    find . -type f -print0 | sort -z | xargs -0 sha256sum); }";

/// Each pair packs into the file `$a`, and unpacks that into the folder `$out`.
fn assert_alike(tools: &[(String, &str)]) {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.sh(&format!("export LANG=C.UTF-8\n{TREES}"));
    let mut role = String::new();
    for (number, (pack, unpack)) in tools.iter().enumerate() {
        lab.sh(&format!(
            "export LANG=C.UTF-8 a=$PWD/files/{number}.a out=$PWD/out{number}; mkdir $out; ({pack}); {unpack}"
        ));
        role += &format!("[app.a{number}]\nversion = \"1\"\n{}\n", host.keys(&format!("{number}.a")));
    }
    lab.role(&role);
    lab.push();
    device.converge();
    for (number, (pack, _)) in tools.iter().enumerate() {
        let ran =
            lab.try_sh(&format!("{LIST}; diff <(list out{number}) <(list d/root/opt/a{number}/current/)"));
        assert!(ran.code == 0 && ran.err.is_empty(), "{pack}\n{}{}", ran.out, ran.err);
        assert_has(&lab.sh(&format!("{LIST}; list out{number}")), "script");
    }
}

const UNTAR: &str = "tar -xf $a -C $out";
/// With status 1, it only warns.
const UNZIP: &str = "unzip -qo $a -d $out || [ $? = 1 ]";

#[test]
fn gnu_tar_in_every_format_unpacks_alike() {
    let mut packs: Vec<_> =
        ["v7", "ustar"].map(|format| format!("tar --format={format} -cf $a plain")).into();
    for flags in [
        "--format=gnu",
        "--format=oldgnu --sparse",
        "--format=gnu --sparse -z",
        "--format=posix --xattrs",
        "--format=posix --sparse",
        "--format=posix --sparse-version=0.0",
        "--format=posix --sparse-version=0.1",
        "--format=gnu --label=release",
        "--format=posix --label=release",
        "--listed-incremental=$out.snapshot",
        "--blocking-factor=1 --owner=4000000 --mtime=1960-01-01",
    ] {
        packs.push(format!("tar {flags} -cf $a -C broken ."));
    }
    packs.push("cp -a plain BZh91; tar -cf $a BZh91".into());
    packs.push("tar -cf $a plain plain/bin/run plain/link".into());
    packs.push("cp -a plain later; tar -cf $a later; echo new >later/nothing; ln -sf script later/link; tar -rf $a later".into());
    assert_alike(&packs.into_iter().map(|pack| (pack, UNTAR)).collect::<Vec<_>>());
}

#[test]
fn git_and_python_unpack_alike() {
    let python = |code: &str| {
        format!(
            "python3 -c \"import os, shutil, tarfile; a, out = os.environ['a'], os.environ['out']; {code}\""
        )
    };
    let extract = python("tarfile.open(a).extractall(out)");
    let mut tools = vec![("git -C repo archive -o $a --format=tar HEAD".into(), UNTAR)];
    tools.push(("git -C repo archive -o $a --format=tgz --prefix=app-1/ HEAD".into(), UNTAR));
    for (mode, format, tree) in [
        ("w", "PAX", "broken"),
        ("w:gz", "GNU", "broken"),
        ("w:bz2", "USTAR", "plain"),
        ("w:xz", "PAX", "plain"),
    ] {
        tools.push((
            python(&format!(
                "t = tarfile.open(a, '{mode}', format=tarfile.{format}_FORMAT); t.add('{tree}'); t.close()"
            )),
            &*extract,
        ));
    }
    assert_alike(&tools);
}

#[test]
#[ignore = "needs bsdtar, zip, unzip, xz, zstd and bzip2"]
fn bsdtar_and_every_maker_of_zips_unpack_alike() {
    let mut tools = Vec::new();
    for flags in ["", "--format=pax -z", "--format=gnutar", "--format=zip"] {
        tools.push((format!("bsdtar {flags} -cf $a odd"), "bsdtar -xf $a -C $out"));
    }
    for pack in
        ["tar --zstd -cf $a plain", "tar -cjf $a plain", "tar -c plain | xz -T2 --block-size=20000 >$a"]
    {
        tools.push((pack.into(), UNTAR));
    }
    for pack in [
        "zip -qry $a odd",
        "zip -qr0 $a plain",
        "zip -qrD -fz $a plain",
        "zip -qry - plain | cat >$a",
        "git -C repo archive -o $a --format=zip HEAD",
        "git -C repo archive -o $a --format=zip --prefix=app-1/ HEAD",
        "git -C bare archive -o $a --format=zip HEAD",
        "python3 -m zipfile -c $a plain",
    ] {
        tools.push((pack.into(), UNZIP));
    }
    assert_alike(&tools);
}

#[test]
fn anything_else_is_refused_and_never_taken_for_a_program() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.sh("mkdir top; seq 5000 | tee top/a >top/b; tar -cf whole top; python3 -m zipfile -c zipped top");
    for (make, why) in [
        ("tar -c -T /dev/null", "it is empty"),
        ("head -c 9000 whole", "damaged or cut short"),
        ("gzip <whole | head -c 3000 || :", "the archive cannot be used"),
        ("printf x; tail -c +2 whole", "a damaged tarball"),
        ("gzip <whole | gzip", "packed twice"),
        ("gzip <zipped", "a zip that is packed again"),
        (
            "python3 -c \"import lzma, sys; sys.stdout.buffer.write(lzma.compress(open('whole', 'rb').read(), lzma.FORMAT_ALONE))\"",
            "packed with lzma",
        ),
        (
            "python3 -c \"import zipfile; z = zipfile.ZipFile('z', 'w', zipfile.ZIP_LZMA); z.write('top/a'); z.close()\"; cat z",
            "compression method not supported",
        ),
        ("printf '!<arch>\\ndebian-binary'", "a Debian package"),
        ("printf '7z\\xbc\\xaf\\x27\\x1c'", "a 7z archive"),
    ] {
        lab.sh(&format!("({make}) >files/bad"));
        lab.role(&format!("[app.tool]\nversion = \"1\"\n{}", host.keys("bad")));
        lab.push();
        assert_has(device.once().reason("sync"), why);
        assert_eq!(lab.sh("find d/root -type f"), "");
    }
}
