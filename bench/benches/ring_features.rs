//! What io_uring's further features would save a sender, tried on a bare socket over loopback.
//!
//! `cargo bench -p kuring-bench --bench ring_features` prints the CPU that each way takes, for both
//! ends together. Both run on one CPU, so that no time goes into waking another. It needs Linux 6.1,
//! and the right to lock 32 MiB.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
fn main() -> anyhow::Result<()> {
    anyhow::bail!("io_uring is Linux's")
}

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    linux::main()
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::thread;
    use std::time::Duration;

    use anyhow::{Context, Result, ensure};
    use io_uring::types::{Fd, Fixed};
    use io_uring::{IoUring, cqueue, opcode, squeue};
    use nix::time::ClockId;

    const ROUNDS: usize = 7;
    const SLAB_LEN: usize = 32 << 20;
    /// The lengths of a request and of its answer, and how many a run sends.
    const LARGE: (usize, usize, u32) = (1 << 20, 0, 600);
    const SMALL: (usize, usize, u32) = (250, 60, 20_000);
    /// The buffers that a multishot receive is given at a time.
    const BUFFERS: u16 = 256;

    #[derive(Clone, Copy, PartialEq)]
    enum Way {
        Plain,
        RegisteredSlab,
        ZeroCopy,
        RegisteredZeroCopy,
        RegisteredDescriptors,
        Multishot,
    }

    const CASES: &[(&str, (usize, usize, u32), Way)] = &[
        ("1 MiB, copied", LARGE, Way::Plain),
        ("1 MiB, copied from a registered slab", LARGE, Way::RegisteredSlab),
        ("1 MiB, zero-copy", LARGE, Way::ZeroCopy),
        ("1 MiB, zero-copy from a registered slab", LARGE, Way::RegisteredZeroCopy),
        ("a round trip", SMALL, Way::Plain),
        ("a round trip, with registered descriptors", SMALL, Way::RegisteredDescriptors),
        ("a round trip, with a multishot receive", SMALL, Way::Multishot),
    ];

    pub(super) fn main() -> Result<()> {
        let mut one = rustix::thread::CpuSet::new();
        one.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &one)?;
        // It is never freed, so it outlives every operation, also after an error.
        let slab = &*vec![1; SLAB_LEN].leak();
        let mut costs = vec![Vec::new(); CASES.len()];
        for _ in 0..ROUNDS {
            for ((name, shape, way), costs) in CASES.iter().zip(&mut costs) {
                costs.push(run(slab, *shape, *way).context(*name)?);
            }
        }
        for ((name, ..), costs) in CASES.iter().zip(&mut costs) {
            costs.sort();
            let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|at| costs[at]);
            println!("{name}: {median:.2?} ({least:.2?} to {most:.2?})");
        }
        Ok(())
    }

    /// Returns the CPU time for one request.
    fn run(
        slab: &'static [u8],
        (len, answer_len, count): (usize, usize, u32),
        way: Way,
    ) -> Result<Duration> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let socket = TcpStream::connect(listener.local_addr()?)?;
        let mut served = listener.accept()?.0;
        socket.set_nodelay(true).and(served.set_nodelay(true))?;
        let server = thread::spawn(move || {
            let mut request = vec![0; len];
            (0..count)
                .try_for_each(|_| {
                    served.read_exact(&mut request)?;
                    served.write_all(&request[..answer_len])
                })
                // A multishot receive would complete once more if the socket were closed now.
                .map(|()| served)
        });

        let mut ring: IoUring =
            IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(8)?;
        let (mut submitter, mut submissions, mut completions) = ring.split();
        if let Way::RegisteredSlab | Way::RegisteredZeroCopy = way {
            let whole =
                libc::iovec { iov_base: slab.as_ptr().cast_mut().cast(), iov_len: slab.len() };
            // SAFETY: the slab is never freed, and the kernel is only asked to read it.
            unsafe { submitter.register_buffers(&[whole]) }?;
        }
        if way == Way::RegisteredDescriptors {
            submitter.register_files(&[socket.as_raw_fd()])?;
            submitter.register_ring_fd()?;
        }
        let (fd, answers) = (
            Fd(socket.as_raw_fd()),
            vec![0; answer_len * usize::from(BUFFERS)].leak().as_mut_ptr(),
        );
        // It submits the entries, and gives the result of the last completion that it has waited for.
        let mut exchange = |entries: &[squeue::Entry], mut awaited: usize| -> Result<usize> {
            // SAFETY: the entries point only into the slab and the answers, which are never freed.
            unsafe { submissions.push_multiple(entries) }?;
            let mut result = 0;
            while awaited > 0 {
                submissions.sync();
                submitter.submit_and_wait(awaited)?;
                completions.sync();
                for completion in completions.by_ref().filter(|it| !cqueue::notif(it.flags())) {
                    let code = completion.result();
                    ensure!(code >= 0, std::io::Error::from_raw_os_error(-code));
                    (result, awaited) = (code as usize, awaited - 1);
                }
                completions.sync();
                submissions.sync();
            }
            Ok(result)
        };

        let began = cpu_time()?;
        for number in 0..count as usize {
            let mut rest = &slab[number * len % (SLAB_LEN - len)..][..len];
            while answer_len == 0 && !rest.is_empty() {
                let (start, len) = (rest.as_ptr(), rest.len() as u32);
                let entry = match way {
                    Way::RegisteredSlab => opcode::WriteFixed::new(fd, start, len, 0).build(),
                    Way::ZeroCopy => opcode::SendZc::new(fd, start, len).build(),
                    Way::RegisteredZeroCopy => {
                        opcode::SendZc::new(fd, start, len).buf_index(Some(0)).build()
                    }
                    _ => opcode::Send::new(fd, start, len).build(),
                };
                rest = &rest[exchange(&[entry], 1)?..];
            }
            let (start, len, answer_len) = (rest.as_ptr(), len as u32, answer_len as u32);
            let send = opcode::Send::new(fd, start, len).build();
            match way {
                _ if answer_len == 0 => continue,
                Way::RegisteredDescriptors => {
                    let receive = opcode::Recv::new(Fixed(0), answers, answer_len).build();
                    exchange(&[opcode::Send::new(Fixed(0), start, len).build(), receive], 2)?
                }
                Way::Multishot => {
                    if number % usize::from(BUFFERS / 2) == 0 {
                        let more = if number == 0 { BUFFERS } else { BUFFERS / 2 };
                        exchange(
                            &[opcode::ProvideBuffers::new(answers, answer_len as i32, more, 0, 0)
                                .build()],
                            1,
                        )?;
                    }
                    let entries = [send, opcode::RecvMulti::new(fd, 0).build()];
                    exchange(&entries[..if number == 0 { 2 } else { 1 }], 2)?
                }
                _ => exchange(&[send, opcode::Recv::new(fd, answers, answer_len).build()], 2)?,
            };
        }
        server.join().expect("the server does not panic")?;
        Ok((cpu_time()? - began) / count)
    }

    fn cpu_time() -> Result<Duration> {
        Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
    }
}
