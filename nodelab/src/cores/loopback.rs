//! Keeps a core that listens on every interface off the network.
//!
//! The mock, the cluster and the core talk over loopback, so the whole process moves into a network
//! namespace that has nothing else.

use std::io;

/// The note that a report carries when a core [listens everywhere](super::Profile::listens_everywhere) and other
/// machines could reach it.
pub const NOT_CONFINED: &str =
    "the core listens on every interface, and could not be kept in a network with only loopback";

/// Returns whether loopback is the only network interface that is up for this thread.
pub fn is_all_there_is() -> bool {
    use nix::net::if_::InterfaceFlags;
    nix::ifaddrs::getifaddrs().is_ok_and(|mut all| {
        all.all(|it| {
            it.flags.contains(InterfaceFlags::IFF_LOOPBACK)
                || !it.flags.contains(InterfaceFlags::IFF_UP)
        })
    })
}

/// Moves this thread, and the threads and processes that it starts from now on, into a network that has only loopback.
///
/// A user without privileges must call it while the process has one thread. Some kernels allow the
/// move and then refuse to bring loopback up, which cannot be undone: try it in a child first.
#[cfg(target_os = "linux")]
pub fn confine() -> io::Result<()> {
    use nix::sched::{CloneFlags, unshare};
    if unshare(CloneFlags::CLONE_NEWNET).is_err() {
        let user = rustix::process::geteuid().as_raw();
        let group = rustix::process::getegid().as_raw();
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    bring_up()
}

/// Always fails, because only Linux has network namespaces.
#[cfg(not(target_os = "linux"))]
pub fn confine() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Does what `ip link set lo up` does.
#[cfg(target_os = "linux")]
fn bring_up() -> io::Result<()> {
    use io::{Read, Write};
    use nix::{
        libc::{IFF_UP, NLM_F_ACK, NLM_F_REQUEST, RTM_NEWLINK},
        sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket},
    };
    const LOOPBACK_INDEX: i32 = 1;
    // An `nlmsghdr`, whose length counts itself, and then an `ifinfomsg`.
    let request = [
        &32_u32.to_ne_bytes()[..],
        &RTM_NEWLINK.to_ne_bytes(),
        &((NLM_F_REQUEST | NLM_F_ACK) as u16).to_ne_bytes(),
        &[0; 12],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &IFF_UP.to_ne_bytes(),
        &IFF_UP.to_ne_bytes(),
    ];
    let flags = SockFlag::SOCK_CLOEXEC;
    let protocol = SockProtocol::NetlinkRoute;
    let mut kernel = std::fs::File::from(socket(
        AddressFamily::Netlink,
        SockType::Raw,
        flags,
        protocol,
    )?);
    kernel.write_all(&request.concat())?;
    let mut reply = [0; 20];
    kernel.read_exact(&mut reply)?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
