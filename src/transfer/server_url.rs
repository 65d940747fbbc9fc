//! A server named by a `redis://` or `rediss://` URL. No message shows its credentials.

use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::client::{Client, ClientError, Credentials};
use super::tls::{TlsConnector, TlsSetup};
use crate::config::Tls;

const DEFAULT_PORT: u16 = 6379;
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs";

#[derive(Clone)]
pub struct ServerUrl {
    host: String,
    port: u16,
    credentials: Option<Credentials>,
    tls: Option<TlsConnector>,
}

impl ServerUrl {
    /// Without a password in the URL, the one in `REDISCLI_AUTH` is used.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "a server is named as redis://[[USER]:PASSWORD@]HOST[:PORT], or \
                            rediss://... for TLS. In a password, write / ? # as %2F %3F %23";
        let url = Url::parse(text).map_err(|_| FORM)?;
        const NO_DATABASE: &str = "a URL names a whole server, so leave out its database number. \
                                   --db N chooses a database, and --map-db FROM:TO writes it to another";
        if url[url::Position::BeforePath..].contains('@') {
            return Err(FORM.into());
        }
        match url.path().trim_start_matches('/') {
            "" | "0" => {}
            path if path.parse::<u32>().is_ok() => return Err(NO_DATABASE.into()),
            _ => return Err(FORM.into()),
        }
        let host = match url.host().ok_or(FORM)? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let tls = match (url.scheme(), url.query()) {
            ("redis", None) => None,
            ("rediss", _) => Some(connector(&url)?),
            _ => return Err(FORM.into()),
        };
        let decoded = |text| percent_decode_str(text).collect::<Vec<u8>>();
        let from_environment = || Some(std::env::var_os("REDISCLI_AUTH")?.into_encoded_bytes());
        let password =
            url.password().map(decoded).or_else(from_environment).filter(|it| !it.is_empty());
        let user = Some(decoded(url.username())).filter(|user| !user.is_empty());
        if user.is_some() && password.is_none() {
            return Err(
                "the URL names a user, but neither it nor REDISCLI_AUTH has a password".into()
            );
        }
        let credentials = password.map(|password| Credentials { user, password });
        Ok(Self { host, port: url.port().unwrap_or(DEFAULT_PORT), credentials, tls })
    }

    /// Another node of the same cluster, reached in the same way. An empty host is this one's.
    pub fn beside(&self, host: &str, port: u16) -> Self {
        let host = if host.is_empty() { &self.host } else { host };
        Self { host: host.into(), port, ..self.clone() }
    }

    /// Connects and authenticates.
    pub async fn connect(&self, timeout: Duration) -> Result<Client, ClientError> {
        let mut client = Client::connect(&self.host, self.port, timeout, self.tls.as_ref()).await?;
        if let Some(credentials) = &self.credentials {
            client.authenticate(credentials).await.map_err(|error| match error {
                // This reply quotes the arguments.
                ClientError::Refused(reply) if reply.starts_with("ERR unknown") => {
                    ClientError::Refused("ERR unknown command 'AUTH'".into())
                }
                error => error,
            })?;
        }
        Ok(client)
    }
}

fn connector(url: &Url) -> Result<TlsConnector, String> {
    let mut tls = Tls::default();
    for (option, value) in url.query_pairs() {
        match (&*option, &*value) {
            ("cacert", _) => tls.ca_cert_file = value.into(),
            ("cert", _) => tls.cert_file = value.into(),
            ("key", _) => tls.key_file = value.into(),
            ("verify-hostname", "no") => tls.verifies_hostname = false,
            _ => return Err("a rediss:// URL's options are cacert=FILE, cert=FILE, key=FILE and verify-hostname=no".into()),
        }
    }
    if tls.ca_cert_file.is_empty() {
        tls.ca_cert_dir = SYSTEM_AUTHORITIES.into();
    }
    TlsSetup { tls, folder: "".into() }.connector().map_err(|error| error.to_string())
}

impl fmt::Display for ServerUrl {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Self { host, port, .. }, scheme) =
            (self, if self.tls.is_some() { "rediss" } else { "redis" });
        match host.contains(':') {
            true => write!(out, "{scheme}://[{host}]:{port}"),
            false => write!(out, "{scheme}://{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_and_never_shown() {
        let url = ServerUrl::parse("redis://ann:hush%2F@[::1]").unwrap();
        assert_eq!(url.to_string(), "redis://[::1]:6379");
        assert!(
            url.credentials
                == Some(Credentials { user: Some("ann".into()), password: "hush/".into() })
        );
        for bad in [
            "redis://:hush/hush@host",
            "redis://ann:1#hush@host",
            "http://:hush@host",
            "rediss://host?hush=1",
            "hush",
        ] {
            assert!(!ServerUrl::parse(bad).err().expect(bad).contains("hush"), "{bad}");
        }
    }
}
