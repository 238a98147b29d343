//! Choosing a cluster from a kubeconfig.

use nodelab_cluster::{Cluster, Error};
use serde_json::{Value, json};

#[tokio::test]
async fn only_the_chosen_context_is_used_and_passed_on() {
    let cluster = Cluster::embedded();
    let path = cluster.kubeconfig().await.unwrap();
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    // Not a loopback name as far as the check knows; were it to let this through, the scheme goes nowhere.
    let far = json!({"name": "far", "cluster": {"server": "none://cluster.invalid"}});
    config["clusters"].as_array_mut().unwrap().push(far);
    config["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "far", "context": {"cluster": "far"}}));
    config["current-context"] = "far".into();
    std::fs::write(&path, config.to_string()).unwrap();

    let refusal = Cluster::connect(Some(&path), None).await.unwrap_err();
    assert!(
        matches!(&refusal, Error::NotLocal { context, .. } if context == "far"),
        "{refusal}"
    );
    let missing = Cluster::connect(Some(&path), Some("other"))
        .await
        .unwrap_err();
    assert_eq!(
        missing.to_string(),
        r#"kubeconfig: there is no context "other""#
    );

    let connected = Cluster::connect(Some(&path), Some("nodelab"))
        .await
        .unwrap();
    assert!(!connected.is_embedded() && connected.router().is_none());
    let passed_on = std::fs::read_to_string(connected.kubeconfig().await.unwrap()).unwrap();
    assert!(
        passed_on.contains("127.0.0.1") && !passed_on.contains("far"),
        "{passed_on}"
    );
}

#[tokio::test]
async fn a_broken_kubeconfig_is_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "users: planted-secret\n").unwrap();
    let error = Cluster::connect(Some(file.path()), None).await.unwrap_err();
    assert!(
        error.to_string().ends_with("is not a valid kubeconfig"),
        "{error}"
    );
    assert!(!format!("{error:?}").contains("planted-secret"));
}
