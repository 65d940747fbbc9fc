//! The next step after a failure to reach a server.

use std::io::ErrorKind;

use tokio_rustls::rustls::{self, AlertDescription, CertificateError};

use super::client::ClientError;
use super::tls::is_authority_as_server;

const ADDRESS: &str = " - check the host and port, and that the server runs.";
const SCHEME: &str =
    " - check the port: one with TLS needs rediss://, and one without it redis://.";

impl ClientError {
    /// The server wants a password, or another one.
    pub fn is_about_password(&self) -> bool {
        matches!(self, Self::Refused(reply) if reply.starts_with("NOAUTH") || reply.starts_with("WRONGPASS"))
    }

    /// Words to append to the error as they are. They are empty if there is no advice.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Io(error) => {
                match (error.get_ref().and_then(|it| it.downcast_ref()), error.kind()) {
                    (Some(error), _) => tls_advice(error),
                    (
                        _,
                        ErrorKind::ConnectionReset
                        | ErrorKind::BrokenPipe
                        | ErrorKind::UnexpectedEof,
                    ) => SCHEME,
                    _ => ADDRESS,
                }
            }
            Self::Timeout(_) => ADDRESS,
            Self::NoHandshake(_) | Self::Closed | Self::Protocol(_) => SCHEME,
            _ if self.is_about_password() => {
                " Give the password as redis://[USER]:PASSWORD@HOST, or in REDISCLI_AUTH."
            }
            Self::Refused(reply) if reply.starts_with("NOPERM") => " - allow it with ACL SETUSER.",
            Self::Refused(_) => "",
        }
    }
}

fn tls_advice(error: &rustls::Error) -> &'static str {
    use AlertDescription::{CertificateRequired, HandshakeFailure, ProtocolVersion};
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    use rustls::Error::{AlertReceived, InvalidCertificate, PeerIncompatible};
    match error {
        // The second is all that TLS 1.2 says.
        AlertReceived(CertificateRequired | HandshakeFailure) => {
            " - if the server wants a client's certificate, add cert=FILE&key=FILE to the URL's options."
        }
        AlertReceived(ProtocolVersion) | PeerIncompatible(_) => {
            " - allow TLS 1.2 or 1.3 on the server, with its default ciphers."
        }
        AlertReceived(_) => " - check that the server trusts the certificate in cert=FILE.",
        InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            " - use a host that the certificate has as a subjectAltName, or add verify-hostname=no to the URL's options."
        }
        InvalidCertificate(UnknownIssuer | BadSignature) => {
            " - cacert=FILE in the URL's options must hold the authority that signed the server's certificate."
        }
        _ if is_authority_as_server(error) => {
            " - the server shows an authority's certificate as its own. Give that very one as cacert=FILE."
        }
        InvalidCertificate(_) => {
            " - check this machine's clock, or give the server a new certificate."
        }
        _ => SCHEME,
    }
}
