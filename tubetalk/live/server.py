"""The routes of `tubetalk live`. Only this machine's user reaches them, through the printed URL."""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler, Middleware

from learner.audio.mel import FRAME_RATE
from trm.errors import InputError
from tubetalk.live.takes import MAX_TAKE_SECONDS, TakeAnalyzer, serialize_poses
from tubetalk.streaming import Frames
from tubetalk.view.anatomy import serialize_anatomy
from tubetalk.view.assets import read_asset
from tubetalk.view.poses import POSE_TRACK_NAMES, compute_poses

SAMPLE_DTYPE = np.dtype("<f4")
# A page captures at the rate of the output device, which Chromium accepts up to 768 kHz.
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8000, 768_000
MAX_CHUNK_BYTES = 2**18
MAX_TAKE_BYTES = MAX_TAKE_SECONDS * MAX_SAMPLE_RATE * SAMPLE_DTYPE.itemsize
MAX_STREAM_COUNT = 8
MAX_CLOSE_REASON_BYTES = 123  # the WebSocket protocol's limit
SHUTDOWN_TIMEOUT_SECONDS = 1
WARMUP_SAMPLE_RATE = 48_000
TOKEN_PLACEHOLDER = "{{token}}"
ASSET_TYPES = {
    "live.css": "text/css",
    "live.js": "text/javascript",
    "live-capture.js": "text/javascript",
    "live-microphone.js": "text/javascript",
    "mouth.js": "text/javascript",
}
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
            ]
        )
        return application

    async def _get_page(self, request: web.Request) -> web.Response:
        page = read_asset("live.html").replace(TOKEN_PLACEHOLDER, self._token)
        return web.Response(text=page, content_type="text/html")

    async def _get_settings(self, request: web.Request) -> web.Response:
        settings = {
            "anatomy": serialize_anatomy(),
            "lesson_names": self._analyzer.lesson_names,
            "frame_rate": FRAME_RATE,
            "max_take_seconds": MAX_TAKE_SECONDS,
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
            stream = self._analyzer.model.stream(_parse_sample_rate(request))
            async for message in websocket:
                if message.type != WSMsgType.BINARY:
                    raise InputError(
                        f"a message must be binary float32 samples, not {message.type.name}"
                    )
                frames = stream.push(_decode_samples(message.data))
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
        index = self._parse_lesson_index(request)
        return await self._respond_from_thread(self._analyzer.serialize_lesson, index)

    async def _analyze_take(self, request: web.Request) -> web.Response:
        sample_rate = _parse_sample_rate(request)
        index = self._parse_lesson_index(request) if "lesson" in request.query else None
        samples = _decode_samples(await request.read())
        analyze_take = self._analyzer.analyze_take
        return await self._respond_from_thread(analyze_take, samples, sample_rate, index)

    async def _respond_from_thread(self, function: Callable, *arguments: Any) -> web.Response:
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, lambda: web.json_response(function(*arguments))
        )

    async def _close_websockets(self, application: web.Application) -> None:
        for websocket in list(self._websockets):
            await websocket.close(code=WSCloseCode.GOING_AWAY)

    def _parse_lesson_index(self, request: web.Request) -> int:
        return _parse_integer(request, "lesson", 0, len(self._analyzer.lesson_names) - 1)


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


def _parse_sample_rate(request: web.Request) -> int:
    return _parse_integer(request, "sample_rate", MIN_SAMPLE_RATE, MAX_SAMPLE_RATE)


def _parse_integer(request: web.Request, name: str, low: int, high: int) -> int:
    text = request.query.get(name, "")
    with contextlib.suppress(ValueError):
        if low <= (value := int(text)) <= high:
            return value
    raise InputError(f"{name} must be an integer from {low} to {high}, not {text!r}")


def _decode_samples(content: bytes) -> np.ndarray:
    if len(content) % SAMPLE_DTYPE.itemsize:
        raise InputError(f"{len(content)} bytes are not a whole number of float32 samples")
    return np.frombuffer(content, SAMPLE_DTYPE)


def _serialize_last_frame(frames: Frames) -> dict[str, Any]:
    """Return the time and pose of the last of `frames`, or an empty object if there are none."""
    if not len(frames):
        return {}
    sensors = frames.standard_sensors
    tracks = {name: frames[name][-1:] for name in POSE_TRACK_NAMES}
    poses = compute_poses(tracks, None if sensors is None else sensors[-1:])
    return {"time": frames.times[-1], "pose": serialize_poses(poses)[0]}
