//! An HTTP server on a thread of its own, which no client can use to hold up the records.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use processor::Result;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep, sleep};

use super::Address;

/// Clients served at once. Without a limit they could use up the descriptors that files need.
const MAX_CLIENTS: usize = 128;

/// How long a client keeps its place while nothing is sent to it.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// Serves until it is dropped, which frees the port.
pub struct Server(Runtime);

impl Server {
    pub fn start(component: &str, address: &Address, routes: Router) -> Result<Server> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name(component).enable_all().build()?;
        let socket = address.listen(component)?;
        let socket = runtime.block_on(async { TcpListener::from_std(socket) })?;
        runtime
            .spawn(axum::serve(Door { socket, places: Arc::new(Semaphore::new(MAX_CLIENTS)) }, routes).into_future());
        Ok(Server(runtime))
    }

    /// Waits for work of the server's, but no longer than `limit`.
    pub fn wait(&self, limit: Duration, work: impl Future) {
        self.0.block_on(async { drop(tokio::time::timeout(limit, work).await) });
    }
}

struct Door {
    socket: TcpListener,
    places: Arc<Semaphore>,
}

impl Listener for Door {
    type Io = Client;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Client, SocketAddr) {
        let place = self.places.clone().acquire_owned().await.expect("the semaphore is never closed");
        let (stream, peer) = Listener::accept(&mut self.socket).await;
        (Client { stream, deadline: Box::pin(sleep(PATIENCE)), _place: place }, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

/// A connection that only writing keeps alive, so that a request which trickles in does not.
struct Client {
    stream: TcpStream,
    deadline: Pin<Box<Sleep>>,
    _place: OwnedSemaphorePermit,
}

impl Client {
    fn unless_late<T>(&mut self, context: &mut Context, polled: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        match polled {
            Poll::Pending => self.deadline.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into())),
            ready => ready,
        }
    }
}

impl AsyncRead for Client {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let polled = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.unless_late(context, polled)
    }
}

impl AsyncWrite for Client {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let polled = Pin::new(&mut self.stream).poll_write(context, bytes);
        if polled.is_ready() {
            self.deadline.as_mut().reset(Instant::now() + PATIENCE);
        }
        self.unless_late(context, polled)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
