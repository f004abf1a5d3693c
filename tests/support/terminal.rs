//! Running a command on a real pseudo-terminal.

use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use std::{
    fs::File,
    io::{Read, Write},
    os::unix::fs::OpenOptionsExt,
    process::{Child, Command},
};

/// A command with all three of its streams on one terminal.
pub struct Terminal {
    controller: File,
    child: Child,
    shown: Vec<u8>,
    /// How much of `shown` the calls to `expect` have passed.
    seen: usize,
}

pub fn shown_by(command: Command) -> String {
    Terminal::start(command).finish()
}

impl Terminal {
    /// Under `setsid --ctty`, it is the command's controlling terminal too.
    pub fn start(mut command: Command) -> Self {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&controller, rustix::io::FdFlags::CLOEXEC).unwrap();
        grantpt(&controller)
            .and_then(|()| unlockpt(&controller))
            .unwrap();
        let name = ptsname(&controller, Vec::new())
            .unwrap()
            .into_string()
            .unwrap();
        let end = || {
            File::options()
                .read(true)
                .write(true)
                .custom_flags(rustix::fs::OFlags::NOCTTY.bits() as i32)
                .open(&name)
                .unwrap()
        };
        let child = command
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        Self {
            controller: controller.into(),
            child,
            shown: Vec::new(),
            seen: 0,
        }
    }

    #[track_caller]
    pub fn expect(mut self, text: &str) -> Self {
        loop {
            if let Some(at) = memchr::memmem::find(&self.shown[self.seen..], text.as_bytes()) {
                self.seen += at + text.len();
                return self;
            }
            let mut chunk = [0; 4096];
            let length = self.controller.read(&mut chunk).unwrap_or(0);
            assert!(
                length > 0,
                "expected {text:?} in:\n{}",
                String::from_utf8_lossy(&self.shown)
            );
            self.shown.extend(&chunk[..length]);
        }
    }

    pub fn type_in(mut self, keys: &str) -> Self {
        self.controller.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// As a crash would end it.
    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.finish();
    }

    /// Everything that it has shown.
    pub fn finish(mut self) -> String {
        // Linux reports the other end's closing as an error.
        _ = self.controller.read_to_end(&mut self.shown);
        self.child.wait().unwrap();
        String::from_utf8(self.shown).unwrap().replace("\r\n", "\n")
    }
}
