//! Any bytes in JSON, without loss.

use std::borrow::Cow;
use std::ops::Deref;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::value::string::MAX_BYTES;

/// A JSON string if the bytes are UTF-8, and `{"base64": "..."}` if not.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes<'a>(pub Cow<'a, [u8]>);

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a string or {\"base64\": ...}")]
enum Form<'a> {
    Text(Cow<'a, str>),
    Binary { base64: String },
}

impl<'a, T: Into<Cow<'a, [u8]>>> From<T> for Bytes<'a> {
    fn from(bytes: T) -> Self {
        Self(bytes.into())
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let form = match str::from_utf8(self) {
            Ok(text) => Form::Text(text.into()),
            Err(_) => Form::Binary { base64: STANDARD.encode(&self.0) },
        };
        form.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Bytes<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match Form::deserialize(deserializer)? {
            Form::Text(text) => text.into_owned().into_bytes(),
            Form::Binary { base64 } => STANDARD.decode(base64).map_err(D::Error::custom)?,
        };
        if bytes.len() > MAX_BYTES {
            return Err(D::Error::custom("a string is longer than 512 MB"));
        }
        Ok(bytes.into())
    }
}
