//! Tokens, TLS and the builder's checks.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use azure_core::{
    credentials::{AccessToken, TokenCredential, TokenRequestOptions},
    time::OffsetDateTime,
};
use nodelab_azure::{AzureProvider, Credentials};
use nodelab_mock_cloud::{
    Fault, FaultKind, GroupSpec,
    clouds::azure::{DISCOVERY, Orchestration},
};
use nodelab_provider_api::{CloudProvider, ErrorKind};

use crate::support::{builder, start, workers};

/// Gives out tokens that last an hour.
#[derive(Debug, Default)]
struct Counting(AtomicU32);

#[async_trait::async_trait]
impl TokenCredential for Counting {
    async fn get_token(
        &self,
        scopes: &[&str],
        _: Option<TokenRequestOptions<'_>>,
    ) -> azure_core::Result<AccessToken> {
        assert_eq!(scopes, ["https://management.azure.com/.default"]);
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(AccessToken::new(
            "token",
            OffsetDateTime::now_utc() + Duration::from_secs(3600),
        ))
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_is_kept_until_it_is_nearly_over_or_refused() {
    let mock = start([GroupSpec::new("workers")]);
    let source = Arc::new(Counting::default());
    let azure = builder().discovery(DISCOVERY).transport(mock.router());
    let azure = azure
        .credentials(Credentials::custom(source.clone()))
        .build()
        .unwrap();
    for (wait, is_refused, issued) in [
        (0, false, 1),
        (3000, false, 1),
        (500, false, 2),
        (0, true, 3),
    ] {
        tokio::time::sleep(Duration::from_secs(wait)).await;
        if is_refused {
            mock.add_fault(Fault::new(FaultKind::ExpiredCredentials).count(1))
                .unwrap();
        }
        azure.refresh().await.unwrap();
        assert_eq!(source.0.load(Ordering::Relaxed), issued);
    }
}

#[tokio::test]
async fn a_service_principal_pages_over_tls() {
    let mock = start([workers(Orchestration::Uniform, 0, 120, 200)]);
    let server = mock.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    let url = server.https_url();
    let credentials = Credentials::client_secret(&url, "tenant", "client", "hunter2");
    let azure = builder()
        .discovery(DISCOVERY)
        .endpoint(&url)
        .credentials(credentials.clone());
    assert!(!format!("{azure:?} {credentials:?}").contains("hunter2"));
    let azure = azure.trust(server.authority_pem()).build().unwrap();
    let group = azure.node_group("workers").await.unwrap();
    assert_eq!(group.instances().await.unwrap().len(), 120);
}

#[tokio::test]
async fn bad_settings_are_refused_before_anything_is_sent() {
    let mock = start([]);
    let good = || builder().discovery(DISCOVERY);
    let renewed = Credentials::custom(Arc::new(Counting::default()));
    let in_process = [
        builder(),
        good().endpoint("management.invalid"),
        good().endpoint("https://user:hunter2@management.invalid"),
        good()
            .endpoint("http://management.invalid")
            .credentials(renewed),
        good().credentials(Credentials::token("hunter2\n")),
        good().credentials(Credentials::client_secret(
            "http://login.invalid",
            "t",
            "c",
            "hunter2",
        )),
        AzureProvider::builder("sub", "..")
            .discovery(DISCOVERY)
            .credentials(Credentials::token("t")),
    ];
    let builders = in_process.map(|builder| builder.transport(mock.router()));
    for builder in builders.into_iter().chain([good().trust("not PEM")]) {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Configuration);
        assert!(!error.to_string().contains("hunter2"));
    }
}
