"""The live server's routes and access guards, through a real HTTP client."""

import asyncio
import base64
import io
import shutil
from dataclasses import asdict

import aiohttp
import numpy as np
import psutil
import pytest
import soundfile
from yarl import URL

import tubetalk
from learner.storage.discovery import find_recordings
from tests.helpers.cli import run_cli
from tests.helpers.live_server import run_live_server
from tests.helpers.spoken_sentences import synthesize_phones
from tubetalk.feedback.records import PhoneFeedback
from tubetalk.live import drags, server, takes
from tubetalk.live.lessons import Lessons
from tubetalk.view.poses import compute_poses

POST_ROUTES = ["/take", "/edit", "/summary"]
ROUTES = ["/", "/assets/live.js", "/settings", "/stream", "/lesson", *POST_ROUTES]


@pytest.fixture(scope="module")
def lesson_samples():
    return synthesize_phones("pau m aa aa m iy iy pau").astype(np.float32)


@pytest.fixture(scope="module")
def url(lesson_samples, tmp_path_factory):
    path = tmp_path_factory.mktemp("lesson") / "00.wav"
    soundfile.write(path, lesson_samples, 16000, "FLOAT")
    with run_live_server([path]) as address:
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


def decode_audio(content):
    return soundfile.read(io.BytesIO(base64.b64decode(content)))[0]


def post_take(url, samples, **query):
    route = build_route(url, "/take", sample_rate=16000, **query)
    return send_request(route, "POST", data=samples.tobytes())[1]


def post_edit(url, query, preview=None, **changes):
    drag = {"handle": "tb", "start": 0.4, "end": 0.6, "x_mm": 0, "y_mm": 0} | changes
    body = {"edits": [drag]} | ({"preview": preview} if preview else {})
    return send_request(build_route(url, "/edit", **query), "POST", json=body)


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
    method = "POST" if path in POST_ROUTES else "GET"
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
    recording = decode_audio(take["recording"])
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


def test_guessed_phones_get_no_advice(url, lesson_samples):
    _, lesson = send_request(build_route(url, "/lesson", lesson=0))
    assert (lesson["has_text"], lesson["text"]) == (False, "")
    feedback = post_take(url, lesson_samples, lesson=0)["feedback"]
    assert (feedback["status"], feedback["flagged"]) == ("no_text", [])


def test_the_summary_counts_each_phones_flags(url):
    phone = PhoneFeedback("v", "v", "very", 0, 0.1, 0.2)
    phones = [asdict(phone), asdict(phone) | {"is_flagged": True, "heard": "b", "score": 3}]
    _, (row,) = send_request(build_route(url, "/summary"), "POST", json=phones)
    assert (row["count"], row["flagged_count"], row["heard"], row["mean_score"]) == (2, 1, "b", 1.5)


def test_a_take_is_returned_although_its_lesson_fails(url, lesson_samples):
    take = post_take(url, lesson_samples, lesson=0, text="many more words " * 30)
    assert "cannot be compared" in take["error"] and "feedback" not in take
    assert len(decode_audio(take["recording"])) == len(lesson_samples)


def test_lessons_with_equal_stems_have_distinct_names(clips_directory, tmp_path):
    paths = [shutil.copy(clips_directory / "00.wav", tmp_path / name) for name in ("a.wav", "a.au")]
    assert len(set(Lessons(tubetalk.load(), find_recordings(paths)).names)) == 2


@pytest.mark.parametrize(
    ("handle", "x_mm", "y_mm"),
    [("tt", 0, 6), ("tb", 0, 6), ("td", -6, 0), ("lips", 0, 5), ("lips", -5, 0), ("velum", 0, -8)],
)
def test_a_dragged_handle_follows_the_drag_and_changes_only_its_span(url, handle, x_mm, y_mm):
    _, original = post_edit(url, {"lesson": 0}, [0.1, 0.9])
    _, edited = post_edit(url, {"lesson": 0}, [0.1, 0.9], handle=handle, x_mm=x_mm, y_mm=y_mm)
    frame = 40 - edited["first_frame"]  # at 0.5 s
    pose_change = np.subtract(edited["poses"][frame], original["poses"][frame])
    direction = np.array([x_mm, y_mm]) / np.hypot(x_mm, y_mm)
    assert drags.HANDLES[handle].weights @ pose_change @ direction > 1
    before, after = decode_audio(original["recording"]), decode_audio(edited["recording"])
    assert np.array_equal(before[:1600], after[:1600])  # 0.1 to 0.2 s
    assert (after - before)[5600:7200].std() > 0.05 * before[5600:7200].std()


def test_only_the_latest_takes_can_be_edited(url, lesson_samples, monkeypatch):
    monkeypatch.setattr(takes, "CACHED_TAKE_COUNT", 1)
    old_id, new_id = (post_take(url, lesson_samples)["take_id"] for _ in range(2))
    assert post_edit(url, {"take": old_id})[0] == 410
    _, files = post_edit(url, {"take": new_id}, y_mm=4)
    assert len(decode_audio(files["recording"])) == len(lesson_samples)
    assert files["table"].count("\n") - 2 == len(lesson_samples) // 200


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"handle": "nose"}, "handle must be one of"),
        ({"y_mm": 17}, "limited to ±16"),
        ({"y_mm": float("nan")}, "limited to ±16"),
        ({"start": 0.7}, "not a span"),
        ({"x_mm": "far"}, "the body must be"),
        ({"preview": [1, 0]}, "preview must be a span"),
    ],
)
def test_an_invalid_edit_is_refused(url, changes, message):
    status, text = post_edit(url, {"lesson": 0}, **changes)
    assert status == 400 and message in text


def test_an_invalid_summary_or_text_is_refused(url):
    assert send_request(build_route(url, "/summary"), "POST", json=[{"ipa": "a"}])[0] == 400
    status, text = send_request(build_route(url, "/lesson", lesson=0, text="語" * 1501))
    assert status == 400 and "limited to 1500 characters" in text


def test_the_command_explains_why_it_cannot_start(url, tmp_path):
    (tmp_path / "broken.wav").write_text("not audio")
    for arguments, message in [
        ([tmp_path / "broken.wav"], "broken.wav: cannot be decoded"),
        (["--model", tubetalk.UNGUIDED_MODEL], "cannot stream"),
        (["--port", url.port], f"cannot listen on --port {url.port}"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_cli("live", *arguments, "--no-browser")
