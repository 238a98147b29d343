//! The token as the secret access key of Signature Version 4, under any access key id.

use std::time::Duration;

use aws_credential_types::Credentials;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use axum::{http::header::AUTHORIZATION, response::Response};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};

use super::{Form, Service};
use crate::{Token, plugin::Visitor, world::Refusal};

const LARGEST_SKEW: Duration = Duration::from_secs(15 * 60);
/// The signer panics on an address that outgrows 64 KiB when it is escaped.
const LONGEST_ADDRESS: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Flaw {
    Unsigned,
    Expired,
    Mismatch,
}

pub(crate) fn turn_away(visitor: &Visitor<'_>) -> Option<Response> {
    let flaw = verify(visitor).err()?;
    let uri = &visitor.head.uri;
    let form = Form::parse(uri.query().unwrap_or_default().as_bytes(), visitor.body);
    let form = form.unwrap_or_default();
    let service = match uri.path() {
        "/" if let Some((service, _)) = Service::targeted(&visitor.head.headers) => service,
        "/" => Service::of(&form),
        _ => Service::Eks,
    };
    if (service, form.value("Action")) != (Service::Sts, Some("AssumeRoleWithWebIdentity")) {
        return Some(service.refuse("", refusal(service, flaw)));
    }
    // No client signs this call, which is how it gets its keys.
    let offered = form.value("WebIdentityToken").unwrap_or_default();
    let invalid = Refusal::native(400, "InvalidIdentityToken", "The token is not valid.");
    (!visitor.token.is(offered.trim())).then(|| service.refuse("", invalid))
}

fn refusal(service: Service, flaw: Flaw) -> Refusal {
    let (status, code) = match (service, flaw) {
        (Service::Ec2, Flaw::Expired) => (400, "RequestExpired"),
        (Service::Ec2, _) => (401, "AuthFailure"),
        (Service::Eks, Flaw::Unsigned) => (403, "MissingAuthenticationTokenException"),
        (Service::Eks, _) => (403, "InvalidSignatureException"),
        (Service::Pricing | Service::Sqs | Service::Ssm, Flaw::Unsigned) => {
            (400, "MissingAuthenticationTokenException")
        }
        (Service::Pricing | Service::Sqs | Service::Ssm, _) => (400, "InvalidSignatureException"),
        (_, Flaw::Unsigned) => (403, "MissingAuthenticationToken"),
        (_, _) => (403, "SignatureDoesNotMatch"),
    };
    let message = match flaw {
        Flaw::Unsigned => "The request is not signed.",
        Flaw::Expired => "Signature expired: its time is over 15 minutes from the server's.",
        Flaw::Mismatch => "The signature does not match. The secret key is the mock's token.",
    };
    Refusal::native(status, code, message)
}

fn verify(visitor: &Visitor<'_>) -> Result<(), Flaw> {
    if !visitor.head.headers.contains_key(AUTHORIZATION) {
        return Err(Flaw::Unsigned);
    }
    let claim = Claim::of(visitor).ok_or(Flaw::Mismatch)?;
    // A client signs by the wall clock, unless it is held on the mock's.
    let is_near = |now: &Timestamp| now.duration_since(claim.time).unsigned_abs() <= LARGEST_SKEW;
    if ![Timestamp::now(), visitor.mock.now()].iter().any(is_near) {
        return Err(Flaw::Expired);
    }
    let expected = claim.expected_signature(visitor);
    let matches = expected.is_some_and(|expected| expected.is(claim.signature));
    if !matches {
        return Err(Flaw::Mismatch);
    }
    Ok(())
}

/// What a request says about its own signature.
struct Claim<'a> {
    region: &'a str,
    service: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
    time: Timestamp,
}

impl<'a> Claim<'a> {
    fn of(visitor: &Visitor<'a>) -> Option<Self> {
        let header = |name| visitor.head.headers.get(name)?.to_str().ok();
        let fields = header("authorization")?.strip_prefix("AWS4-HMAC-SHA256 ")?;
        let field = |name| (fields.split(',')).find_map(|field| field.trim().strip_prefix(name));
        let mut scope = field("Credential=")?.rsplit('/').skip(1);
        let time = DateTime::strptime("%Y%m%dT%H%M%SZ", header("x-amz-date")?).ok()?;
        Some(Self {
            service: scope.next()?,
            region: scope.next()?,
            signed_headers: field("SignedHeaders=")?,
            signature: field("Signature=")?,
            time: TimeZone::UTC.to_timestamp(time).ok()?,
        })
    }

    fn expected_signature(&self, visitor: &Visitor<'_>) -> Option<Token> {
        let head = visitor.head;
        let path = head.uri.path_and_query()?.as_str();
        if !path.starts_with('/') || path.len() > LONGEST_ADDRESS {
            return None;
        }
        // Over HTTP/2 the host is in the address, and the signer takes it from there.
        let host = head.uri.authority().map_or("mock", |host| host.as_str());
        let is_signed = |name: &str| self.signed_headers.split(';').any(|signed| signed == name);
        let headers = (head.headers.iter())
            .filter(|(name, _)| is_signed(name.as_str()))
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let address = format!("http://{host}{path}");
        let body = SignableBody::Bytes(visitor.body);
        let request = SignableRequest::new(head.method.as_str(), address, headers, body).ok()?;
        let identity = Credentials::new("any", visitor.token.expose(), None, None, "mock").into();
        let mut settings = SigningSettings::default();
        settings.excluded_headers = None;
        let params = SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(self.service)
            .time(self.time.into())
            .settings(settings);
        let signed = sign(request, &params.build().ok()?.into()).ok()?;
        signed.signature().parse().ok()
    }
}
