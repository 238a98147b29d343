//! Gives a process a clock that its parent sets.
//!
//! Go reads the time by calling `clock_gettime` in the vDSO, a small library that the kernel maps
//! into every process. A parent may write there through `/proc/PID/mem`, which gives the process a
//! copy of its own. The function is replaced by one that reads a counter.

use std::{
    fs::{self, File},
    io,
    ops::Range,
    os::unix::fs::FileExt,
    time::Duration,
};

use elf::{ElfBytes, endian::LittleEndian};
use nix::unistd::Pid;

/// The nanoseconds since 1970, which a process takes for both its wall and its monotonic clock.
pub(super) struct Counter {
    memory: File,
    address: u64,
    /// The time that the counter was last moved to.
    pub(super) now: Duration,
}

/// Returns the machine code that replaces `clock_gettime`. Each read adds a nanosecond, since
/// programs expect two reads to differ: client-go names its events after them.
fn clock_gettime(counter: u64) -> Vec<u8> {
    let instructions: [&[u8]; 16] = [
        &[0x83, 0xff, 0x01],             // cmp edi, CLOCK_MONOTONIC
        &[0x77, 0x28],                   // ja other
        &[0x48, 0xb9],                   // mov rcx,
        &counter.to_le_bytes(),          //     counter
        &[0xb8, 0x01, 0x00, 0x00, 0x00], // mov eax, 1
        &[0xf0, 0x48, 0x0f, 0xc1, 0x01], // lock xadd [rcx], rax
        &[0x31, 0xd2],                   // xor edx, edx
        &[0xb9, 0x00, 0xca, 0x9a, 0x3b], // mov ecx, 1000000000
        &[0x48, 0xf7, 0xf1],             // div rcx
        &[0x48, 0x89, 0x06],             // mov [rsi], rax
        &[0x48, 0x89, 0x56, 0x08],       // mov [rsi + 8], rdx
        &[0x31, 0xc0],                   // xor eax, eax
        &[0xc3],                         // ret
        &[0xb8, 0xe4, 0x00, 0x00, 0x00], // other: mov eax, SYS_clock_gettime
        &[0x0f, 0x05],                   // syscall
        &[0xc3],                         // ret
    ];
    instructions.concat()
}

impl Counter {
    /// Replaces the process's clock with a counter. No thread of the process may be reading the
    /// time.
    pub(super) fn install(pid: Pid, now: Duration) -> io::Result<Self> {
        let explained = |error| io::Error::other(format!("/proc/{pid}/mem: {error}"));
        Self::try_to_install(pid, now).map_err(explained)
    }

    fn try_to_install(pid: Pid, now: Duration) -> io::Result<Self> {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
        let vdso = mapping(&maps, "[vdso]")?;
        let stack = mapping(&maps, "[stack]")?;
        let memory = (File::options().read(true).write(true)).open(format!("/proc/{pid}/mem"))?;
        let mut image = vec![0; (vdso.end - vdso.start) as usize];
        memory.read_exact_at(&mut image, vdso.start)?;
        let missing = || io::Error::other("the vDSO has no clock_gettime");
        let (entry, room) = entry_and_room(&image).ok_or_else(missing)?;
        // The kernel leaves the last eight bytes of the stack unused.
        let address = stack.end - 8;
        memory.write_all_at(&(now.as_nanos() as u64).to_le_bytes(), address)?;
        memory.write_all_at(&clock_gettime(address), vdso.start + room)?;
        let distance = room.wrapping_sub(entry + 5) as u32;
        let jump = [&[0xe9][..], &distance.to_le_bytes()].concat();
        memory.write_all_at(&jump, vdso.start + entry)?;
        Ok(Self {
            memory,
            address,
            now,
        })
    }

    /// Moves the counter to `now`, and returns whether it advanced. The counter of a process that
    /// has ended does not move.
    pub(super) fn move_to(&mut self, now: Duration) -> bool {
        let step = now.saturating_sub(std::mem::replace(&mut self.now, now));
        let add = || {
            let mut bytes = [0; 8];
            self.memory.read_exact_at(&mut bytes, self.address)?;
            let count = u64::from_le_bytes(bytes).saturating_add(step.as_nanos() as u64);
            self.memory.write_all_at(&count.to_le_bytes(), self.address)
        };
        !step.is_zero() && add().is_ok()
    }
}

fn mapping(maps: &str, name: &str) -> io::Result<Range<u64>> {
    let range = || {
        let line = maps.lines().find(|line| line.ends_with(name))?;
        let mut ends = line.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16));
        Some(ends.next()?.ok()?..ends.next()?.ok()?)
    };
    range().ok_or_else(|| io::Error::other(format!("the process has no {name}")))
}

/// The offsets of the function and of room for its replacement. That room is the table of
/// sections, which a running program has no use for.
fn entry_and_room(image: &[u8]) -> Option<(u64, u64)> {
    let library = ElfBytes::<LittleEndian>::minimal_parse(image).ok()?;
    let (symbols, names) = library.dynamic_symbol_table().ok()??;
    let entry = symbols.iter().find(|symbol| {
        (names.get(symbol.st_name as usize)).is_ok_and(|name| name == "__vdso_clock_gettime")
    })?;
    Some((entry.st_value, library.ehdr.e_shoff))
}
