"""The live server's routes and access guards, through a real HTTP client."""

import asyncio
import base64
import io

import aiohttp
import numpy as np
import psutil
import pytest
import soundfile
from yarl import URL

import tubetalk
from tests.helpers.cli import run_cli
from tests.helpers.live_server import run_live_server
from tubetalk.live import server
from tubetalk.view.poses import compute_poses

ROUTES = ["/", "/assets/live.js", "/settings", "/stream", "/lesson", "/take"]


@pytest.fixture(scope="module")
def url(clips_directory):
    with run_live_server([clips_directory / "00.wav"]) as address:
        yield URL(address)


@pytest.fixture(scope="module")
def samples(clips_directory):
    return soundfile.read(clips_directory / "00.wav", dtype="float32")[0]


def build_route(url, path, **query):
    return url.with_path(path, keep_query=True).update_query(query)


def send_request(url, method="GET", **options):
    async def send():
        async with aiohttp.request(method, url, **options) as response:
            is_json = response.content_type == "application/json"
            return response.status, await (response.json() if is_json else response.text())

    return asyncio.run(send())


def exchange_messages(url, messages, sample_rate=16000, **options):
    """Return the server's reply to each WebSocket message."""

    async def exchange():
        route = build_route(url, "/stream", sample_rate=sample_rate)
        async with aiohttp.ClientSession() as session, session.ws_connect(route, **options) as ws:
            replies = []
            for message in messages:
                await (ws.send_str if isinstance(message, str) else ws.send_bytes)(message)
                replies.append(await ws.receive())
            return replies

    return asyncio.run(exchange())


def test_it_listens_on_loopback_only(url):
    connections = psutil.Process().net_connections()
    listeners = [item.laddr for item in connections if item.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listeners if address.port == url.port] == ["127.0.0.1"]


@pytest.mark.parametrize("path", ROUTES)
def test_every_route_needs_the_token_host_and_origin(url, path):
    route = build_route(url, path)
    method = "POST" if path == "/take" else "GET"
    assert send_request(route, method)[0] != 403
    for token in (None, {"token": ""}, {"token": url.query["token"][:-1]}, {"token": "é"}):
        assert send_request(route.with_query(token), method)[0] == 403
    for headers in (
        {"Host": f"other.invalid:{url.port}"},
        {"Origin": "http://other.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert send_request(route, method, headers=headers)[0] == 403


def test_a_websocket_from_another_origin_is_refused(url):
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        exchange_messages(url, [], origin="http://other.invalid")


def test_only_the_page_assets_are_served(url):
    assert send_request(build_route(url, "/assets/__init__.py"))[0] == 404


def test_each_chunk_is_answered_with_the_newest_pose(url, samples):
    first, second = exchange_messages(url, [samples[:100].tobytes(), samples[100:8000].tobytes()])
    frames = tubetalk.load().stream(16000).push(samples[:8000])
    assert first.json() == {} and second.json()["time"] == frames.times[-1]
    expected = compute_poses(frames, frames.standard_sensors)[-1]
    np.testing.assert_allclose(second.json()["pose"], expected, atol=0.02)


@pytest.mark.parametrize(
    ("message", "close_code"),
    [
        (bytes(server.MAX_CHUNK_BYTES + 4), aiohttp.WSCloseCode.MESSAGE_TOO_BIG),
        (b"abc", aiohttp.WSCloseCode.UNSUPPORTED_DATA),
        ("text", aiohttp.WSCloseCode.UNSUPPORTED_DATA),
        (np.float32("nan").tobytes(), aiohttp.WSCloseCode.UNSUPPORTED_DATA),
    ],
    ids=["too large", "partial sample", "text", "nan"],
)
def test_an_invalid_message_closes_the_connection(url, message, close_code):
    (reply,) = exchange_messages(url, [message])
    assert (reply.type, reply.data) == (aiohttp.WSMsgType.CLOSE, close_code)


def test_a_stream_accepts_the_highest_rate_of_a_browser(url):
    (reply,) = exchange_messages(url, [bytes(server.MAX_CHUNK_BYTES)], sample_rate=768_000)
    assert reply.type == aiohttp.WSMsgType.TEXT


def test_a_refused_stream_is_closed_with_the_reason(url):
    async def receive_close_reason(sample_rate, open_count):
        route = build_route(url, "/stream", sample_rate=sample_rate)
        async with aiohttp.ClientSession() as session:
            websockets = [await session.ws_connect(route) for _ in range(open_count + 1)]
            return (await websockets[-1].receive(timeout=60)).extra

    assert "from 8000 to 768000, not '4000'" in asyncio.run(receive_close_reason(4000, 0))
    assert "at most 8 pages" in asyncio.run(receive_close_reason(16000, server.MAX_STREAM_COUNT))


def test_a_take_returns_its_audio_and_leaves_no_file(url, samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    route = build_route(url, "/take", sample_rate=16000)
    status, take = send_request(route, "POST", data=samples.tobytes())
    assert status == 200 and not list(tmp_path.iterdir())
    recording, _ = soundfile.read(io.BytesIO(base64.b64decode(take["recording"])))
    np.testing.assert_allclose(recording, samples - samples.mean(), atol=1e-4)
    assert len(take["poses"]) == take["table"].count("\n") - 1 == 1 + len(samples) // 200


@pytest.mark.parametrize(
    ("query", "byte_count", "expected_status", "message"),
    [
        ({"sample_rate": "fast"}, 4, 400, "sample_rate must be an integer"),
        ({"sample_rate": 8000, "lesson": 1}, 4, 400, "lesson must be an integer from 0 to 0"),
        ({"sample_rate": 8000}, 0, 400, "no audio"),
        ({"sample_rate": 8000}, 61 * 8000 * 4, 400, "limited to 60 seconds"),
        ({"sample_rate": 8000}, server.MAX_TAKE_BYTES + 4, 413, "Maximum request body size"),
    ],
)
def test_an_invalid_take_is_refused(url, query, byte_count, expected_status, message):
    route = build_route(url, "/take", **query)
    status, text = send_request(route, "POST", data=io.BytesIO(bytes(byte_count)))
    assert status == expected_status and message in text


def test_the_command_explains_why_it_cannot_start(url, tmp_path):
    (tmp_path / "broken.wav").write_text("not audio")
    for arguments, message in [
        ([tmp_path / "broken.wav"], "broken.wav: cannot be decoded"),
        (["--model", tubetalk.UNGUIDED_MODEL], "cannot stream"),
        (["--port", url.port], f"cannot listen on --port {url.port}"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_cli("live", *arguments, "--no-browser")
