//! Text and numbers that nobody would write, through the public entrances. Each parser's own
//! properties are beside it.

use nodelab::connect::to_mock;
use nodelab_autoscaler::Settings;
use nodelab_cluster::Cluster;
use nodelab_input::{Time, Timers};
use nodelab_mock_cloud::{Cloud, GroupSpec, Heartbeats, MockCloud, Quantity};
use nodelab_provider_api::driver::{StaticGroup, Tuning};
use nodelab_testing::EXTREMES;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};

fn on_virtual_time<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}

fn mock(cloud: Cloud) -> MockCloud {
    let group = GroupSpec::new("a").bounds(0, 3).size(1);
    MockCloud::builder(cloud).group(group).start().unwrap()
}

/// For cases that take milliseconds each.
fn fewer() -> ProptestConfig {
    ProptestConfig::with_cases(ProptestConfig::default().cases / 4)
}

proptest! {
    #[test]
    fn small_parsers_take_any_text(text in "(\\PC|[0-9]{1,40}|[-+.:e ]|Ki|ms|scan){0,8}") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert_eq!(quantity.units().signum(), quantity.millis().signum());
        }
        if let Ok(time) = text.parse::<Time>() {
            prop_assert!(time.resolve(&Timers::default()).as_secs() <= 2 * 366 * 86_400);
        }
        if let Ok(group) = text.parse::<StaticGroup>() {
            prop_assert!(group.bounds.min <= group.bounds.max);
        }
    }

    #[test]
    fn a_flag_is_read_or_refused_by_name(
        flag in "--(scan-interval|max-node-provision-time|cores-total|memory-total|scale-down-utilization-threshold|max-total-unready-percentage)",
        value in vec(proptest::string::string_regex(&format!("{EXTREMES}|:|h|ns")).unwrap(), 1..4),
    ) {
        if let Err(error) = Settings::from_flags([format!("{flag}={}", value.concat())]) {
            prop_assert!(error.to_string().contains(&flag), "{}", error);
        }
    }
}

proptest! {
    #![proptest_config(fewer())]

    #[test]
    fn a_provider_id_has_a_group_only_if_it_is_an_instances(
        cloud in select(Cloud::ALL),
        edits in vec((any::<Index>(), 0..9_usize, "[/:.%?é A-Za-z0-9]{0,3}"), 30),
    ) {
        on_virtual_time(async {
            let (mock, cluster) = (mock(cloud), Cluster::embedded());
            let _agent = mock.join(cluster.client(), Heartbeats::Off).await.unwrap();
            let provider = to_mock(&mock, Tuning::default()).await.unwrap();
            provider.refresh().await.unwrap();
            let real = mock.state().groups[0].instances[0].provider_id.clone();
            for (place, length, text) in edits {
                let (mut id, start) = (real.clone(), place.index(real.len()));
                id.replace_range(start..real.len().min(start + length), &text);
                let group = provider.node_group_for_instance(&id.as_str().into()).await.unwrap();
                prop_assert_eq!(group.is_some(), id.eq_ignore_ascii_case(&real), "{}", id);
            }
            Ok(())
        })?;
    }
}
