//! A page of a list whose objects are not decoded yet. A client that lists again to be sure of its
//! cache knows most of them already, and decoding is most of the cost.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Fetch;

/// One page of a list, from [`Api::list_undecoded`](crate::Api::list_undecoded).
#[derive(Debug, Deserialize)]
pub struct Page {
    /// The list's resource version, and the token for the next page.
    #[serde(default)]
    pub metadata: ListMeta,
    items: Option<Vec<Undecoded>>,
}

impl Page {
    /// Returns the objects of this page.
    pub fn items(&self) -> &[Undecoded] {
        self.items.as_deref().unwrap_or_default()
    }
}

/// The JSON of one object.
#[derive(Debug, Deserialize)]
pub struct Undecoded(Box<RawValue>);

/// The fields that tell one state of one object from all others.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Identity {
    /// The object's namespace, if its kind has namespaces.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// The version, which changes with every write to the object.
    pub resource_version: Option<String>,
}

impl Undecoded {
    /// Reads the object's name and version, and skips the rest.
    pub fn identity(&self) -> kube::Result<Identity> {
        #[derive(Deserialize)]
        struct Object {
            #[serde(default)]
            metadata: Identity,
        }
        let object: Object = serde_json::from_str(self.0.get()).map_err(kube::Error::SerdeError)?;
        Ok(object.metadata)
    }

    /// Decodes the whole object.
    pub fn decode<K: Fetch>(&self) -> kube::Result<K> {
        K::from_json(self.0.get()).map_err(kube::Error::SerdeError)
    }
}
