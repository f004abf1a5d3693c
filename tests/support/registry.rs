//! A registry on loopback, for both pip and npm, and a sandbox whose operator has chosen it.

use super::{
    Run, Sandbox, Server,
    guests::repository,
    interpreters::sandbox_for,
    server::{Reply, reply},
};
use aws_lc_rs::digest::{SHA256, SHA512, digest};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
    sync::Arc,
};

const LONG_AGO: &str = "2020-01-01T00:00:00.000Z";

pub struct Registry {
    pub server: Server,
    releases: Arc<Mutex<Vec<Release>>>,
}

#[derive(Clone)]
pub struct Release {
    name: String,
    version: String,
    file: String,
    /// `None` for Python.
    manifest: Option<Value>,
    /// What the hash is of.
    promised: Vec<u8>,
    served: Vec<u8>,
    date: Option<String>,
}

fn archive(kind: &str, entries: &Value) -> Vec<u8> {
    let mut python = Command::new("python3")
        .arg(repository().join("tests/support/archive.py"))
        .arg(kind)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    write!(python.stdin.take().unwrap(), "{entries}").unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout
}

impl Release {
    /// A wheel whose module of the same name has `VERSION`. `files` are more, as for `archive.py`.
    pub fn wheel(name: &str, version: &str, needs: &[&str], mut files: Value) -> Self {
        let info = format!("{name}-{version}.dist-info");
        let needs = String::from_iter(needs.iter().map(|need| format!("Requires-Dist: {need}\n")));
        let entries = files.as_object_mut().unwrap();
        let mut add = |path: String, text: String| _ = entries.entry(path).or_insert(text.into());
        add(
            format!("{name}/__init__.py"),
            format!("VERSION = '{version}'\ndef main(): print('{name} runs')\n"),
        );
        add(
            format!("{info}/METADATA"),
            format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"),
        );
        add(
            format!("{info}/WHEEL"),
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n".into(),
        );
        add(
            format!("{info}/entry_points.txt"),
            format!("[console_scripts]\n{name} = {name}:main\n"),
        );
        add(format!("{info}/RECORD"), String::new());
        let is_native = files.to_string().contains("ELF");
        let tag = if is_native {
            "cp314-cp314-manylinux2014_x86_64"
        } else {
            "py3-none-any"
        };
        Self::new(
            name,
            version,
            format!("{name}-{version}-{tag}.whl"),
            archive("zip", &files),
        )
    }

    pub fn sdist(name: &str, version: &str, setup: &str) -> Self {
        let files = json!({ format!("{name}-{version}/setup.py"): setup });
        Self::new(
            name,
            version,
            format!("{name}-{version}.tar.gz"),
            archive("tar", &files),
        )
    }

    /// A package that exports its version, and has a command of its name.
    pub fn npm(name: &str, version: &str, mut manifest: Value, mut files: Value) -> Self {
        (manifest["name"], manifest["version"], manifest["bin"]) =
            (name.into(), version.into(), "cli.js".into());
        files["package/package.json"] = manifest.to_string().into();
        files["package/index.js"] = format!("module.exports = '{version}'").into();
        files["package/cli.js"] =
            format!("#!/usr/bin/env node\nconsole.log('{name} runs', ...process.argv.slice(2))")
                .into();
        Self {
            manifest: Some(manifest),
            ..Self::new(
                name,
                version,
                format!("{name}-{version}.tgz"),
                archive("tar", &files),
            )
        }
    }

    pub fn fresh(self) -> Self {
        let now = Command::new("date")
            .args(["-u", "+%Y-%m-%dT%H:%M:%S.000Z"])
            .output();
        let date = Some(
            String::from_utf8(now.unwrap().stdout)
                .unwrap()
                .trim()
                .to_owned(),
        );
        Self { date, ..self }
    }

    pub fn undated(self) -> Self {
        Self { date: None, ..self }
    }

    /// The registry promises this one's hash, and serves the bytes of `other`.
    pub fn swapped_for(self, other: Self) -> Self {
        Self {
            served: other.served,
            ..self
        }
    }

    fn new(name: &str, version: &str, file: String, bytes: Vec<u8>) -> Self {
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            file,
            manifest: None,
            promised: bytes.clone(),
            served: bytes,
            date: Some(LONG_AGO.to_owned()),
        }
    }
}

impl Registry {
    pub fn of(releases: impl IntoIterator<Item = Release>) -> Self {
        let releases = Arc::new(Mutex::new(Vec::from_iter(releases)));
        let known = releases.clone();
        let server = Server::http(move |request| {
            let origin = format!("http://{}", request.headers()["host"].to_str().unwrap());
            answer(&known.lock(), &origin, request.uri().path())
                .unwrap_or_else(|| reply(404, &[], "{}"))
        });
        Self { server, releases }
    }

    /// `app` 1.0 needs `lib`, which has 1.0 and 2.0. `other` stands alone. Both registries have them.
    pub fn usual() -> Self {
        let wheel = |name, version, needs| Release::wheel(name, version, needs, json!({}));
        let npm = |name, version, needs| {
            Release::npm(name, version, json!({ "dependencies": needs }), json!({}))
        };
        Self::of([
            wheel("app", "1.0", &["lib", "absent; sys_platform == 'linux'"]),
            wheel("lib", "1.0", &[]),
            wheel("lib", "2.0", &[]),
            wheel("other", "1.0", &[]),
            npm("app", "1.0.0", json!({ "lib": "*" })),
            npm("lib", "1.0.0", json!({})),
            npm("lib", "2.0.0", json!({})),
            npm("other", "1.0.0", json!({})),
        ])
    }

    /// Replaces a release of the same file.
    pub fn publish(&self, release: Release) {
        let mut releases = self.releases.lock();
        releases.retain(|old| old.file != release.file);
        releases.push(release);
    }

    /// The paths that have been asked for.
    pub fn asked(&self) -> Vec<String> {
        let requests = self.server.requests();
        requests
            .iter()
            .map(|request| request.uri().path().to_owned())
            .collect()
    }

    pub fn sandbox(&self) -> Sandbox {
        sandbox_with_registry(&format!("127.0.0.1:{}", self.server.port))
    }
}

/// It has all three interpreters, and a store of its own. `authority` can have a login.
pub fn sandbox_with_registry(authority: &str) -> Sandbox {
    let [_, _, sandbox] = ["py", "js", "sh"].map(sandbox_for);
    let cache = sandbox.home.join("cache");
    let shared = fs::read_link(&cache).unwrap();
    fs::remove_file(&cache)
        .and_then(|()| fs::create_dir(&cache))
        .unwrap();
    for part in ["code", "runtimes"] {
        std::os::unix::fs::symlink(shared.join(part), cache.join(part)).unwrap();
    }
    sandbox
        .with_env("PIP_CONFIG_FILE", "/dev/null")
        .with_env("PIP_INDEX_URL", format!("http://{authority}/simple"))
        .with_env("PIP_RETRIES", "0")
        .with_env("npm_config_registry", format!("http://{authority}/npm/"))
        .with_env("npm_config_fetch_retries", "0")
}

impl Sandbox {
    /// Runs a line of bash under `policy`.
    pub fn bash(&self, policy: &str, line: &str) -> Run {
        self.script("sh", &format!("limits.timeout = '20m'\n{policy}"), line)
    }

    /// The names in a part of the store of packages.
    pub fn stored(&self, part: &str) -> Vec<String> {
        self.state(&format!("cache/packages/1-cpython-314/{part}"))
    }
}

fn answer(releases: &[Release], origin: &str, path: &str) -> Option<Reply> {
    let (kind, name) = path.trim_matches('/').split_once('/')?;
    if kind == "files" {
        let release = releases.iter().find(|release| release.file == name)?;
        return Some(reply(200, &[], release.served.clone()));
    }
    let is_wanted = |release: &&Release| {
        release.name.replace('_', "-") == name && release.manifest.is_some() == (kind == "npm")
    };
    let found = Vec::from_iter(releases.iter().filter(is_wanted));
    let url = |release: &Release| format!("{origin}/files/{}", release.file);
    let latest = &found.last()?.version;
    if kind == "simple" {
        let files = Vec::from_iter(found.iter().map(|release| {
            let hashes = json!({ "sha256": hex::encode(digest(&SHA256, &release.promised)) });
            json!({ "filename": release.file, "url": url(release), "hashes": hashes, "upload-time": release.date })
        }));
        let page = json!({ "meta": { "api-version": "1.1" }, "name": name, "files": files });
        return Some(reply(
            200,
            &[("content-type", "application/vnd.pypi.simple.v1+json")],
            page.to_string(),
        ));
    }
    let mut packument = json!({ "name": name, "dist-tags": { "latest": latest } });
    for release in &found {
        let mut manifest = release.manifest.clone()?;
        let integrity = format!(
            "sha512-{}",
            BASE64_STANDARD.encode(digest(&SHA512, &release.promised))
        );
        manifest["dist"] = json!({ "tarball": url(release), "integrity": integrity });
        packument["versions"][&release.version] = manifest;
        if let Some(date) = &release.date {
            packument["time"][&release.version] = date.clone().into();
        }
    }
    Some(reply(
        200,
        &[("content-type", "application/json")],
        packument.to_string(),
    ))
}
