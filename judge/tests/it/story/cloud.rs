//! What happens in the cloud: groups, pools, instances and the core's calls.

use super::*;

/// The name and the id of the one NodePool.
pub(crate) const POOL: &str = "pool";

/// The group `a`, of 0 to 20 nodes, which has had this many for an hour.
pub(crate) fn lab(nodes: u32) -> Run {
    Run::new().group("a", nodes).later()
}

/// A core that follows NodePools, and a pool that has had these machines for an hour.
pub(crate) fn pool(spec: Value, machines: &[&str]) -> Run {
    let run = Run::new().terms(|it| it.node_pools = true);
    let run = ["small", "medium", "large"]
        .into_iter()
        .fold(run, |run, it| run.offer(offering(it)));
    let set_up = |run: Run, machine: &&str| {
        let node = run.next_node(POOL);
        run.create(POOL, Some(offering(machine)), By::Setup)
            .joins(&node)
    };
    machines.iter().fold(run.node_pool(spec), set_up).later()
}

/// `small` has 2 CPUs, `medium` 4 and `large` 8. Each CPU comes with 4 GiB and costs 1.
pub(crate) fn offering(machine: &str) -> Offering {
    let cpu = match machine {
        "small" => 2,
        "medium" => 4,
        _ => 8,
    };
    Offering {
        machine: machine.into(),
        zone: "z1".into(),
        spot: false,
        price: Some(cpu.into()),
        cpu,
        memory_mib: cpu * 4096,
    }
}

pub(crate) fn node_of(offering: &Offering) -> Value {
    let cpu = offering.cpu.to_string();
    let memory = format!("{}Mi", offering.memory_mib);
    let resources = json!({"cpu": cpu, "memory": memory, "pods": "110"});
    json!({
        "metadata": {"name": "new", "labels": {
            "kubernetes.io/hostname": "new",
            "node.kubernetes.io/instance-type": offering.machine,
            "topology.kubernetes.io/zone": offering.zone,
            "karpenter.k8s.aws/instance-cpu": cpu,
            "nodelab.dev/owned": "true",
        }},
        "spec": {},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// A medium Node with these changes, for [`Group::nodes`].
pub(crate) fn template(patch: Value) -> Value {
    merged(node_of(&offering("medium")), patch)
}

impl Run {
    fn next_seq(&mut self) -> u64 {
        self.seq += 1;
        self.seq
    }

    fn next_node(&self, group: &str) -> String {
        let members = self.instances.values().filter(|(of, _)| of == group);
        format!("{group}-{}", members.count() + 1)
    }

    pub(crate) fn group(self, name: &str, nodes: u32) -> Self {
        self.group_of(name, nodes, json!({}))
    }

    /// A group whose Nodes differ from the usual by this patch.
    pub(crate) fn group_of(mut self, name: &str, nodes: u32, patch: Value) -> Self {
        let group = Group {
            name: name.into(),
            max: 20,
            offering: offering("medium"),
            nodes: vec![decoded!(template(patch))],
            ..Group::default()
        };
        self.groups.insert(name.into(), group);
        let run = self
            .owner_changes(name, |_| ())
            .retarget(name, nodes, By::Setup);
        run.times(nodes, |run, n| {
            run.create(name, None, By::Setup)
                .joins(&format!("{name}-{n}"))
        })
    }

    pub(crate) fn owner_changes(mut self, name: &str, change: impl FnOnce(&mut Group)) -> Self {
        let group = self.groups.get_mut(name).expect("the story has this group");
        change(group);
        let group = group.clone();
        self.sees(Event::Group(group))
    }

    pub(crate) fn bounds(self, group: &str, min: u32, max: u32) -> Self {
        self.owner_changes(group, |it| (it.min, it.max) = (min, max))
    }

    pub(crate) fn foreign_group(self, name: &str, nodes: u32) -> Self {
        self.group(name, nodes)
            .owner_changes(name, |it| it.foreign = true)
    }

    pub(crate) fn offer(self, offering: Offering) -> Self {
        let node = decoded!(node_of(&offering));
        self.sees(Event::Offer(Box::new(Offer {
            offering,
            node,
            needs_image: false,
        })))
    }

    /// Unless the spec says otherwise, all nodes may go at once after the unneeded time. A null
    /// spec deletes the pool.
    pub(crate) fn node_pool(self, spec: Value) -> Self {
        let usual =
            json!({"disruption": {"consolidateAfter": "10m", "budgets": [{"nodes": "100%"}]}});
        let id = POOL.into();
        let name = POOL.into();
        let spec = decoded!(merged(usual, spec));
        self.sees(Event::NodePool { id, name, spec })
    }

    pub(crate) fn calls(mut self, call: Call) -> Self {
        let seq = self.next_seq();
        let caller = self.caller.clone();
        self.sees(Event::Call(Call {
            seq,
            caller,
            ..call
        }))
    }

    /// The core's next write falls into a race with whatever happens from here on.
    pub(crate) fn reads(mut self) -> Self {
        self.read_before = Some(self.seq + 1);
        self
    }

    /// The same for whatever has happened since the last write was sent.
    pub(crate) fn read_before_the_last_write(mut self) -> Self {
        self.read_before = Some(self.last_write);
        self
    }

    /// A write whose effects the story tells apart, with [`Run::by_core`].
    pub(crate) fn writes(mut self, group: &str, parameter: &str) -> Self {
        self = self.calls(Call {
            operation: "Write".into(),
            writes: true,
            group: Some(group.into()),
            parameters: [(parameter.into(), String::new())].into(),
            ..Call::default()
        });
        self.last_write = self.seq;
        let Some(since) = self.read_before.take() else {
            return self;
        };
        let group = group.into();
        let call = self.seq;
        let name = "lost-update".into();
        self.sees(Event::Race(Race {
            group,
            call,
            since,
            name,
        }))
    }

    pub(crate) fn by_core(&self) -> By {
        By::Core(self.last_write)
    }

    pub(crate) fn retarget(mut self, group: &str, to: u32, by: By) -> Self {
        let from = self.targets.insert(group.into(), to).unwrap_or(0);
        let seq = self.next_seq();
        let group = group.into();
        self.sees(Event::Target(Target {
            seq,
            group,
            from,
            to,
            by,
        }))
    }

    /// The core sets a size, whatever that was.
    pub(crate) fn sets_size(self, group: &str, size: u32) -> Self {
        let run = self.writes(group, "size");
        let by = run.by_core();
        run.retarget(group, size, by)
    }

    /// The core asks for this many more.
    pub(crate) fn grows(self, group: &str, more: u32) -> Self {
        let run = self.writes(group, "delta");
        let size = run.targets[group] + more;
        let by = run.by_core();
        run.retarget(group, size, by)
    }

    pub(crate) fn someone_resizes(self, group: &str, size: u32) -> Self {
        self.retarget(group, size, By::Other)
    }

    /// The group fills a place that the core's last write made.
    pub(crate) fn launches(self, group: &str) -> Self {
        let by = self.by_core();
        self.create(group, None, by)
    }

    /// The core asks for one more, and the cloud begins to create it.
    pub(crate) fn adds_one(self, group: &str) -> Self {
        self.grows(group, 1).launches(group)
    }

    pub(crate) fn buys(self, machine: &str) -> Self {
        self.buys_for(POOL, offering(machine))
    }

    /// The instances of a pool called `untagged` are not tagged as this cluster's.
    pub(crate) fn buys_for(self, pool: &str, offering: Offering) -> Self {
        let run = self.writes(pool, "type");
        let by = run.by_core();
        run.create(pool, Some(offering), by)
    }

    pub(crate) fn create(mut self, group: &str, offering: Option<Offering>, by: By) -> Self {
        let node = self.next_node(group);
        let object = match &offering {
            Some(offering) => node_of(offering),
            None => json!(self.groups[group].nodes[0]),
        };
        self.instances.insert(node.clone(), (group.into(), object));
        let instance = Instance {
            is_new: true,
            foreign: group == "untagged",
            offering,
            ..self.instance(&node, Phase::Creating, by)
        };
        self.sees(Event::Instance(instance))
    }

    /// The cloud begins another life of an instance, under the same name.
    pub(crate) fn creates_again(mut self, node: &str) -> Self {
        let instance = Instance {
            is_new: true,
            ..self.instance(node, Phase::Creating, By::Other)
        };
        self.sees(Event::Instance(instance))
    }

    fn instance(&mut self, node: &str, phase: Phase, by: By) -> Instance {
        Instance {
            seq: self.next_seq(),
            group: self.instances[node].0.clone(),
            provider_id: format!("mock://{node}"),
            node: node.into(),
            is_new: false,
            phase,
            offering: None,
            foreign: false,
            by,
        }
    }

    pub(crate) fn moves(mut self, node: &str, phase: Phase, by: By) -> Self {
        let instance = self.instance(node, phase, by);
        self.sees(Event::Instance(instance))
    }

    /// Through no act of the core's.
    pub(crate) fn becomes(self, node: &str, phase: Phase) -> Self {
        self.moves(node, phase, By::Other)
    }

    pub(crate) fn joins(self, node: &str) -> Self {
        self.joins_with(node, json!({}))
    }

    pub(crate) fn joins_with(self, node: &str, patch: Value) -> Self {
        let object = merged(self.instances[node].1.clone(), patch);
        self.becomes(node, Phase::Running).node(node, object)
    }

    pub(crate) fn launch_fails(self, group: &str) -> Self {
        self.sees(Event::LaunchFailed {
            group: group.into(),
        })
    }

    /// The core names an instance to end, and gives back its place.
    pub(crate) fn ends(self, node: &str) -> Self {
        let group = self.instances[node].0.clone();
        let mut run = self.writes(&group, "instance");
        let by = run.by_core();
        if let Some(size) = run.targets.get(&group).copied() {
            run = run.retarget(&group, size - 1, by);
        }
        run.takes(node)
    }

    /// The core's last write ends this instance.
    pub(crate) fn takes(self, node: &str) -> Self {
        let by = self.by_core();
        self.moves(node, Phase::Terminating, by)
    }

    /// The instance is gone, and its Node too.
    pub(crate) fn vanishes(self, node: &str) -> Self {
        self.becomes(node, Phase::Terminated).node_is_gone(node)
    }

    pub(crate) fn changes_setting(self, group: &str, name: &str, from: &str, to: &str) -> Self {
        let value = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let group = group.into();
        let name = name.into();
        let from = value(from);
        let to = value(to);
        self.sees(Event::Setting(Setting {
            group,
            name,
            from,
            to,
        }))
    }
}
