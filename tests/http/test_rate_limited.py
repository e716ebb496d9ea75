from tests.system import said


async def test_a_turn_past_a_limit_gets_429_and_may_be_repeated_under_its_key(http, acme, kim):
    await acme.configure(turns_per_minute=1)
    await said(kim)
    headers = {"Authorization": f"Bearer {(await acme.create_token(person='kim')).secret}", "Idempotency-Key": "second"}
    request = {"json": {"agent": "support", "message": "Hi"}, "headers": headers}
    refused = await http.post("/chats", **request)
    assert (refused.status_code, refused.json()["code"]) == (429, "rate_limited")
    assert 0 < int(refused.headers["Retry-After"]) <= 60
    await acme.configure(turns_per_minute=None)
    assert (await http.post("/chats", **request)).is_success
