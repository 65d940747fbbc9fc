//! A server that cannot be used is refused with the next step that fits the cause.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use crate::quick;
use crate::support::certificates::Authority;
use crate::support::tool::tool;
use crate::support::{Server, wait_until};

#[track_caller]
fn assert_advice(server: &Server, url: &str, advice: &str) {
    let refusal = tool(&server.home(), &format!("inspect {url}")).exits(2).stderr;
    assert!(refusal.contains(advice), "{refusal}");
}

/// Writes what `openssl req -x509` does: an authority's certificate without a subjectAltName.
fn self_sign(files: &Authority, name: &str, last_year: i32) {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = date_time_ymd(last_year, 1, 1);
    fs::write(files.path(&format!("{name}.crt")), params.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(files.path(&format!("{name}.key")), key.serialize_pem()).unwrap();
}

#[test]
fn each_mistake_in_a_url_gets_its_own_advice() {
    let (own, foreign) = (Authority::new(), Authority::new());
    let (launch, port) = own.secure(quick());
    let (server, url) = (launch.start(), format!("rediss://127.0.0.1:{port}"));
    assert_advice(
        &server,
        &format!("{url}?cacert={}", foreign.path("ca.crt")),
        "must hold the authority",
    );
    assert_advice(&server, &format!("redis://127.0.0.1:{port}"), "TLS needs rediss://");
    assert_advice(&server, &format!("{}/3", server.url()), "--map-db");
}

#[test]
fn a_self_signed_server_is_trusted_only_by_its_own_unexpired_certificate() {
    let files = Authority::new();
    let start = |last_year| {
        self_sign(&files, "server", last_year);
        let (launch, port) = files.secure(quick().set("tls-auth-clients", "no"));
        (launch.start(), format!("rediss://127.0.0.1:{port}?cacert={}", files.path("server.crt")))
    };
    let (server, url) = start(4000);
    assert_advice(&server, &url, "verify-hostname=no");
    let url = format!("{url}&verify-hostname=no");
    tool(&server.home(), &format!("inspect {url}")).exits(0);
    self_sign(&files, "other", 4000);
    assert_advice(&server, &url.replace("server.crt", "other.crt"), "that very one");
    let (server, url) = start(2001);
    assert_advice(&server, &format!("{url}&verify-hostname=no"), "expired");
}

#[test]
fn a_replica_without_the_password_and_a_backup_without_psync_name_the_way_out() {
    let primary = quick().start();
    primary.client().pipeline(&["ACL SETUSER default >hush -psync"]);
    let replica = quick().replica_of(primary.port()).start();
    wait_until("it names the setting", || replica.output().contains("Set masterauth"));
    let line = format!("backup {} repository", primary.url().replace("://", "://:hush@"));
    let refusal = tool(&primary.home(), &line).exits(2).stderr;
    assert!(refusal.contains("perdure convert URL out.rdb"), "{refusal}");
}
