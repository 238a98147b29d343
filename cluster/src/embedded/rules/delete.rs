//! Deleting objects: preconditions, grace periods, finalizers and propagation.

use std::sync::Arc;

use serde_json::Value;

use crate::embedded::failure::{Failure, Result};
use crate::embedded::json::Json;
use crate::embedded::store::{Key, Kind, Object, Store};

/// The finalizer that keeps an owner until its dependents are gone.
pub(crate) const FOREGROUND: &str = "foregroundDeletion";

/// A year: longer grace periods are cut to it, so that their end is a valid time.
const MAX_GRACE: i64 = 365 * 24 * 3600;

#[derive(Clone, Copy, Default, PartialEq)]
enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

/// How to delete. The default is graceful, with dependents collected afterwards.
#[derive(Default)]
pub(crate) struct Deletion {
    grace: Option<i64>,
    propagation: Propagation,
    uid: Option<String>,
    version: Option<String>,
}

impl Deletion {
    pub(crate) fn at_once() -> Self {
        Self {
            grace: Some(0),
            ..Self::default()
        }
    }

    pub(crate) fn foreground() -> Self {
        Self {
            propagation: Propagation::Foreground,
            ..Self::default()
        }
    }

    /// Reads a client's `DeleteOptions`.
    pub(crate) fn from_options(kind: Kind, options: &Value) -> Result<Self> {
        let propagation = match options.text("propagationPolicy") {
            // The batch/v1 API leaves a Job's pods behind unless told otherwise.
            "" if options["orphanDependents"]
                .as_bool()
                .unwrap_or(kind == Kind::JOB) =>
            {
                Propagation::Orphan
            }
            "Orphan" => Propagation::Orphan,
            "" | "Background" => Propagation::Background,
            "Foreground" => Propagation::Foreground,
            other => {
                return Err(Failure::new(
                    422,
                    "Invalid",
                    format!("propagationPolicy: Unsupported value: {other:?}"),
                ));
            }
        };
        let precondition = |path| options.at(path).as_str().map(str::to_owned);
        Ok(Self {
            grace: options["gracePeriodSeconds"].as_i64(),
            propagation,
            uid: precondition("preconditions.uid"),
            version: precondition("preconditions.resourceVersion"),
        })
    }
}

/// Whether an object that is being deleted can go now.
pub(super) fn nothing_holds(kind: Kind, value: &Value) -> bool {
    value.items("metadata.finalizers").is_empty()
        && value.int("metadata.deletionGracePeriodSeconds") == 0
        && (kind != Kind::NAMESPACE || value.items("spec.finalizers").is_empty())
}

impl Store {
    pub(super) fn check_preconditions(
        &self,
        kind: Kind,
        object: &Object,
        how: &Deletion,
    ) -> Result<()> {
        for (field, wanted, actual) in [
            ("UID", &how.uid, object.uid.to_string()),
            ("ResourceVersion", &how.version, object.revision.to_string()),
        ] {
            if let Some(wanted) = wanted.as_ref().filter(|wanted| **wanted != actual) {
                let why = format!(
                    "Precondition failed: {field} in precondition: {wanted}, {field} in object meta: {actual}"
                );
                return Err(Failure::conflict(
                    &self.resource(kind),
                    &object.key.name,
                    why,
                ));
            }
        }
        Ok(())
    }

    /// Deletes an object or starts to. Gives its last state, and whether it is gone.
    pub(crate) fn delete(
        &mut self,
        kind: Kind,
        key: &Key,
        how: &Deletion,
    ) -> Result<(Arc<Object>, bool)> {
        let current = self.require(kind, key)?;
        self.check_preconditions(kind, &current, how)?;
        if kind == Kind::NAMESPACE
            && ["default", "kube-system", "kube-public"].contains(&&*key.name)
        {
            return Err(Failure::forbidden(
                &self.resource(kind),
                &key.name,
                "this namespace may not be deleted",
            ));
        }
        let mut value = current.value();
        // Only a pod with a kubelet to stop it gets time to stop.
        let grace = match how
            .grace
            .unwrap_or(value.int("spec.terminationGracePeriodSeconds"))
        {
            _ if current.node.is_none() || current.phase.is_finished() => 0,
            ..0 => 1,
            seconds => seconds.min(MAX_GRACE),
        };
        if current.deleting && grace >= value.int("metadata.deletionGracePeriodSeconds") {
            return Ok((current, false));
        }
        match how.propagation {
            Propagation::Orphan => self.orphan_dependents(&current)?,
            Propagation::Foreground if !current.deleting => {
                value.push("metadata.finalizers", FOREGROUND.into())
            }
            _ => {}
        }
        value.set("metadata.deletionGracePeriodSeconds", grace);
        let gone = nothing_holds(kind, &value);
        if gone && kind != Kind::POD {
            return Ok((self.remove(kind, &current, current.value()), true));
        }
        value.set("metadata.deletionTimestamp", self.clock.stamp_in(grace));
        if !current.deleting && current.generation > 0 {
            value.set("metadata.generation", current.generation + 1);
        }
        if kind == Kind::NAMESPACE {
            value.set("status.phase", "Terminating");
        }
        let last = if gone {
            self.remove(kind, &current, value)
        } else {
            self.put(kind, Some(&current), value)?
        };
        Ok((last, gone))
    }

    fn orphan_dependents(&mut self, owner: &Object) -> Result<()> {
        let dependents = self
            .dependents(&owner.uid)
            .filter(|(_, object)| object.uid != owner.uid);
        for (kind, key) in dependents
            .map(|(kind, object)| (kind, object.key.clone()))
            .collect::<Vec<_>>()
        {
            self.disown(kind, &key, |uid| uid == &*owner.uid)?;
        }
        Ok(())
    }

    /// Removes the owner references whose uid is `lost`.
    pub(crate) fn disown(
        &mut self,
        kind: Kind,
        key: &Key,
        lost: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let path = "metadata.ownerReferences";
        self.edit(kind, key, |value, _| {
            let kept = value
                .items(path)
                .iter()
                .filter(|owner| !lost(owner.text("uid")));
            value.set_list(path, kept.cloned().collect());
        })?;
        Ok(())
    }

    /// Deletes a pod, having first recorded on it who is disrupting it.
    pub(crate) fn disrupt(
        &mut self,
        pod: &Key,
        reason: &str,
        message: &str,
        how: &Deletion,
    ) -> Result<()> {
        self.edit(Kind::POD, pod, |pod, now| {
            pod.set_condition("DisruptionTarget", true, reason, message, now)
        })?;
        // That write has outdated any precondition, so the caller checks those beforehand.
        let how = Deletion {
            grace: how.grace,
            propagation: how.propagation,
            ..Deletion::default()
        };
        self.delete(Kind::POD, pod, &how).map(drop)
    }
}
