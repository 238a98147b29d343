//! Mutual TLS.

use nodelab_externalgrpc::Server;
use nodelab_provider_api::{CloudProvider, ErrorKind};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::{
    cloud::Cloud,
    pb::{RefreshRequest, cloud_provider_client::CloudProviderClient},
    served::Served,
};

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new() -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate and its key.
    pub(crate) fn issue(&self, name: &str) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new([name.into()])
            .unwrap()
            .signed_by(&key, &self.0);
        (cert.unwrap().pem(), key.serialize_pem())
    }

    pub(crate) async fn serve(&self, cloud: &Cloud, name: &str) -> Served {
        let (cert, key) = self.issue(name);
        Served::start(Server::new(cloud.provider()).tls(cert, key, self.pem())).await
    }
}

#[tokio::test]
async fn only_a_client_with_a_certificate_of_the_authority_gets_in() {
    let ours = Authority::new();
    let other = Authority::new();
    let cloud = Cloud::default().with_group("web", 0, 3, 0);
    let served = ours.serve(&cloud, "127.0.0.1").await;

    assert!(served.builder().connect().await.is_err(), "plaintext");
    let (cert, key) = other.issue("client");
    let stranger = served.builder().tls(cert, key, ours.pem());
    assert!(stranger.connect().await.is_err(), "another authority");
    let anonymous = Endpoint::from_shared(format!("https://{}", served.address)).unwrap();
    let config = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ours.pem()));
    let mut anonymous =
        CloudProviderClient::new(anonymous.tls_config(config).unwrap().connect_lazy());
    assert!(
        anonymous.refresh(RefreshRequest {}).await.is_err(),
        "no certificate"
    );
    assert!(cloud.world().calls.is_empty());

    let (cert, key) = ours.issue("client");
    let client = served
        .builder()
        .tls(cert, key, ours.pem())
        .connect()
        .await
        .unwrap();
    client
        .node_group("web")
        .await
        .unwrap()
        .increase(1)
        .await
        .unwrap();
    assert_eq!(cloud.size("web"), (1, 0));
}

#[tokio::test]
async fn the_client_checks_the_authority_and_name_of_the_server() {
    let ours = Authority::new();
    let other = Authority::new();
    let (cert, key) = ours.issue("client");
    for (name, trusted) in [("127.0.0.1", &other), ("another.invalid", &ours)] {
        let served = ours.serve(&Cloud::default(), name).await;
        let error = served
            .builder()
            .tls(&cert, &key, trusted.pem())
            .connect()
            .await
            .unwrap_err();
        assert!(error.message().contains("certificate"), "{error}");
    }
}

#[tokio::test]
async fn unusable_files_are_refused_at_once_and_no_key_is_shown() {
    let authority = Authority::new();
    let (cert, key) = authority.issue("a");
    let (_, other_key) = authority.issue("b");
    let ca = authority.pem();
    let secret = key.lines().nth(1).unwrap();
    for [cert, key, ca] in [
        [&*key, &cert, &ca],
        [&cert, &other_key, &ca],
        [&cert, &key, ""],
    ] {
        let server = Server::new(Cloud::default().provider()).tls(cert, key, ca);
        let mut shown = format!("{server:?}");
        let served = Served::start(server).await;
        let builder = served.builder().tls(cert, key, ca);
        shown += &format!("{builder:?}");
        for error in [
            builder.connect().await.unwrap_err(),
            served.stop().await.unwrap().unwrap_err(),
        ] {
            assert_eq!(error.kind(), ErrorKind::Configuration, "{error}");
            shown += error.message();
        }
        assert!(!shown.contains(secret));
    }
}
