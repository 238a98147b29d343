//! Makes a failing scenario as small as it will go while it breaks the same invariant.

use nodelab_mock_cloud::Fault;

use crate::{
    Clock, CoreSettings, Outcome, Plan, Scenario, Suite, Verdict,
    scenario::{File, steps::Step},
};

/// Returns how many runs shrinking may use. A run takes a minute on the wall clock, seconds with a process on
/// virtual time, and otherwise a moment.
fn most_runs(plan: &Plan) -> usize {
    match (plan.clock, plan.is_process) {
        (Clock::Wall, _) => 25,
        (Clock::Virtual, true) => 100,
        (Clock::Virtual, false) => 300,
    }
}

pub(super) fn shrink(suite: &Suite, scenario: &Scenario, failed: &Outcome) -> Scenario {
    let first_failure = |outcome: &Outcome| {
        outcome
            .findings
            .iter()
            .find(|f| f.verdict == Verdict::Fail)
            .cloned()
    };
    let cloud = (suite.clouds.iter().copied()).find(|cloud| cloud.as_str() == failed.cloud);
    let (Some(mut finding), Some(cloud)) = (first_failure(failed), cloud) else {
        return scenario.clone();
    };
    let Ok(plan) = suite.ask(cloud, None) else {
        return scenario.clone();
    };
    let mut best = (*scenario.file).clone();
    let mut runs_left = most_runs(&plan);
    let mut next = 0;
    let mut improved = false;
    while runs_left > 0 && !suite.interrupt.is_cancelled() {
        let Some(candidate) = simpler(&best).into_iter().nth(next) else {
            if !std::mem::take(&mut improved) {
                break;
            }
            next = 0;
            continue;
        };
        // Taking out a step that a later one names gives a file that is refused.
        let candidate = Scenario::from_file(&candidate)
            .ok()
            .filter(Scenario::has_steps);
        runs_left -= usize::from(candidate.is_some());
        let failure = candidate
            .as_ref()
            .and_then(|smaller| first_failure(&suite.run_one(smaller, cloud, best.seed)));
        match candidate.zip(failure.filter(|failure| failure.rule == finding.rule)) {
            Some((smaller, failure)) => {
                best = (*smaller.file).clone();
                finding = failure;
                improved = true;
            }
            None => next += 1,
        }
    }
    best.description = format!("Breaks {}: {}.", finding.rule, finding.message);
    Scenario::from_file(&best).unwrap_or_else(|_| scenario.clone())
}

/// Returns every file that is one change simpler, the largest changes first.
fn simpler(file: &File) -> Vec<File> {
    let mut files = Vec::new();
    let mut try_to = |change: &dyn Fn(&mut File)| {
        let mut changed = file.clone();
        change(&mut changed);
        if changed != *file {
            files.push(changed);
        }
    };
    try_to(&|file| file.steps.truncate(file.steps.len().div_ceil(2)));
    try_to(&|file| file.steps.retain(|step| !matches!(step, Step::Fault(_))));
    try_to(&|file| {
        file.core = CoreSettings {
            node_pools: file.core.node_pools,
            ..CoreSettings::default()
        }
    });
    for index in (0..file.steps.len()).rev() {
        try_to(&|file| {
            file.steps.remove(index);
        });
    }
    for index in (0..file.setup.len()).rev() {
        try_to(&|file| {
            file.setup.remove(index);
        });
    }
    for index in (0..file.groups.len()).rev() {
        try_to(&|file| {
            let gone = file.groups.remove(index);
            file.core.priorities.retain(|name| *name != gone.name);
        });
    }
    try_to(&|file| {
        if let Some(catalogue) = &mut file.catalogue {
            catalogue.instances.clear();
        }
    });
    try_to(&|file| {
        if let Some(catalogue) = &mut file.catalogue {
            catalogue.zones.truncate(1);
        }
    });
    try_to(&|file| file.timers = Default::default());
    try_to(&|file| file.core.priorities.clear());
    try_to(&|file| file.core.expanders.clear());
    try_to(&|file| file.core.balance = false);
    try_to(&|file| (file.core.max_nodes, file.core.max_cpus) = (None, None));
    try_to(&|file| file.core.max_memory_gib = None);
    try_to(&|file| file.core.replicas = None);
    for index in 0..file.groups.len() {
        try_to(&|file| file.groups[index].nodes.clear());
        try_to(&|file| file.groups[index].size = None);
        try_to(&|file| file.groups[index].zones.clear());
        try_to(&|file| file.groups[index].spot = false);
        try_to(&|file| file.groups[index].aws.suspended.clear());
        try_to(&|file| file.groups[index].labels.clear());
        try_to(&|file| file.groups[index].taints.clear());
    }
    for index in 0..file.setup.len() + file.steps.len() {
        for simplify in STEP_SIMPLIFICATIONS {
            try_to(&|file| {
                if let Some(step) = file.setup.iter_mut().chain(&mut file.steps).nth(index) {
                    simplify(step);
                }
            });
        }
    }
    for (index, step) in file.setup.iter().enumerate() {
        let Step::Deploy(deploy) = step else {
            continue;
        };
        for key in deploy.spec.keys() {
            try_to(&|file| {
                if let Step::Deploy(deploy) = &mut file.setup[index] {
                    deploy.spec.remove(key);
                }
            });
        }
    }
    files
}

const STEP_SIMPLIFICATIONS: [fn(&mut Step); 3] = [
    |step| match step {
        Step::Fault(fault) => {
            // Without its class, a rule about Kubernetes would turn on the cloud.
            let call = if fault.strikes_kubernetes() {
                fault.call
            } else {
                None
            };
            **fault = Fault::new(fault.kind);
            fault.call = call;
        }
        Step::Deploy(deploy) => deploy.spec.clear(),
        Step::Scale(scale) => scale.replicas /= 2,
        _ => {}
    },
    |step| match step {
        Step::Fault(fault) => (fault.probability, fault.group, fault.pool) = (None, None, None),
        Step::Deploy(deploy) => {
            deploy.replicas = deploy.replicas.map(|replicas| replicas.saturating_sub(1))
        }
        Step::Scale(scale) => scale.replicas = scale.replicas.saturating_sub(1),
        _ => {}
    },
    |step| match step {
        Step::Fault(fault) => (fault.after_call, fault.before_call) = (None, None),
        Step::Deploy(deploy) => {
            deploy.annotations.clear();
            deploy.requests.remove("memory");
        }
        _ => {}
    },
];
