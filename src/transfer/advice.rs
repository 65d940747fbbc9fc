//! The next step after a failure to reach a server.

use std::io::ErrorKind;

use super::client::ClientError;

impl ClientError {
    /// Words to append to the error as they are. They are empty if there is no advice.
    pub fn advice(&self) -> &'static str {
        match self {
            Self::Io(error) if error.kind() == ErrorKind::InvalidData => {
                " - use rediss:// only for a TLS port, with ?cacert=FILE for an authority of your own."
            }
            Self::Io(_) | Self::Timeout(_) => {
                " - check the host and port, and that the server runs."
            }
            Self::Closed | Self::Protocol(_) => " - check the port, and use rediss:// for TLS.",
            Self::Refused(reply)
                if reply.starts_with("NOAUTH") || reply.starts_with("WRONGPASS") =>
            {
                " Give the password as redis://[USER]:PASSWORD@HOST, or in REDISCLI_AUTH."
            }
            Self::Refused(reply) if reply.starts_with("NOPERM") => " - allow it with ACL SETUSER.",
            Self::Refused(_) => "",
        }
    }
}
