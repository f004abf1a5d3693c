"""A session's files, as tools and as resources."""

import base64

import pytest
from mcp import MCPError

pytestmark = pytest.mark.anyio

WRITABLE = "[[dir]]\npath = './work'\naccess = 'write'\n"


async def test_files_are_put_listed_compared_and_returned(sandbox, way):
    (sandbox.root / "work/.env").write_text("secret")
    async with sandbox.connect(way, WRITABLE + "hide = ['.env']", "--max-output", "2000") as client:
        put = await client.call_tool("write_file", {"session": "new", "path": "in/é #.html", "text": "<b>\n"})
        session = put.content[1].text.split()[1]

        async def use(tool, **arguments):
            return (await client.call_tool(tool, {"session": session, **arguments})).content

        await use("write_file", path="raw.pdf", base64=base64.b64encode(b"\xff\0").decode())
        await use("run_bash", code="cp in/* copy.txt; seq 10000 > /tmp/long")
        assert (await use("list_files"))[0].text == "copy.txt\nin/\nraw.pdf\n"
        patch = (await use("diff"))[0].text
        assert "+++ b/copy.txt" in patch and str(sandbox.root) not in patch

        page = (await use("read_file", path="in/é #.html"))[0].resource
        assert (page.text, page.mime_type) == ("<b>\n", "text/plain")
        assert (await client.read_resource(page.uri)).contents[0].text == "<b>\n"
        raw = (await use("read_file", path="/work/raw.pdf"))[0].resource
        assert (base64.b64decode(raw.blob), raw.mime_type) == (b"\xff\0", "application/pdf")
        start, link = await use("read_file", path="/tmp/long")
        assert len(start.text) < 2300
        assert (await client.read_resource(link.uri)).contents[0].text.count("\n") == 10000

        assert (await use("read_file", path=".env"))[0].text == "cannot read .env: no such file or directory"
        with pytest.raises(MCPError, match="no such file"):
            await client.read_resource(f"wasmhost://{session}/work/.env")
        assert "give either `text` or `base64`" in (await use("write_file", path="a"))[0].text
        assert not (sandbox.root / "work/copy.txt").exists()
        await use("close_session")
    assert (sandbox.root / "work/copy.txt").read_text() == "<b>\n"


async def test_a_resource_that_was_read_labels_every_later_call(sandbox, site):
    (sandbox.root / "work/key").write_text("k")
    fetch = {"code": f"import urllib.request as r; r.urlopen('{site.origin}')"}
    async with sandbox.connect("stdio auto", f"{WRITABLE}label = 'secret'\n{site.rule}") as client:
        opened = await client.call_tool("run_python", {**fetch, "session": "new"})
        await client.read_resource(f"wasmhost://{opened.structured_content['session']}/work/key")
        assert not opened.is_error and (await client.call_tool("run_python", fetch)).is_error
    assert len(site.paths) == 1
