//! The shared secret of a server and its clients.

use std::{fmt, str::FromStr, sync::Arc};

use axum::http::{HeaderMap, header::AUTHORIZATION};
use subtle::ConstantTimeEq;

const SHORTEST: usize = 16;
const LONGEST: usize = 4096;

/// A secret that fits in a header and is too long to guess. `Debug` hides it.
#[derive(Clone)]
pub struct Token(Arc<str>);

/// The error for text that cannot be a [`Token`]. The message does not quote the text.
#[derive(Debug, thiserror::Error)]
#[error("a token must be {SHORTEST} to {LONGEST} printable ASCII characters, without spaces")]
#[non_exhaustive]
pub struct BadToken;

impl Token {
    /// Returns whether `offered` is this token. The time taken does not reveal how much of a guess
    /// is right.
    pub fn is(&self, offered: &str) -> bool {
        self.0.as_bytes().ct_eq(offered.as_bytes()).into()
    }

    /// Returns whether the headers carry this token as their bearer token.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        bearer(headers).is_some_and(|offered| self.is(offered))
    }

    /// The secret itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// The bearer token that a request offers.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Whitespace around the token is dropped, such as the newline that ends a file.
impl FromStr for Token {
    type Err = BadToken;

    fn from_str(text: &str) -> Result<Self, BadToken> {
        let text = text.trim();
        let is_good = (SHORTEST..=LONGEST).contains(&text.len())
            && text.bytes().all(|byte| byte.is_ascii_graphic());
        if is_good {
            Ok(Self(text.into()))
        } else {
            Err(BadToken)
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}
