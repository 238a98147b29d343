//! The requests that the provider makes, zonal and regional alike.

mod writes;

use std::collections::BTreeSet;

use google_cloud_compute_v1::model::{
    self, InstanceGroupManager, InstanceGroupManagerResizeRequest as ResizeRequest,
    ManagedInstance, Operation,
};
use google_cloud_gax::Result as SdkResult;
use nodelab_provider_api::{Error, ErrorKind, Result, driver::Calls};

pub(crate) use self::writes::Change;
use crate::{
    clients::Clients,
    errors::{self, misconfigured},
    links::{self, GroupRef, Location},
};

pub(crate) struct Api {
    clients: Clients,
    pub(crate) calls: Calls,
}

/// The groups of a project, and the locations that did not answer.
#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) groups: Vec<(GroupRef, InstanceGroupManager)>,
    pub(crate) unreachable: BTreeSet<Location>,
}

/// Calls a method that the zonal and the regional client both have. Their types differ in name
/// only, so `$send` is compiled for each.
macro_rules! on_group {
    ($api:expr, $group:expr, $method:ident, |$request:ident| $send:expr) => {
        match &$group.location {
            Location::Zone(zone) => {
                let $request = ($api.clients.zonal.$method().set_zone(zone))
                    .set_project(&$group.project)
                    .set_instance_group_manager(&$group.name);
                $send
            }
            Location::Region(region) => {
                let $request = ($api.clients.regional.$method().set_region(region))
                    .set_project(&$group.project)
                    .set_instance_group_manager(&$group.name);
                $send
            }
        }
    };
}
use on_group;

impl Api {
    pub(crate) fn new(clients: Clients, calls: Calls) -> Self {
        Self { clients, calls }
    }

    /// Sends a read through `Calls`. The SDK's types are large, so its futures go on the heap.
    async fn read<T, F: Future<Output = SdkResult<T>>>(
        &self,
        operation: &'static str,
        send: impl Fn() -> F,
    ) -> Result<T> {
        let attempt = || async {
            Box::pin(send())
                .await
                .map_err(|error| errors::from_sdk(operation, &error))
        };
        self.calls.read(operation, attempt).await
    }

    /// Reads every page of a list. `send` takes a page token, and gives a page and the next token.
    async fn pages<T, F>(
        &self,
        operation: &'static str,
        send: impl Fn(Option<String>) -> F,
    ) -> Result<Vec<T>>
    where
        F: Future<Output = SdkResult<(T, Option<String>)>>,
    {
        let mut pages = Vec::new();
        let mut token = None;
        let mut seen = BTreeSet::new();
        loop {
            let (page, next) = self.read(operation, || send(token.clone())).await?;
            pages.push(page);
            match next.filter(|next| !next.is_empty()) {
                None => return Ok(pages),
                Some(next) if seen.insert(next.clone()) => token = Some(next),
                Some(_) => {
                    return Err(Error::new(
                        ErrorKind::Unavailable,
                        format!("{operation}: a page token came twice"),
                    ));
                }
            }
        }
    }

    pub(crate) async fn disks(&self, project: &str, zone: &str) -> Result<Vec<model::Disk>> {
        let send = |token| async move {
            let request = self
                .clients
                .disks
                .list()
                .set_project(project)
                .set_zone(zone);
            let page = request.set_or_clear_page_token(token).send().await?;
            Ok((page.items, page.next_page_token))
        };
        Ok(self.pages("disks.list", send).await?.concat())
    }

    pub(crate) async fn addresses(
        &self,
        project: &str,
        region: &str,
    ) -> Result<Vec<model::Address>> {
        let send = |token| async move {
            let request = self
                .clients
                .addresses
                .list()
                .set_project(project)
                .set_region(region);
            let page = request.set_or_clear_page_token(token).send().await?;
            Ok((page.items, page.next_page_token))
        };
        Ok(self.pages("addresses.list", send).await?.concat())
    }

    pub(crate) async fn survey(&self, project: &str) -> Result<Survey> {
        let send = |token| async move {
            let request = self.clients.zonal.aggregated_list().set_project(project);
            let page = request.set_or_clear_page_token(token).send().await?;
            Ok(((page.items, page.unreachables), page.next_page_token))
        };
        let mut survey = Survey::default();
        for (scopes, unreachables) in self
            .pages("instanceGroupManagers.aggregatedList", send)
            .await?
        {
            survey.unreachable.extend(
                unreachables
                    .iter()
                    .filter_map(|scope| Location::parse(scope)),
            );
            for (scope, list) in scopes {
                let Some(location) = Location::parse(&scope) else {
                    continue;
                };
                let warning = list
                    .warning
                    .as_ref()
                    .and_then(|warning| warning.code.as_ref()?.name());
                if warning == Some("UNREACHABLE") {
                    survey.unreachable.insert(location.clone());
                }
                survey
                    .groups
                    .extend(
                        list.instance_group_managers
                            .into_iter()
                            .filter_map(|manager| {
                                let name = manager
                                    .name
                                    .clone()
                                    .filter(|name| links::is_segment(name))?;
                                Some((
                                    GroupRef {
                                        project: project.into(),
                                        location: location.clone(),
                                        name,
                                    },
                                    manager,
                                ))
                            }),
                    );
            }
        }
        // The scopes come in a hash map.
        survey.groups.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(survey)
    }

    pub(crate) async fn manager(&self, group: &GroupRef) -> Result<InstanceGroupManager> {
        let send = || async { on_group!(self, group, get, |request| request.send().await) };
        self.read("instanceGroupManagers.get", send).await
    }

    pub(crate) async fn members(&self, group: &GroupRef) -> Result<Vec<ManagedInstance>> {
        let send = |token| async move {
            on_group!(self, group, list_managed_instances, |request| {
                let page = request.set_or_clear_page_token(token).send().await?;
                Ok((page.managed_instances, page.next_page_token))
            })
        };
        let pages = self
            .pages("instanceGroupManagers.listManagedInstances", send)
            .await?;
        Ok(pages.into_iter().flatten().collect())
    }

    pub(crate) async fn resize_requests(&self, group: &GroupRef) -> Result<Vec<ResizeRequest>> {
        let send = |token| async move {
            let request = (self
                .clients
                .resize_requests
                .list()
                .set_project(&group.project))
            .set_zone(group.location.name())
            .set_instance_group_manager(&group.name);
            let page = request.set_or_clear_page_token(token).send().await?;
            Ok((page.items, page.next_page_token))
        };
        let pages = self
            .pages("instanceGroupManagerResizeRequests.list", send)
            .await?;
        Ok(pages.into_iter().flatten().collect())
    }

    pub(crate) async fn template(&self, url: &str) -> Result<model::InstanceTemplate> {
        let (project, location, name) =
            links::split(url, &["instanceTemplates"]).ok_or_else(|| {
                misconfigured(format!("{url:?} is not the URL of an instance template"))
            })?;
        let send = || async {
            match &location {
                Some(region) => {
                    let request = self
                        .clients
                        .regional_templates
                        .get()
                        .set_region(region.name());
                    request
                        .set_project(project)
                        .set_instance_template(name)
                        .send()
                        .await
                }
                None => {
                    let request = self.clients.global_templates.get();
                    request
                        .set_project(project)
                        .set_instance_template(name)
                        .send()
                        .await
                }
            }
        };
        self.read("instanceTemplates.get", send)
            .await
            .map_err(missing_part)
    }

    pub(crate) async fn machine_type(
        &self,
        project: &str,
        zone: &str,
        name: &str,
    ) -> Result<model::MachineType> {
        let send = || {
            let request = self.clients.machine_types.get().set_project(project);
            request.set_zone(zone).set_machine_type(name).send()
        };
        self.read("machineTypes.get", send)
            .await
            .map_err(missing_part)
    }

    pub(crate) async fn operation(&self, group: &GroupRef, name: &str) -> Result<Operation> {
        let send = || async {
            match &group.location {
                Location::Zone(zone) => {
                    let request = self.clients.zone_operations.get().set_zone(zone);
                    request
                        .set_project(&group.project)
                        .set_operation(name)
                        .send()
                        .await
                }
                Location::Region(region) => {
                    let request = self.clients.region_operations.get().set_region(region);
                    request
                        .set_project(&group.project)
                        .set_operation(name)
                        .send()
                        .await
                }
            }
        };
        self.read("operations.get", send).await
    }

    /// The operations on a group that are not done, whoever started them.
    pub(crate) async fn open_operations(&self, group: &GroupRef) -> Result<Vec<Operation>> {
        const OPEN: &str = "status != DONE";
        let send = |token| async move {
            let page = match &group.location {
                Location::Zone(zone) => {
                    let request = self.clients.zone_operations.list().set_zone(zone);
                    let request = request.set_project(&group.project).set_filter(OPEN);
                    request.set_or_clear_page_token(token).send().await?
                }
                Location::Region(region) => {
                    let request = self.clients.region_operations.list().set_region(region);
                    let request = request.set_project(&group.project).set_filter(OPEN);
                    request.set_or_clear_page_token(token).send().await?
                }
            };
            Ok((page.items, page.next_page_token))
        };
        let mut open = self.pages("operations.list", send).await?.concat();
        // A link may name the project by its id or by its number.
        open.retain(|operation| {
            let target = operation.target_link.as_deref().and_then(GroupRef::parse);
            target.is_some_and(|target| target.name == group.name)
        });
        Ok(open)
    }
}

/// Turns `NotFound` into a configuration error, because to callers `NotFound` would mean that the group
/// is gone.
fn missing_part(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => {
            misconfigured(error.message()).with_code(error.code().unwrap_or("notFound"))
        }
        _ => error,
    }
}
