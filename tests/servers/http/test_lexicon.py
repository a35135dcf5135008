import pytest


async def tag_of(server):
    async with server.client.get(f"{server.url}/v1/lexicon") as response:
        return response.headers["ETag"]


async def put(server, text, tag, status=200):
    headers = {"If-Match": tag} if tag else {}
    return await server.ask("PUT", "/v1/lexicon", status, json={"text": text}, headers=headers)


async def test_a_stale_tag_is_refused_and_the_file_stays(server):
    file = server.app.live.current.lexicon_file
    first = await tag_of(server)
    await put(server, "a = one\n", first)
    await put(server, "b = two\n", first, 412)
    second = await tag_of(server)
    file.write_text("a = one\nc = by hand\n")
    await put(server, "b = two\n", second, 412)
    assert file.read_text() == "a = one\nc = by hand\n"


@pytest.mark.parametrize("form", ["{}", "W/{}", '"other", {}', "*", ""])
async def test_a_tag_that_matches_or_none_replaces_it(server, form):
    assert (await put(server, "a = b", form.format(await tag_of(server))))["text"] == "a = b\n"
