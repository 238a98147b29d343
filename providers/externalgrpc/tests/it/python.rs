//! Both directions against another gRPC implementation.

use std::{path::Path, process::Stdio, time::Duration};

use nodelab_externalgrpc::Client;
use nodelab_provider_api::{CloudProvider, ErrorKind, InstanceState, Removed, driver::Tuning};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{cloud::Cloud, tls::Authority};

fn python(script: &str) -> Option<Command> {
    let interpreter = nodelab_testing::outside_program("NODELAB_PYTHON")?;
    let mut command = Command::new(interpreter);
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/python")
        .join(script);
    command.arg("-B").arg(script).env_clear().kill_on_drop(true);
    Some(command)
}

#[tokio::test]
async fn a_python_client_drives_the_server_in_old_and_new_forms_over_tls() {
    let Some(mut command) = python("drive_server.py") else {
        return;
    };
    let cloud = Cloud::default()
        .with_group("web", 1, 5, 2)
        .with_group("web-large", 0, 5, 0);
    cloud.edit("web", |group| {
        group.options.scale_down_unneeded_time = Some(Duration::from_secs(90));
        group.hourly_price = Some(0.5);
    });
    cloud.edit("web-large", |group| group.hourly_price = Some(2.0));
    let authority = Authority::new();
    let files = tempfile::tempdir().unwrap();
    let served = authority.serve(&cloud, "127.0.0.1").await;
    let (cert, key) = authority.issue("client");
    for (name, pem) in [
        ("ca.pem", authority.pem()),
        ("key.pem", key),
        ("cert.pem", cert),
    ] {
        std::fs::write(files.path().join(name), pem).unwrap();
    }

    let output = command
        .arg(&served.address)
        .arg(files.path())
        .output()
        .await
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(cloud.size("web"), (1, 1));
}

#[tokio::test]
async fn the_client_keeps_the_laws_for_a_careless_python_provider_in_the_old_form() {
    let Some(mut command) = python("careless_provider.py") else {
        return;
    };
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let address = lines.next_line().await.unwrap().unwrap();
    let builder = Client::builder(address).tuning(Tuning::default().faster(100));
    let client = builder.connect().await.unwrap();
    assert!(!client.uses_extensions());

    let found = client.node_groups().await.unwrap();
    assert_eq!(
        (found.groups.len(), &*found.broken[0].id),
        (1, "unreadable")
    );
    let group = &found.groups[0];
    assert_eq!(
        group.options().max_node_provision_time,
        Some(Duration::from_secs(42))
    );
    assert_eq!(group.options().scale_down_unready_time, None);
    assert!(!group.capabilities().pricing);
    let allocatable = group
        .template()
        .await
        .unwrap()
        .node
        .status
        .unwrap()
        .allocatable
        .unwrap();
    assert_eq!(allocatable["cpu"].0, "1900m");
    let state = group.instances().await.unwrap().remove(2).state;
    assert!(matches!(state, InstanceState::Failed(error) if error.kind() == ErrorKind::Quota));

    assert_eq!(
        group.increase(3).await.unwrap_err().kind(),
        ErrorKind::OutOfBounds
    );
    // The provider applies every increase and then answers with an error.
    assert_eq!(group.increase(2).await, Ok(()));
    assert_eq!(group.decrease_target(9).await, Ok(3));
    for removed in [Removed::Now, Removed::Already] {
        assert_eq!(
            group.delete(&["PY://a".into()]).await.unwrap()[0].outcome,
            Ok(removed)
        );
    }
    let last = group.delete(&["py://b".into()]).await.unwrap().remove(0);
    assert_eq!(last.outcome.unwrap_err().kind(), ErrorKind::OutOfBounds);
    client.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(1));
    assert_eq!(group.instances().await.unwrap().len(), 1);

    assert!(child.wait().await.unwrap().success());
}
