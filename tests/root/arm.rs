use trimtab_tests::{Device, Lab, Server, project};

use trimtab_tests::hosting::serve_https;

/// Emulated, with qemu-user. `TRIMTAB_ARM` lists the builds in `dist/` to try.
#[test]
#[ignore = "needs root, and the binaries from cross/build"]
fn an_arm_agent_pulls_verifies_converges_and_reports() {
    for arch in std::env::var("TRIMTAB_ARM").unwrap_or_else(|_| "aarch64 armv7 armv6".into()).split(' ') {
        let (qemu, cpu) = match arch {
            // As a Raspberry Pi 5, with pages of 16 KiB.
            "aarch64" => ("qemu-aarch64-static", "cortex-a76 -p 16384"),
            "armv7" => ("qemu-arm-static", "cortex-a7"),
            "armv6" => ("qemu-arm-static", "arm1176"),
            other => panic!("TRIMTAB_ARM has the unknown `{other}`"),
        };
        let lab = Lab::in_test_host();
        lab.install(&std::path::Path::new("/usr/bin").join(qemu), qemu);
        lab.install(&project().join(format!("dist/{arch}/trimtab-agent")), "arm-agent");
        let mut device = Device::new(&lab, "pi");
        device.agent = format!("{qemu} -cpu {cpu} /usr/local/bin/arm-agent");
        serve_https(&lab, &device);
        lab.sh("ssh-keygen -q -t rsa -N '' -f rsa; cd fleet; echo s3cret | trimtab secret set word; trimtab trust add-signer ../rsa.pub --key ../key");
        let publish = |text: &str, signing| {
            lab.role(&format!(r#"
                file."/srv/www/index.html" = {{ content = "{text} {{{{ secrets.word }}}}", owner = "www-data" }}
                service.web = {{ command = ["python3", "-m", "http.server", "8080"], dir = "/srv/www", user = "www-data" }}
                probe.web = {{ http = "http://127.0.0.1:8080/", after = ["service:web"] }}"#));
            lab.push_with(signing)
        };
        publish("one", "-S");
        let server = Server::start(&lab);
        device.set("server", &server.url);
        device.converge();
        let commit = publish("two", "-S../rsa");
        device.converge_by(&["write file:/srv/www/index.html"]);
        publish("evil", "--no-gpg-sign");
        assert_eq!(device.once().code, 1);

        let seen = server.device("pi");
        assert_eq!(
            ["commit", "source", "sync", "health", "link"].map(|axis| seen.axis(axis)),
            [&commit, "refused", "synced", "healthy", "online"],
            "{arch}"
        );
        assert_eq!(lab.sh("curl -s http://127.0.0.1:8080/"), "two s3cret");
    }
}
