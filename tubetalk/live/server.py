"""The routes of `tubetalk live`. Only this machine's user reaches them, through the printed URL."""

import asyncio
import contextlib
import dataclasses
import secrets
import socket
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler, Middleware

from learner.audio.mel import FRAME_RATE
from trm.errors import InputError
from tubetalk.feedback.summary import summarize_phones
from tubetalk.live import requests
from tubetalk.live.drags import serialize_handles
from tubetalk.live.lessons import MAX_RECORDING_SECONDS
from tubetalk.live.takes import (
    LessonRequest,
    TakeAnalyzer,
    render_files,
    render_preview,
    serialize_poses,
)
from tubetalk.result import Result
from tubetalk.streaming import Frames
from tubetalk.view.anatomy import serialize_anatomy
from tubetalk.view.assets import read_asset
from tubetalk.view.poses import POSE_TRACK_NAMES, compute_poses

MAX_CHUNK_BYTES = 2**18
MAX_TAKE_BYTES = MAX_RECORDING_SECONDS * requests.MAX_SAMPLE_RATE * requests.SAMPLE_DTYPE.itemsize
MAX_REQUEST_LINE_BYTES = 2**15  # a character of `text` takes up to 12 bytes in a URL
MAX_STREAM_COUNT = 8
MAX_CLOSE_REASON_BYTES = 123  # the WebSocket protocol's limit
SHUTDOWN_TIMEOUT_SECONDS = 1
WARMUP_SAMPLE_RATE = 48_000
TOKEN_PLACEHOLDER = "{{token}}"
SCRIPT_NAMES = (
    *("decoding.js", "mouth.js", "player.js", "live.js", "live-capture.js", "live-clip.js"),
    *("live-feedback.js", "live-microphone.js", "live-panel.js", "live-requests.js"),
    "live-session.js",
)
ASSET_TYPES = {"live.css": "text/css"} | dict.fromkeys(SCRIPT_NAMES, "text/javascript")
LOOPBACK_ADDRESS = "127.0.0.1"
HOST_NAMES = (LOOPBACK_ADDRESS, "localhost")
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "media-src blob:; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # the URL holds the token
    "X-Content-Type-Options": "nosniff",
}


class LiveServer:
    """Streams run on the event loop, because a chunk takes milliseconds. Takes use a thread."""

    def __init__(self, analyzer: TakeAnalyzer) -> None:
        self._analyzer = analyzer
        self._token = secrets.token_urlsafe()
        self._executor = ThreadPoolExecutor(1)
        self._websockets: set[web.WebSocketResponse] = set()
        # This checks that the model streams, and compiles kernels that would delay the first frame.
        stream = analyzer.model.stream(WARMUP_SAMPLE_RATE)
        _serialize_last_frame(stream.push(np.zeros(WARMUP_SAMPLE_RATE // 4, np.float32)))
        analyzer.warm_up()

    @contextlib.asynccontextmanager
    async def listen(self, port: int = 0) -> AsyncIterator[str]:
        """Serve on the loopback interface, and yield the page's URL. Port 0 takes a free port."""
        try:
            listener = socket.create_server((LOOPBACK_ADDRESS, port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot listen on `port` {port}: {error}") from None
        port = listener.getsockname()[1]
        runner = web.AppRunner(
            self._build_application(port),
            access_log=None,  # URLs hold the token
            max_line_size=MAX_REQUEST_LINE_BYTES,
            shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS,
        )
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield f"http://{LOOPBACK_ADDRESS}:{port}/?token={self._token}"
        finally:
            await runner.cleanup()
            self._executor.shutdown(wait=False, cancel_futures=True)

    def _build_application(self, port: int) -> web.Application:
        application = web.Application(
            middlewares=[_build_access_guard(self._token, port), _report_input_errors],
            client_max_size=MAX_TAKE_BYTES,
        )
        application.on_response_prepare.append(_add_security_headers)
        application.on_shutdown.append(self._close_websockets)
        application.add_routes(
            [
                web.get("/", self._get_page),
                web.get("/assets/{name}", _get_asset),
                web.get("/settings", self._get_settings),
                web.get("/stream", self._stream_poses),
                web.get("/lesson", self._get_lesson),
                web.post("/take", self._analyze_take),
                web.post("/edit", self._render_edits),
                web.post("/summary", self._summarize_session),
            ]
        )
        return application

    async def _get_page(self, request: web.Request) -> web.Response:
        page = read_asset("live.html").replace(TOKEN_PLACEHOLDER, self._token)
        return web.Response(text=page, content_type="text/html")

    async def _get_settings(self, request: web.Request) -> web.Response:
        settings = {
            "anatomy": serialize_anatomy(),
            "lesson_names": self._analyzer.lessons.names,
            "handles": serialize_handles(),
            "frame_rate": FRAME_RATE,
            "max_take_seconds": MAX_RECORDING_SECONDS,
            "max_text_length": requests.MAX_TEXT_LENGTH,
            "max_chunk_bytes": MAX_CHUNK_BYTES,
        }
        return web.json_response(settings)

    async def _stream_poses(self, request: web.Request) -> web.WebSocketResponse:
        """Answer each binary message of samples with the newest frame that it completes.

        A stream is refused after the handshake, because a browser hides a failed one's response.
        """
        # aiohttp refuses a message of max_msg_size bytes or more.
        websocket = web.WebSocketResponse(max_msg_size=MAX_CHUNK_BYTES + 1, compress=False)
        self._websockets.add(websocket)
        try:
            await websocket.prepare(request)
            if len(self._websockets) > MAX_STREAM_COUNT:
                reason = f"at most {MAX_STREAM_COUNT} pages can stream, so close another".encode()
                await websocket.close(code=WSCloseCode.TRY_AGAIN_LATER, message=reason)
                return websocket
            stream = self._analyzer.model.stream(requests.parse_sample_rate(request.query))
            async for message in websocket:
                if message.type != WSMsgType.BINARY:
                    raise InputError(
                        f"a message must be binary float32 samples, not {message.type.name}"
                    )
                frames = stream.push(requests.decode_samples(message.data))
                await websocket.send_json(_serialize_last_frame(frames))
        except InputError as error:
            reason = str(error).encode()[:MAX_CLOSE_REASON_BYTES]
            await websocket.close(code=WSCloseCode.UNSUPPORTED_DATA, message=reason)
        except ConnectionError:
            pass  # the page was closed while a reply was being sent
        finally:
            self._websockets.discard(websocket)
        return websocket

    async def _get_lesson(self, request: web.Request) -> web.Response:
        lesson = self._parse_lesson(request)
        return await self._respond_from_thread(self._analyzer.serialize_lesson, lesson)

    async def _analyze_take(self, request: web.Request) -> web.Response:
        sample_rate = requests.parse_sample_rate(request.query)
        lesson = self._parse_lesson(request) if "lesson" in request.query else None
        samples = requests.decode_samples(await request.read())
        analyze_take = self._analyzer.analyze_take
        return await self._respond_from_thread(analyze_take, samples, sample_rate, lesson)

    async def _render_edits(self, request: web.Request) -> web.Response:
        drags, preview_span = requests.decode_edits(await request.read())

        def render_edits() -> dict[str, Any]:
            result = self._find_result(request)
            if preview_span is None:
                return render_files(result, drags)
            return render_preview(result, drags, *preview_span)

        return await self._respond_from_thread(render_edits)

    async def _summarize_session(self, request: web.Request) -> web.Response:
        return await self._respond_from_thread(_summarize_phones, await request.read())

    async def _respond_from_thread(self, function: Callable, *arguments: Any) -> web.Response:
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, lambda: web.json_response(function(*arguments))
        )

    async def _close_websockets(self, application: web.Application) -> None:
        for websocket in list(self._websockets):
            await websocket.close(code=WSCloseCode.GOING_AWAY)

    def _parse_lesson(self, request: web.Request) -> LessonRequest:
        return requests.parse_lesson(request.query, len(self._analyzer.lessons.names))

    def _find_result(self, request: web.Request) -> Result:
        """Return the inversion that the `lesson` parameter names, or else the `take` parameter."""
        if "lesson" in request.query:
            return self._analyzer.lessons.load_result(self._parse_lesson(request).lesson_index)
        take_id = requests.parse_integer(request.query, "take", 0, sys.maxsize)
        if take_id not in self._analyzer.recent_takes:
            raise web.HTTPGone(text=f"take {take_id} is not in memory: send it to /take again")
        return self._analyzer.recent_takes[take_id]


def _build_access_guard(token: str, port: int) -> Middleware:
    """Return middleware that refuses a request with another host name, origin or token."""
    hosts = {f"{name}:{port}" for name in HOST_NAMES}

    @web.middleware
    async def check_access(request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host")
        if host not in hosts:  # a DNS name that an attacker has pointed at this machine
            raise web.HTTPForbidden(text=f"The host name must be {' or '.join(HOST_NAMES)}.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text="Requests from other origins are refused.")
        given_token = request.query.get("token", "").encode(errors="replace")
        if not secrets.compare_digest(given_token, token.encode()):
            raise web.HTTPForbidden(
                text="The token is missing or wrong. Open the address that tubetalk live printed."
            )
        return await handler(request)

    return check_access


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)


@web.middleware
async def _report_input_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except InputError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


async def _get_asset(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name not in ASSET_TYPES:
        raise web.HTTPNotFound()
    return web.Response(text=read_asset(name), content_type=ASSET_TYPES[name])


def _summarize_phones(content: bytes) -> list[dict[str, Any]]:
    with requests.report_malformed_body("a list of the phones of feedback"):
        rows = summarize_phones(requests.decode_phones(content))
    return [dataclasses.asdict(row) for row in rows]


def _serialize_last_frame(frames: Frames) -> dict[str, Any]:
    """Return the time and pose of the last of `frames`, or an empty object if there are none."""
    if not len(frames):
        return {}
    sensors = frames.standard_sensors
    tracks = {name: frames[name][-1:] for name in POSE_TRACK_NAMES}
    poses = compute_poses(tracks, None if sensors is None else sensors[-1:])
    return {"time": frames.times[-1], "pose": serialize_poses(poses)[0]}
