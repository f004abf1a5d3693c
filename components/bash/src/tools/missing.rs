//! What to do instead, for commands that agents expect and the sandbox lacks.

pub fn hint(name: &str) -> Option<&'static str> {
    Some(match name {
        "perl" | "ruby" | "php" | "lua" => "Use `sed -E`, `awk` or `python -c`",
        "hg" | "svn" => "Use `git`, or keep a copy with `cp` and use `diff -ru` or `patch`",
        "gh" | "glab" => "Use `curl` on the forge's API, where the policy allows it",
        "uv" | "uvx" | "pipx" | "conda" | "poetry" => "Use `pip` and `python`",
        "virtualenv" => "Use `python -m venv`",
        "yarn" | "pnpm" | "bun" => "Use `npm` and `npx`",
        "apt" | "apt-get" | "apk" | "dnf" | "yum" | "brew" => {
            "Native programs cannot run. `pip` and `npm` install what the policy allows"
        }
        "sudo" | "su" | "doas" => "There is one user. Run the command without it",
        "chown" | "chgrp" => "Files have no owners here. Leave this command out",
        "vi" | "vim" | "nvim" | "nano" | "emacs" | "ed" | "code" => {
            "Edit with `sed -i` or `patch`, or write the file with `cat > FILE <<'EOF'`"
        }
        "less" | "more" => "Use `cat`, `head` or `sed -n '1,80p'`",
        "man" | "info" => "Try the command with --help",
        "gcc" | "g++" | "cc" | "c++" | "clang" | "cmake" | "rustc" | "cargo" | "go" | "java"
        | "javac" => {
            "There are no compilers, and native programs cannot run. Use `python` or `node`"
        }
        "python2" | "python2.7" => "Use `python3`",
        "ps" | "top" | "pgrep" | "pkill" | "killall" => "Use `jobs -l`, and `kill %1` or `kill $!`",
        "df" | "free" | "uptime" => {
            "The sandbox has limits, and no disk or machine to measure. `du` shows what files take"
        }
        "ssh" | "scp" | "rsync" | "nc" | "ping" | "dig" | "nslookup" | "telnet" => {
            "The only network is HTTP to the hosts that the policy grants. Use `curl`, or `cp -a` for local files"
        }
        "mkfifo" | "mknod" => "Use a pipe, `<(…)` or `coproc`",
        "openssl" => "Use `sha256sum`, `base64`, /dev/urandom, or Python's hashlib and secrets",
        "xz" | "unxz" | "zstd" | "7z" => "Use `gzip` or `bzip2`",
        "zip" | "unzip" => "Use `python -m zipfile` with -c, -e or -l, or `tar`",
        "iconv" => "Use Python's `bytes.decode` and `str.encode`",
        "dos2unix" => r"Use `sed -i 's/\r$//'`",
        "watch" => "Use `while sleep 2; do …; done`",
        "parallel" => "Use `xargs -P`",
        "fd" | "locate" => "Use `find`",
        "ag" | "ack" => "Use `grep -rn` or `rg`",
        "yq" => "Use `jq` for JSON, or `python`",
        "docker" | "podman" | "kubectl" | "systemctl" | "service" => {
            "There are no containers or services here"
        }
        _ => return None,
    })
}
