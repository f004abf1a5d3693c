"""Figures and tables, and how a notebook shows them."""

import pickle

import wasmhost
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

PNG = b"\x89PNG\r\n\x1a\n"
SHOW = f"""from wit_world.imports.outputs import show
show('image/png', {PNG!r})
show('text/csv', b'name\\n<img src=x onerror=alert(1)>')"""


def test_a_report_and_a_step_have_them():
    expected = (
        wasmhost.Output("image/png", PNG),
        wasmhost.Output("text/csv", b"name\n<img src=x onerror=alert(1)>"),
    )
    report = wasmhost.run(SHOW)
    assert pickle.loads(pickle.dumps(report)).outputs == expected
    assert report.summary().startswith("[displayed image/png]\nname\n")
    with wasmhost.session() as session:
        assert session.run(SHOW).outputs == expected
        assert session.run("1").outputs == ()


def test_many_tables_share_one_budget_in_a_summary():
    source = "from wit_world.imports.outputs import show\nfor _ in range(20): show('text/csv', b'x' * 9000)"
    assert len(wasmhost.run(source).summary(limit=2000)) < 4000


def test_a_notebook_shows_them_and_a_cell_stays_text(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(user_ns={"report": wasmhost.run(SHOW)})
    try:
        with capture_output() as captured:
            shell.run_cell("report").raise_error()
    finally:
        InteractiveShell.clear_instance()
    text, image, table = (output.data for output in captured.outputs)
    assert text["text/plain"].startswith("Report(")
    assert image["image/png"] == "iVBORw0KGgo="
    assert "<td>&lt;img src=x onerror=alert(1)&gt;</td>" in table["text/html"]
