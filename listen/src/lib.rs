//! The HTTP serving code that nodelab's servers share. Deadlines and limits on size and number keep
//! a slow, silent or malformed client from hurting others. A server either asks for a token or
//! refuses requests from other sites' web pages.
//!
//! ```
//! use axum::{Router, routing::get};
//! use nodelab_listen::Tls;
//! use tokio::net::TcpListener;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> std::io::Result<()> {
//! let listener = TcpListener::bind("127.0.0.1:0").await?;
//! let routes = Router::new().route("/", get("hello"));
//! let server = tokio::spawn(nodelab_listen::serve(listener, routes, Tls::Never));
//! server.abort(); // closes the port and its connections
//! # Ok(())
//! # }
//! ```

mod body;
mod connection;
mod local;
mod server;
mod token;

use std::{net::SocketAddr, time::Duration};

pub use axum;
pub use body::limit_bodies;
pub use connection::{Connection, connections};
pub use futures::Stream;
pub use local::local_only;
pub use server::{Tls, serve, serve_guarded};
pub use token::{BadToken, Token, bearer};
pub use tokio_rustls::rustls;

/// How long a client may take to send its first request's head, to send any body, or to read more
/// of a reply.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Whether only this machine can reach an address.
pub fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
