//! The queue into which EventBridge puts EC2's notices. Every name stands for that one queue.

use std::time::Duration;

use axum::http::{HeaderMap, header::HOST};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Clock, Outcome, Service, ec2, errors};
use crate::{
    CallClass, MockCloud,
    clouds::aws::{ACCOUNT, uuid},
    world::{News, Notice, Refusal, World},
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Request {
    queue_name: String,
    queue_url: String,
    receipt_handle: String,
    max_number_of_messages: Option<usize>,
    visibility_timeout: Option<u64>,
    wait_time_seconds: u64,
}

pub(super) async fn serve(
    mock: &MockCloud,
    action: &str,
    headers: &HeaderMap,
    body: &[u8],
) -> Outcome<Value> {
    let class = match action {
        "GetQueueUrl" | "ReceiveMessage" => CallClass::Read,
        _ => CallClass::Other,
    };
    let admitted = mock.write(Service::Sqs.call(class, action), |world, _| {
        let request: Request = Service::Sqs.parse(body)?;
        let reply = match action {
            "GetQueueUrl" => Some(url(&request.queue_name, headers)?),
            "ReceiveMessage" => request.check().map(|()| None)?,
            "DeleteMessage" => Some(delete(&request, world)?),
            other => return Err(errors::unserved(other)),
        };
        Ok((request, reply))
    });
    Ok(match admitted.await? {
        (_, Some(reply)) => reply,
        (request, None) => receive(&request, mock).await,
    })
}

impl Request {
    fn check(&self) -> Outcome {
        let complaint = if self.queue_url.is_empty() {
            "The request must contain the parameter QueueUrl."
        } else if !(1..=10).contains(&self.max_number_of_messages.unwrap_or(1)) {
            "MaxNumberOfMessages must be between 1 and 10."
        } else if self.wait_time_seconds > 20 {
            "WaitTimeSeconds must be between 0 and 20."
        } else if self.visibility_timeout > Some(12 * 3600) {
            "VisibilityTimeout must be between 0 and 43200."
        } else {
            return Ok(());
        };
        Err(Service::Sqs.invalid(complaint))
    }
}

fn url(name: &str, headers: &HeaderMap) -> Outcome<Value> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    if !(1..=80).contains(&name.len()) || !name.chars().all(is_allowed) {
        let message = "The specified queue does not exist.";
        return Err(Refusal::native(400, "QueueDoesNotExist", message));
    }
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = host.unwrap_or("localhost");
    Ok(json!({"QueueUrl": format!("http://{host}/{ACCOUNT}/{name}")}))
}

fn delete(request: &Request, world: &mut World) -> Outcome<Value> {
    request.check()?;
    let number: u64 = request.receipt_handle.parse().map_err(|_| {
        Refusal::native(
            400,
            "ReceiptHandleIsInvalid",
            "The receipt handle is not valid.",
        )
    })?;
    world.notices.retain(|notice| notice.number != number);
    Ok(json!({}))
}

/// Answers as soon as there is a message, or when the wait is over.
async fn receive(request: &Request, mock: &MockCloud) -> Value {
    let until = mock.elapsed() + Duration::from_secs(request.wait_time_seconds);
    let hidden_for = Duration::from_secs(request.visibility_timeout.unwrap_or(30));
    let clock = Clock::of(mock);
    let mut changes = mock.changes();
    loop {
        let (messages, next) = mock.with_world(|world| {
            let now = world.now();
            let is_cut_off = world.disconnected.contains(mock.caller());
            let visible = world.notices.iter_mut();
            let visible = visible.filter(|it| it.hidden_until <= now && !is_cut_off);
            let taken = (visible.take(request.max_number_of_messages.unwrap_or(1))).map(|notice| {
                notice.hidden_until = now + hidden_for;
                message(notice, clock)
            });
            let messages: Vec<_> = taken.collect();
            let returns = world.notices.iter().map(|notice| notice.hidden_until);
            (
                messages,
                returns.filter(|at| *at > now).fold(until, Ord::min),
            )
        });
        if !messages.is_empty() {
            return json!({"Messages": messages});
        }
        if mock.elapsed() >= until {
            return json!({});
        }
        drop(timeout(next.saturating_sub(mock.elapsed()), changes.changed()).await);
    }
}

fn message(notice: &Notice, clock: Clock) -> Value {
    let body = event(notice, clock).to_string();
    json!({
        "MessageId": uuid(&format!("message {}", notice.number)).to_string(),
        "ReceiptHandle": notice.number.to_string(),
        "MD5OfBody": format!("{:x}", md5::compute(&body)),
        "Body": body,
        "Attributes": {"SentTimestamp": clock.at(notice.at).as_millisecond().to_string()},
    })
}

fn event(notice: &Notice, clock: Clock) -> Value {
    let region = crate::clouds::ec2::region_of(&notice.zone).unwrap_or_default();
    let id = &notice.instance;
    let mut resource = format!("arn:aws:ec2:{region}:{ACCOUNT}:instance/{id}");
    let (source, kind, detail) = match notice.news {
        News::Interruption(_) => (
            "aws.ec2",
            "EC2 Spot Instance Interruption Warning",
            json!({"instance-id": id, "instance-action": "terminate"}),
        ),
        News::Advice => (
            "aws.ec2",
            "EC2 Instance Rebalance Recommendation",
            json!({"instance-id": id}),
        ),
        News::Entered(phase) => (
            "aws.ec2",
            "EC2 Instance State-change Notification",
            json!({"instance-id": id, "state": ec2::state(phase).1}),
        ),
        News::Maintenance(at) => {
            resource.clone_from(id);
            let code = "AWS_EC2_INSTANCE_STOP_SCHEDULED";
            let starts = clock.at(at).strftime("%a, %d %b %Y %H:%M:%S GMT");
            let detail = json!({
                "eventArn": format!("arn:aws:health:{region}::event/EC2/{code}/{}", notice.number),
                "service": "EC2",
                "eventTypeCode": code,
                "eventTypeCategory": "scheduledChange",
                "startTime": starts.to_string(),
                "affectedEntities": [{"entityValue": id}],
            });
            ("aws.health", "AWS Health Event", detail)
        }
    };
    json!({
        "version": "0",
        "id": uuid(&format!("event {}", notice.number)).to_string(),
        "detail-type": kind,
        "source": source,
        "account": ACCOUNT,
        "time": format!("{:.0}", clock.at(notice.at)),
        "region": region,
        "resources": [resource],
        "detail": detail,
    })
}
