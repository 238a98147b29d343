//! Draws fault rules, all but the general ones on the Kubernetes API.

use nodelab_mock_cloud::{CallClass, CatalogueSpec, Fault, FaultKind, GroupSpec, Hidden};

use super::{Draw, workloads::Home};
use crate::{Feature, scenario::File};

const STARTUP_TAINT: &str = "example.com/starting";

impl Draw<'_> {
    /// Draws a fault rule, or returns `None` if none of the kinds can happen here. It may add to the core's
    /// settings.
    pub(super) fn fault(&mut self, file: &mut File, kinds: &[FaultKind]) -> Option<Fault> {
        // Few worlds have two replicas, so those that do make the most of it.
        if file.core.replica_count() > 1
            && kinds.contains(&FaultKind::LoseLease)
            && self.chance(0.2)
        {
            return Some(Fault::new(FaultKind::LoseLease));
        }
        if self.chance(0.25)
            && let Some(fault) = self.fault_on_kubernetes(file, kinds)
        {
            return Some(fault);
        }
        (self.fault_elsewhere(file, kinds)).or_else(|| self.fault_on_kubernetes(file, kinds))
    }

    /// A rule against evictions or deletes, which lasts until after a node is due.
    pub(super) fn fault_on_removals(&mut self, kinds: &[FaultKind]) -> Option<Fault> {
        use FaultKind::*;
        let fault = if self.chance(0.3) && !self.plan.has_own_credentials {
            Fault::new(self.pick_kind(&[Throttle, ApiError], kinds)?)
                .call(CallClass::Kubernetes)
                .resource("pods/eviction")
        } else {
            let choices = [
                AccessDenied,
                ApiError,
                OperationFails,
                OperationHangs,
                OperationHangs,
            ];
            Fault::new(self.pick_kind(&choices, kinds)?).call(CallClass::Delete)
        };
        Some(fault.lasting(self.time(&["unneeded + 25 scan", "2 unneeded + 0.5 provision"])))
    }

    /// One of the choices that is allowed and can happen on the cloud.
    pub(super) fn pick_kind(
        &mut self,
        choices: &[FaultKind],
        allowed: &[FaultKind],
    ) -> Option<FaultKind> {
        let mut choices = choices.to_vec();
        choices.retain(|kind| allowed.contains(kind) && kind.exists_on(self.cloud));
        self.random.choice(choices)
    }

    /// A rule for the cloud or the harness.
    pub(super) fn fault_elsewhere(
        &mut self,
        file: &mut File,
        kinds: &[FaultKind],
    ) -> Option<Fault> {
        use FaultKind::*;
        let core = self.plan;
        let homes = Home::all_in(file);
        let has_pools = file.catalogue.is_some();
        let is_possible = |kind: &FaultKind| match kind {
            BrokenWatch => false,
            RestartCore => core.supports(Feature::Restart),
            _ if kind.gives_notice() && !core.supports(Feature::Interruptions) => false,
            LoseLease => file.core.replica_count() > 1,
            StartupTaint => core.supports(Feature::StartupTaints),
            LateGpu => core.supports(Feature::Gpus) && homes.iter().any(Home::has_gpus),
            Rebalance | ExternalResize | GroupDeleted | FalseRead if has_pools => false,
            MistakenSelection if file.groups.iter().all(|group| !group.foreign) => false,
            _ => kind.exists_on(self.cloud),
        };
        let kinds: Vec<_> = kinds.iter().copied().filter(is_possible).collect();
        let groups: Vec<_> = file.groups.iter().filter(|group| !group.foreign).collect();
        if kinds.is_empty() || homes.is_empty() {
            return None;
        }
        let kind = *self.pick(&kinds);
        let home = self.pick(&homes);
        let nodes: u32 = groups.into_iter().map(GroupSpec::initial_size).sum();
        // Pools start empty, and a quota should let some of their launches through.
        let nodes = nodes + if has_pools { self.random.u32(0..=3) } else { 0 };
        let mut fault = match kind {
            Quota => Fault::new(kind).instances(nodes + self.random.u32(0..=2)),
            SlowBoot => Fault::new(kind).delay(self.time(&[
                "3 boot",
                "0.6 provision",
                "provision",
                "1.2 provision",
            ])),
            MissingProviderId | NotReady if self.chance(0.5) => {
                Fault::new(kind).delay(self.time(&["2 boot", "0.5 provision"]))
            }
            StartupTaint => Fault::new(kind).taint(STARTUP_TAINT),
            TemplateDrift => Fault::new(kind).percent(*self.pick(&[5.0, 30.0])),
            Throttle if self.chance(0.5) => {
                Fault::new(kind).rate(*self.pick(&[0.05, 0.2])).burst(3)
            }
            Throttle if self.chance(0.5) => {
                Fault::new(kind).retry_after(self.time(&["2 scan", "6 scan"]))
            }
            ApiLatency => Fault::new(kind).delay(self.time(&["0.5 scan", "2 scan", "4 scan"])),
            StaleRead => Fault::new(kind).delay(self.time(&["1 scan", "3 scan", "6 scan"])),
            // A run has one kind of false read. Both kinds at once would make a read that is consistent.
            FalseRead if file.seed.is_multiple_of(3) => Fault::new(kind).hides(Hidden::Instances),
            // It picks a group of the other cluster by itself.
            MistakenSelection => return Some(Fault::new(kind)),
            Preempt | Stop | FailedUpdate => Fault::new(kind).count(self.random.u32(1..=2)),
            Maintenance => Fault::new(kind).delay(self.time(&["2 boot", "provision"])),
            ExternalResize => Fault::new(kind).by(*self.pick(&[-1, 1, 2])),
            _ => Fault::new(kind),
        };
        let is_api = kind.strikes_calls();
        let is_harness = matches!(kind, RestartCore | LoseLease | ForeignNode);
        let acts = is_harness
            || kind.gives_notice()
            || matches!(
                kind,
                Preempt | Stop | FailedUpdate | Rebalance | ExternalResize | GroupDeleted | Rollout
            );
        if matches!(kind, Throttle | ApiError | ApiLatency | AccessDenied) && self.chance(0.5) {
            fault =
                fault.call(*self.pick(&[CallClass::Read, CallClass::Resize, CallClass::Delete]));
        }
        if kind == GroupDeleted || (!is_api && !is_harness && kind != Quota && self.chance(0.35)) {
            fault = if has_pools {
                fault.pool(&home.name)
            } else {
                fault.group(&home.name)
            };
        }
        if let Some(catalogue) = &file.catalogue
            && matches!(kind, Stockout | IpExhaustion | TemplateDrift)
        {
            fault = self.narrow(fault, catalogue);
        }
        if acts && self.chance(0.4) {
            let (earlier, later) = *self.pick(&[
                ("resize", None),
                ("delete", None),
                ("read", Some("resize")),
                ("read", Some("delete")),
            ]);
            fault = fault.after_call(earlier);
            if let Some(later) = later {
                fault = fault.before_call(later);
            }
        } else if !acts {
            fault = match self.random.u32(0..5) {
                0 => fault.count(self.random.u32(1..=3)),
                1 => fault
                    .probability(0.5)
                    .lasting(self.time(&["0.5 provision", "2 provision"])),
                _ => fault.lasting(self.time(&[
                    "2 boot",
                    "0.5 provision",
                    "provision",
                    "2 provision",
                ])),
            };
        }
        if kind == StartupTaint {
            file.core.startup_taints = vec![STARTUP_TAINT.into()];
        }
        Some(fault)
    }

    /// Keeps a rule to some of the offerings, so that the core has others to turn to.
    fn narrow(&mut self, mut fault: Fault, catalogue: &CatalogueSpec) -> Fault {
        for (selector, names) in [
            (&mut fault.machine, &catalogue.machines),
            (&mut fault.zone, &catalogue.zones),
        ] {
            *selector = (!names.is_empty() && self.chance(0.4)).then(|| self.pick(names).clone());
        }
        fault.spot = self.chance(0.3).then_some(true);
        fault
    }
}
