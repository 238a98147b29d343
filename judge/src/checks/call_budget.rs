//! The core hammers no API, failing or healthy, and waits when the cloud tells it to.

use std::{collections::BTreeMap, time::Duration};

use super::Checker;
use crate::{
    deed::Deed,
    excuses::Excuses,
    facts::Facts,
    stream::{Call, Request, Verb},
};

/// How often one replica may repeat a call that fails.
const FAILING: Rate = Rate {
    each_scan: 4,
    burst: 12,
};
/// The calls allowed in a scan for each group, instance, NodePool, Node or pod, on top of each API's base.
const EACH_OBJECT: usize = 4;
const CLOUD_BASE: usize = 20;
const KUBERNETES_BASE: usize = 40;
/// How many scans' worth of calls may come at once.
const BURST_SCANS: usize = 3;
/// The cloud lists its types and prices in pages of this size, which a core must all read as it starts.
const OFFERS_A_PAGE: usize = 100;

#[derive(Clone, Copy)]
struct Rate {
    each_scan: usize,
    burst: usize,
}

#[derive(Default)]
pub(super) struct CallBudget {
    /// By replica and kind of call: the calls that time has not paid off yet, and when that was computed.
    debts: BTreeMap<(String, String), (f64, Duration)>,
    /// By replica and kind of call: when the replica was told to wait, and for how long.
    told_to_wait: BTreeMap<(String, String), (Duration, Duration)>,
}

impl Checker for CallBudget {
    fn check(&mut self, deed: &Deed, facts: &Facts, _: &mut Excuses) -> Option<String> {
        match deed {
            Deed::Call(call) => self.call(call, facts),
            Deed::Request(request) => self.request(request, facts),
            _ => None,
        }
    }
}

impl CallBudget {
    fn call(&mut self, call: &Call, facts: &Facts) -> Option<String> {
        let caller = &call.caller;
        let operation = &call.operation;
        let kind = format!("{operation} {:?}", call.group);
        let (waited, wait) = self.wait(caller, &kind, call.retry_after, facts.now);
        // A call that was already on its way could not have heard.
        if waited > facts.terms.lag() && waited < wait {
            let waited = facts.terms.show(waited);
            let wait = facts.terms.show(wait);
            return Some(format!(
                "the core called {operation} again {waited} into a Retry-After of {wait}"
            ));
        }
        if let Some(failure) = &call.failure {
            let same = format!("{kind} {:?}", call.parameters);
            if self.overspends(caller, same, FAILING, facts) {
                return Some(hammers(operation, failure));
            }
        }
        let objects = facts.cloud.groups.len() + facts.cloud.instances.len();
        let pages = facts.cloud.offers.len() / OFFERS_A_PAGE;
        self.floods(caller, "the cloud", (CLOUD_BASE, objects, pages), facts)
    }

    fn request(&mut self, request: &Request, facts: &Facts) -> Option<String> {
        let Request {
            caller,
            verb,
            resource,
            namespace,
            name,
            code,
            ..
        } = request;
        let kind = format!("{verb:?} {resource} {namespace} {name}");
        let (waited, wait) = self.wait(caller, &kind, request.retry_after, facts.now);
        let has_obeyed = !wait.is_zero() && waited >= wait;
        // Each new object is another request, and an election keeps its own pace.
        let is_repeat = !(*verb == Verb::Create && name.is_empty()) && resource != "leases";
        let has_failed = matches!(code, 401 | 403 | 429 | 500..);
        if has_failed && is_repeat && !has_obeyed && self.overspends(caller, kind, FAILING, facts) {
            let what = format!("the same request for {resource} {name}");
            return Some(hammers(what.trim_end(), &code.to_string()));
        }
        let pools = facts.cloud.groups.values().filter(|it| it.is_pool).count();
        let objects = facts.nodes.len() + facts.pods.peak + pools;
        self.floods(caller, "Kubernetes", (KUBERNETES_BASE, objects, 0), facts)
    }

    /// Returns how long ago this kind of call was told to wait, and for how long. Records the `next` wait.
    fn wait(
        &mut self,
        caller: &str,
        kind: &str,
        next: Duration,
        now: Duration,
    ) -> (Duration, Duration) {
        let key = (caller.to_owned(), kind.to_owned());
        let (told_at, wait) = self.told_to_wait.get(&key).copied().unwrap_or_default();
        if !next.is_zero() {
            self.told_to_wait.insert(key, (now, next));
        } else if now >= told_at + wait {
            self.told_to_wait.remove(&key);
        }
        (now.saturating_sub(told_at), wait)
    }

    fn floods(
        &mut self,
        caller: &str,
        api: &str,
        (base, objects, pages): (usize, usize, usize),
        facts: &Facts,
    ) -> Option<String> {
        let each_scan = base + EACH_OBJECT * objects;
        let burst = each_scan * BURST_SCANS + pages;
        (self.overspends(caller, api.into(), Rate { each_scan, burst }, facts))
            .then(|| format!("the core went on calling {api} more than {each_scan} times a scan"))
    }

    /// Adds one call to a debt that time pays off at `rate`. Returns whether the debt exceeds the burst.
    fn overspends(&mut self, caller: &str, kind: String, rate: Rate, facts: &Facts) -> bool {
        let (debt, as_of) = self.debts.entry((caller.into(), kind)).or_default();
        let passed = facts.now.saturating_sub(*as_of);
        let paid = passed.div_duration_f64(facts.terms.scan) * rate.each_scan as f64;
        *debt = (*debt - paid).max(0.0) + 1.0;
        *as_of = facts.now;
        *debt > rate.burst as f64
    }
}

fn hammers(call: &str, failure: &str) -> String {
    let most = FAILING.each_scan;
    format!(
        "the core repeated {call} more than {most} times a scan while it was answered with {failure}"
    )
}
