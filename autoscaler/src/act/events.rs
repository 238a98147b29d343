//! Kubernetes events, written in the background so that they never hold up a decision.

use std::convert::Infallible;

use k8s_openapi::{
    Resource,
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use tokio::sync::mpsc;

use crate::{
    names,
    observe::cluster::{NodePool, NodeRecord, PodRecord, Pool, in_time},
    settings::Settings,
};

/// Events beyond this many unwritten ones are dropped.
const BACKLOG: usize = 1024;
const LONGEST_MESSAGE: usize = 1024;

/// The object that an event is about.
pub(crate) struct Subject {
    kind: &'static str,
    namespace: Option<String>,
    name: String,
    uid: Option<String>,
}

impl Subject {
    pub(crate) fn pod(pod: &PodRecord) -> Self {
        let namespace = Some(pod.shape.namespace().to_owned());
        let name = pod.shape.name().to_owned();
        Self {
            kind: "Pod",
            namespace,
            name,
            uid: Some(pod.uid.to_string()),
        }
    }

    pub(crate) fn node(node: &NodeRecord) -> Self {
        Self {
            kind: "Node",
            namespace: None,
            name: node.name().to_string(),
            uid: Some(node.uid.clone()),
        }
    }

    pub(crate) fn pool(pool: &Pool) -> Self {
        Self {
            kind: NodePool::KIND,
            namespace: None,
            name: pool.name.to_string(),
            uid: Some(pool.uid.clone()),
        }
    }

    pub(crate) fn status(settings: &Settings) -> Self {
        let namespace = Some(settings.namespace.clone());
        let name = settings.reporting.status_map_name.clone();
        Self {
            kind: "ConfigMap",
            namespace,
            name,
            uid: None,
        }
    }
}

struct Note {
    subject: Subject,
    kind: &'static str,
    reason: &'static str,
    message: String,
}

#[derive(Clone)]
pub(crate) struct Events {
    /// `None` in a dry run.
    queue: Option<mpsc::Sender<Note>>,
    has_status_map: bool,
}

impl Events {
    /// The handle, and the future that does the writing.
    pub(crate) fn new(
        client: Client,
        settings: &Settings,
    ) -> (Self, impl Future<Output = Infallible> + use<>) {
        let (queue, mut notes) = mpsc::channel(BACKLOG);
        let writer = async move {
            while let Some(note) = notes.recv().await {
                if let Err(error) = write(&client, note).await {
                    tracing::debug!(%error, "cannot write an event");
                }
            }
            std::future::pending().await
        };
        (
            Self {
                queue: (!settings.dry_run).then_some(queue),
                has_status_map: settings.reporting.write_status_map,
            },
            writer,
        )
    }

    pub(crate) fn normal(&self, subject: Subject, reason: &'static str, message: String) {
        if subject.kind != "Pod" {
            tracing::info!(reason, subject = subject.name, "{message}");
        }
        self.send(Note {
            subject,
            kind: "Normal",
            reason,
            message,
        });
    }

    pub(crate) fn warning(&self, subject: Subject, reason: &'static str, message: String) {
        tracing::warn!(reason, subject = subject.name, "{message}");
        self.send(Note {
            subject,
            kind: "Warning",
            reason,
            message,
        });
    }

    fn send(&self, note: Note) {
        if !self.has_status_map && note.subject.kind == "ConfigMap" {
            return;
        }
        if let Some(queue) = &self.queue
            && queue.try_send(note).is_err()
        {
            tracing::debug!("dropped an event");
        }
    }
}

async fn write(client: &Client, note: Note) -> kube::Result<()> {
    let Note {
        subject,
        kind,
        reason,
        mut message,
    } = note;
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    let events = Api::<Event>::namespaced(
        client.clone(),
        subject.namespace.as_deref().unwrap_or("default"),
    );
    let api_version = match subject.kind {
        NodePool::KIND => NodePool::API_VERSION,
        _ => "v1",
    };
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta {
            generate_name: Some(format!("{}-", subject.name)),
            ..ObjectMeta::default()
        },
        involved_object: ObjectReference {
            api_version: Some(api_version.to_owned()),
            kind: Some(subject.kind.to_owned()),
            namespace: subject.namespace,
            name: Some(subject.name),
            uid: subject.uid,
            ..ObjectReference::default()
        },
        type_: Some(kind.to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message),
        source: Some(EventSource {
            component: Some(names::COMPONENT.to_owned()),
            host: None,
        }),
        reporting_component: Some(names::COMPONENT.to_owned()),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    in_time(events.create(&PostParams::default(), &event))
        .await
        .map(drop)
}
