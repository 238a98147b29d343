//! Clients that stall, break off or talk nonsense, beside one that behaves.

#![cfg(test)]

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    http::HeaderMap,
    routing::{get, post},
};
use futures::{StreamExt, stream};
use nodelab_listen::{PATIENCE, Tls, Token, is_loopback, serve, serve_guarded};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep},
};

/// The count of the `Arc` tells how many endless replies are under way.
async fn start() -> (SocketAddr, Arc<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let replies = Arc::new(());
    let weak = Arc::downgrade(&replies);
    let endless = move || async move {
        let counted = weak.upgrade();
        Body::from_stream(stream::repeat_with(move || {
            let _ = &counted;
            Ok::<_, Infallible>(vec![0; 1 << 16])
        }))
    };
    let rare = || async {
        let hourly = stream::iter(["first", "second"]).then(|event| async move {
            sleep(Duration::from_secs(3600)).await;
            Ok::<_, Infallible>(event)
        });
        Body::from_stream(hourly)
    };
    let routes = Router::new()
        .route("/", post(async |body: Bytes| body))
        .route("/endless", get(endless))
        .route("/watch", get(rare));
    tokio::spawn(serve(listener, routes, Tls::Never));
    (address, replies)
}

async fn send(address: SocketAddr, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

/// All that the server says before it closes the connection.
async fn until_closed(mut stream: TcpStream) -> String {
    let mut reply = Vec::new();
    drop(stream.read_to_end(&mut reply).await);
    String::from_utf8_lossy(&reply).into_owned()
}

async fn assert_serves(address: SocketAddr) {
    let request = "POST / HTTP/1.0\r\ncontent-length: 5\r\n\r\nhello";
    let reply = until_closed(send(address, request).await).await;
    assert!(reply.ends_with("\r\n\r\nhello"), "{reply}");
}

/// Runs the clock ahead, once the server has taken in all that was sent.
async fn pass(time: Duration, address: SocketAddr) {
    assert_serves(address).await;
    tokio::time::pause();
    sleep(time).await;
    tokio::time::resume();
}

/// Whether the server has closed it, or does so at once.
async fn closed(stream: TcpStream) -> Option<String> {
    let soon = Instant::now() + PATIENCE / 2;
    (tokio::time::timeout_at(soon, until_closed(stream)).await).ok()
}

#[tokio::test]
async fn stalled_clients_hold_no_one_up_and_are_dropped() {
    let (address, _) = start().await;
    let mut stalled = Vec::new();
    for (opening, expected) in [
        ("", ""),
        ("PRI * HT", ""),
        ("POST / HTTP/1.1\r\nhost: a-long-name\r\ncontent-le", ""),
        ("POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf", " 408 "),
    ] {
        for _ in 0..25 {
            stalled.push((send(address, opening).await, opening, expected));
        }
    }
    pass(PATIENCE, address).await;
    for (stream, opening, expected) in stalled {
        let reply = closed(stream).await;
        assert!(reply.is_some_and(|r| r.contains(expected)), "{opening}");
    }
    assert_serves(address).await;
}

#[tokio::test]
async fn an_idle_connection_is_closed_but_a_quiet_watch_is_not() {
    let (address, _) = start().await;
    let idle = send(address, "POST / HTTP/1.1\r\ncontent-length: 0\r\n\r\n").await;
    let watch = send(address, "GET /watch HTTP/1.1\r\nconnection: close\r\n\r\n").await;
    pass(Duration::from_secs(7201), address).await;
    assert!(closed(idle).await.unwrap().contains(" 200 "));
    assert!(closed(watch).await.unwrap().contains("second"));
}

#[tokio::test]
async fn a_client_that_stops_reading_or_vanishes_frees_its_reply() {
    let (address, replies) = start().await;
    let request = "GET /endless HTTP/1.1\r\nhost: localhost\r\n\r\n";
    let mut deaf = send(address, request).await;
    let mut gone = send(address, request).await;
    deaf.read_u8().await.unwrap();
    gone.read_u8().await.unwrap();
    assert_eq!(Arc::strong_count(&replies), 3);
    drop(gone);
    // The kernel's buffers grow for a while, and each time that they do counts as progress.
    for _ in 0..20 {
        pass(PATIENCE, address).await;
    }
    assert_eq!(Arc::strong_count(&replies), 1);
}

#[tokio::test]
async fn what_is_malformed_or_too_large_is_refused_unread() {
    let (address, _) = start().await;
    let many_headers = format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(101));
    let chunked = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n";
    let endless = format!("{chunked}fffffff\r\n{}", "x".repeat((4 << 20) + 1));
    for (request, status) in [
        ("\0\u{1}nonsense\r\n\r\n", " 400 "),
        ("POST / HTTP/1.1\r\ncontent-length: -1\r\n\r\n", " 400 "),
        (&format!("{chunked}zz\r\n"), " 400 "),
        (&many_headers, " 431 "),
        (
            "POST / HTTP/1.1\r\ncontent-length: 4194305\r\n\r\n",
            " 413 ",
        ),
        (&endless, " 413 "),
    ] {
        let reply = closed(send(address, request).await).await.unwrap();
        assert!(reply.contains(status), "{request:.60}: {reply}");
        assert_serves(address).await;
    }
}

async fn status_of(address: SocketAddr, target: &str, headers: &str) -> String {
    let request = format!("POST {target} HTTP/1.1\r\n{headers}\r\nconnection: close\r\n\r\n");
    until_closed(send(address, &request).await).await[9..12].to_owned()
}

#[tokio::test]
async fn without_a_credential_only_local_requests_are_served() {
    let (open, _) = start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let guarded = listener.local_addr().unwrap();
    let routes = Router::new().route("/", post("hello"));
    tokio::spawn(serve_guarded(listener, routes, Tls::Never));
    for headers in [
        "host: localhost",
        "host: LocalHost.:8080",
        "host: mock.localhost:1",
        "host: 127.8.9.10:4566",
        "host: [::1]:4566",
        "host: localhost\r\norigin: http://localhost:3000\r\nsec-fetch-site: same-site",
        "host: localhost\r\nsec-fetch-site: none",
    ] {
        assert_eq!(status_of(open, "/", headers).await, "200", "{headers}");
    }
    for (target, headers) in [
        ("/", "host: site.example"),
        ("/", "host: localhost.site.example"),
        ("/", "host: 127.0.0.1.site.example:4566"),
        ("/", "host: notlocalhost"),
        ("/", "host: localhost@site.example"),
        ("/", "host: 0.0.0.0:4566"),
        ("/", "host: localhost\r\nhost: site.example"),
        ("http://site.example/", "host: localhost"),
        ("/", "host: localhost\r\norigin: https://site.example"),
        ("/", "host: localhost\r\norigin: null"),
        ("/", "host: localhost\r\nsec-fetch-site: cross-site"),
    ] {
        assert_eq!(status_of(open, target, headers).await, "403", "{headers}");
        assert_eq!(status_of(guarded, target, headers).await, "200");
    }
    let unrouted = status_of(open, "/other", "host: site.example").await;
    assert_eq!(unrouted, "403");
}

#[test]
fn a_token_is_long_enough_hidden_and_matched_whole() {
    let token: Token = "0123456789abcdef\n".parse().unwrap();
    assert!(!format!("{token:?}").contains("0123"));
    for (header, is_in) in [
        ("Bearer 0123456789abcdef", true),
        ("bearer  0123456789abcdef", true),
        ("Bearer 0123456789abcde", false),
        ("Bearer 0123456789abcdefg", false),
        ("Basic 0123456789abcdef", false),
        ("Bearer ", false),
    ] {
        let mut headers = HeaderMap::new();
        headers.insert("authorization", header.parse().unwrap());
        assert_eq!(token.is_in(&headers), is_in, "{header}");
    }
    for text in ["", "short", "0123456789 abcdef", "0123456789abcdeé"] {
        assert!(text.parse::<Token>().is_err(), "{text}");
    }
}

#[test]
fn loopback_is_known_in_every_spelling() {
    for (address, expected) in [
        ("127.0.0.2:1", true),
        ("[::1]:1", true),
        ("[::ffff:127.0.0.1]:1", true),
        ("0.0.0.0:1", false),
        ("[::]:1", false),
        ("192.0.2.1:1", false),
    ] {
        assert_eq!(is_loopback(address.parse().unwrap()), expected, "{address}");
    }
}
