//! Holds a small Go program on the clock.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

use std::{
    fs,
    path::Path,
    process::ExitStatus,
    time::{Duration, SystemTime},
};

use nodelab_clock::{Held, SteppedClock, Trouble, is_go_program};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, timeout},
};

const EPOCH: u64 = 1_000_000_000;
const HOUR: Duration = Duration::from_secs(3600);
const LARGE: usize = 16 << 20;

struct Lab {
    clock: SteppedClock,
    program: String,
}

struct Started {
    held: Held,
    output: NamedTempFile,
}

fn in_lab(test: impl AsyncFnOnce(Lab)) {
    let Some(program) = nodelab_testing::clockwork(env!("CARGO_TARGET_TMPDIR")) else {
        return;
    };
    SteppedClock::check().unwrap();
    let epoch = SystemTime::UNIX_EPOCH + Duration::from_secs(EPOCH);
    let (clock, runtime) = SteppedClock::with_runtime(epoch).unwrap();
    let program = program.to_str().unwrap().to_owned();
    runtime.block_on(test(Lab { clock, program }));
}

impl Lab {
    /// Runs a shell command, in which `$0` is the Go program.
    fn start(&self, script: &str) -> Started {
        let output = NamedTempFile::new().unwrap();
        let mut command = SteppedClock::command("/bin/sh");
        command.args(["-c", script, &self.program]);
        command.stdout(output.reopen().unwrap());
        let held = self.clock.spawn(&mut command).unwrap();
        Started { held, output }
    }
}

impl Started {
    async fn end(&mut self) -> Result<ExitStatus, Trouble> {
        self.held.end().await
    }

    fn said(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    /// Whether the process is there whose id it has printed, even as a zombie.
    fn is_there(output: &NamedTempFile) -> bool {
        let pid: u32 = fs::read_to_string(output).unwrap().trim().parse().unwrap();
        Path::new(&format!("/proc/{pid}")).exists()
    }
}

fn timers_from(second: u64) -> String {
    let began = EPOCH + second;
    format!("began {began}\nreads-differ true\nafter 90\ndeadline 900\nticked 3600\nnapped 3600\n")
}

#[test]
fn timers_and_deadlines_fire_on_time_however_the_program_is_started() {
    for script in [
        r#"exec "$0" timers"#,
        r#"sleep 0.2; "$0" timers | cat"#,
        r#"exec "$0" exec "$0" timers"#,
        r#"exec "$0" start "$0" timers"#,
    ] {
        in_lab(async |lab| {
            let began = Instant::now();
            let mut started = lab.start(script);
            assert!(started.end().await.unwrap().success());
            assert_eq!(started.said(), timers_from(0), "{script}");
            assert_eq!(began.elapsed().as_secs(), 3600, "{script}");
        });
    }
}

#[test]
fn replicas_and_a_restarted_program_share_one_time() {
    in_lab(async |lab| {
        let mut first = lab.start(r#""$0" timers"#);
        let killed = lab.start(r#""$0" timers"#);
        sleep(Duration::from_secs(100)).await;
        assert!(killed.said().ends_with("after 90\n"), "{}", killed.said());
        drop(killed);
        let mut restarted = lab.start(r#""$0" timers"#);
        assert!(first.end().await.unwrap().success());
        assert!(restarted.said().ends_with("deadline 900\n"));
        assert!(restarted.end().await.unwrap().success());
        assert_eq!([first.said(), restarted.said()], [0, 100].map(timers_from));
    });
}

async fn answer(stream: TcpStream) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    while let Some(line) = lines.next_line().await? {
        let (seconds, length) = match line.split(' ').nth(1) {
            Some("/at-once") => (0, 1),
            Some("/large") => (0, LARGE),
            Some("/slow") => (4, 1),
            Some("/too-slow") => (6, 1),
            _ => continue,
        };
        sleep(Duration::from_secs(seconds)).await;
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
        writer
            .write_all(&[head.into_bytes(), vec![0; length]].concat())
            .await?;
    }
    Ok(())
}

#[test]
fn a_call_takes_only_the_time_that_its_server_waits() {
    in_lab(async |lab| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let script = format!(r#""$0" calls http://{}"#, listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(answer(stream));
            }
        });
        let mut started = lab.start(&script);
        assert!(started.end().await.unwrap().success());
        let expected = format!(
            "at-once 1 false 0\nlarge {LARGE} false 0\nslow 1 false 4\ntoo-slow 0 true 5\n"
        );
        assert_eq!(started.said(), expected);
    });
}

#[test]
fn a_timer_fires_after_what_the_runtime_does_at_the_same_time() {
    in_lab(async |lab| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut started = lab.start(&format!(r#""$0" ties {}"#, listener.local_addr().unwrap()));
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        for _ in 0..50 {
            sleep(Duration::from_secs(1)).await;
            stream.write_all(&[0]).await.unwrap();
        }
        assert!(started.end().await.unwrap().success());
        assert_eq!(
            started.said(),
            (1..=50)
                .map(|count| format!("{count}\n"))
                .collect::<String>()
        );
    });
}

#[test]
fn no_time_passes_before_a_program_starts_however_many_start_at_once() {
    let start_several = || {
        in_lab(async |lab| {
            for _ in 0..20 {
                let began = Instant::now();
                let mut started = lab.start(r#"exec "$0" nothing"#);
                assert!(started.end().await.unwrap().success());
                assert_eq!(began.elapsed(), Duration::ZERO);
            }
        })
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(start_several))));
}

#[test]
fn time_passes_for_a_program_that_works_until_it_has() {
    in_lab(async |lab| {
        lab.clock.set_patience(Duration::from_secs(10));
        let mut started = lab.start(r#""$0" busy"#);
        assert!(started.end().await.unwrap().success());
        assert_eq!(started.said(), "done 1\n");
    });
}

#[test]
fn a_program_that_spins_is_killed() {
    in_lab(async |lab| {
        let patience = Duration::from_millis(500);
        lab.clock.set_patience(patience);
        let mut started = lab.start(r#"echo $$; exec "$0" spin"#);
        assert_eq!(started.end().await, Err(Trouble::Spins(patience)));
        assert!(!Started::is_there(&started.output));
    });
}

#[test]
fn a_program_that_hangs_holds_nothing_up_and_no_process_outlives_its_handle() {
    in_lab(async |lab| {
        let mut started = lab.start(r#"setsid "$0" hang & echo $!; wait"#);
        timeout(HOUR, started.end()).await.unwrap_err();
        assert!(Started::is_there(&started.output));
        drop(started.held);
        let pid = fs::read_to_string(&started.output).unwrap();
        // An orphan is a zombie until the first process of the machine has waited for it.
        let program = fs::read_link(format!("/proc/{}/exe", pid.trim()));
        assert!(program.is_err(), "{program:?}");
    });
}

#[test]
fn a_program_that_is_not_go_is_named_before_any_time_passes() {
    in_lab(async |lab| {
        assert!(is_go_program(lab.program.as_ref()) && !is_go_program("/bin/sh".as_ref()));
        lab.clock.set_patience(Duration::from_secs(2));
        let began = Instant::now();
        let mut started = lab.start("exec sleep 1000");
        assert_eq!(started.end().await, Err(Trouble::NotGo("sleep".into())));
        assert_eq!(began.elapsed(), Duration::ZERO);
    });
}

#[test]
fn an_exit_is_reported() {
    in_lab(async |lab| {
        let mut started = lab.start(r#"exec "$0" exec /no/such/program"#);
        assert_eq!(started.end().await.unwrap().code(), Some(3));
    });
}
