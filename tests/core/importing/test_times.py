from datetime import UTC, datetime

import pytest

from turnkeep import Invalid
from turnkeep.core.importing.reading import read_chat
from turnkeep.core.views import moment

WHEN = datetime(2024, 3, 1, 14, 30, tzinfo=UTC)


def times(*values, field="created_at", **options):
    chat = read_chat([{"role": "user", "content": "Hi", field: value} for value in values], **options)
    return [turn.at and moment(turn.at) for turn in chat.turns]


@pytest.mark.parametrize(
    "value",
    [
        WHEN,
        "2024-03-01T14:30:00Z",
        " 2024-03-01t14:30:00z ",
        "2024-03-01 15:30:00.000+01",
        "2024-03-01 14:30 UTC",
        "2024/03/01 14:30 GMT",
        "Fri, 01 Mar 2024 14:30:00 GMT",
        "Fri Mar 01 2024 15:30:00 GMT+0100 (Central European Standard Time)",
        "March 1st, 2024 at 9:30\u202fAM -05:00",
        "01.03.2024 14:30 UTC",
        1709303400,
        1709303400.0,
        "1709303400",
        1709303400000,
        1709303400000000000,
    ],
)
def test_a_time_is_read_however_it_is_spelled(value):
    assert times(value) == [WHEN]


@pytest.mark.parametrize("field", ["createdAt", "timestamp", "create_time", "Sent At", "time"])
def test_a_time_is_found_under_its_usual_names(field):
    assert times(WHEN, field=field) == [WHEN]


@pytest.mark.parametrize(
    ("value", "why", "options"),
    [
        ("2024-03-01 15:30", "has no zone", {"timezone": "Europe/Berlin"}),
        (datetime(2024, 3, 1, 16, 30), "has no zone", {"timezone": "+02:00"}),
        ("20240301143000", "has no zone", {"timezone": "utc"}),
        ("03/01/2024 14:30Z", "more than one way", {"date_order": "mdy"}),
        ("1/3/24 14:30Z", "more than one way", {"date_order": "dmy"}),
        ("1 March 2024 8:30 CST", "several time zones", {"timezone": "America/Chicago"}),
    ],
)
def test_an_ambiguous_time_says_why_and_an_option_settles_it(value, why, options):
    with pytest.raises(Invalid, match=f"Record 1: .*{why}"):
        times(value)
    assert times(value, **options) == [WHEN]


@pytest.mark.parametrize("value", ["14:30Z", "March 2024", "soon", "2024-02-30T00:00Z", 0, 45352.6, True, "0001-01-01"])
def test_what_is_no_whole_time_is_not_guessed_at(value):
    with pytest.raises(Invalid, match="Record 1: "):
        times(value, timezone="UTC")


def test_a_date_that_breaks_the_given_order_is_refused():
    with pytest.raises(Invalid, match="date order"):
        times("13/01/2024 10:00Z", date_order="mdy")


def test_a_missing_time_is_its_neighbours_and_clocks_may_differ_a_little():
    assert times(None, WHEN, "", "2024-03-01T14:29:58Z") == [WHEN] * 4
    assert times(None, None) == [None, None]
    with pytest.raises(Invalid, match=r"Record 2: .*oldest message first"):
        times(WHEN, "2024-02-01T00:00Z")
