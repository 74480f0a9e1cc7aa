use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::{Process, eventually, free_port, scratch, self_signed};

const NOBODY: u32 = 65_534;

/// A real PostgreSQL that offers TLS, with the role `farm`, which owns the database `farm`.
pub struct PostgreSql {
    process: Option<Process>,
    pub folder: PathBuf,
    port: u16,
    is_root: bool,
}

impl PostgreSql {
    pub const PASSWORD: &str = "correct-horse";

    pub fn start(name: &str) -> Self {
        let folder = scratch(name);
        let is_root = fs::metadata(&folder).unwrap().uid() == 0;
        let [certificate, key] = self_signed("127.0.0.1");
        let access = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
        for (file, text) in [("ca.crt", certificate), ("key.pem", key), ("hba.conf", access.into())] {
            fs::write(folder.join(file), text).unwrap();
            fs::set_permissions(folder.join(file), fs::Permissions::from_mode(0o600)).unwrap();
        }
        for file in ["", "ca.crt", "key.pem", "hba.conf"].iter().filter(|_| is_root) {
            chown(folder.join(file), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let mut server = Self { process: None, folder, port: free_port(), is_root };
        let made = server
            .command("initdb")
            .args(["--username=admin", "--encoding=UTF8", "--no-locale", "--no-sync", "data"])
            .output();
        assert!(made.as_ref().unwrap().status.success(), "{made:?}");
        server.launch();
        for sql in [
            &format!("CREATE ROLE farm LOGIN PASSWORD '{}'", Self::PASSWORD),
            "CREATE DATABASE farm OWNER farm",
        ] {
            server.try_in("postgres", sql).unwrap();
        }
        server
    }

    /// PostgreSQL and its poolers refuse to run as root.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&self.folder);
        command
    }

    fn launch(&mut self) {
        let (mut command, folder) = (self.command("postgres"), self.folder.display());
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string(), "--ssl=on"]);
        command.args([
            "--ssl-cert-file=../ca.crt",
            "--ssl-key-file=../key.pem",
            &format!("--hba-file={folder}/hba.conf"),
        ]);
        self.process = Some(Process::start(&mut command, self.folder.join("log")));
        eventually("PostgreSQL", || {
            self.process.as_mut()?.assert_running();
            self.try_in("postgres", "SELECT 1").ok()
        });
    }

    /// With no checkpoint, as in a crash.
    fn stop(&mut self) {
        if let Some(mut process) = self.process.take()
            && !process.has_exited()
        {
            process.signal("QUIT");
            process.wait_for_exit();
        }
    }

    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.stop();
        meanwhile();
        self.launch();
    }

    pub fn uri(&self) -> String {
        format!("postgresql://farm:{}@127.0.0.1:{}/farm", Self::PASSWORD, self.port)
    }

    /// What psql prints for it, as the superuser.
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        self.try_in("farm", sql).unwrap()
    }

    fn try_in(&self, database: &str, sql: &str) -> Result<String, String> {
        let uri = format!("postgresql://admin@127.0.0.1:{}/{database}?sslmode=disable", self.port);
        let output =
            Command::new("psql").args([&uri, "-XAtq", "-c", sql]).current_dir(&self.folder).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().trim_end().to_owned();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }
}

impl Drop for PostgreSql {
    /// SIGKILL would leave its children behind.
    fn drop(&mut self) {
        self.stop();
    }
}
