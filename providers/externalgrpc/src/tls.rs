//! What one side of a mutual TLS connection holds.

use std::fmt;

use nodelab_provider_api::{Error, ErrorKind, Result};
use tonic::transport::{Certificate, Identity};

use crate::root_cause;

/// Our certificate and key, and the authority that the other side's certificate must come from.
#[derive(Clone)]
pub(crate) struct Credentials {
    cert: Vec<u8>,
    key: Vec<u8>,
    authority: Vec<u8>,
}

impl Credentials {
    pub(crate) fn new(cert: &[u8], key: &[u8], authority: &[u8]) -> Self {
        Self {
            cert: cert.into(),
            key: key.into(),
            authority: authority.into(),
        }
    }

    /// Checks for PEM blocks and loads them. The TLS stack takes some text without a block for an empty
    /// list, and fails only later.
    pub(crate) fn load(&self) -> Result<(Identity, Certificate)> {
        for (what, pem, block) in [
            ("certificate", &self.cert, "CERTIFICATE"),
            ("key", &self.key, "PRIVATE KEY"),
            ("certificate authority", &self.authority, "CERTIFICATE"),
        ] {
            if !String::from_utf8_lossy(pem).contains(&format!("{block}-----")) {
                let why = format!("the TLS {what} holds no PEM block of type {block}");
                return Err(Error::new(ErrorKind::Configuration, why));
            }
        }
        Ok((
            Identity::from_pem(&self.cert, &self.key),
            Certificate::from_pem(&self.authority),
        ))
    }
}

pub(crate) fn unusable(error: tonic::transport::Error) -> Error {
    let why = format!("the TLS files cannot be used: {}", root_cause(&error));
    Error::new(ErrorKind::Configuration, why)
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
