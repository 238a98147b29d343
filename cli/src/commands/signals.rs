//! When a command is asked to stop.

use std::{future::pending, time::Duration};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::{Exit, Output, output};

/// Ends at Ctrl-C, SIGTERM or SIGHUP, or when a server could not announce itself. The signals are
/// caught from the moment that this is called.
pub(super) fn shutdown_signal() -> Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let hangup = (!ignores_hangups()).then(|| signal(SignalKind::hangup()));
    let mut hangup = hangup.transpose()?;
    Ok(async move {
        let hangup = async {
            match &mut hangup {
                Some(hangup) => hangup.recv().await,
                None => pending().await,
            }
        };
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup => {}
            () = output::UNANNOUNCED.cancelled() => {}
        }
    })
}

/// `nohup` starts a command with SIGHUP ignored, and catching the signal would undo that.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    // SIGHUP is the lowest bit.
    mask.is_some_and(|mask| u128::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & 1 == 1))
}

/// Says that a signal has come, and from now on ends the process at the next one.
pub(super) async fn exit_at_second_signal(output: Output) {
    output.note("interrupted; cleaning up");
    // `timeout` signals a process and then its group, which is one request.
    tokio::time::sleep(Duration::from_secs(1)).await;
    if let Ok(second) = shutdown_signal() {
        second.await;
        std::process::exit(Exit::BadInput as i32);
    }
}
