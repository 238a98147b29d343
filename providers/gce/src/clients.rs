//! The SDK's clients, over HTTP or in process.

use std::fmt;

use google_cloud_auth::{
    credentials::{CacheableResource, Credentials, CredentialsProvider, EntityTag},
    errors::CredentialsError,
};
use google_cloud_compute_v1::client;
use google_cloud_gax::retry_policy::NeverRetry;
use http::{Extensions, HeaderMap, HeaderValue, header::AUTHORIZATION};
use nodelab_provider_api::Result;

use crate::{errors::misconfigured, transport::Transport};

macro_rules! clients {
    ($($field:ident: $client:ident,)*) => {
        pub(crate) struct Clients {
            $(pub(crate) $field: client::$client,)*
        }

        impl Clients {
            pub(crate) fn in_process(transport: Transport) -> Self {
                Self { $($field: client::$client::from_stub::<Transport>(transport.clone()),)* }
            }

            pub(crate) async fn over_http(endpoint: Option<&str>, credentials: &Credentials) -> Result<Self> {
                Ok(Self { $($field: {
                    let mut builder = client::$client::builder()
                        .with_credentials(credentials.clone())
                        .with_retry_policy(NeverRetry);
                    if let Some(endpoint) = endpoint {
                        builder = builder.with_endpoint(endpoint);
                    }
                    builder.build().await.map_err(|error| {
                        misconfigured(format!("cannot make a Compute Engine client: {error}"))
                    })?
                },)* })
            }
        }
    };
}

clients! {
    zonal: InstanceGroupManagers,
    regional: RegionInstanceGroupManagers,
    resize_requests: InstanceGroupManagerResizeRequests,
    global_templates: InstanceTemplates,
    regional_templates: RegionInstanceTemplates,
    machine_types: MachineTypes,
    disks: Disks,
    addresses: Addresses,
    zone_operations: ZoneOperations,
    region_operations: RegionOperations,
}

/// A bearer token that the caller already has.
pub(crate) struct AccessToken(pub(crate) String);

impl CredentialsProvider for AccessToken {
    async fn headers(
        &self,
        _: Extensions,
    ) -> Result<CacheableResource<HeaderMap>, CredentialsError> {
        let mut value = HeaderValue::try_from(format!("Bearer {}", self.0))
            .map_err(|_| CredentialsError::from_msg(false, "the token is not fit for a header"))?;
        value.set_sensitive(true);
        Ok(CacheableResource::New {
            entity_tag: EntityTag::default(),
            data: HeaderMap::from_iter([(AUTHORIZATION, value)]),
        })
    }

    async fn universe_domain(&self) -> Option<String> {
        None
    }
}

impl fmt::Debug for AccessToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccessToken").finish_non_exhaustive()
    }
}
