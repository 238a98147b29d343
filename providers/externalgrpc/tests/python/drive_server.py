"""Calls all of the protocol as Cluster Autoscaler does. Usage: ADDRESS TLS_DIRECTORY"""

import sys
from pathlib import Path
from typing import Any

from externalgrpc_stubs import field, grpc, pb, resource, rpc

NANOSECONDS = 10**9
OLD_PERIOD = {"startTime": {"seconds": 100}, "endTime": {"seconds": 7300}}
NEW_PERIOD = {"startTimestamp": {"seconds": 100}, "endTimestamp": {"seconds": 7300}}


class Provider:
    def __init__(self, address: str, files: Path) -> None:
        pems = [(files / f"{name}.pem").read_bytes() for name in ("ca", "key", "cert")]
        channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems))
        self.stub = rpc.CloudProviderStub(channel)

    def call(self, method: str, **fields: Any) -> Any:
        service = pb.DESCRIPTOR.services_by_name["CloudProvider"]
        request = getattr(pb, service.methods_by_name[method].input_type.name)
        return getattr(self.stub, method)(request(**fields), timeout=60)

    def refusal(self, method: str, **fields: Any) -> Any:
        try:
            self.call(method, **fields)
        except grpc.RpcError as error:
            return error
        raise AssertionError(f"{method} was not refused")


def check_discovery(provider: Provider) -> None:
    found = provider.call("NodeGroupForNode", node={"providerID": "mem://web-0"})
    assert (found.nodeGroup.id, found.nodeGroup.maxSize) == ("web", 5)
    assert not provider.call("NodeGroupForNode").HasField("nodeGroup")
    provider.call("Refresh")
    groups = provider.call("NodeGroups").nodeGroups
    assert [(g.id, g.minSize) for g in groups] == [("web", 1), ("web-large", 0)]
    assert provider.call("GPULabel").label == "example.com/gpu"
    assert not provider.call("GetAvailableGPUTypes").gpuTypes


def check_template(provider: Provider) -> None:
    template = provider.call("NodeGroupTemplateNodeInfo", id="web")
    assert template.nodeInfo == template.nodeBytes
    for part in (
        field(11, field(1, b"pool"), field(2, b"web")),
        field(5, field(1, b"dedicated"), field(2, b"web"), field(3, b"NoSchedule")),
        resource(1, b"cpu", b"4"),
        resource(2, b"cpu", b"3920m"),
        field(4, field(1, b"Ready"), field(2, b"True")),
    ):
        assert part in template.nodeBytes, part


def check_options(provider: Provider) -> None:
    old = {
        "scaleDownUnneededTime": {"nanoseconds": 1 * NANOSECONDS},
        "scaleDownUnreadyTime": {"nanoseconds": 2 * NANOSECONDS},
        "MaxNodeProvisionTime": {"nanoseconds": 3 * NANOSECONDS},
    }
    new = {
        "scaleDownUnneededDuration": {"seconds": 1},
        "scaleDownUnreadyDuration": {"seconds": 2},
        "MaxNodeProvisionDuration": {"seconds": 3},
    }
    rest = {"scaleDownUtilizationThreshold": 0.3, "zeroOrMaxNodeScaling": True}
    expected = pb.NodeGroupAutoscalingOptions(**old, **new, **rest)
    expected.scaleDownUnneededTime.nanoseconds = 90 * NANOSECONDS
    expected.scaleDownUnneededDuration.seconds = 90
    for times in (old, new):
        defaults = {**times, **rest}
        reply = provider.call("NodeGroupGetOptions", id="web", defaults=defaults)
        assert reply.nodeGroupAutoscalingOptions == expected, reply
        reply = provider.call("NodeGroupGetOptions", id="web-large", defaults=defaults)
        assert not reply.HasField("nodeGroupAutoscalingOptions")


def check_prices(provider: Provider) -> None:
    container = field(8, resource(2, b"cpu", b"500m"), resource(2, b"memory", b"1Gi"))
    pod = field(2, field(2, container), field(2, container))
    for period, pod_field in ((OLD_PERIOD, "pod"), (NEW_PERIOD, "pod_bytes")):
        for node, price in (
            ({"providerID": "mem://web-0"}, 1.0),
            ({"name": "template-node-for-web-large-123"}, 4.0),
        ):
            assert provider.call("PricingNodePrice", node=node, **period).price == price
        fields = {pod_field: pod, **period}
        assert provider.call("PricingPodPrice", **fields).price == 0.25
    refusal = provider.refusal("PricingPodPrice", pod_bytes=b"k8s\0", **NEW_PERIOD)
    assert refusal.code() == grpc.StatusCode.INVALID_ARGUMENT


def check_writes(provider: Provider) -> None:
    provider.call("NodeGroupIncreaseSize", id="web", delta=2)
    assert provider.call("NodeGroupTargetSize", id="web").targetSize == 4
    instances = provider.call("NodeGroupNodes", id="web").instances
    assert [i.status.instanceState for i in instances] == [1, 1, 2, 2]

    refusal = provider.refusal("NodeGroupIncreaseSize", id="web", delta=2)
    assert refusal.code() == grpc.StatusCode.OUT_OF_RANGE
    detail = dict(refusal.trailing_metadata())["nodelab-error-bin"]
    assert pb.ExtError.FromString(detail).kind == "out-of-bounds"

    nodes = [{"providerID": instances[index].id} for index in (0, 3)]
    provider.call("NodeGroupDeleteNodes", id="web", nodes=nodes)
    provider.call("NodeGroupDecreaseTargetSize", id="web", delta=-1)
    provider.call("Cleanup")
    left = provider.call("NodeGroupNodes", id="web").instances
    assert [instance.id for instance in left] == ["mem://web-1"]


def main() -> None:
    provider = Provider(sys.argv[1], Path(sys.argv[2]))
    check_discovery(provider)
    check_template(provider)
    check_options(provider)
    check_prices(provider)
    check_writes(provider)


if __name__ == "__main__":
    main()
