//! Replies that AWS or a proxy may give and the mock does not.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use aws_credential_types::{
    credential_fn::provide_credentials_fn, provider::error::CredentialsError,
};
use nodelab_aws::{AwsProvider, Builder, Credentials};
use nodelab_provider_api::{
    Applied, CloudProvider, ErrorKind,
    InstanceState::{Creating, Deleting, Failed, Requested, Running, Standby},
    driver::Tuning,
};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{body_string_contains, header_regex},
};

use crate::lab::builder;

const GROUPS: &str = "DescribeAutoScalingGroups";
const SIZES: &str = "<MinSize>0</MinSize><MaxSize>20</MaxSize><DesiredCapacity>1</DesiredCapacity>";
const TEMPLATE: &str =
    "<LaunchTemplate><LaunchTemplateName>nodes</LaunchTemplateName></LaunchTemplate>";

pub(crate) struct Aws(MockServer);

impl Aws {
    /// It has no activities, and EC2 has not heard of any instance yet.
    pub(crate) async fn start() -> Self {
        let aws = Self(MockServer::start().await);
        for (action, reply) in [
            (
                "DescribeScalingActivities",
                result("DescribeScalingActivities", "<Activities/>"),
            ),
            ("DescribeInstances", ec2("<reservationSet/>")),
        ] {
            on(action)
                .respond_with(reply)
                .with_priority(9)
                .mount(&aws.0)
                .await;
        }
        aws
    }

    async fn with_groups(groups: &[String]) -> Self {
        let aws = Self::start().await;
        aws.answer(GROUPS, listing(groups, "")).await;
        aws
    }

    pub(crate) async fn answer(&self, action: &str, reply: ResponseTemplate) {
        on(action).respond_with(reply).mount(&self.0).await;
    }

    pub(crate) fn server(&self) -> &MockServer {
        &self.0
    }

    pub(crate) fn builder(&self) -> Builder {
        builder()
            .discovery("asg:tag=ours")
            .endpoint(self.0.uri())
            .tuning(Tuning::default().faster(1000))
    }

    pub(crate) async fn provider(&self) -> AwsProvider {
        self.builder().build().await.unwrap()
    }
}

pub(crate) fn on(action: &str) -> wiremock::MockBuilder {
    Mock::given(body_string_contains(format!("Action={action}&")))
}

pub(crate) fn result(action: &str, inner: &str) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_string(format!(
        "<{action}Response><{action}Result>{inner}</{action}Result></{action}Response>"
    ))
}

pub(crate) fn ec2(inner: &str) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_string(format!("<?xml version=\"1.0\"?>\n<AnyResponse>\n <requestId>1</requestId>\n {inner}\n</AnyResponse>"))
}

fn error(status: u16, code: &str, message: &str) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_string(format!("<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>"))
}

fn listing(groups: &[String], token: &str) -> ResponseTemplate {
    result(
        GROUPS,
        &format!(
            "<AutoScalingGroups>{}</AutoScalingGroups>{token}",
            groups.concat()
        ),
    )
}

fn group(name: &str, inner: &str) -> String {
    format!(
        "<member><AutoScalingGroupName>{name}</AutoScalingGroupName><Tags><member><Key>ours</Key></member></Tags>{inner}</member>"
    )
}

fn instances(states: &[&str]) -> String {
    let instance = |(number, state)| {
        format!(
            "<member><InstanceId>i-{number}</InstanceId><AvailabilityZone>z</AvailabilityZone><LifecycleState>{state}</LifecycleState></member>"
        )
    };
    format!(
        "<Instances>{}</Instances>",
        String::from_iter(states.iter().enumerate().map(instance))
    )
}

#[tokio::test]
async fn an_empty_page_is_not_the_last() {
    let aws = Aws::start().await;
    let second = on(GROUPS).and(body_string_contains("NextToken=more"));
    second
        .respond_with(listing(&[group("late", SIZES)], ""))
        .mount(&aws.0)
        .await;
    aws.answer(GROUPS, listing(&[], "<NextToken>more</NextToken>"))
        .await;
    assert_eq!(
        aws.provider().await.node_groups().await.unwrap().groups[0].id(),
        "late"
    );
}

#[tokio::test]
async fn rare_and_unknown_states_are_never_taken_for_missing_capacity() {
    let states = [
        "Pending:Proceed",
        "Quarantined",
        "Levitating",
        "Terminating:Retained",
        "Detaching",
        "EnteringStandby",
    ];
    let aws = Aws::with_groups(&[group(
        "g",
        &(SIZES.replace(">1<", ">3<") + &instances(&states)),
    )])
    .await;
    let listed = aws
        .provider()
        .await
        .node_group("g")
        .await
        .unwrap()
        .instances()
        .await
        .unwrap();
    let states: Vec<_> = listed.into_iter().map(|instance| instance.state).collect();
    assert_eq!(
        states,
        [Creating, Running, Running, Deleting, Standby, Standby]
    );
}

#[tokio::test]
async fn a_group_that_makes_no_sense_is_broken_alone() {
    let weighted = "<MixedInstancesPolicy><LaunchTemplate><Overrides><member><WeightedCapacity>4</WeightedCapacity></member></Overrides></LaunchTemplate></MixedInstancesPolicy>";
    let aws = Aws::with_groups(&[
        group(
            "deleted",
            &format!("{SIZES}<Status>Delete in progress</Status>"),
        ),
        group("good", SIZES),
        group(
            "in-cpus",
            &format!("{SIZES}<DesiredCapacityType>vcpu</DesiredCapacityType>"),
        ),
        group(
            "nameless-instance",
            &format!("{SIZES}<Instances><member/></Instances>"),
        ),
        group("sizeless", "<MinSize>0</MinSize><MaxSize>9</MaxSize>"),
        group("someone-elses", SIZES).replace("ours", "theirs"),
        group("weighted", &format!("{SIZES}{weighted}")),
    ])
    .await;
    let found = aws.provider().await.node_groups().await.unwrap();
    assert_eq!(
        Vec::from_iter(found.groups.iter().map(|group| group.id())),
        ["good"]
    );
    assert_eq!(
        Vec::from_iter(found.broken.iter().map(|broken| broken.id.as_str())),
        [
            "deleted",
            "in-cpus",
            "nameless-instance",
            "sizeless",
            "weighted"
        ]
    );
}

#[tokio::test]
async fn a_reply_that_is_no_listing_is_an_error_and_is_not_quoted() {
    let page = |status| {
        ResponseTemplate::new(status).set_body_string("<!DOCTYPE html><html>session-secret</html>")
    };
    for (reply, kind) in [
        (page(200), ErrorKind::Unavailable),
        (page(502), ErrorKind::Unavailable),
        (page(403), ErrorKind::PermissionDenied),
        (page(404), ErrorKind::Other),
        (ResponseTemplate::new(200), ErrorKind::Unavailable),
        (ResponseTemplate::new(200).set_body_string("<DescribeAutoScalingGroupsResponse><DescribeAutoScalingGroupsResult><AutoScalingGroups>"), ErrorKind::Unavailable),
        (listing(&[], "<NextToken>again</NextToken>"), ErrorKind::Unavailable),
        (error(403, "SignatureDoesNotMatch", "x-amz-security-token:session-secret"), ErrorKind::Unauthenticated),
    ] {
        let aws = Aws::start().await;
        aws.answer(GROUPS, reply).await;
        let error = aws.provider().await.node_groups().await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!format!("{error:?}").contains("secret"), "{error}");
    }
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let aws = Aws::start().await;
    on(GROUPS)
        .respond_with(ResponseTemplate::new(429).insert_header("Retry-After", "600"))
        .expect(1)
        .mount(&aws.0)
        .await;
    let provider = aws.provider().await;
    for _ in 0..2 {
        let error = provider.refresh().await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Throttled && error.retry_after().unwrap().as_secs() > 300,
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn a_write_says_whether_it_may_have_happened() {
    let above = "New SetDesiredCapacity value 2 is above max value 1 for the AutoScalingGroup.";
    for (reply, kind, applied, calls) in [
        (
            ResponseTemplate::new(200),
            ErrorKind::Unavailable,
            Applied::Unknown,
            1,
        ),
        (
            ResponseTemplate::new(200).set_body_string("<html>Please log in</html>"),
            ErrorKind::Unavailable,
            Applied::Unknown,
            1,
        ),
        (
            error(500, "InternalFailure", ""),
            ErrorKind::Unavailable,
            Applied::Unknown,
            1,
        ),
        (
            error(400, "ValidationError", above),
            ErrorKind::OutOfBounds,
            Applied::No,
            1,
        ),
        (
            error(500, "ResourceContention", ""),
            ErrorKind::Conflict,
            Applied::No,
            4,
        ),
        (
            error(400, "ScalingActivityInProgress", ""),
            ErrorKind::Conflict,
            Applied::No,
            4,
        ),
    ] {
        let aws = Aws::with_groups(&[group("g", SIZES)]).await;
        on("SetDesiredCapacity")
            .respond_with(reply)
            .expect(calls)
            .mount(&aws.0)
            .await;
        let error = aws
            .provider()
            .await
            .node_group("g")
            .await
            .unwrap()
            .increase(1)
            .await
            .unwrap_err();
        assert_eq!((error.kind(), error.applied()), (kind, applied), "{error}");
    }
}

#[tokio::test]
async fn a_cancelled_launch_is_a_failure_only_for_a_known_reason() {
    for (status, message, kind) in [
        (
            "Cancelled",
            "Termination Reason: Client.InternalError: Client error on launch",
            Some(ErrorKind::Configuration),
        ),
        (
            "Cancelled",
            "Lifecycle Action with token 1 was abandoned",
            Some(ErrorKind::Other),
        ),
        ("Failed", "A reason of a new kind.", Some(ErrorKind::Other)),
        ("WaitingForSomethingNew", "", None),
    ] {
        let aws = Aws::with_groups(&[group("g", SIZES)]).await;
        let activity = format!(
            "<Activities><member><ActivityId>1</ActivityId><StartTime>2001-01-01T00:00:00Z</StartTime><StatusCode>{status}</StatusCode>\
             <Description>Launching a new EC2 instance: i-1</Description><StatusMessage>{message}</StatusMessage></member></Activities>"
        );
        aws.answer(
            "DescribeScalingActivities",
            result("DescribeScalingActivities", &activity),
        )
        .await;
        let found = match aws
            .provider()
            .await
            .node_group("g")
            .await
            .unwrap()
            .instances()
            .await
            .unwrap()
            .remove(0)
            .state
        {
            Failed(error) => Some(error.kind()),
            Requested => None,
            other => panic!("{other:?}"),
        };
        assert_eq!(found, kind, "{message}");
    }
}

#[tokio::test]
async fn a_templates_own_requirements_are_passed_on_and_only_the_default_card_counts() {
    let aws = Aws::with_groups(&[group("g", &format!("{SIZES}{TEMPLATE}"))]).await;
    let data = "<imageId>ami-1</imageId><userData>c2VjcmV0</userData><instanceRequirements><vCpuCount><min>96</min></vCpuCount>\
                <acceleratorNameSet><item>a100</item><item>h100</item></acceleratorNameSet></instanceRequirements>";
    let versions = ec2(&format!(
        "<launchTemplateVersionSet><item><launchTemplateData>{data}</launchTemplateData></item></launchTemplateVersionSet>"
    ));
    let default_version = on("DescribeLaunchTemplateVersions")
        .and(body_string_contains("LaunchTemplateVersion.1=%24Default"));
    default_version.respond_with(versions).mount(&aws.0).await;
    aws.answer(
        "DescribeImages",
        ec2("<imagesSet><item><architecture>x86_64</architecture></item></imagesSet>"),
    )
    .await;
    on("GetInstanceTypesFromInstanceRequirements")
        .and(body_string_contains("InstanceRequirements.VCpuCount.Min=96"))
        .and(body_string_contains("InstanceRequirements.AcceleratorName.2=h100"))
        .and(header_regex("authorization", "^AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/[0-9]{8}/us-east-1/ec2/aws4_request"))
        .and(header_regex("x-amz-security-token", "^session-secret$"))
        .respond_with(ec2("<instanceTypeSet><item><instanceType>p4d.24xlarge</instanceType></item></instanceTypeSet>"))
        .mount(&aws.0)
        .await;
    let described = "<instanceTypeSet><item><instanceType>p4d.24xlarge</instanceType><vCpuInfo><defaultVCpus>96</defaultVCpus></vCpuInfo>\
        <memoryInfo><sizeInMiB>1179648</sizeInMiB></memoryInfo><networkInfo><maximumNetworkInterfaces>60</maximumNetworkInterfaces>\
        <ipv4AddressesPerInterface>50</ipv4AddressesPerInterface><defaultNetworkCardIndex>0</defaultNetworkCardIndex><networkCards><item>\
        <networkCardIndex>0</networkCardIndex><maximumNetworkInterfaces>15</maximumNetworkInterfaces></item></networkCards></networkInfo>\
        </item></instanceTypeSet>";
    aws.answer("DescribeInstanceTypes", ec2(described)).await;
    let template = aws
        .provider()
        .await
        .node_group("g")
        .await
        .unwrap()
        .template()
        .await
        .unwrap();
    assert!(!format!("{template:?}").contains("c2VjcmV0"));
    assert_eq!(
        template.node.status.unwrap().allocatable.unwrap()["pods"].0,
        "737"
    );
}

#[tokio::test]
async fn a_launch_template_that_cannot_be_read_fails_only_the_template() {
    let gone = "<Response><Errors><Error><Code>InvalidLaunchTemplateName.NotFoundException</Code></Error></Errors></Response>";
    for (reply, kind) in [
        (
            ResponseTemplate::new(400).set_body_string(gone),
            ErrorKind::Configuration,
        ),
        (ec2("<launchTemplateVersionSet/>"), ErrorKind::Configuration),
        (ec2("<userData>secret</oops>"), ErrorKind::Unavailable),
        (
            ResponseTemplate::new(200).set_body_string("<h1>Welcome</h1>"),
            ErrorKind::Unavailable,
        ),
    ] {
        let aws = Aws::with_groups(&[group("g", &format!("{SIZES}{TEMPLATE}"))]).await;
        aws.answer("DescribeLaunchTemplateVersions", reply).await;
        let group = aws.provider().await.node_group("g").await.unwrap();
        let error = group.template().await.unwrap_err();
        assert!(
            error.kind() == kind && !error.message().contains("secret"),
            "{error}"
        );
        assert_eq!(group.target_size().await, Ok(1));
    }
}

#[tokio::test]
async fn credentials_are_kept_until_aws_turns_them_down() {
    let aws = Aws::start().await;
    let with_old_key = on(GROUPS).and(header_regex("authorization", "Credential=key-0/"));
    with_old_key
        .respond_with(error(403, "ExpiredToken", ""))
        .expect(1)
        .mount(&aws.0)
        .await;
    aws.answer(GROUPS, listing(&[], "")).await;
    let loads = Arc::new(AtomicU32::new(0));
    let counter = loads.clone();
    let rotating = provide_credentials_fn(move || {
        let key = format!("key-{}", counter.fetch_add(1, Ordering::Relaxed));
        async move { Ok(Credentials::new(key, "secret", None, None, "test")) }
    });
    let provider = aws.builder().credentials(rotating).build().await.unwrap();
    for _ in 0..3 {
        provider.refresh().await.unwrap();
    }
    assert_eq!(loads.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_source_of_credentials_that_fails_is_not_quoted() {
    let aws = Aws::start().await;
    let failing = provide_credentials_fn(|| async {
        Err(CredentialsError::provider_error("bad token secret"))
    });
    let error = aws
        .builder()
        .credentials(failing)
        .build()
        .await
        .unwrap()
        .refresh()
        .await
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unauthenticated && !error.message().contains("secret"),
        "{error}"
    );
}

#[tokio::test]
async fn a_launch_that_only_an_activity_shows_holds_up_a_decrease() {
    let sizes = SIZES.replace(">1</Desired", ">2</Desired");
    let short = group("web", &format!("{sizes}{}", instances(&["InService"])));
    let aws = Aws::with_groups(&[short]).await;
    let launch = "<Activities><member><ActivityId>a</ActivityId><StatusCode>InProgress</StatusCode>\
        <Description>Launching a new EC2 instance: i-late</Description>\
        <StartTime>2026-01-01T00:00:00Z</StartTime></member></Activities>";
    let activities = "DescribeScalingActivities";
    aws.answer(activities, result(activities, launch)).await;
    for write in ["CreateOrUpdateTags", "DeleteTags", "SetInstanceProtection"] {
        aws.answer(write, result(write, "")).await;
    }
    let resize = on("SetDesiredCapacity").respond_with(result("SetDesiredCapacity", ""));
    resize.expect(0).mount(&aws.0).await;
    let group = aws.provider().await.node_group("web").await.unwrap();
    let error = group.decrease_target(1).await.unwrap_err();
    assert_eq!(error.applied(), Applied::No);
    assert!(error.message().contains("launching"), "{error}");
}
