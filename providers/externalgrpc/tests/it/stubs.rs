//! Keeps the generated stubs in step with the protocol's file.

use std::{fs, path::Path};

const UPDATE: &str = "NODELAB_UPDATE_STUBS";

#[test]
fn the_stubs_are_those_of_the_proto_file() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let out = tempfile::tempdir().unwrap();
    let descriptors = protox::compile(["externalgrpc.proto"], [root.join("proto")]).unwrap();
    let generator = tonic_prost_build::configure().btree_map(".");
    generator
        .out_dir(out.path())
        .compile_fds(descriptors)
        .unwrap();
    let fresh = out
        .path()
        .join("clusterautoscaler.cloudprovider.v1.externalgrpc.rs");
    let kept = root.join("src/wire/generated.rs");
    if std::env::var_os(UPDATE).is_some() {
        fs::copy(&fresh, &kept).unwrap();
    }
    assert!(
        fs::read(fresh).unwrap() == fs::read(kept).unwrap(),
        "the stubs are stale. Run: {UPDATE}=1 cargo test -p nodelab-externalgrpc stubs"
    );
}
