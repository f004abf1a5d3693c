"""Figures and tables in a call's result."""

import pytest

pytestmark = pytest.mark.anyio

PICTURE = "class Picture:\n    def _repr_png_(self): return b'\\x89PNG\\r\\n\\x1a\\n'\n"


async def test_an_image_is_image_content_and_never_text(sandbox):
    async with sandbox.connect("stdio auto", "") as client:
        step = await client.call_tool("run_python", {"code": f"{PICTURE}Picture()", "session": "new"})
        text, image = step.content
        assert (image.type, image.mime_type, image.data) == ("image", "image/png", "iVBORw0KGgo=")
        assert "[displayed 1 output]" in text.text
        assert step.structured_content["outputs"] == [{"mime": "image/png"}]

        code = f"{PICTURE}import wit_world\nwit_world.imports.outputs.show('text/csv', b'a,b')\n"
        many = await client.call_tool("run_python", {"code": code + "display(*[Picture()] * 30)"})
        assert [part.type for part in many.content] == ["text", "text", *["image"] * 19]
        assert many.structured_content["outputs"][0] == {"mime": "text/csv", "data": "a,b"}
        assert "11 more are left out" in many.content[0].text


async def test_tables_share_one_limit_and_a_huge_image_is_left_out(sandbox):
    code = """from wit_world.imports.outputs import show
show('image/png', b'\\x89PNG\\r\\n\\x1a\\n' + bytes(3 << 20))
for _ in range(10): show('text/csv', b'a,b\\n' * 25_000)"""
    async with sandbox.connect("stdio auto", "") as client:
        _, image, *tables = (await client.call_tool("run_python", {"code": code})).content
        assert "left out; make it smaller" in image.text
        assert len(tables) == 10 and sum(len(table.text) for table in tables) < 100_000
