//! Connections that are counted, and that end when their client stalls.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{Stream, stream};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Sleep, sleep},
};

use crate::PATIENCE;

const MOST_CONNECTIONS: usize = 4096;
/// The length of HTTP/2's preface, for which its servers would wait for ever.
const OPENING_BYTES: usize = 24;
const ACCEPT_AGAIN: Duration = Duration::from_millis(50);

/// A client's connection. Reading fails if the client does not begin to send within [`PATIENCE`],
/// and writing fails if the client accepts no data for that long.
#[derive(Debug)]
pub struct Connection {
    pub(crate) stream: TcpStream,
    received: usize,
    opening: Pin<Box<Sleep>>,
    stalled: Option<Pin<Box<Sleep>>>,
    _permit: OwnedSemaphorePermit,
}

/// Returns an endless stream of the listener's connections. While 4,096 are open, further clients
/// wait.
pub fn connections(listener: TcpListener) -> impl Stream<Item = Connection> {
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    stream::unfold((listener, permits), |(listener, permits)| async move {
        let permit = permits.clone().acquire_owned().await.ok()?;
        let stream = loop {
            match listener.accept().await {
                Ok((stream, _)) => break stream,
                // Most likely out of file descriptors, which passes as connections close.
                Err(_) => sleep(ACCEPT_AGAIN).await,
            }
        };
        // Without this a small reply can wait for the acknowledgement of the last one.
        drop(stream.set_nodelay(true));
        let connection = Connection {
            stream,
            received: 0,
            opening: Box::pin(sleep(PATIENCE)),
            stalled: None,
            _permit: permit,
        };
        Some((connection, (listener, permits)))
    })
}

impl Connection {
    fn unless_stalled(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = (self.stalled).get_or_insert_with(|| Box::pin(sleep(PATIENCE)));
        ready!(stalled.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.received = self.received.saturating_add(buffer.filled().len() - before);
        if read.is_ready() || self.received >= OPENING_BYTES {
            return read;
        }
        ready!(self.opening.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.unless_stalled(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.unless_stalled(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
