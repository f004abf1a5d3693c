"""A session's files, from outside."""

import errno
import pickle
from pathlib import PurePosixPath

import pytest
import wasmhost
from wasmhost import DirEntry


def test_the_caller_and_the_guest_share_the_staged_files(tmp_path, writable):
    (tmp_path / "old.txt").write_text("before\n")
    with wasmhost.session(writable) as session:
        session.write_file("/work/deep/er/data.bin", bytes(range(256)))
        session.write_file(PurePosixPath("old.txt"), "é\n")
        assert session.run("len(open('deep/er/data.bin', 'rb').read())").value == 256
        session.run("open('/tmp/made', 'w').write('by the guest')")
        assert session.read_file("/tmp/made") == b"by the guest"
        assert session.list() == [DirEntry("deep", "directory"), DirEntry("old.txt", "file")]
        assert "-before\n+é\n" in session.diff().decode()
        assert (tmp_path / "old.txt").read_text() == "before\n"
    assert (tmp_path / "old.txt").read_text() == "é\n"
    for call in (session.diff, session.list, lambda: session.read_file("old.txt")):
        with pytest.raises(wasmhost.Error, match="is closed") as caught:
            call()
        assert caught.value.kind == "ended"


@pytest.mark.parametrize(
    ("method", "path", "kind", "number"),
    [
        ("read_file", "absent", FileNotFoundError, errno.ENOENT),
        ("read_file", "secret", FileNotFoundError, errno.ENOENT),
        ("read_file", "/data", IsADirectoryError, errno.EISDIR),
        ("list", "open", NotADirectoryError, errno.ENOTDIR),
        ("write_file", "open", PermissionError, errno.EACCES),
        ("read_file", "", OSError, errno.EINVAL),
    ],
)
def test_a_failure_is_both_an_os_error_and_ours(tmp_path, method, path, kind, number):
    (tmp_path / "secret").write_text("hidden")
    (tmp_path / "open").write_text("shown")
    with wasmhost.session({"dir": [{"path": tmp_path, "mount": "/data", "hide": ["secret"]}]}) as session:
        with pytest.raises(kind, match=f"^cannot .*{path}") as caught:
            getattr(session, method)(path, *(["x"] if method == "write_file" else []))
        assert session.read_file("open") == b"shown"
    assert caught.value.filename == path
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, wasmhost.FileError) and isinstance(error, wasmhost.Error)
        assert (error.kind, error.errno, str(error)) == ("file", number, str(caught.value))


@pytest.mark.anyio
async def test_they_can_be_awaited(writable):
    async with wasmhost.asession(writable) as session:
        await session.write_file("a", "one\n")
        assert await session.read_file("a") == b"one\n"
        assert await session.list("/work") == [DirEntry("a", "file")]
        assert b"+one\n" in await session.diff()
        with pytest.raises(FileNotFoundError):
            await session.read_file("b")


def test_a_tool_cannot_wait_for_the_files_of_its_own_session():
    def peek():
        return session.list("/tmp")

    with wasmhost.session({"tool": [{"name": "peek"}]}, tools=[peek]) as session:
        assert "what it waits for" in session.run("from wasmhost import tools; tools.peek()").error
        assert peek() == []
