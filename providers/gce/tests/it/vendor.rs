//! Google's Python client against the mock.

use tokio::process::Command;

use crate::support::{lab, provider, start};

#[tokio::test]
async fn the_python_client_works_against_the_mock() {
    let Some(python) = nodelab_testing::outside_program("NODELAB_PYTHON") else {
        return;
    };
    let mock = start([lab(|gce| gce.paginated = true).size(3)]);
    let server = mock.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    let directory = tempfile::tempdir().unwrap();
    let authority = directory.path().join("authority.pem");
    std::fs::write(&authority, server.authority_pem()).unwrap();
    let output = Command::new(python)
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/python/client.py"
        ))
        .args([server.url(), server.https_url()])
        .env_clear()
        // A request for any other host goes to a closed port instead.
        .env("HTTPS_PROXY", "http://127.0.0.1:1")
        .env("NO_PROXY", "127.0.0.1")
        .env("REQUESTS_CA_BUNDLE", authority)
        .env("GCE_METADATA_HOST", server.address().to_string())
        .env("GCE_METADATA_IP", server.address().to_string())
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    // The group that the script made is one that the provider finds and the Nodes agree with.
    let made = provider(&mock).await.node_group("made").await.unwrap();
    assert_eq!(
        (made.bounds().to_string(), made.target_size().await.unwrap()),
        ("1..6".into(), 2)
    );
    let predicted = made.template().await.unwrap().node;
    let real = mock.model_nodes("made").remove(0);
    assert_eq!(predicted.spec.unwrap().taints, real.spec.unwrap().taints);
    assert_eq!(real.metadata.labels.unwrap()["team"], "second");
}
