//! A real debuginfod server on loopback, and one that never answers.

use std::net::TcpListener;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::{Ran, Sandbox};
use crate::{GCC, RECORD, assert_named, assert_unnamed, prepared};

/// A recording whose binary is only in `served`, split in two as a distribution does.
fn recorded() -> Sandbox {
    prepared(&format!(
        "{GCC} main.c spin.c -o main; {RECORD} ./main; mkdir served
        objcopy --only-keep-debug main served/debug; strip main -o served/program; rm main"
    ))
}

/// Runs a shell line with a server named, and notes the arguments of each `debuginfod-find`.
fn asking(sandbox: &Sandbox, port: u16, line: &str) -> Ran {
    let real = sandbox.shell("command -v debuginfod-find").ok();
    sandbox.write(
        "bin/debuginfod-find",
        format!("#!/bin/sh\necho $* >> asked\nexec {} $*", real.trim()),
    );
    sandbox.shell(&format!(
        "chmod +x bin/*; : > asked; PATH=$PWD/bin:$PATH
        export DEBUGINFOD_URLS=http://127.0.0.1:{port} no_proxy=127.0.0.1; {line}"
    ))
}

fn asked(sandbox: &Sandbox) -> Vec<String> {
    String::from_utf8(sandbox.read("asked")).unwrap().lines().map(String::from).collect()
}

/// debuginfod 0.188 has no flag for its address, and would listen on all.
const LOOPBACK: &str = "#include <arpa/inet.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int bind(int socket, const struct sockaddr *address, socklen_t size) {
        struct sockaddr_in *old = (void *)address;
        struct sockaddr_in6 *new = (void *)address;
        if (address->sa_family == AF_INET) inet_pton(AF_INET, \"127.0.0.1\", &old->sin_addr);
        if (address->sa_family == AF_INET6) inet_pton(AF_INET6, \"::ffff:127.0.0.1\", &new->sin6_addr);
        return syscall(SYS_bind, socket, address, size);
    }";

struct Server(Child, u16);

impl Server {
    fn start(sandbox: &Sandbox) -> Self {
        sandbox.write("loopback.c", LOOPBACK);
        sandbox.shell("gcc -shared -fPIC loopback.c -o loopback.so").ok();
        // Another test may take the port first, and the server then ends.
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let log = std::fs::File::create(sandbox.path("log")).unwrap();
            let mut command = sandbox.command("debuginfod");
            command.env("LD_PRELOAD", sandbox.path("loopback.so"));
            command.args(["-vvv", "-d", "index", "-c1", "-p", &port.to_string(), "-F", "served"]);
            let mut server =
                Server(command.stdout(Stdio::null()).stderr(log).spawn().unwrap(), port);
            for _ in 0..1200 {
                let log = String::from_utf8_lossy(&sandbox.read("log")).into_owned();
                if log.matches("recorded buildid=").count() >= 2 && server.has_both(sandbox) {
                    return server;
                } else if server.0.try_wait().unwrap().is_some() {
                    break;
                }
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        panic!("{}", String::from_utf8_lossy(&sandbox.read("log")));
    }

    fn has_both(&self, sandbox: &Sandbox) -> bool {
        let line = "rm -rf probe; export DEBUGINFOD_CACHE_PATH=$PWD/probe
            for kind in executable debuginfo; do debuginfod-find $kind $PWD/served/program; done";
        asking(sandbox, self.1, line).status == Some(0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs compiler, debuginfod, events, perf"]
fn files_come_from_a_server_once_and_then_from_its_cache() {
    let sandbox = recorded();
    let server = Server::start(&sandbox);
    assert_unnamed(&sandbox, "", "not found");

    // Neither the recorder nor the reader of its pipe may wait for a server.
    let record = "perfcore record -q -N -e cpu-clock:u --call-graph dwarf";
    let line = format!(
        "{record} -o own.data served/program; {record} -o - served/program | perfcore script"
    );
    asking(&sandbox, server.1, &line).ok();
    assert_eq!(asked(&sandbox), [""; 0]);

    let report = asking(&sandbox, server.1, "perfcore report --stdio -s sym,srcline").ok();
    assert!(report.contains("hidden_spin") && report.contains("spin.c:7"), "{report}");
    let questions = asked(&sandbox);
    let distinct = std::collections::HashSet::<_>::from_iter(&questions);
    assert!(questions.len() >= 2 && distinct.len() == questions.len(), "{questions:?}");
    drop(server);
    assert_named(&sandbox, "");
}

#[test]
#[ignore = "needs compiler, debuginfod, events, perf"]
fn a_silent_server_is_asked_once_and_a_missing_client_is_said() {
    let (sandbox, silent) = (recorded(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = silent.local_addr().unwrap().port();
    let line = "DEBUGINFOD_MAXTIME=1 perfcore report --stdio -s srcline";
    asking(&sandbox, port, line).assert_says(0, "debuginfod took too long");
    assert!(asked(&sandbox).len() <= 1, "{:?}", asked(&sandbox));
    let line = "program=$(command -v perfcore); PATH=/nowhere $program report --stdio";
    asking(&sandbox, port, line).assert_says(0, "debuginfod-find could not be started");
}
