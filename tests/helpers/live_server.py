"""Running the live server in a thread, and its page in Chromium with a fake microphone."""

import asyncio
import contextlib
import shutil
import threading

from playwright.sync_api import sync_playwright

import tubetalk
from learner.storage.discovery import find_recordings
from tubetalk.live.lessons import Lessons
from tubetalk.live.server import LiveServer
from tubetalk.live.takes import TakeAnalyzer

CHROMIUM_PATH = shutil.which("chromium")


@contextlib.contextmanager
def run_live_server(lesson_paths=(), model_path=None, port=0):
    """Yield the page's URL."""
    model = tubetalk.load(model_path)
    analyzer = TakeAnalyzer(model, Lessons(model, find_recordings(lesson_paths)))
    listening = LiveServer(analyzer).listen(port)
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    url = asyncio.run_coroutine_threadsafe(listening.__aenter__(), loop).result()
    try:
        yield url
    finally:
        asyncio.run_coroutine_threadsafe(listening.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextlib.contextmanager
def open_page(url, microphone_path, is_allowed=True):
    """Yield the page at `url`. Its microphone plays the WAV file at `microphone_path` in a loop."""
    arguments = [
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone_path}",
        "--use-fake-ui-for-media-stream" + ("" if is_allowed else "=deny"),
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH, args=arguments)
        try:
            page = browser.new_page()
            page.goto(url)
            yield page
        finally:
            browser.close()
