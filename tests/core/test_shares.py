from hypothesis import given
from hypothesis import strategies as st

from turnkeep.core.shares import ALWAYS_ROOM, NEW_TURNS, Claimant, Shares

KIM, LEE, OTHER = Claimant("acme", "kim"), Claimant("acme", "lee"), Claimant("other", "kim")


def flood(shares, claimants, *, is_slow=False, apart=1):
    """The places that they get, if none of their turns ever ends."""
    places = (shares.take(who, number * apart, is_slow=is_slow) for number, who in enumerate(claimants))
    return [place for place in places if place]


def test_ten_floods_of_slow_turns_leave_room_for_anyone_else():
    shares = Shares(900)
    flood(shares, [Claimant(f"tenant {number}", "kim") for number in range(10) for _ in range(5000)])
    assert len(flood(shares, [Claimant("tenant 0", "lee"), OTHER])) == 2


def test_thousands_of_people_in_one_tenant_leave_room_for_another():
    shares = Shares(900)
    flood(shares, [Claimant("acme", str(number)) for number in range(5000)])
    assert len(flood(shares, [OTHER] * 20)) == 20


def test_a_slow_loop_and_a_rush_each_make_a_worker_full():
    assert len(flood(Shares(900), [KIM] * 500, is_slow=True)) == ALWAYS_ROOM
    assert len(flood(Shares(900), [KIM] * 500, apart=0)) == NEW_TURNS


def test_a_freed_place_is_kept_for_whoever_has_less_until_they_are_overdue():
    for waiter in (LEE, OTHER):
        shares = Shares(30)
        shares.release(flood(shares, [KIM] * 30)[0])
        shares.note_waiting("chat", waiter, until=105)
        assert shares.take(KIM, 100, is_slow=False) is None
        assert shares.take(KIM, 106, is_slow=False)


def test_a_chat_comes_before_a_job():
    shares, job = Shares(30), KIM._replace(is_job=True)
    shares.release(flood(shares, [KIM] * 30)[0])
    shares.note_waiting("chat", KIM, until=105)
    shares.note_waiting("job", job, until=105)
    assert shares.take(job, 100, is_slow=False) is None
    assert shares.take(KIM, 100, is_slow=False)


def test_a_long_backlog_slows_only_its_own_sender():
    shares = Shares(30)
    for number, who in enumerate([KIM] * 5000 + [LEE, OTHER]):
        shares.note_waiting(str(number), who, until=1)
    assert shares.pause_for(KIM) > 60 and max(shares.pause_for(LEE), shares.pause_for(OTHER)) < 1


claimants = st.builds(Claimant, st.sampled_from("ab"), st.sampled_from("xyz"), st.booleans())


@given(st.integers(1, 20), st.lists(claimants, max_size=40), st.lists(claimants, min_size=1, max_size=6))
def test_the_ceiling_holds_and_free_room_goes_to_someone(max_turns, running, waiting):
    shares = Shares(max_turns)
    places = flood(shares, running)
    assert len(places) <= max_turns
    if places:
        shares.release(places[0])
    for number, who in enumerate(waiting):
        shares.note_waiting(str(number), who, until=1000)
    assert flood(shares, waiting)
