"""Properties of a list's order, against a plain sort."""

from itertools import chain

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from turnkeep.core.listing import Change, Listing, ListState, Query, RowBatch, Shelf, merged

places = st.tuples(st.booleans(), st.integers(0, 3), st.sampled_from("abcdefgh"))
shelves = st.builds(Shelf, st.sampled_from(["support", "Sales"]), st.booleans(), st.booleans())
histories = st.lists(st.tuples(places, st.none() | shelves), max_size=25).map(
    lambda steps: [Change((*place, version), shelf) for version, (place, shelf) in enumerate(steps)]
)
queries = st.builds(Query, st.integers(1, 4), st.booleans(), st.sampled_from([None, "sales"]), st.booleans())


def expected(changes, query):
    latest = {change.row[2]: change for change in changes}.values()
    fitting = [
        change.row[:3]
        for change in latest
        if change.shelf
        and change.shelf.archived == query.archived
        and query.agent in (None, change.shelf.agent.lower())
        and (change.shelf.own or not query.own_only)
    ]
    return sorted(fitting, reverse=True)


def paged(listing, query):
    found = []
    while page := listing.page(msgspec.structs.replace(query, before=found[-1] if found else None)).places:
        assert len(page) <= query.limit
        found += page
    return found


def continued(listing):
    return Listing(msgspec.json.decode(msgspec.json.encode(listing.state()), type=ListState))


@given(histories, queries, st.data())
def test_pages_hold_each_chats_latest_row_in_whatever_order_and_however_often_changes_arrive(changes, query, data):
    listing = Listing(ListState())
    for change in data.draw(st.permutations(changes + changes[::3])):
        listing.apply(RowBatch([change]))
    assert paged(listing, query) == expected(changes, query)


@given(histories, queries, st.integers(0, 25))
def test_a_list_is_the_same_after_continue_as_new(changes, query, split):
    listing = Listing(ListState())
    listing.apply(RowBatch(changes[:split]))
    listing = continued(listing)
    assert paged(listing, query) == expected(changes[:split], query)
    listing.apply(RowBatch(changes[split:]))
    assert paged(listing, query) == expected(changes, query)


@given(st.lists(st.sets(places), min_size=1, max_size=4), st.integers(1, 5))
def test_merging_each_lists_first_page_gives_the_first_page_of_them_all(lists, limit):
    own, *teams = (sorted(each, reverse=True)[:limit] for each in lists)
    first = sorted(set().union(*lists), reverse=True)[:limit]
    assert merged(own, chain(*teams), limit) == [(place, any(place in team for team in lists[1:])) for place in first]


def test_a_list_is_whole_only_once_it_has_seen_both_ends_of_one_rebuild():
    listing = Listing(ListState())
    for batch in (RowBatch(ends="begun before the loss"), RowBatch(begins="a"), RowBatch(ends="b")):
        listing.apply(batch)
        listing = continued(listing)
        assert not listing.page(Query(1)).whole
    listing.apply(RowBatch(ends="a"))
    assert continued(listing).page(Query(1)).whole
