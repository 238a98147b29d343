//! `CreateFleet` of type `instant`, which launches what it can and reports the rest as errors.

mod request;
mod run;

use std::{collections::VecDeque, sync::Arc};

use request::{Choice, Part, Request, Strategy};
pub(super) use run::run_instances;

use crate::{
    clouds::aws::{
        catalogue,
        front::{Edit, Outcome, Params, Service, Xml, failures},
        images::Image,
        pools,
        resources::Receipt,
        uuid,
    },
    spec::MAX_GROUP_SIZE,
    world::{Order, Refusal},
};

const LONGEST_TOKEN: usize = 64;
const RECEIPTS_KEPT: usize = 10_000;

/// An error's code and message.
type Failure = (&'static str, String);

/// What came of one choice, for one part of the target.
struct Attempt<'a> {
    choice: &'a Choice,
    spot: bool,
    order: Arc<Order>,
    launched: Vec<String>,
    failure: Option<Failure>,
}

pub(super) fn pool_id(params: Params<'_>) -> Option<String> {
    Some(pools::order(super::tags::specified(params, "instance").ok()?).pool_id())
}

pub(super) fn create(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let request = Request::read(params, edit.world)?;
    once_for_each_token(params, edit, xml, |edit| Ok(fulfil(request, edit)))
}

/// Answers a repeated request as the first was answered. `launch` returns the reply.
fn once_for_each_token(
    params: Params<'_>,
    edit: &mut Edit<'_>,
    xml: &mut Xml,
    launch: impl FnOnce(&mut Edit<'_>) -> Outcome<String>,
) -> Outcome {
    let token = params.text("ClientToken").filter(|token| !token.is_empty());
    if token.is_some_and(|token| token.len() > LONGEST_TOKEN || !token.is_ascii()) {
        return Err(Service::Ec2.invalid("ClientToken must be at most 64 ASCII characters"));
    }
    super::stop_if_dry_run(params)?;
    let request_digest = params.digest();
    let mut receipts = edit.world.fleet.aws().receipts.iter();
    if let Some(receipt) = receipts.rfind(|receipt| Some(receipt.token.as_str()) == token) {
        if receipt.request_digest != request_digest {
            let message = "The client token has already been used with other parameters.";
            return Err(Refusal::native(400, "IdempotentParameterMismatch", message));
        }
        xml.append(&receipt.reply);
        return Ok(());
    }
    if edit.world.fleet.instances().count() >= MAX_GROUP_SIZE as usize {
        let message = format!("The nodelab mock holds up to {MAX_GROUP_SIZE} instances");
        return Err(Refusal::native(400, "InstanceLimitExceeded", message));
    }
    let reply = launch(edit)?;
    xml.append(&reply);
    if let Some(token) = token {
        let receipts = Arc::make_mut(&mut edit.world.fleet.aws_mut().receipts);
        if receipts.len() == RECEIPTS_KEPT {
            receipts.pop_front();
        }
        receipts.push_back(Arc::new(Receipt {
            token: token.into(),
            request_digest,
            reply,
        }));
    }
    Ok(())
}

/// Returns the reply.
fn fulfil(mut request: Request, edit: &mut Edit<'_>) -> String {
    let id = format!(
        "fleet-{}",
        uuid(&format!("fleet {}", edit.world.ledger.next_seq()))
    );
    request.tags.insert("aws:ec2:fleet-id".into(), id.clone());
    let wanted = request.parts.iter().filter(|part| part.count > 0);
    let attempts: Vec<_> = wanted.flat_map(|part| fill(&request, part, edit)).collect();
    let mut xml = Xml::new(Service::Ec2);
    xml.text("fleetId", id);
    let failed = attempts
        .iter()
        .filter_map(|attempt| Some((attempt, attempt.failure.as_ref()?)));
    xml.list("errorSet", failed, |xml, (attempt, (code, message))| {
        attempt.write_choice(xml);
        xml.text("errorCode", code).text("errorMessage", message);
    });
    let fruitful = attempts
        .iter()
        .filter(|attempt| !attempt.launched.is_empty());
    xml.list("fleetInstanceSet", fruitful, |xml, attempt| {
        attempt.write_choice(xml);
        xml.texts("instanceIds", &attempt.launched)
            .text("instanceType", &attempt.choice.machine.name);
    });
    xml.finish()
}

/// Launches until the part is met or every choice has failed once.
fn fill<'a>(request: &'a Request, part: &Part, edit: &mut Edit<'_>) -> Vec<Attempt<'a>> {
    let rank = |choice: &Choice| match part.strategy {
        Strategy::Cheapest => choice.machine.hourly_price(part.spot).unwrap_or(f64::MAX),
        Strategy::Prioritized => choice.priority.unwrap_or(f64::MAX),
        Strategy::AsListed | Strategy::TakingTurns => 0.0,
    };
    let mut choices: Vec<_> = request.choices.iter().collect();
    choices.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
    let attempt = |choice: &'a Choice| {
        let image = choice
            .image
            .as_deref()
            .map_or(choice.data.image(), Image::find);
        let mut tags = choice.data.instance_tags();
        tags.extend(request.tags.clone());
        Attempt {
            choice,
            spot: part.spot,
            order: Arc::new(Order {
                disk_gib: choice.data.disk_gib(image),
                image: Some(image.id.to_owned()).filter(|id| !id.is_empty()),
                subnet: choice.subnet.clone(),
                firewalls: choice.data.security_groups.clone(),
                details: choice.data.kept.clone(),
                ..pools::order(tags)
            }),
            launched: Vec::new(),
            failure: None,
        }
    };
    let mut attempts: Vec<_> = choices.into_iter().map(attempt).collect();
    let mut open: VecDeque<_> = attempts.iter_mut().collect();
    let mut missing = part.count;
    while let Some(attempt) = open.pop_front()
        && missing > 0
    {
        match attempt.launch(edit) {
            Ok(name) => {
                attempt.launched.push(name);
                missing -= 1;
                if part.strategy == Strategy::TakingTurns {
                    open.push_back(attempt);
                } else {
                    open.push_front(attempt);
                }
            }
            Err(failure) => attempt.failure = Some(failure),
        }
    }
    attempts
}

impl Attempt<'_> {
    /// Returns the new instance's id.
    fn launch(&self, edit: &mut Edit<'_>) -> Result<String, Failure> {
        let Choice { machine, zone, .. } = self.choice;
        let image_architecture =
            Image::find(self.order.image.as_deref().unwrap_or_default()).architecture;
        let architecture = catalogue::architecture(machine);
        if architecture != image_architecture {
            return Err((
                "InvalidParameterValue",
                format!(
                    "The architecture '{architecture}' of the specified instance type does not match the architecture '{image_architecture}' of the specified AMI."
                ),
            ));
        }
        if !edit.world.offers(machine, zone) {
            return Err((
                "Unsupported",
                format!(
                    "Your requested instance type ({}) is not supported in your requested Availability Zone ({zone}).",
                    machine.name
                ),
            ));
        }
        let serial = (edit.world)
            .launch_alone(&self.order, machine, zone, self.spot, edit.cause)
            .map_err(|failure| failures::words(failure, machine, zone, self.spot))?;
        let instance = edit.world.fleet.instance(serial);
        Ok(instance.map(|it| it.name().to_owned()).unwrap_or_default())
    }

    fn write_choice(&self, xml: &mut Xml) {
        let choice = self.choice;
        xml.element("launchTemplateAndOverrides", |xml| {
            if let Some((id, version)) = &choice.template {
                xml.element("launchTemplateSpecification", |xml| {
                    xml.text("launchTemplateId", id).text("version", version);
                });
            }
            xml.element("overrides", |xml| {
                xml.text("instanceType", &choice.machine.name)
                    .optional("subnetId", choice.subnet.as_ref())
                    .optional("imageId", choice.image.as_ref())
                    .text("availabilityZone", &choice.zone)
                    .optional("priority", choice.priority);
            });
        });
        xml.text("lifecycle", pools::lifecycle(self.spot));
    }
}
