//! The address at which an external core finds its cloud, and the credentials that it needs there.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
};

use nodelab_input::{Error, Problem, Source};
use nodelab_listen::{Token, is_loopback};

use super::profile::{Profile, Via};

#[derive(Debug)]
pub(super) struct Port {
    pub(super) address: SocketAddr,
    pub(super) token: Option<Token>,
    /// A certificate, its key and the clients' authority.
    pub(super) tls: Option<[Source; 3]>,
}

impl Port {
    pub(super) fn of(profile: &Profile, via: Via) -> Result<Self, Error> {
        let attach = profile.attach();
        let mut port = Self {
            address: attach.map_or((Ipv4Addr::LOCALHOST, 0).into(), |attach| attach.listen),
            token: None,
            tls: None,
        };
        let read = |path: &Path| Source::read(&profile.folder.join(path));
        let needed = match via {
            Via::Native => {
                if let Some(path) = attach.and_then(|attach| attach.token_file.as_ref()) {
                    let file = read(path)?;
                    let token = file.text().parse();
                    port.token = Some(token.map_err(|why| Error::in_file(file.name(), why))?);
                }
                "tokenFile"
            }
            Via::ExternalGrpc => {
                if let Some(tls) = attach.and_then(|attach| attach.tls.as_ref()) {
                    port.tls = Some([read(&tls.cert)?, read(&tls.key)?, read(&tls.client_ca)?]);
                }
                "tls"
            }
        };
        if port.token.is_none() && port.tls.is_none() && !is_loopback(port.address) {
            let cause = format!("this is not a loopback address, so via {via} it needs `{needed}`");
            return Err(profile.error(&Problem::at("listen", cause).within("attach")));
        }
        Ok(port)
    }
}

#[test]
fn each_way_needs_its_own_credential_off_loopback() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    std::fs::write(path("f"), "0123456789abcdef\r\n").unwrap();
    for (given, enough_via) in [
        ("", None),
        ("tokenFile: f", Some(Via::Native)),
        (
            "tls: {cert: f, key: f, clientCa: f}",
            Some(Via::ExternalGrpc),
        ),
    ] {
        let text = format!("version: 1\nname: x\nattach: {{listen: '0.0.0.0:1', {given}}}");
        std::fs::write(path("p"), text).unwrap();
        let profile = Profile::read(&path("p")).unwrap();
        for via in [Via::Native, Via::ExternalGrpc] {
            let port = Port::of(&profile, via);
            assert_eq!(port.is_ok(), enough_via == Some(via), "{given}: {port:?}");
        }
    }
}
