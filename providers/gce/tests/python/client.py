"""Drives a mock with google-cloud-compute. Arguments: its HTTP URL and its TLS URL."""

import json
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from google.api_core import exceptions
from google.auth import compute_engine
from google.cloud import compute_v1 as compute
from google.oauth2.credentials import Credentials

URL, TLS_URL = sys.argv[1:]
PROJECT, REGION, ZONE = "nodelab", "us-central1", "us-central1-a"
LAB: dict[str, Any] = {
    "project": PROJECT,
    "zone": ZONE,
    "instance_group_manager": "lab",
}
PLAIN: dict[str, Any] = {
    "client_options": {"api_endpoint": URL},
    "credentials": Credentials("nodelab"),
}


def polling_the_mock(client: Any) -> Any:
    """The SDK polls operations with clients of its own, which ignore `api_endpoint`."""
    client.transport._extended_operations_services.update(
        zone_operations=compute.ZoneOperationsClient(**PLAIN),
        region_operations=compute.RegionOperationsClient(**PLAIN),
        global_operations=compute.GlobalOperationsClient(**PLAIN),
    )
    return client


groups = polling_the_mock(compute.InstanceGroupManagersClient(**PLAIN))


def control(method: str, path: str, body: object = None) -> Any:
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(f"{URL}/_nodelab/{path}", data, method=method)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


@contextmanager
def fault(kind: str, **selectors: str) -> Iterator[None]:
    rule = control("POST", "faults", {"kind": kind, **selectors})["id"]
    yield
    control("DELETE", f"faults/{rule}")


@contextmanager
def raises(kind: type[Exception], text: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


def eventually(condition: Callable[[], object]) -> None:
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("it never happened")


def members() -> list[compute.ManagedInstance]:
    return list(groups.list_managed_instances(**LAB))


def create(name: str) -> Any:
    body = {"instances": [{"name": name}]}
    return groups.create_instances(
        request={
            **LAB,
            "instance_group_managers_create_instances_request_resource": body,
        }
    )


def delete(name: str) -> Any:
    body = {"instances": [f"zones/{ZONE}/instances/{name}"]}
    return groups.delete_instances(
        request={
            **LAB,
            "instance_group_managers_delete_instances_request_resource": body,
        }
    )


def lists_and_pages() -> None:
    assert [group.name for group in groups.list(project=PROJECT, zone=ZONE)] == ["lab"]
    pages = groups.list_managed_instances(request={**LAB, "max_results": 2}).pages
    assert [len(page.managed_instances) for page in pages] == [2, 1]
    request = {
        "project": PROJECT,
        "zone": ZONE,
        "filter": "name eq e2-standard-.*",
        "max_results": 2,
    }
    sizes = compute.MachineTypesClient(**PLAIN).list(request=request)
    assert sorted(size.guest_cpus for size in sizes) == [2, 4, 8, 16, 32]


def grows_and_deletes() -> None:
    groups.resize(**LAB, size=4).result()
    operation = create("chosen")
    done = compute.ZoneOperationsClient(**PLAIN).wait(
        project=PROJECT, zone=ZONE, operation=operation.name
    )
    assert done.status == compute.Operation.Status.DONE
    with raises(exceptions.Conflict, "already exists"):
        create("chosen")
    eventually(lambda: groups.get(**LAB).status.is_stable)
    with fault("leak-attachments"):
        delete("chosen").result()
        eventually(lambda: len(members()) == 4)
    assert groups.get(**LAB).target_size == 4
    with raises(exceptions.BadRequest, "not a member"):
        delete("chosen").result()
    disks = compute.DisksClient(**PLAIN).list(project=PROJECT, zone=ZONE)
    assert [disk.name for disk in disks if not disk.users] == ["chosen"]
    addresses = compute.AddressesClient(**PLAIN).list(project=PROJECT, region=REGION)
    assert [address.status for address in addresses] == ["RESERVED"]


def sees_native_errors() -> None:
    for kind, code in [
        ("quota", "QUOTA_EXCEEDED"),
        ("stockout", "ZONE_RESOURCE_POOL_EXHAUSTED"),
    ]:
        with fault(kind):
            create(kind).result()
            (failed,) = (member for member in members() if member.name == kind)
            assert (failed.current_action, failed.id) == ("CREATING", 0)
            assert failed.last_attempt.errors.errors[0].code == code
            delete(kind).result()
    with fault("throttle"), raises(exceptions.Forbidden, "Rate Limit Exceeded"):
        groups.get(**LAB)
    with (
        fault("operation-fails"),
        raises(exceptions.ServiceUnavailable, "INTERNAL_ERROR"),
    ):
        create("doomed").result()
    with fault("api-error", zone="a"):
        assert groups.aggregated_list(project=PROJECT).unreachables == [f"zones/{ZONE}"]
    with raises(exceptions.MethodNotImplemented, "listErrors"):
        groups.list_errors(**LAB)


def gets_tokens_and_speaks_tls() -> None:
    from_file = Credentials(
        None,
        refresh_token="r",
        token_uri=f"{URL}/token",
        client_id="i",
        client_secret="given",
    )
    for credentials, token in [
        (from_file, "given"),
        (compute_engine.Credentials(), "nodelab"),
    ]:
        client = compute.InstanceGroupManagersClient(
            credentials=credentials, client_options={"api_endpoint": TLS_URL}
        )
        assert client.get(**LAB).name == "lab"
        assert credentials.token == token


def sets_a_group_up() -> None:
    templates = polling_the_mock(compute.InstanceTemplatesClient(**PLAIN))
    for name in ["first", "second"]:
        metadata = {
            "cluster-name": "nodelab",
            "autoscaler-min-size": "1",
            "autoscaler-max-size": "6",
            "kube-env": f"NODE_LABELS: team={name}\nNODE_TAINTS: only={name}:NoSchedule",
        }
        items = [{"key": key, "value": value} for key, value in metadata.items()]
        properties = {"machine_type": "n2-custom-4-8192", "metadata": {"items": items}}
        template = compute.InstanceTemplate(name=name, properties=properties)
        templates.insert(project=PROJECT, instance_template_resource=template).result()
    regional = polling_the_mock(compute.RegionInstanceGroupManagersClient(**PLAIN))
    where: dict[str, Any] = {"project": PROJECT, "region": REGION}
    for name in ["made", "unmade"]:
        group = compute.InstanceGroupManager(
            name=name, target_size=2, instance_template="global/instanceTemplates/first"
        )
        regional.insert(**where, instance_group_manager_resource=group).result()
    regional.delete(**where, instance_group_manager="unmade").result()
    with raises(exceptions.BadRequest, "already being used"):
        templates.delete(project=PROJECT, instance_template="first")
    change = compute.InstanceGroupManager(
        instance_template="global/instanceTemplates/second"
    )
    regional.patch(
        **where, instance_group_manager="made", instance_group_manager_resource=change
    ).result()
    templates.delete(project=PROJECT, instance_template="first").result()
    assert [group.name for group in regional.list(**where)] == ["made"]


lists_and_pages()
grows_and_deletes()
sees_native_errors()
gets_tokens_and_speaks_tls()
sets_a_group_up()
