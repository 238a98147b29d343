"""Drives the mock with azure-mgmt-compute. Arguments: its https and http URLs."""

import json
import os
import sys
import urllib.request
from collections.abc import Callable
from typing import Any

from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.identity import ClientSecretCredential, ManagedIdentityCredential
from azure.mgmt.compute import ComputeManagementClient

SUBSCRIPTION = "00000000-0000-0000-0000-000000000000"
GROUP = "MC_Nodelab_eastus"
SCOPE = "https://management.azure.com/.default"
HTTPS, HTTP = sys.argv[1:]


def strike_once(kind: str) -> None:
    rule = json.dumps({"kind": kind, "count": 1}).encode()
    urllib.request.urlopen(f"{HTTP}/_nodelab/faults", rule).close()


def refusal(call: Callable[[], object]) -> Any:
    try:
        call()
    except HttpResponseError as error:
        return error
    raise AssertionError("the call succeeded")


def log_in() -> ClientSecretCredential:
    # With both variables set, the SDK asks this endpoint and no other.
    os.environ["IDENTITY_ENDPOINT"] = f"{HTTP}/msi/token"
    os.environ["IDENTITY_HEADER"] = "from-the-header"
    assert ManagedIdentityCredential().get_token(SCOPE).token == "from-the-header"
    credential = ClientSecretCredential(
        "tenant", "client", "secret", authority=HTTPS, disable_instance_discovery=True
    )
    assert credential.get_token(SCOPE).token == "secret"
    return credential


def scale(client: Any) -> None:
    sets, members = (
        client.virtual_machine_scale_sets,
        client.virtual_machine_scale_set_vms,
    )

    def resize(capacity: int) -> Any:
        return sets.begin_update(
            GROUP, "workers", {"sku": {"capacity": capacity}}
        ).result()

    assert [(s.name, s.sku.capacity) for s in sets.list(GROUP)] == [("workers", 101)]
    pages = members.list(GROUP, "workers", expand="instanceView").by_page()
    assert [len(list(page)) for page in pages] == [100, 1]
    assert resize(103).sku.capacity == 103
    sets.begin_delete_instances(GROUP, "workers", {"instanceIds": ["0"]}).result()
    assert sets.get(GROUP, "workers").sku.capacity == 102
    gone = refusal(lambda: members.get(GROUP, "workers", "0"))
    assert isinstance(gone, ResourceNotFoundError)

    strike_once("quota")
    error = refusal(lambda: resize(103))
    assert (error.status_code, error.error.code) == (409, "OperationNotAllowed")
    assert "quota" in error.message

    strike_once("throttle")
    error = refusal(lambda: resize(103))
    assert (error.status_code, error.error.details[0].code) == (429, "TooManyRequests")
    assert int(error.response.headers["Retry-After"]) > 0

    strike_once("stockout")
    assert refusal(lambda: resize(103)).error.code == "ZonalAllocationFailed"
    status = members.get_instance_view(GROUP, "workers", "103").statuses[0]
    assert status.code == "ProvisioningState/failed/ZonalAllocationFailed"

    sets.begin_delete(GROUP, "workers").result()
    assert list(sets.list(GROUP)) == []


def create_flexible(client: Any) -> None:
    sets, vms = client.virtual_machine_scale_sets, client.virtual_machines
    description = {
        "location": "eastus",
        "zones": ["2"],
        "sku": {"name": "Standard_D4ps_v5", "capacity": 2},
        "tags": {
            "cluster-autoscaler-enabled": "true",
            "cluster-autoscaler-name": "nodelab",
            "min": "1",
            "max": "4",
            "k8s.io_cluster-autoscaler_node-template_label_example.com_disk~2class": "fast",
        },
        "properties": {
            "orchestrationMode": "Flexible",
            "virtualMachineProfile": {"priority": "Spot", "userData": "Ym9vdHN0cmFw"},
        },
    }
    made = sets.begin_create_or_update(GROUP, "Batch_1", description).result()
    assert made.virtual_machine_profile.eviction_policy == "Deallocate"
    assert made.virtual_machine_profile.user_data is None
    first, second = vms.list(
        GROUP, filter=f"'virtualMachineScaleSet/id' eq '{made.id}'"
    )
    vms.begin_deallocate(GROUP, first.name).result()
    assert (
        vms.instance_view(GROUP, first.name).statuses[1].code
        == "PowerState/deallocated"
    )
    vms.begin_delete(GROUP, second.name).result()
    sizes = client.resource_skus.list(filter="location eq 'eastus'")
    assert made.sku.name in {size.name for size in sizes}


compute = ComputeManagementClient(log_in(), SUBSCRIPTION, base_url=HTTPS, retry_total=0)
scale(compute)
create_flexible(compute)
