//! The wire protocols of Auto Scaling, EC2, EKS, IAM, the Price List, SQS, SSM and STS on one port.
//!
//! To serve another Auto Scaling, EC2 or IAM action, write a function and add it to that service's
//! `action` table. A parameter that the function does not look at is refused.

mod access;
mod asked;
mod autoscaling;

mod ec2;
mod eks;
mod errors;
mod failures;
mod iam;
mod launch;
mod paging;
mod params;
mod pricing;
mod sqs;
mod ssm;
mod sts;
mod xml;

use std::time::Duration;

pub(super) use access::turn_away;
use axum::{
    Router,
    body::Bytes,
    extract::{RawQuery, State},
    http::{HeaderMap, StatusCode},
    response::Response,
    routing::any,
};
use errors::Service;
use jiff::Timestamp;
use params::{Form, Params};
use xml::Xml;

use crate::{
    CallClass, MockCloud,
    ledger::Cause,
    world::{Fleet, Refusal, World},
};

type Outcome<T = ()> = Result<T, Refusal>;

/// What a read may look at. The fleet may be stale.
struct View<'a> {
    fleet: &'a Fleet,
    world: &'a World,
    clock: Clock,
}

/// What a write may change.
struct Edit<'a> {
    world: &'a mut World,
    cause: &'a Cause,
    clock: Clock,
}

impl Edit<'_> {
    fn view(&self) -> View<'_> {
        View {
            fleet: &self.world.fleet,
            world: self.world,
            clock: self.clock,
        }
    }
}

/// Turns the world's times into dates.
#[derive(Clone, Copy)]
struct Clock(Timestamp);

impl Clock {
    fn of(mock: &MockCloud) -> Self {
        Self(mock.timestamp(Duration::ZERO))
    }

    fn at(self, time: Duration) -> Timestamp {
        self.0.checked_add(time).unwrap_or(Timestamp::MAX)
    }

    fn iso(self, time: Duration) -> String {
        format!("{:.3}", self.at(time))
    }
}

type Reader = fn(Params<'_>, &View<'_>, &mut Xml) -> Outcome;
type Writer = fn(Params<'_>, &mut Edit<'_>, &mut Xml) -> Outcome;

/// An action of a query API. It writes what goes inside the reply's envelope.
#[derive(Clone, Copy)]
enum Action {
    Read(Reader),
    Write(CallClass, Writer),
}

pub(super) fn router(mock: MockCloud) -> Router {
    Router::new()
        .route("/", any(query))
        .merge(eks::routes())
        .with_state(mock)
}

async fn query(
    State(mock): State<MockCloud>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if let Some((service, action)) = Service::targeted(&headers) {
        let outcome = match service {
            Service::Sqs => sqs::serve(&mock, action, &headers, &body).await,
            Service::Ssm => ssm::serve(&mock, action, &body).await,
            _ => pricing::serve(&mock, action, &body).await,
        };
        return match outcome {
            Ok(reply) => service.json(StatusCode::OK, &reply),
            Err(refusal) => service.refuse(action, refusal),
        };
    }
    let form = match Form::parse(query.as_deref().unwrap_or_default().as_bytes(), &body) {
        Ok(form) => form,
        Err(refusal) => return Service::AutoScaling.refuse("", refusal),
    };
    let service = Service::of(&form);
    let name = form.value("Action").unwrap_or_default();
    let params = form.params(service);
    let action = match service {
        Service::Ec2 => ec2::action(name),
        Service::Iam => iam::action(name),
        Service::Sts => return service.reply(name, sts::serve(name, &mock)),
        _ => autoscaling::action(name),
    };
    service.reply(name, perform(&mock, service, name, action, params).await)
}

async fn perform(
    mock: &MockCloud,
    service: Service,
    name: &str,
    action: Option<Action>,
    params: Params<'_>,
) -> Outcome<Xml> {
    let class = match action {
        Some(Action::Read(_)) => CallClass::Read,
        Some(Action::Write(class, _)) => class,
        None if name.starts_with("Describe") || name.starts_with("Get") => CallClass::Read,
        None => CallClass::Other,
    };
    let mut call = service.call(class, name);
    call = match service {
        Service::AutoScaling => autoscaling::aim(call, name, params, mock),
        _ => ec2::aim(call, name, params, mock),
    };
    let is_dry_run = service == Service::Ec2 && ec2::is_dry_run(params);
    if is_dry_run {
        call = call.dry_run();
    }
    if class != CallClass::Read {
        call = asked::of_query(call, params);
    }
    let clock = Clock::of(mock);
    let mut xml = Xml::new(service);
    match action {
        Some(Action::Read(read)) => {
            mock.read(call, |fleet, world| {
                read(
                    params.afresh(),
                    &View {
                        fleet,
                        world,
                        clock,
                    },
                    &mut xml,
                )?;
                params.refuse_unheeded()
            })
            .await
        }
        Some(Action::Write(_, write)) => {
            mock.write(call, |world, cause| {
                let mut edit = Edit {
                    world,
                    cause,
                    clock,
                };
                match write(params.afresh(), &mut edit, &mut xml) {
                    // The ledger must not record a successful dry run as a failure.
                    Err(refusal) if refusal == ec2::would_succeed() => Ok(()),
                    outcome => outcome,
                }
            })
            .await
        }
        None => mock.write(call, |_, _| Err(errors::unserved(name))).await,
    }?;
    match is_dry_run {
        true => Err(ec2::would_succeed()),
        false => Ok(xml),
    }
}
