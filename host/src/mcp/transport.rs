//! What the tools say and do on the wire, whether the gate is in this process or on a server.

use std::borrow::Cow;
use std::time::Duration;

use rmcp::model::{
    CallToolResponse, CallToolResult, ContentBlock, Implementation, ProgressNotificationParam, ProtocolVersion,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, duplex};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::error::{Error, Result};

/// The most that one request may hold, over stdio or HTTP.
pub(crate) const MESSAGE_BYTES: usize = 1 << 20;
const PIPE_BYTES: usize = 64 * 1024;
const PROGRESS_EVERY: Duration = Duration::from_secs(1);
const INSTRUCTIONS: &str = "Pays onchain within a policy that you cannot change. Repeating a call with the same arguments is always safe and \
never pays twice; changing its reason or epoch asks for another payment. After any error, follow its `next` field.";

pub(super) fn introduction() -> ServerConfig {
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(Implementation::new("spendgate", env!("CARGO_PKG_VERSION")))
        .with_instructions(INSTRUCTIONS)
}

pub(super) fn revisions() -> Cow<'static, [ProtocolVersion]> {
    // The draft before the first revision, which keeperguard's clients may still offer.
    let draft = serde_json::from_value("2024-10-07".into()).ok();
    draft.into_iter().chain(ProtocolVersion::KNOWN_VERSIONS.iter().cloned()).collect()
}

pub(super) fn result(payload: Value) -> CallToolResponse {
    let content = vec![ContentBlock::text(format!("{payload:#}"))];
    let mut result =
        if payload.get("error").is_some() { CallToolResult::error(content) } else { CallToolResult::success(content) };
    result.structured_content = Some(payload);
    result.into()
}

/// Catches SIGTERM and SIGINT from now on. The future ends at the first.
pub(crate) fn told_to_stop() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(|error| Error::Fault(format!("signals cannot be handled: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Serves until the client leaves or the process is told to stop.
pub(super) async fn over_stdio(handler: impl ServerHandler) -> Result<()> {
    let (stop, (stdin, stdout)) = (told_to_stop()?, rmcp::transport::io::stdio_pipes());
    let (screened, screen) = duplex(PIPE_BYTES);
    tokio::spawn(pass_on(stdin, screen));
    let transport = AsyncRwTransport::new_server(screened, stdout).with_max_line_length(MESSAGE_BYTES);
    let serving = async {
        if let Ok(service) = handler.serve(transport).await {
            drop(service.waiting().await);
        }
    };
    tokio::select! {
        biased;
        () = serving => Ok(()),
        () = stop => Ok(()),
    }
}

/// Copies messages, with repeated keys marked. One that is too long goes in pieces, for rmcp to refuse.
async fn pass_on(from: impl AsyncRead + Unpin, mut to: DuplexStream) -> std::io::Result<()> {
    let (mut from, mut line) = (BufReader::new(from), Vec::new());
    while (&mut from).take(2 * MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        let marked = if line.len() < 2 * MESSAGE_BYTES { super::marking_repeats(&line) } else { None };
        to.write_all(marked.as_ref().unwrap_or(&line)).await?;
        line.clear();
    }
    Ok(())
}

/// Tells a client that asked for progress, each second, that `work` goes on.
pub(super) async fn with_progress<T>(context: &RequestContext<RoleServer>, work: impl Future<Output = T>) -> T {
    let reporting = async {
        let Some(token) = context.meta.get_progress_token() else { return };
        for ticks in 1_u32.. {
            sleep(PROGRESS_EVERY).await;
            let progress = ProgressNotificationParam::new(token.clone(), ticks.into())
                .with_message("waiting for the payment to settle");
            if context.ct.is_cancelled() || context.peer.notify_progress(progress).await.is_err() {
                return;
            }
        }
    };
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        result = &mut work => result,
        () = reporting => work.await,
    }
}
