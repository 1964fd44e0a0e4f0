import pytest

from spatialkernel.cli.options import parse_widths


@pytest.mark.parametrize(
    ("words", "widths"),
    [
        (["30"], 30),
        (["5min"], "5min"),
        (["time=5min", "range=60"], {"time": "5min", "range": 60}),
        (["time = 5 min, range=6e1"], {"time": "5 min", "range": 60}),
    ],
)
def test_widths(words, widths):
    assert parse_widths(words) == widths


@pytest.mark.parametrize("words", [["30", "60"], ["x="], ["x=1", "x=2"], ["30", "x=1"]])
def test_unclear_widths_are_refused(words):
    with pytest.raises(ValueError, match="time=5min range=60"):
        parse_widths(words)
