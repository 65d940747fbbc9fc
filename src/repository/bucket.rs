//! Objects under a prefix of an S3 bucket.
//!
//! - No message holds a credential.
//! - Only `credentials=instance` in the URL lets the client ask a metadata service for them.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Setting};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use percent_encoding::percent_decode_str;
use tokio::runtime::Runtime;
use url::Url;

use super::Storage;

const SECRETS: [Setting; 3] = [Setting::SecretAccessKey, Setting::Token, Setting::AccessKeyId];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).enable_all().build().expect("the system can start threads")
});

pub struct Bucket {
    client: AmazonS3,
    prefix: Path,
    /// Servers quote these in their errors.
    secrets: Vec<String>,
}

pub fn url_in(place: &std::path::Path) -> Option<&str> {
    place.to_str().filter(|text| text.starts_with("s3://"))
}

impl Bucket {
    /// Also returns the URL as messages may show it.
    pub fn open(url: &str) -> Result<(Self, String), String> {
        const FORM: &str = "the URL is not s3://[KEY:SECRET@]BUCKET/PREFIX[?OPTIONS]. \
                            In a secret, write / as %2F";
        let url = Url::parse(url).map_err(|_| FORM)?;
        let is_plain = url.port().is_none() && !url[url::Position::BeforePath..].contains('@');
        let bucket = url.host_str().filter(|_| is_plain).ok_or(FORM)?;
        let prefix = Path::from_url_path(url.path()).map_err(|_| FORM)?;
        let builder = configure(AmazonS3Builder::from_env().with_bucket_name(bucket), &url)?;
        let secrets = SECRETS.iter().filter_map(|it| builder.get_config_value(it));
        let secrets: Vec<_> = secrets.filter(|secret| !secret.is_empty()).collect();
        // An error means that it is installed already.
        #[expect(deprecated, reason = "the server's TLS uses ring too")]
        let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
        let client = builder.build().map_err(|error| redacted(&error, &secrets))?;
        let shown = format!("s3://{bucket}/{prefix}");
        Ok((Self { client, prefix, secrets }, shown))
    }

    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain([name.into()]).collect()
    }

    fn run<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        RUNTIME.block_on(request).map_err(|error| {
            let kind = match error {
                object_store::Error::NotFound { .. } => io::ErrorKind::NotFound,
                object_store::Error::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
                _ => io::ErrorKind::Other,
            };
            io::Error::new(kind, redacted(&error, &self.secrets))
        })
    }
}

/// What the URL says counts before the environment.
fn configure(mut builder: AmazonS3Builder, url: &Url) -> Result<AmazonS3Builder, String> {
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    if let Some(secret) = url.password() {
        builder = builder
            .with_access_key_id(decoded(url.username()))
            .with_secret_access_key(decoded(secret));
    }
    let mut may_ask_for_credentials = false;
    for (option, value) in url.query_pairs() {
        match (&*option, &*value) {
            ("endpoint", _) => builder = builder.with_config(Setting::S3Endpoint, value),
            ("region", _) => builder = builder.with_region(value),
            ("credentials", "instance") => may_ask_for_credentials = true,
            _ => {
                return Err(
                    "an s3:// URL's options are endpoint=URL, region=NAME and credentials=instance"
                        .into(),
                );
            }
        }
    }
    let setting = |name| builder.get_config_value(&name);
    if setting(Setting::SecretAccessKey).is_none() && !may_ask_for_credentials {
        return Err(
            "S3 needs credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or add \
                    ?credentials=instance to the URL to use this machine's role"
                .into(),
        );
    }
    // The client panics on what cannot go into a request.
    let is_text = |it: String| it.bytes().all(|byte| byte.is_ascii_graphic());
    if !SECRETS.into_iter().chain([Setting::Region]).filter_map(setting).all(is_text) {
        return Err(
            "an S3 credential or the region holds a space or a character that is not ASCII".into(),
        );
    }
    if let Some(endpoint) = setting(Setting::S3Endpoint).or_else(|| setting(Setting::Endpoint)) {
        let parsed =
            Url::parse(&endpoint).ok().filter(|it| it.password().is_none() && is_text(endpoint));
        match parsed.as_ref().map(Url::scheme) {
            Some("https") => {}
            Some("http") => builder = builder.with_allow_http(true),
            _ => {
                return Err(
                    "the S3 endpoint is not http://HOST[:PORT] or https://HOST[:PORT]".into()
                );
            }
        }
    }
    let retry = RetryConfig {
        max_retries: 4,
        retry_timeout: Duration::from_secs(60),
        ..RetryConfig::default()
    };
    Ok(builder.with_retry(retry))
}

fn redacted(error: &object_store::Error, secrets: &[String]) -> String {
    secrets.iter().fold(error.to_string(), |text, secret| text.replace(secret, "***"))
}

impl Storage for Bucket {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let objects = self.run(self.client.list_with_delimiter(Some(&self.prefix)))?.objects;
        let files = objects.iter().filter(|it| it.location != self.prefix);
        Ok(files.filter_map(|it| Some((it.location.filename()?.into(), it.size))).collect())
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        self.run(async { self.client.get(&self.path(name)).await?.bytes().await }).map(Vec::from)
    }

    fn put(&self, name: &str, bytes: &[u8], may_replace: bool) -> io::Result<()> {
        let mode = if may_replace { PutMode::Overwrite } else { PutMode::Create };
        self.run(self.client.put_opts(&self.path(name), bytes.to_vec().into(), mode.into()))
            .map(drop)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.run(self.client.delete(&self.path(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only settings are made here, so nothing is contacted.
    #[test]
    fn without_credentials_nobody_is_asked_for_them_unless_the_url_says_so() {
        let configured = |url| configure(AmazonS3Builder::new(), &Url::parse(url).unwrap());
        assert!(configured("s3://bucket/a").unwrap_err().contains("AWS_SECRET_ACCESS_KEY"));
        assert!(configured("s3://id@bucket/a").is_err());
        assert!(configured("s3://bucket/a?credentials=instance").is_ok());
        let builder = configured("s3://id:a%2Fb@bucket/a").unwrap();
        assert_eq!(builder.get_config_value(&Setting::SecretAccessKey).unwrap(), "a/b");
    }

    #[test]
    fn a_malformed_url_is_not_quoted() {
        for url in ["s3://id:hush/hush@bucket/a", "s3://id:/hush@bucket", "s3://id:hush@b/a?hush=1"]
        {
            assert!(!Bucket::open(url).err().expect(url).contains("hush"), "{url}");
        }
    }
}
