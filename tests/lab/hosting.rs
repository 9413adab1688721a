//! A Git host inside the test host: nginx with TLS and a password, in front of git-http-backend.

use crate::{Device, Lab, eventually};

pub const URL: &str = "https://localhost:8443/origin.git";

/// Issues `host.pem` for `name`, valid between two times such as 20200101000000Z. `ca.pem` is made if it is missing.
pub fn issue(lab: &Lab, name: &str, from: &str, until: &str) {
    lab.sh(&format!(
        "[ -e ca.pem ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -out ca.pem -subj /CN=ca 2>&1
        printf '[ca]\\ndefault_ca=own\\n[own]\\ndatabase=issued\\npolicy=any\\ncopy_extensions=copy\\nrand_serial=yes\\n[any]\\ncommonName=supplied\\n' >ca.conf; : >issued
        openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout host.key -out host.csr -subj /CN=host -addext subjectAltName=DNS:{name} 2>&1
        openssl ca -batch -notext -config ca.conf -md sha256 -cert ca.pem -keyfile ca.key -outdir /tmp -startdate {from} -enddate {until} -in host.csr -out host.pem 2>&1"
    ));
}

/// Has the Git host take a certificate from [`issue`].
pub fn certify(lab: &Lab, name: &str, from: &str, until: &str) {
    issue(lab, name, from, until);
    lab.sh("systemctl stop git-host || :; systemd-run -q --collect -u git-host nginx -c /lab/nginx.conf");
    eventually(|| lab.try_sh("curl -sk https://localhost:8443/").code, |code| *code == 0);
}

/// Serves `origin.git` at [`URL`], and gives `device` the means to pull it.
pub fn serve_https(lab: &Lab, device: &Device) {
    lab.write("nginx.conf", "daemon off; user root; pid /run/git-host.pid; events {}
        http { server {
            listen 127.0.0.1:8443 ssl; ssl_certificate /lab/host.pem; ssl_certificate_key /lab/host.key;
            auth_basic git; auth_basic_user_file /lab/passwords;
            location / {
                include /etc/nginx/fastcgi_params; fastcgi_pass unix:/run/git.sock;
                fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend; fastcgi_param PATH_INFO $uri;
                fastcgi_param GIT_PROJECT_ROOT /lab; fastcgi_param GIT_HTTP_EXPORT_ALL 1;
            }
        } }");
    lab.sh("echo \"pull:$(openssl passwd -apr1 s3cret)\" >passwords; echo pull:s3cret >token
        systemd-run -q -u git-backend fcgiwrap -c 2 -s unix:/run/git.sock");
    eventually(|| lab.try_sh("test -S /run/git.sock").code, |code| *code == 0);
    certify(lab, "localhost", "20200101000000Z", "20990101000000Z");
    for (key, value) in [("repo", URL), ("ca_file", "/lab/ca.pem"), ("token_file", "/lab/token")] {
        device.set(key, value);
    }
}

/// As [`serve_https`], from units that start at every boot.
pub fn serve_https_across_boots(lab: &Lab, device: &Device) {
    serve_https(lab, device);
    for (name, command) in
        [("git-backend", "fcgiwrap -c 2 -s unix:/run/git.sock"), ("git-host", "nginx -c /lab/nginx.conf")]
    {
        let unit = format!("[Service]\nExecStart={command}\n[Install]\nWantedBy=multi-user.target\n");
        lab.write(&format!("{name}.service"), &unit);
    }
    lab.sh("systemctl stop git-host git-backend; rm -f /run/git.sock; cp git-*.service /etc/systemd/system
        systemctl daemon-reload; systemctl -q enable --now git-host git-backend");
    let ask = || lab.try_sh("curl -skf -u pull:s3cret https://localhost:8443/origin.git/HEAD").code;
    eventually(ask, |code| *code == 0);
}
