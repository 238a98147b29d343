//! The model of a scale set: properties derived from its group, overlaid with what a caller has written.

use serde_json::{Value, json};

use super::{
    super::{EvictionPolicy, RESOURCE_GROUP, SUBSCRIPTION, names},
    errors::invalid,
};
use crate::world::{Fleet, Group, Refusal};

/// Settings that would make a real scale set act, each with the one value that the mock honours.
const FIXED: [(&str, &str); 9] = [
    ("/overprovision", "false"),
    ("/zoneBalance", "false"),
    ("/upgradePolicy/mode", r#""Manual""#),
    ("/scaleInPolicy/rules", r#"["Default"]"#),
    ("/automaticRepairsPolicy/enabled", "false"),
    ("/spotRestorePolicy/enabled", "false"),
    ("/priorityMixPolicy", "null"),
    ("/skuProfile", "null"),
    ("/virtualMachineProfile/billingProfile/maxPrice", "-1"),
];

/// Refuses properties that the mock would keep without acting on them.
pub(super) fn check_served(properties: &Value) -> Result<(), Refusal> {
    for (path, honoured) in FIXED {
        let given = properties.pointer(path).filter(|value| !value.is_null());
        if given.is_some_and(|it| {
            !it.to_string()
                .trim_end_matches(".0")
                .eq_ignore_ascii_case(honoured)
        }) {
            let path = path.replace('/', ".");
            return Err(invalid(format!(
                "The nodelab mock serves properties{path} only as {honoured}."
            )));
        }
    }
    Ok(())
}

/// Keeps what a caller wrote, apart from the secrets that Azure never gives back.
pub(super) fn keep(fleet: &mut Fleet, name: &str, mut properties: Value) {
    drop_secrets(&mut properties);
    let model = fleet.azure_mut().models.entry(name.into()).or_default();
    let mut merged = model.get("properties").clone();
    lay_over(&mut merged, &properties);
    model.set("properties", merged);
}

fn drop_secrets(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, _| {
                ![
                    "adminPassword",
                    "customData",
                    "protectedSettings",
                    "userData",
                ]
                .contains(&name.as_str())
            });
            for field in fields.values_mut() {
                drop_secrets(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_secrets(item);
            }
        }
        _ => {}
    }
}

fn lay_over(below: &mut Value, above: &Value) {
    match (below, above) {
        (_, Value::Null) => {}
        (Value::Object(below), Value::Object(above)) => {
            for (name, value) in above {
                lay_over(below.entry(name).or_insert(Value::Null), value);
            }
        }
        (below, above) => *below = above.clone(),
    }
}

/// Returns the `properties` of a scale set, except for its state.
pub(super) fn properties(fleet: &Fleet, set: &Group) -> Value {
    let mut properties = json!({
        "orchestrationMode": if set.spec.azure.is_flexible() { "Flexible" } else { "Uniform" },
        "singlePlacementGroup": false,
        "overprovision": false,
        "doNotRunExtensionsOnOverprovisionedVMs": false,
        "upgradePolicy": {"mode": "Manual"},
    });
    properties["virtualMachineProfile"] = profile(set);
    if let Some(written) = fleet.azure().models.get(set.name()) {
        lay_over(&mut properties, written.get("properties"));
    }
    properties
}

fn profile(set: &Group) -> Value {
    let options = &set.spec.azure;
    let network = format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}/providers/Microsoft.Network"
    );
    let subnet = format!("{network}/virtualNetworks/nodes/subnets/nodes");
    // Without an overlay the interface has an address for each pod, and Windows has none by default.
    let pod_addresses = (options.max_pods).or(options.windows.then_some(30));
    let addresses: Vec<_> = (0..=pod_addresses.unwrap_or(0))
        .map(|index| {
            json!({
                "name": format!("ipconfig{}", index + 1),
                "properties": {"subnet": {"id": subnet}, "privateIPAddressVersion": "IPv4"},
            })
        })
        .collect();
    let (system, publisher, offer, sku) = match options.windows {
        true => ("Windows", "microsoft-aks", "aks-windows", "aks-2022"),
        false => ("Linux", "Canonical", "ubuntu-24_04-lts", "server"),
    };
    let mut profile = json!({
        "osProfile": {
            "computerNamePrefix": names::computer_name_prefix(set.name()),
            "adminUsername": "azureuser",
            "allowExtensionOperations": true,
            "requireGuestProvisionSignal": true,
            "secrets": [],
        },
        "storageProfile": {
            "imageReference": {"publisher": publisher, "offer": offer, "sku": sku, "version": "latest"},
            "osDisk": {
                "osType": system,
                "createOption": "FromImage",
                "caching": "ReadWrite",
                "diskSizeGB": options.os_disk_gb(),
                "managedDisk": {"storageAccountType": "Premium_LRS"},
            },
        },
        "networkProfile": {"networkInterfaceConfigurations": [{
            "name": set.name(),
            "properties": {
                "primary": true,
                "enableAcceleratedNetworking": false,
                "enableIPForwarding": false,
                "dnsSettings": {"dnsServers": []},
                "ipConfigurations": addresses,
            },
        }]},
    });
    if options.windows {
        profile["osProfile"]["windowsConfiguration"] = json!({"provisionVMAgent": true});
    } else {
        profile["osProfile"]["linuxConfiguration"] =
            json!({"disablePasswordAuthentication": true, "provisionVMAgent": true});
    }
    if set.spec.spot {
        profile["priority"] = "Spot".into();
        profile["evictionPolicy"] = match options.eviction_policy {
            EvictionPolicy::Delete => "Delete".into(),
            EvictionPolicy::Deallocate => "Deallocate".into(),
        };
    }
    profile
}
