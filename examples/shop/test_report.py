from report import revenue


def test_refunds_are_no_revenue() -> None:
    assert revenue()["south"] == 84
