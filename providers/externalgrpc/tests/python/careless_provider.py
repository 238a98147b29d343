"""A provider in the wire form of 1.30 that checks nothing.

It prints its address and serves until its standard input closes.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from externalgrpc_stubs import field, grpc, pb, resource, rpc

OUT_OF_QUOTA = {"errorCode": "QUOTA_EXCEEDED", "instanceErrorClass": 1}


class Careless(rpc.CloudProviderServicer):  # type: ignore[misc]
    def __init__(self) -> None:
        self.target = 3
        self.instances: dict[str, Any] = {
            "py://a": None,
            "py://b": {"instanceState": 1},
            "py://c": {"instanceState": 2, "errorInfo": OUT_OF_QUOTA},
        }

    def Refresh(self, request: Any, context: Any) -> Any:
        return pb.RefreshResponse()

    def NodeGroups(self, request: Any, context: Any) -> Any:
        groups = [{"id": id, "minSize": 1, "maxSize": 5} for id in ("py", "unreadable")]
        return pb.NodeGroupsResponse(nodeGroups=groups)

    def NodeGroupTargetSize(self, request: Any, context: Any) -> Any:
        if request.id == "unreadable":
            context.abort(grpc.StatusCode.UNKNOWN, "no such scale set")
        return pb.NodeGroupTargetSizeResponse(targetSize=self.target)

    def NodeGroupNodes(self, request: Any, context: Any) -> Any:
        listed = [{"id": id, "status": status} for id, status in self.instances.items()]
        return pb.NodeGroupNodesResponse(instances=listed)

    def NodeGroupTemplateNodeInfo(self, request: Any, context: Any) -> Any:
        node = field(3, resource(2, b"cpu", b"1900m"))
        return pb.NodeGroupTemplateNodeInfoResponse(nodeInfo=node)

    def NodeGroupGetOptions(self, request: Any, context: Any) -> Any:
        options = {
            "scaleDownUnreadyTime": request.defaults.scaleDownUnreadyTime,
            "MaxNodeProvisionTime": {"nanoseconds": 42 * 10**9},
        }
        return pb.NodeGroupAutoscalingOptionsResponse(
            nodeGroupAutoscalingOptions=options
        )

    def NodeGroupIncreaseSize(self, request: Any, context: Any) -> Any:
        self.target += request.delta
        context.abort(grpc.StatusCode.UNKNOWN, "the cloud's reply was lost")

    def NodeGroupDecreaseTargetSize(self, request: Any, context: Any) -> Any:
        self.target += request.delta
        return pb.NodeGroupDecreaseTargetSizeResponse()

    def NodeGroupDeleteNodes(self, request: Any, context: Any) -> Any:
        for node in request.nodes:
            self.instances.pop(node.providerID, None)
            self.target -= 1
        return pb.NodeGroupDeleteNodesResponse()


def main() -> None:
    server = grpc.server(ThreadPoolExecutor(max_workers=1))
    rpc.add_CloudProviderServicer_to_server(Careless(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(grace=None).wait()


if __name__ == "__main__":
    main()
