//! A real S3 server on loopback: SeaweedFS, with one bucket and static credentials.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Wire, spare_port, wait_until};

pub const SECRET: &str = "test-secret";
const KEY_ID: &str = "test-key";

pub struct S3 {
    process: Child,
    port: u16,
    /// SeaweedFS's plain HTTP view of the same objects.
    files_port: u16,
    /// SeaweedFS makes these whatever it is told, and leaves them when it is killed.
    sockets: Vec<String>,
    home: TempDir,
}

impl S3 {
    pub fn start() -> Self {
        let weed =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("target/peers/seaweedfs-4.18/bin/weed");
        assert!(weed.exists(), "{} is missing: run `tests/interop --install`", weed.display());
        let home = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a temporary folder");
        let users = serde_json::json!({"identities": [{
            "name": "test",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        fs::write(home.path().join("users.json"), users.to_string()).expect("a file");
        let mut command = Command::new(weed);
        command.args(
            "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
             -master.volumeSizeLimitMB=256 -volume.max=32 -volume.minFreeSpace=0 -s3 -s3.config=users.json \
             -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
                .split_whitespace(),
        );
        let roles = ["s3", "filer", "master", "volume"];
        let ports = roles.map(|_| (spare_port(), spare_port()));
        let mut sockets = Vec::new();
        for (role, (http, grpc)) in roles.iter().zip(ports) {
            sockets.push(format!("/tmp/seaweedfs-{role}-grpc-{grpc}.sock"));
            command.args([format!("-{role}.port={http}"), format!("-{role}.port.grpc={grpc}")]);
        }
        let output = File::create(home.path().join("output")).expect("an output file");
        command.current_dir(home.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(output);
        let process = command.spawn().expect("SeaweedFS runs");
        let mut s3 = Self { process, port: ports[0].0, files_port: ports[1].0, sockets, home };
        wait_until("SeaweedFS serves", || {
            let output = || fs::read_to_string(s3.home.path().join("output")).unwrap_or_default();
            assert!(s3.process.try_wait().expect("it is our child").is_none(), "{}", output());
            TcpStream::connect((Ipv4Addr::LOCALHOST, s3.port)).is_ok()
                && s3.request("PUT", "ready", &[0; 4096]).is_ok()
        });
        s3
    }

    /// A new wire to this server, and the URL of `prefix` by way of it.
    pub fn wire_to(&self, prefix: &str) -> (Wire, String) {
        let wire = Wire::to(self.port);
        let endpoint = format!("http://127.0.0.1:{}", wire.port);
        (wire, format!("s3://{KEY_ID}:{SECRET}@bucket/{prefix}?endpoint={endpoint}"))
    }

    /// Reaches an object, or lists a prefix, without going through S3.
    pub fn request(&self, method: &str, path: &str, body: &[u8]) -> io::Result<Vec<u8>> {
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.files_port))?;
        let head = format!(
            "{method} /buckets/bucket/{path} HTTP/1.0\r\nAccept: application/json\r\nContent-Length: {}\r\n\r\n",
            body.len()
        );
        socket.write_all(&[head.as_bytes(), body].concat())?;
        // Having answered, SeaweedFS often waits ten seconds for more before it hangs up.
        socket.peek(&mut [0])?;
        let _ = socket.shutdown(Shutdown::Write);
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply)?;
        match reply.windows(4).position(|it| it == b"\r\n\r\n") {
            Some(at) if reply.get(9) == Some(&b'2') => Ok(reply.split_off(at + 4)),
            _ => Err(io::Error::other(String::from_utf8_lossy(&reply))),
        }
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
        self.sockets.iter().for_each(|socket| drop(fs::remove_file(socket)));
    }
}
