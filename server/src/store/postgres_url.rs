//! How to connect to PostgreSQL, from a URL as libpq reads it.

use std::{fs, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

const FORM: &str =
    "--database is not a URL: write postgres://USER:PASSWORD@HOST/NAME, with ?sslmode=verify-full for TLS";

#[derive(Clone)]
pub struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Settings {
    pub fn new(url: &str, ca: &[u8]) -> Result<Self> {
        ensure!(url.starts_with("postgres"), FORM);
        // A password may have a `?` in it.
        let host = url.find('@').unwrap_or(0);
        let (address, query) = url.split_at(url[host..].find('?').map_or(url.len(), |at| host + at));
        let (mut ca, mut mode, mut kept) = (ca.to_vec(), None, Vec::new());
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').context(FORM)?;
            match (key, &*percent_decode_str(value).decode_utf8_lossy()) {
                // With TLS, the certificate and its name are always verified.
                ("sslmode", "require" | "verify-ca" | "verify-full") => mode = Some(SslMode::Require),
                ("sslmode", "disable") => mode = Some(SslMode::Disable),
                // TLS that anyone on the way could turn off would only add a certificate to go wrong.
                ("sslmode", "allow" | "prefer") => {}
                ("sslrootcert", file) => {
                    mode.get_or_insert(SslMode::Require);
                    let own = (file != "system").then(|| fs::read(file)).transpose();
                    let own =
                        own.with_context(|| format!("cannot read {file}, the sslrootcert of --database"))?;
                    ca.extend(own.map(|own| [b"\n", &own[..]].concat()).unwrap_or_default());
                }
                _ if format!("postgres://host?{pair}").parse::<Config>().is_ok() => kept.push(pair),
                _ => bail!(
                    "--database has `{key}`, which the server cannot use, or not with that value: remove or change it"
                ),
            }
        }
        let mut config: Config = format!("{address}?{}", kept.join("&")).parse().ok().context(FORM)?;
        config.ssl_mode(mode.unwrap_or(SslMode::Disable)).application_name("trimtab-server");
        config.connect_timeout(Duration::from_secs(5)).tcp_user_timeout(Duration::from_secs(20));
        config.keepalives_idle(Duration::from_secs(10)).keepalives_interval(Duration::from_secs(5));
        let tls = trimtab_sys::web::tls_config(&ca).map_err(|message| anyhow!(message))?;
        Ok(Self { config, tls: MakeRustlsConnect::new(tls) })
    }
}
