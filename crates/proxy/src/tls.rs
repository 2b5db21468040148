//! TLS on both sides of a brokered request. The authority lives for one run, and its key only in this memory.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    sync::{Arc, Mutex, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
};
use time::{Duration, OffsetDateTime};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// Each names a file of certificates that some client trusts.
#[rustfmt::skip]
pub const BUNDLE_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "npm_config_cafile",
    "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT",
];
const MOST_LEAVES: usize = 1000;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// What the person trusts: the system's certificates, and the company's.
    roots: BTreeSet<Vec<u8>>,
    pub(crate) connector: TlsConnector,
    leaves: Mutex<HashMap<String, TlsAcceptor>>,
}

impl Authority {
    pub fn new() -> io::Result<Self> {
        let files: BTreeSet<_> = BUNDLE_VARIABLES.iter().filter_map(std::env::var_os).collect();
        let named = files.iter().filter_map(|file| CertificateDer::pem_file_iter(file).ok()).flatten().flatten();
        let roots: BTreeSet<_> =
            rustls_native_certs::load_native_certs().certs.into_iter().chain(named).map(|it| it.to_vec()).collect();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().map(|it| CertificateDer::from_slice(it)));
        let client = ClientConfig::builder_with_provider(provider());
        let client = client.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let connector = Arc::new(client.with_root_certificates(store).with_no_client_auth()).into();

        let mut own = parameters("Hardrail, for one run", Vec::new())?;
        (own.is_ca, own.key_usages) = (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
        let issuer = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(own, key));
        Ok(Authority { issuer: issuer.map_err(io::Error::other)?, roots, connector, leaves: Mutex::default() })
    }

    /// What clients inside are to trust, as PEM. It holds no key.
    pub fn bundle(&self) -> String {
        let pem = |der: &[u8]| {
            let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
            format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
        };
        [&self.issuer.der()[..]].into_iter().chain(self.roots.iter().map(Vec::as_slice)).map(pem).collect()
    }

    pub(crate) fn acceptor(&self, host: &str) -> io::Result<TlsAcceptor> {
        let mut leaves = self.leaves.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(acceptor) = leaves.get(host) {
            return Ok(acceptor.clone());
        }
        // The loopback's names stand for one another.
        let is_local = hardrail_effects::Endpoint::new(host, None).is_loopback();
        let names = [host].into_iter().chain(["localhost", "127.0.0.1", "::1"].into_iter().filter(|_| is_local));
        let mut leaf = parameters("Hardrail's proxy", names.map(Into::into).collect())?;
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let chain = vec![leaf.signed_by(&key, &self.issuer).map_err(io::Error::other)?.into()];
        let server = ServerConfig::builder_with_provider(provider());
        let server = server.with_safe_default_protocol_versions().map_err(io::Error::other)?.with_no_client_auth();
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut server = server.with_single_cert(chain, key).map_err(io::Error::other)?;
        server.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        if leaves.len() >= MOST_LEAVES {
            leaves.clear();
        }
        Ok(leaves.entry(host.into()).or_insert(Arc::new(server).into()).clone())
    }
}

#[expect(deprecated, reason = "the other provider runs code at every start of the program, and so of the hook")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn parameters(title: &str, names: Vec<String>) -> io::Result<CertificateParams> {
    let (mut parameters, now) = (CertificateParams::new(names).map_err(io::Error::other)?, OffsetDateTime::now_utc());
    parameters.distinguished_name.push(DnType::CommonName, title);
    (parameters.not_before, parameters.not_after) = (now - Duration::DAY, now + Duration::days(365));
    Ok(parameters)
}
