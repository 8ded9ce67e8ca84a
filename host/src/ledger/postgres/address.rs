//! Where a PostgreSQL database is, and how to reach it safely.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// How long a peer may be silent, keepalives included, before it counts as gone.
const SILENCE: Duration = Duration::from_secs(10);

/// A `postgres://` URL. It holds the password, so only its parts have a printable form.
pub(crate) struct Address {
    /// The URL without its password.
    pub url: String,
    /// What tells one ledger's place from another's: the URL without its user or ways to connect.
    pub place: String,
    pub(super) config: Config,
    pub(super) schema: Option<String>,
    root_certificate: Option<PathBuf>,
}

/// No part of the URL is quoted, since a mistake in it can put the password anywhere.
fn malformed(cause: &str) -> Error {
    Error::Config(format!("the ledger's URL is not like postgres://USER:PASSWORD@HOST:PORT/DATABASE: {cause}"))
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

impl Address {
    /// Whether the text is meant as a database's URL, however badly it is written.
    pub(crate) fn is_meant(text: &str) -> bool {
        let scheme = text.trim_start().split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
        matches!(scheme.as_deref(), Some("postgres" | "postgresql"))
    }

    pub(crate) fn parse(text: &str) -> Result<Self> {
        let rest = text.trim().split_once(':').and_then(|(_, rest)| rest.strip_prefix("//"));
        let rest = rest.ok_or_else(|| malformed("it has no `//`"))?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['@', '/', '?', '#']) {
            return Err(malformed("write `@`, `/`, `?` and `#` in a user or password as %40, %2F, %3F and %23"));
        }
        // A ledger is shown with its kind after a `#`.
        let rest = rest.strip_suffix("#live").or(rest.strip_suffix("#dry-run")).unwrap_or(rest);
        let (server, query) = rest.split_once('?').unwrap_or((rest, ""));
        let options: Vec<_> = query.split('&').filter(|option| !option.is_empty()).collect();
        let with = |login: &str, keep: &dyn Fn(&str) -> bool| {
            let kept: Vec<_> =
                options.iter().copied().filter(|option| keep(option.split('=').next().unwrap_or_default())).collect();
            let (at, mark) = (if login.is_empty() { "" } else { "@" }, if kept.is_empty() { "" } else { "?" });
            format!("postgres://{login}{at}{server}{mark}{}", kept.join("&"))
        };
        if options.iter().any(|option| option.split('=').next().is_some_and(|name| name.contains('%'))) {
            return Err(malformed("an option's name is percent-encoded"));
        }
        let own = |name: &str| options.iter().rev().find_map(|option| option.strip_prefix(name)?.strip_prefix('='));
        let mut config: Config = with(login, &|name| !["sslmode", "sslrootcert", "schema"].contains(&name))
            .parse()
            .map_err(|_| malformed("its port or one of its options is not understood"))?;
        if config.get_hosts().is_empty() {
            return Err(malformed("it names no host; for a Unix socket, add ?host=/run/postgresql"));
        }
        let schema = own("schema").map(str::to_owned);
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if schema.as_ref().is_some_and(|name| !(1..=63).contains(&name.len()) || !name.bytes().all(is_plain)) {
            return Err(malformed("a schema's name is up to 63 small letters, digits and `_`"));
        }
        let root_certificate = own("sslrootcert").filter(|path| *path != "system").map(decoded);
        let is_encrypted = match own("sslmode") {
            _ if config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_))) => !is_on_this_machine(&config),
            None | Some("allow" | "prefer") => own("sslrootcert").is_some() || !is_on_this_machine(&config),
            Some("require" | "verify-ca" | "verify-full") => true,
            Some("disable") => false,
            Some(_) => return Err(malformed("its sslmode is not `verify-full` or `disable`")),
        };
        config.ssl_mode(if is_encrypted { SslMode::Require } else { SslMode::Disable });
        // A standby lags: it would miss a revocation, and make a sound ledger look shortened.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 5).tcp_user_timeout(SILENCE);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_PATIENCE);
        }
        if config.get_application_name().is_none() {
            config.application_name("spendgate");
        }
        let url = with(login.split(':').next().unwrap_or_default(), &|name| name != "password");
        if url.to_ascii_lowercase().contains("password=") {
            return Err(malformed("put `?` before the first option, and `&` before each other"));
        }
        Ok(Self {
            url,
            place: with("", &|name| ["host", "hostaddr", "port", "dbname", "options", "schema"].contains(&name)),
            config,
            schema,
            root_certificate,
        })
    }

    /// TLS that checks the server's certificate and name, against `sslrootcert` alone if it is given.
    pub(super) fn tls(&self) -> Result<MakeRustlsConnect> {
        let unusable = |cause: rustls::Error| Error::Config(format!("TLS to the database cannot be set up: {cause}"));
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let (builder, mut roots) =
            (builder.with_safe_default_protocol_versions().map_err(unusable)?, RootCertStore::empty());
        let builder = match &self.root_certificate {
            _ if self.config.get_ssl_mode() == SslMode::Disable => builder.with_root_certificates(roots),
            None => builder.with_platform_verifier().map_err(unusable)?,
            Some(path) => {
                roots.add_parsable_certificates(CertificateDer::pem_file_iter(path).into_iter().flatten().flatten());
                if roots.is_empty() {
                    let path = path.display();
                    return Err(Error::Config(format!("the sslrootcert {path} cannot be read as certificates in PEM")));
                }
                builder.with_root_certificates(roots)
            }
        };
        Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
    }
}

fn decoded(path: &str) -> PathBuf {
    let url = reqwest::Url::parse(&format!("file:///?path={}", path.replace('+', "%2B"))).ok();
    url.and_then(|url| Some(url.query_pairs().next()?.1.into_owned())).unwrap_or_default().into()
}
