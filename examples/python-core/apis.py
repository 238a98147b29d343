"""The two APIs that a core talks to: Kubernetes, and the cloud."""

import base64
import json
import ssl
import time
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen
from xml.etree.ElementTree import Element, fromstring

Json = dict[str, Any]


class Failed(Exception):
    """A call failed. Unless it was refused, it may have taken effect all the same."""

    def __init__(self, why: str, refused: bool) -> None:
        super().__init__(why)
        self.refused = refused


class Api:
    tls: ssl.SSLContext | None = None
    quiet_until = 0.0

    def send(self, what: str, request: Request) -> bytes:
        if time.monotonic() < self.quiet_until:
            raise Failed(f"{what}: waiting out a Retry-After", refused=True)
        try:
            with urlopen(request, timeout=60, context=self.tls) as reply:
                return bytes(reply.read())
        except HTTPError as error:
            wait = float(error.headers.get("Retry-After", 0))
            self.quiet_until = time.monotonic() + wait
            raise Failed(f"{what}: {error}", refused=error.code < 500) from error
        except (OSError, HTTPException) as error:
            raise Failed(f"{what}: {error}", refused=False) from error


class Kubernetes(Api):
    def __init__(self, kubeconfig: Path) -> None:
        config = json.loads(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.server = cluster["server"]
        self.headers = {"Content-Type": "application/merge-patch+json"}
        if token := user.get("token"):
            self.headers["Authorization"] = f"Bearer {token}"
        if authority := cluster.get("certificate-authority-data"):
            pem = base64.b64decode(authority).decode()
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self.tls.load_verify_locations(cadata=pem)

    def items(self, path: str) -> list[Json]:
        """A list that names no resourceVersion is never older than the request."""
        request = Request(f"{self.server}/api/v1/{path}", headers=self.headers)
        return list(json.loads(self.send(path, request))["items"])

    def set_taints(self, node: Json, taints: list[Json]) -> None:
        """The version makes this fail if someone else has changed the Node since."""
        name, version = node["metadata"]["name"], node["metadata"]["resourceVersion"]
        patch = {"metadata": {"resourceVersion": version}, "spec": {"taints": taints}}
        url, body = f"{self.server}/api/v1/nodes/{name}", json.dumps(patch).encode()
        self.send(name, Request(url, body, self.headers, method="PATCH"))


class Aws(Api):
    """AWS's query protocol. The mock asks for no signature, unlike AWS."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint

    def autoscaling(self, action: str, params: Json) -> Element:
        return self.call(action, {"Version": "2011-01-01", **params})

    def ec2(self, action: str, params: Json) -> Element:
        return self.call(action, {"Version": "2016-11-15", **params})

    def call(self, action: str, params: Json) -> Element:
        body = urlencode({"Action": action, **params}).encode()
        reply = fromstring(self.send(action, Request(self.endpoint, body)))
        for element in reply.iter():
            element.tag = element.tag.rpartition("}")[2]
        return reply

    def groups(self, tag: str) -> list[Element]:
        """Every Auto Scaling group with this tag, from all pages."""
        found: list[Element] = []
        params = {
            "Filters.member.1.Name": "tag-key",
            "Filters.member.1.Values.member.1": tag,
        }
        while True:
            page = self.autoscaling("DescribeAutoScalingGroups", params)
            found += page.findall(".//AutoScalingGroups/member")
            if not (token := page.findtext(".//NextToken")):
                return found
            params["NextToken"] = token


def text(element: Element, path: str) -> str:
    return element.findtext(path, "")
