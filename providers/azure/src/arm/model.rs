//! The few fields that are read from Azure's replies. Almost any may be missing or null.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Page<T> {
    pub(crate) value: Vec<T>,
    pub(crate) next_link: Option<String>,
}

/// A scale set. It can be made from any JSON, so one odd scale set cannot fail the page that holds it.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Value")]
pub(crate) struct ScaleSet {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) location: String,
    pub(crate) zones: Vec<String>,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) etag: Option<String>,
    pub(crate) size: String,
    pub(crate) capacity: Option<u32>,
    pub(crate) created: Option<String>,
    pub(crate) is_updating: bool,
    pub(crate) is_flexible: bool,
    pub(crate) is_spot: bool,
    pub(crate) is_windows: bool,
    pub(crate) has_ephemeral_disk: bool,
    pub(crate) disk_gib: Option<u32>,
    pub(crate) disk_tier: Option<String>,
    /// How many addresses a VM's first network interface gets.
    pub(crate) addresses: usize,
}

impl From<Value> for ScaleSet {
    fn from(set: Value) -> Self {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let number = |value: &Value| u32::try_from(value.as_u64()?).ok();
        let is = |value: &Value, word| value.as_str().is_some_and(|v| v.eq_ignore_ascii_case(word));
        let properties = &set["properties"];
        let profile = &properties["virtualMachineProfile"];
        let disk = &profile["storageProfile"]["osDisk"];
        let interface = &profile["networkProfile"]["networkInterfaceConfigurations"][0];
        let location = text(&set["location"]).unwrap_or_default();
        Self {
            id: text(&set["id"]).unwrap_or_default(),
            name: text(&set["name"]).unwrap_or_default(),
            location: location.to_ascii_lowercase().replace(' ', ""),
            zones: (set["zones"].as_array().into_iter().flatten())
                .filter_map(text)
                .collect(),
            tags: (set["tags"].as_object().into_iter().flatten())
                .map(|(name, value)| (name.clone(), text(value).unwrap_or_default()))
                .collect(),
            etag: text(&set["etag"]),
            size: text(&set["sku"]["name"]).unwrap_or_default(),
            capacity: number(&set["sku"]["capacity"]),
            created: text(&properties["timeCreated"]),
            is_updating: is(&properties["provisioningState"], "Updating"),
            is_flexible: is(&properties["orchestrationMode"], "Flexible"),
            is_spot: is(&profile["priority"], "Spot") || is(&profile["priority"], "Low"),
            is_windows: profile["osProfile"]["windowsConfiguration"].is_object()
                || is(&disk["osType"], "Windows"),
            has_ephemeral_disk: is(&disk["diffDiskSettings"]["option"], "Local"),
            disk_gib: number(&disk["diskSizeGB"]),
            disk_tier: text(&disk["managedDisk"]["storageAccountType"]),
            addresses: (interface["properties"]["ipConfigurations"].as_array()).map_or(0, Vec::len),
        }
    }
}

impl ScaleSet {
    pub(crate) fn tag(&self, name: &str) -> Option<&str> {
        self.tags.get(name).map(String::as_str)
    }

    /// Whether this version's ETag is older than the other's. ETags are opaque in principle, but in
    /// practice these count changes. If either is not a number, this returns false.
    pub(crate) fn is_older_than(&self, other: &Self) -> bool {
        let count = |set: &Self| set.etag.as_ref()?.trim_matches('"').parse::<u64>().ok();
        count(self)
            .zip(count(other))
            .is_some_and(|(own, other)| own < other)
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

#[derive(Deserialize)]
pub(crate) struct Vm {
    pub(crate) id: String,
    properties: Option<VmProperties>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VmProperties {
    provisioning_state: Option<String>,
    os_profile: Option<OsProfile>,
    instance_view: Option<InstanceView>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OsProfile {
    computer_name: Option<String>,
}

#[derive(Deserialize)]
struct InstanceView {
    statuses: Option<Vec<Status>>,
}

#[derive(Deserialize)]
struct Status {
    code: Option<String>,
    message: Option<String>,
}

impl Vm {
    pub(crate) fn computer_name(&self) -> Option<&str> {
        self.properties
            .as_ref()?
            .os_profile
            .as_ref()?
            .computer_name
            .as_deref()
    }

    /// Returns the VM's provisioning state. A list of ordinary VMs may give it only in the instance view.
    pub(crate) fn provisioning_state(&self) -> &str {
        let stated = (self.properties.as_ref()).and_then(|vm| vm.provisioning_state.as_deref());
        let viewed = || self.status("ProvisioningState/")?.0.split('/').next();
        stated.or_else(viewed).unwrap_or_default()
    }

    /// The rest of the code that begins with `prefix`, and its message.
    pub(crate) fn status(&self, prefix: &str) -> Option<(&str, &str)> {
        let view = self.properties.as_ref()?.instance_view.as_ref()?;
        view.statuses.iter().flatten().find_map(|status| {
            let (head, rest) = status.code.as_ref()?.split_at_checked(prefix.len())?;
            let message = status.message.as_deref().unwrap_or_default();
            head.eq_ignore_ascii_case(prefix).then_some((rest, message))
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sku {
    pub(crate) resource_type: Option<String>,
    pub(crate) name: Option<String>,
    capabilities: Option<Vec<Capability>>,
}

#[derive(Deserialize)]
struct Capability {
    name: Option<String>,
    value: Option<String>,
}

impl Sku {
    pub(crate) fn capability(&self, name: &str) -> Option<&str> {
        let mut capabilities = self.capabilities.iter().flatten();
        capabilities
            .find(|c| c.name.as_deref() == Some(name))?
            .value
            .as_deref()
    }
}
