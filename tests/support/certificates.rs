//! A certificate authority for one test, and TLS connections that trust it.

use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;
use tokio_rustls::rustls;

use super::{Launch, PATIENCE, Reply, spare_port};

pub type TlsStream = rustls::StreamOwned<rustls::ClientConnection, TcpStream>;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    /// It has issued `server`, for this machine's address, and `client`.
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, folder: TempDir::new().unwrap() };
        std::fs::write(authority.path("ca.crt"), authority.issuer.pem()).unwrap();
        authority.issue("server", "127.0.0.1");
        authority.issue("client", "client.invalid");
        authority
    }

    /// Writes `<name>.crt` and `<name>.key`.
    pub fn issue(&self, name: &str, host: &str) {
        let (params, key) = (CertificateParams::new([host.into()]), KeyPair::generate().unwrap());
        let certificate = params.unwrap().signed_by(&key, &self.issuer).unwrap();
        std::fs::write(self.path(&format!("{name}.crt")), certificate.pem()).unwrap();
        std::fs::write(self.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
    }

    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }

    /// Adds a TLS port, and returns that too.
    pub fn secure(&self, launch: Launch) -> (Launch, u16) {
        let port = spare_port();
        let launch = launch
            .set("tls-port", &port.to_string())
            .set("tls-cert-file", &self.path("server.crt"))
            .set("tls-key-file", &self.path("server.key"))
            .set("tls-ca-cert-file", &self.path("ca.crt"));
        (launch, port)
    }

    /// Runs one command on a new connection, showing the `client` certificate of `signer`.
    pub fn call(&self, port: u16, signer: Option<&Self>, args: &[&str]) -> io::Result<Reply> {
        let (mut stream, mut request) = (self.connect(port, signer)?, Vec::new());
        super::encode(&mut request, args);
        stream.write_all(&request)?;
        Reply::read(&mut BufReader::new(stream))
    }

    /// The handshake happens with the first request.
    pub fn connect(&self, port: u16, signer: Option<&Self>) -> io::Result<TlsStream> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        #[expect(deprecated, reason = "the one provider that is built in is the one wanted")]
        let builder = rustls::ClientConfig::builder().with_root_certificates(roots);
        let config = match signer {
            None => builder.with_no_client_auth(),
            Some(signer) => {
                let certificate = CertificateDer::from_pem_file(signer.path("client.crt")).unwrap();
                let key = PrivateKeyDer::from_pem_file(signer.path("client.key")).unwrap();
                builder.with_client_auth_cert(vec![certificate], key).unwrap()
            }
        };
        let tls = rustls::ClientConnection::new(Arc::new(config), Ipv4Addr::LOCALHOST.into());
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_nodelay(true)?;
        Ok(rustls::StreamOwned::new(tls.unwrap(), socket))
    }
}
