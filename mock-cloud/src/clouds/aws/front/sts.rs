//! The token service. It trusts everyone, and no fault strikes it.

use std::time::Duration;

use super::{Clock, Outcome, Params, Service, Xml, errors::unserved};
use crate::{MockCloud, clouds::aws::ACCOUNT};

pub(super) fn serve(action: &str, params: Params<'_>, mock: &MockCloud) -> Outcome<Xml> {
    let mut xml = Xml::new(Service::Sts);
    match action {
        "GetCallerIdentity" => {
            xml.text("Account", ACCOUNT)
                .text("UserId", "nodelab")
                .text("Arn", format_args!("arn:aws:iam::{ACCOUNT}:user/nodelab"));
        }
        "AssumeRole" | "AssumeRoleWithWebIdentity" => {
            let key = params.text("WebIdentityToken").unwrap_or("nodelab").trim();
            let expires = Clock::of(mock).iso(mock.elapsed() + Duration::from_secs(3600));
            xml.element("Credentials", |xml| {
                xml.text("AccessKeyId", key)
                    .text("SecretAccessKey", "nodelab")
                    .text("SessionToken", "nodelab")
                    .text("Expiration", expires);
            });
            xml.element("AssumedRoleUser", |xml| {
                xml.text("AssumedRoleId", "nodelab:nodelab").text(
                    "Arn",
                    format_args!("arn:aws:sts::{ACCOUNT}:assumed-role/nodelab/nodelab"),
                );
            });
        }
        other => return Err(unserved(other)),
    }
    Ok(xml)
}
