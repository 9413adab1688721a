//! A lab's status server.

use serde_json::Value;

use crate::{Lab, Process, Ran, Report, eventually};

pub struct Server<'a> {
    lab: &'a Lab,
    pub url: String,
    pub token: String,
    pub process: Process,
}

impl<'a> Server<'a> {
    /// Follows `origin.git`, and keeps its data in `data/`. Returns once it has an inventory.
    pub fn start(lab: &'a Lab) -> Self {
        Self::start_on(lab, "127.0.0.1:0")
    }

    pub fn start_on(lab: &'a Lab, address: &str) -> Self {
        Self::start_with(lab, address, "--repo origin.git --poll 200ms")
    }

    /// `flags` must name the repo.
    pub fn start_with(lab: &'a Lab, address: &str, flags: &str) -> Self {
        Self::start_in(lab, "data", address, flags)
    }

    /// With the folder `data`. Its log is `server.log`, or for another folder than `data/`, `DATA.log`.
    pub fn start_in(lab: &'a Lab, data: &str, address: &str, flags: &str) -> Self {
        let (fleet, database) =
            (&lab.fleet_id, if flags.contains("--database") { String::new() } else { lab.database_flag() });
        let log = format!("{}.log", if data == "data" { "server" } else { data });
        let process = lab.spawn(
            &format!(
                "trimtab-server serve --fleet {fleet} --listen {address} --data {data} {database} {flags}"
            ),
            &log,
        );
        let url = || {
            Some(
                lab.read(&log)
                    .split_once("Dashboard: ")?
                    .1
                    .split_once('\n')?
                    .0
                    .rsplit_once('/')?
                    .0
                    .to_owned(),
            )
        };
        let server = Self {
            lab,
            url: eventually(url, Option::is_some).unwrap(),
            token: lab.read(&format!("{data}/token")).trim().into(),
            process,
        };
        eventually(
            || server.get("/api/v1/devices") + &server.get("/api/v1/rollout"),
            |pages| pages.contains("\"device\"") || pages.contains("\"waves\""),
        );
        server
    }

    /// The flags for TLS, with a certificate for 127.0.0.1 from the lab's `ca.pem`, which is made if it is missing.
    pub fn tls(lab: &Lab) -> &'static str {
        let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        lab.sh(&format!(
            "[ -e ca.pem ] || {make} -keyout ca.key -out ca.pem -subj /CN=ca 2>&1
            {make} -keyout server.key -out server.pem -subj /CN=server -CA ca.pem -CAkey ca.key \
              -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>&1"
        ));
        "--tls-cert server.pem --tls-key server.key"
    }

    /// Kills it, and returns the address on which to start the next. Give that one a loopback address of its own, so that the port stays free.
    pub fn kill(self) -> String {
        self.url.split_once("://").unwrap().1.into()
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path)).unwrap()
    }

    #[track_caller]
    pub fn wait_for_tip(&self, commit: &str) {
        self.wait_for_rollout(|rollout| rollout["tip"] == commit);
    }

    #[track_caller]
    pub fn wait_for_rollout(&self, good: impl Fn(&Value) -> bool) -> Value {
        eventually(|| self.json("/api/v1/rollout"), good)
    }

    /// The gaps, the highest score first, once they are `good`.
    #[track_caller]
    pub fn wait_for_gaps(&self, good: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually(|| self.json("/api/v1/gaps")["gaps"].as_array().unwrap().clone(), |gaps| good(gaps))
    }

    /// The id of the gap on `resource`, once that many devices have it.
    #[track_caller]
    pub fn gap(&self, resource: &str, devices: usize) -> String {
        let is_it = |gap: &Value| gap["resource"] == resource && gap["count"] == devices;
        self.wait_for_gaps(|gaps| gaps.iter().any(is_it)).into_iter().find(is_it).unwrap()["id"]
            .as_str()
            .unwrap()
            .into()
    }

    /// Until a device's approval for a resource has that outcome, for a reason with `why` in it.
    #[track_caller]
    pub fn wait_for_outcome(&self, id: &str, outcome: &str, why: &str) -> Report {
        let is_it = |own: &Value| {
            own["outcome"] == outcome && own["reason"].as_str().unwrap_or_default().contains(why)
        };
        self.wait_for(id, |seen| seen.json["approvals"].as_array().unwrap().iter().any(is_it))
    }

    /// The value of one series.
    #[track_caller]
    pub fn metric(&self, series: &str) -> u64 {
        let page = self.get("/metrics");
        page.lines()
            .find_map(|line| line.strip_prefix(&format!("trimtab_{series} "))?.parse().ok())
            .expect(&page)
    }

    /// `trimtab` in the repo, as an operator of this server.
    pub fn try_cli(&self, arguments: &str) -> Ran {
        self.lab.try_sh(&format!(
            "TRIMTAB_SERVER={} TRIMTAB_TOKEN={} trimtab -C fleet {arguments}",
            self.url, self.token
        ))
    }

    #[track_caller]
    pub fn cli(&self, arguments: &str) -> String {
        let ran = self.try_cli(arguments);
        assert_eq!(ran.code, 0, "{ran:#?}");
        ran.out
    }

    /// Tells it of a push as GitHub does. Returns the status code.
    pub fn hook(&self) -> String {
        let sign = "import hmac; print(hmac.new(open('data/hook-secret', 'rb').read().strip(), b'{}', 'sha256').hexdigest())";
        let header = self.lab.sh(&format!("[ -s hook.header ] || echo \"X-Hub-Signature-256: sha256=$(python3 -c \"{sign}\")\" >hook.header; cat hook.header"));
        self.code("/hooks/git", &format!("-H '{header}' -d '{{}}'"))
    }

    /// The status code of a request with these arguments for curl. The body goes to the file `page`.
    pub fn code(&self, path: &str, arguments: &str) -> String {
        self.lab.sh(&format!("curl -sk -o page -w '%{{http_code}}' {arguments} '{}{path}'", self.url))
    }

    /// Adds a named operator with these arguments, and returns their token.
    #[track_caller]
    pub fn add_operator(&self, arguments: &str) -> String {
        self.cli(&format!("operator add {arguments}")).split_whitespace().last().unwrap().into()
    }

    /// The status code and the body of a request with that token.
    pub fn ask(&self, token: &str, method: &str, path: &str) -> (String, String) {
        let code = self.code(path, &format!("-g -X {method} -H 'Authorization: Bearer {token}'"));
        (code, self.lab.read("page"))
    }

    /// Keeps the cookie in the file `jar`, and returns the value that the session's forms carry.
    #[track_caller]
    pub fn sign_in(&self, token: &str, jar: &str) -> String {
        assert_eq!(self.code("/sign-in", &format!("-L -c {jar} -d token={}", token.trim())), "200");
        self.lab.sh("grep -o 'name=\"csrf\" value=\"[0-9a-f]*' page | head -1 | cut -d'\"' -f4")
    }

    /// The complaint of a command that must end with status 1.
    #[track_caller]
    pub fn refused(&self, arguments: &str) -> String {
        let ran = self.try_cli(arguments);
        assert_eq!(ran.code, 1, "{ran:#?}");
        ran.err
    }

    /// Starts `trimtab` as [`Server::try_cli`] does, with its output going to the file `log`.
    pub fn spawn_cli(&self, arguments: &str, log: &str) -> Process {
        self.lab.spawn(
            &format!("env TRIMTAB_SERVER={} TRIMTAB_TOKEN={} trimtab {arguments}", self.url, self.token),
            log,
        )
    }

    /// Starts `trimtab tunnel --listen`, and returns its port too. Its log is `tunnel.log`.
    pub fn listen(&self, id: &str, tunnel: &str) -> (Process, u16) {
        let process = self.spawn_cli(&format!("tunnel {id} {tunnel} --listen 0"), "tunnel.log");
        let log = eventually(|| self.lab.read("tunnel.log"), |log| log.contains("Ctrl-C"));
        (process, log.split([':', ' ']).find_map(|word| word.parse().ok()).unwrap())
    }

    #[track_caller]
    pub fn wait_until_well_at(&self, id: &str, commit: &str) -> Report {
        self.wait_for(id, |seen| seen.is_well() && seen.axis("commit") == commit)
    }

    /// The body, when asked with the token.
    pub fn get(&self, path: &str) -> String {
        self.lab.sh(&format!("curl -sSk -H 'Authorization: Bearer {}' '{}{path}'", self.token, self.url))
    }

    pub fn device(&self, id: &str) -> Report {
        Report {
            code: 0,
            json: serde_json::from_str(&self.get(&format!("/api/v1/devices/{id}"))).unwrap(),
            log: String::new(),
        }
    }

    #[track_caller]
    pub fn wait_for(&self, id: &str, good: impl Fn(&Report) -> bool) -> Report {
        eventually(|| self.device(id), good)
    }
}
