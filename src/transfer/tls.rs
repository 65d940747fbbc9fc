//! Turns the `tls-*` settings into both ends of a TLS connection. Errors name a file, and never
//! quote what is in it.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    WebPkiServerVerifier, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig,
    SignatureScheme, SupportedCipherSuite,
};
use tokio::net::TcpStream;
pub use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_rustls::{client, rustls};

use crate::config::{ClientCertificate, Tls};

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("TLS needs `{0}`")]
    Missing(&'static str),
    #[error("cannot use {} for TLS: {reason}", path.display())]
    File { path: PathBuf, reason: String },
    #[error("`{setting}` has `{name}`, which is not supported")]
    Unsupported { setting: &'static str, name: String },
    #[error(transparent)]
    Library(#[from] rustls::Error),
}

/// The settings, and the folder that their paths start from.
#[derive(Clone)]
pub struct TlsSetup {
    pub tls: Tls,
    pub folder: PathBuf,
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl TlsSetup {
    pub fn acceptor(&self) -> Result<TlsAcceptor, TlsError> {
        let (tls, provider) = (&self.tls, self.provider()?);
        let verifier = match tls.auth_clients {
            ClientCertificate::Ignored => WebPkiClientVerifier::no_client_auth(),
            wanted => {
                let mut builder =
                    WebPkiClientVerifier::builder_with_provider(self.roots()?, provider.clone());
                if wanted == ClientCertificate::Optional {
                    builder = builder.allow_unauthenticated();
                }
                builder.build().expect("there are roots, and no revocation lists")
            }
        };
        let (chain, key) = self.identity(&tls.cert_file, &tls.key_file)?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key)
            .map_err(|error| self.unusable(&tls.cert_file, error))?;
        Ok(Arc::new(config).into())
    }

    /// It shows a certificate if the settings give one.
    pub fn connector(&self) -> Result<TlsConnector, TlsError> {
        let (tls, provider, roots) = (&self.tls, self.provider()?, self.roots()?);
        let full = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider.clone());
        let full = full.build().expect("there are roots, and no revocation lists");
        let verifier = ServerVerifier {
            full,
            roots,
            given: self.path(&tls.ca_cert_file).map_or(Ok(Vec::new()), |it| certificates(&it))?,
            provider: provider.clone(),
            verifies_hostname: tls.verifies_hostname,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let (cert_file, key_file) = match tls.client_cert_file.is_empty() {
            true => (&tls.cert_file, &tls.key_file),
            false => (&tls.client_cert_file, &tls.client_key_file),
        };
        let config = if cert_file.is_empty() {
            builder.with_no_client_auth()
        } else {
            let (chain, key) = self.identity(cert_file, key_file)?;
            builder.with_client_auth_cert(chain, key).map_err(|it| self.unusable(cert_file, it))?
        };
        Ok(Arc::new(config).into())
    }

    /// The files and folders that are read.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let Tls { cert_file, key_file, client_cert_file, client_key_file, .. } = &self.tls;
        [cert_file, key_file, client_cert_file, client_key_file]
            .into_iter()
            .chain([&self.tls.ca_cert_file, &self.tls.ca_cert_dir])
            .filter_map(|name| self.path(name))
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        (!name.is_empty()).then(|| self.folder.join(name))
    }

    fn unusable(&self, name: &str, reason: impl Display) -> TlsError {
        TlsError::File { path: self.folder.join(name), reason: reason.to_string() }
    }

    fn identity(&self, cert_file: &str, key_file: &str) -> Result<Identity, TlsError> {
        let chain = certificates(&self.path(cert_file).ok_or(TlsError::Missing("tls-cert-file"))?)?;
        let path = self.path(key_file).ok_or(TlsError::Missing("tls-key-file"))?;
        let key = PrivateKeyDer::from_pem_file(&path);
        Ok((chain, key.map_err(|error| unreadable(&path, error, "unencrypted private key"))?))
    }

    fn roots(&self) -> Result<Arc<RootCertStore>, TlsError> {
        let (mut roots, tls) = (RootCertStore::empty(), &self.tls);
        if let Some(path) = self.path(&tls.ca_cert_file) {
            for certificate in certificates(&path)? {
                roots.add(certificate).map_err(|error| self.unusable(&tls.ca_cert_file, error))?;
            }
        }
        if let Some(path) = self.path(&tls.ca_cert_dir) {
            let entries =
                path.read_dir().map_err(|error| self.unusable(&tls.ca_cert_dir, error))?;
            // Such a folder may hold other files too.
            let found = entries.flatten().flat_map(|entry| certificates(&entry.path())).flatten();
            if roots.add_parsable_certificates(found).0 == 0 {
                return Err(self.unusable(&tls.ca_cert_dir, "it holds no certificate"));
            }
        }
        (!roots.is_empty()).then(|| roots.into()).ok_or(TlsError::Missing("tls-ca-cert-file"))
    }

    /// A protocol version is off when none of its suites is left.
    fn provider(&self) -> Result<Arc<CryptoProvider>, TlsError> {
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds far sooner"
        )]
        let (mut provider, tls) = (ring::default_provider(), &self.tls);
        let protocols = tls.protocols.to_ascii_uppercase();
        let unsupported =
            |setting, name: &str| TlsError::Unsupported { setting, name: name.into() };
        if let Some(old) =
            protocols.split_whitespace().find(|it| !["TLSV1.2", "TLSV1.3"].contains(it))
        {
            return Err(unsupported("tls-protocols", old));
        }
        for (version, label, setting, list) in [
            (&TLS12, "TLSV1.2", "tls-ciphers", &tls.ciphers),
            (&TLS13, "TLSV1.3", "tls-ciphersuites", &tls.ciphersuites),
        ] {
            let is_on = protocols.trim().is_empty() || protocols.contains(label);
            provider.cipher_suites.retain(|suite| {
                suite.version() != version || (is_on && allows(list, &openssl_name(suite)))
            });
            if is_on && !provider.cipher_suites.iter().any(|suite| suite.version() == version) {
                return Err(unsupported(setting, list));
            }
        }
        Ok(provider.into())
    }
}

/// Reads a list of OpenSSL's. All of rustls's suites are in its classes DEFAULT, HIGH and ALL.
fn allows(list: &str, suite: &str) -> bool {
    let words = || list.split([':', ',', ' ']);
    let excludes = |part: &str| part.split('+').all(|it| !it.is_empty() && suite.contains(it));
    (list.is_empty() || words().any(|word| [suite, "DEFAULT", "HIGH", "ALL"].contains(&word)))
        && !words().any(|word| word.strip_prefix(['!', '-']).is_some_and(excludes))
}

fn openssl_name(suite: &SupportedCipherSuite) -> String {
    let name = suite.suite().as_str().unwrap_or_default();
    match name.strip_prefix("TLS13_") {
        Some(rest) => format!("TLS_{rest}"),
        None => (name.trim_start_matches("TLS_").replace("WITH_", "").replace("AES_", "AES"))
            .replace("POLY1305_SHA256", "POLY1305")
            .replace('_', "-"),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    CertificateDer::pem_file_iter(path)
        .and_then(|found| found.collect::<Result<Vec<_>, _>>())
        .and_then(|found| if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) })
        .map_err(|error| unreadable(path, error, "certificate"))
}

fn unreadable(path: &Path, error: pem::Error, wanted: &str) -> TlsError {
    let reason = match error {
        pem::Error::Io(error) => error.to_string(),
        _ => format!("it holds no {wanted} in PEM"),
    };
    TlsError::File { path: path.into(), reason }
}

pub(super) async fn handshake(
    connector: &TlsConnector,
    host: &str,
    socket: TcpStream,
) -> io::Result<client::TlsStream<TcpStream>> {
    connector
        .connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, socket)
        .await
}

/// Whether a server has shown an authority's certificate, as `openssl req -x509` makes them, that is
/// within its dates. rustls has no variant for this.
pub(super) fn is_authority_as_server(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidCertificate(CertificateError::Other(cause))
        if format!("{:?}", cause.0) == "CaUsedAsEndEntity")
}

/// Checks a server as rustls does, but for two things that Redis allows: its certificate may itself
/// be one of the authorities given, and the host that it names may go unchecked.
#[derive(Debug)]
struct ServerVerifier {
    full: Arc<WebPkiServerVerifier>,
    roots: Arc<RootCertStore>,
    /// Those of the roots that are in the one file of authorities.
    given: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    verifies_hostname: bool,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            algorithms,
        )
        .or_else(|error| {
            let is_given = self.given.iter().any(|it| it[..] == certificate[..]);
            if is_given && is_authority_as_server(&error) { Ok(()) } else { Err(error) }
        })?;
        if self.verifies_hostname {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.full.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.full.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.full.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn suites(protocols: &str, ciphers: &str, ciphersuites: &str) -> Result<Vec<String>, TlsError> {
        let [protocols, ciphers, ciphersuites] =
            [protocols, ciphers, ciphersuites].map(String::from);
        let tls = Tls { protocols, ciphers, ciphersuites, ..Tls::default() };
        let provider = TlsSetup { tls, folder: ".".into() }.provider()?;
        Ok(provider.cipher_suites.iter().map(openssl_name).collect())
    }

    #[test]
    fn suites_and_versions_are_chosen_by_their_openssl_names() {
        let (old, new) = ("ECDHE-RSA-AES256-GCM-SHA384", "TLS_CHACHA20_POLY1305_SHA256");
        assert_eq!(suites("", &format!("{old}:RC4-SHA"), new).unwrap(), [new, old]);
        assert_eq!(suites("tlsv1.3", "", new).unwrap(), [new]);
        let without_aes = suites("TLSv1.2", "DEFAULT:!MEDIUM:!AES:!ECDSA", "").unwrap();
        assert_eq!(without_aes, ["ECDHE-RSA-CHACHA20-POLY1305"]);
        assert!(suites("TLSv1.1 TLSv1.2", "", "").is_err() && suites("", "RC4-SHA", "").is_err());
    }
}
