# Runs each line of the file $1 in a fresh copy of a small tree, and prints what it did. Two shells that print the
# same agree. The tests run it with bash and the GNU tools, and then in the sandbox.
export LC_ALL=C.UTF-8 TZ=UTC
umask 022
top=$PWD
mkdir -p fixture/d/sub fixture/e fixture/empty
cd fixture || exit
printf 'alpha one\nbeta two\n\nGamma three\n  delta four\nalpha five\nfoo.bar(x)\n\tlast line\n' > a
printf 'alpha one\nbeta 2\n\nGamma three\n  delta four\nnew\nalpha five\nfoo.bar(x)\n' > b
printf '10,b,x\n9,a,y\n-3,B,z\n10,a,w\n2.5,c,v\n' > csv
printf 'one\ntwo' > noend
printf 'a\r\nb\r\n' > crlf
printf 'caf\xc3\xa9 \xc3\x89\n' > utf
printf 'Y2Fm6SBvawpwbGFpbiBvawo=' | base64 -d > latin
printf 'ok\0bin\n' > bin
seq 30 > n
: > zero
printf 'def f(x):\n    return x + 1\n\nclass A:\n    def g(self):\n        pass\n' > d/m.py
printf 'alpha\n' > d/sub/t.txt
printf 'alpha hidden\n' > d/.dot
printf 'def f(x):\n    return x + 2\n' > e/m.py
printf '#!/bin/sh\necho "ran $0 $*"\n' > run.sh
chmod +x run.sh
ln -s a link
ln -s d dlink
ln -s nowhere broken
touch -d '2020-01-02 03:04:05' a b n d/m.py e/m.py
touch -d '2021-01-02 03:04:05' csv
cd "$top" || exit

describe() {
    find . -printf '%p %y %m %l\n' -type f -exec md5sum {} + | sort
}

(cd fixture && describe) > before
while IFS= read -r line; do
    case $line in '' | '#'*) continue ;; esac
    [ -d tree ] || cp -a fixture tree
    printf '\n=== %s\n' "$line"
    (cd tree && eval "$line") < /dev/null > stdout 2> stderr
    status=$?
    cat -v stdout
    echo "[status $status$([ -s stderr ] && echo ', with a message')]"
    (cd tree && describe) | diff before - || rm -rf tree
    case $line in *touch*) rm -rf tree ;; esac
done < "$1"
