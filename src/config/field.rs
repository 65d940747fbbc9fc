//! Converts the fields of `Config` to and from the text that CONFIG GET shows.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::security::{Channels, ClientCertificate, Exposure};
use super::syntax::Syntax;
use super::{Family, Fsync, LogLevel, SavePoint, ShutdownSave};
use crate::resp::number::parse_i64;

pub trait Field: Sized {
    /// Reads text that the setting's `Syntax` has normalized.
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str>;
    fn to_text(&self) -> Vec<u8>;
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
                let value = parse_i64(&text).and_then(|value| value.try_into().ok());
                value.ok_or("argument is too large for this machine")
            }

            fn to_text(&self) -> Vec<u8> {
                self.to_string().into_bytes()
            }
        }
    )*};
}

integer_fields!(u16, u32, u64, usize, i64);

macro_rules! choice_field {
    ($choice:ident: $($name:literal => $variant:ident),*) => {
        impl $choice {
            pub(super) const SYNTAX: Syntax = Syntax::Choice(&[$($name),*]);
        }

        impl Field for $choice {
            fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
                match str::from_utf8(&text) {
                    $(Ok($name) => Ok(Self::$variant),)*
                    _ => Err("argument is not one of the choices"),
                }
            }

            fn to_text(&self) -> Vec<u8> {
                match self { $(Self::$variant => $name.into()),* }
            }
        }
    };
}

pub(super) use choice_field;

choice_field!(Channels: "allchannels" => All, "resetchannels" => None);
choice_field!(Exposure: "no" => Nobody, "yes" => Everybody, "local" => Local);
choice_field!(ClientCertificate: "no" => Ignored, "yes" => Required, "optional" => Optional);
choice_field!(Family: "redis" => Redis, "valkey" => Valkey);
choice_field!(Fsync: "everysec" => Everysec, "always" => Always, "no" => No);
choice_field!(ShutdownSave: "default" => Default, "save" => Save, "nosave" => NoSave);
choice_field!(LogLevel:
    "debug" => Debug, "verbose" => Verbose, "notice" => Notice, "warning" => Warning,
    "nothing" => Nothing
);

impl Field for bool {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        Ok(text == b"yes")
    }

    fn to_text(&self) -> Vec<u8> {
        if *self { "yes" } else { "no" }.into()
    }
}

/// A password. The empty one means none.
impl Field for Option<Vec<u8>> {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn to_text(&self) -> Vec<u8> {
        self.clone().unwrap_or_default()
    }
}

impl Field for PathBuf {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        if text.is_empty() {
            return Err("the path is empty");
        }
        Ok(OsString::from_vec(text).into())
    }

    /// Absolute, since a client does not know the server's working directory.
    fn to_text(&self) -> Vec<u8> {
        std::path::absolute(self).unwrap_or_else(|_| self.clone()).into_os_string().into_vec()
    }
}

/// The addresses to listen on.
impl Field for Vec<String> {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        let fits = |c: char| c.is_ascii_alphanumeric() || " .:-_*%".contains(c);
        let text = String::from_utf8(text).ok().filter(|text| text.chars().all(fits));
        let text = text.ok_or("expected addresses or host names, separated by spaces")?;
        Ok(text.split_whitespace().map(String::from).collect())
    }

    fn to_text(&self) -> Vec<u8> {
        self.join(" ").into_bytes()
    }
}

impl Field for Vec<SavePoint> {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        if text.is_empty() {
            return Ok(Vec::new());
        }
        let number = |word| u64::try_from(parse_i64(word)?).ok();
        let words: Vec<_> = text.split(|&byte| byte == b' ').map(number).collect();
        let point = |pair: &[Option<u64>]| match *pair {
            [Some(seconds @ 1..), Some(changes)] => Ok(SavePoint { seconds, changes }),
            _ => Err("Invalid save parameters"),
        };
        words.chunks(2).map(point).collect()
    }

    fn to_text(&self) -> Vec<u8> {
        let pairs = self.iter().map(|point| format!("{} {}", point.seconds, point.changes));
        pairs.collect::<Vec<_>>().join(" ").into_bytes()
    }
}

impl Field for String {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        Self::from_utf8(text).map_err(|_| "argument is not text")
    }

    fn to_text(&self) -> Vec<u8> {
        self.clone().into_bytes()
    }
}

impl Field for Option<super::Address> {
    fn from_text(text: Vec<u8>) -> Result<Self, &'static str> {
        let text = String::from_text(text)?;
        if text.is_empty() || text.eq_ignore_ascii_case("no one") {
            return Ok(None);
        }
        let (host, port) = text
            .split_once(' ')
            .filter(|(host, _)| super::Address::is_host(host))
            .ok_or("expected a host and a port, with a space between")?;
        Ok(Some(super::Address {
            host: host.into(),
            port: port.parse().map_err(|_| "Invalid master port")?,
        }))
    }

    fn to_text(&self) -> Vec<u8> {
        self.as_ref()
            .map_or(Vec::new(), |address| format!("{} {}", address.host, address.port).into())
    }
}
