//! Microsoft's Python SDK against the mock, over TLS.

use nodelab_mock_cloud::{Cloud, MockCloud, clouds::azure::Orchestration};
use nodelab_provider_api::CloudProvider;
use tokio::process::Command;

use crate::support::{provider, workers};

#[tokio::test]
async fn the_python_sdk_drives_the_mock_and_the_provider_finds_what_it_made() {
    let Some(python) = nodelab_testing::outside_program("NODELAB_PYTHON") else {
        return;
    };
    let mock = MockCloud::builder(Cloud::Azure).group(workers(Orchestration::Uniform, 0, 101, 200));
    let mock = mock.start().unwrap();
    let server = mock.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    let authority = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&authority, server.authority_pem()).unwrap();
    let output = Command::new(python)
        .args([
            "-B",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/drive_azure.py"),
        ])
        .args([server.https_url(), server.url()])
        .env_clear()
        .env("REQUESTS_CA_BUNDLE", authority.path())
        // Whatever the SDK might send elsewhere goes to the mock, which refuses it.
        .envs([("http_proxy", server.url()), ("https_proxy", server.url())])
        .env("no_proxy", "127.0.0.1")
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let group = provider(&mock).node_group("Batch_1").await.unwrap();
    assert_eq!((group.bounds().max, group.target_size().await), (4, Ok(1)));
    for node in [
        group.template().await.unwrap().node,
        mock.model_nodes("Batch_1").remove(0),
    ] {
        assert_eq!(
            node.metadata.labels.unwrap()["example.com/disk_class"],
            "fast"
        );
    }
}
