//! A server that one test may crash, and an authority that no system trusts.

use std::process::Command;

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

/// A real server of its own, from `scripts/servers`. It is stopped and deleted when dropped.
pub struct PrivateServer {
    pub url: String,
    folder: TempDir,
}

impl PrivateServer {
    /// The arguments are those after `start`, such as `opensearch`.
    pub fn start(arguments: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        // Under root, the server runs as another user.
        std::fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let mut server = Self { url: String::new(), folder };
        let exports = server.script(&[&["start"], arguments].concat()).unwrap();
        server.url = exports.split_once('=').unwrap().1.trim().into();
        server
    }

    /// Ends it with no chance to tidy up.
    pub fn crash(&self) {
        self.script(&["crash"]).unwrap();
    }

    /// Starts it again on the same port, and waits until it answers.
    pub fn revive(&self) {
        self.script(&["start"]).unwrap();
    }

    fn script(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/servers"));
        let output = command.arg("--dir").arg(self.folder.path()).args(arguments).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        let _ = self.script(&["stop"]);
    }
}

/// A new authority's PEM, and a certificate for `host` that it has signed, with its key.
pub fn private_certificate(host: &str) -> (String, Certificate, KeyPair) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &authority).unwrap();
    (authority.pem(), certificate, key)
}

/// A new authority's PEM, and the TLS of a server for `host` that it has signed.
pub fn private_tls(host: &str) -> (String, ServerConfig) {
    let (authority, certificate, key) = private_certificate(host);
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    #[expect(deprecated, reason = "ring is the one TLS provider in this build")]
    let tls = ServerConfig::builder().with_no_client_auth();
    (authority, tls.with_single_cert(vec![certificate.into()], key).unwrap())
}
