"""One interface to Chromium (through Playwright) and Firefox (through WebDriver BiDi).

Both send trusted input events. Points are (x, y) in CSS pixels of the viewport.
"""

import contextlib
import itertools
import json
import re
import shutil
import subprocess
import time

import numpy as np
from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

CHROMIUM_PATH = shutil.which("chromium")
FIREFOX_PATH = shutil.which("firefox-esr") or shutil.which("firefox")
# The mock audio device keeps playback in real time on a machine that has none.
# Without DNS, Firefox cannot contact its update and settings servers.
FIREFOX_PREFERENCES = """
user_pref("dom.w3c_touch_events.enabled", 1);
user_pref("media.cubeb.force_mock_context", true);
user_pref("network.dns.disabled", true);
"""
TIMEOUT_SECONDS = 90
DRAG_STEP_COUNT = 8
# The code points of WebDriver's special keys.
WEBDRIVER_KEYS = {
    "Shift": "\ue008",
    "Escape": "\ue00c",
    "End": "\ue010",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
    "Space": " ",
}


class Browser:
    """`errors` collects uncaught exceptions, console errors and dialogs."""

    def wait_until(self, expression):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self.evaluate(f"Boolean({expression})"):
            assert time.monotonic() < deadline, f"timed out on {expression}; {self.errors}"
            time.sleep(0.02)

    def get_text(self, selector):
        return self.evaluate(f"document.querySelector('{selector}').innerText")

    def get_box(self, selector):
        return self.evaluate(
            f"document.querySelector('{selector}').getBoundingClientRect().toJSON()"
        )

    def get_point(self, selector, x_fraction=0.5, y_fraction=0.5):
        box = self.get_box(selector)
        return box["x"] + x_fraction * box["width"], box["y"] + y_fraction * box["height"]

    def click(self, point, pointer_type="mouse"):
        self.trace_pointer([point], pointer_type)

    def drag(self, start, end, pointer_type="mouse"):
        self.trace_pointer(np.linspace(start, end, DRAG_STEP_COUNT).tolist(), pointer_type)


class Chromium(Browser):
    def __init__(self, page):
        self.page = page
        self.session = page.context.new_cdp_session(page)
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("console", lambda entry: entry.type == "error" and self.errors.append(entry.text))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))

    def navigate(self, url):
        self.page.goto(url)

    def go_back(self):
        self.page.go_back()

    def set_viewport(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def evaluate(self, expression):
        return self.page.evaluate(expression)

    def press(self, keys):
        self.page.keyboard.press(keys)

    def hover(self, point):
        self.page.mouse.move(*point)

    def trace_pointer(self, points, pointer_type):
        if pointer_type == "mouse":
            self.page.mouse.move(*points[0])
            self.page.mouse.down()
            for point in points[1:]:
                self.page.mouse.move(*point)
            self.page.mouse.up()
            return
        for index, (x, y) in enumerate(points):
            event = {
                "type": "touchMove" if index else "touchStart",
                "touchPoints": [{"x": x, "y": y}],
            }
            self.session.send("Input.dispatchTouchEvent", event)
        self.session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


class Firefox(Browser):
    def __init__(self, connection):
        self.connection = connection
        self.command_ids = itertools.count()
        self.errors = []
        self._send("session.new", capabilities={})
        self._send(
            "session.subscribe", events=["log.entryAdded", "browsingContext.userPromptOpened"]
        )
        self.context = self._send("browsingContext.create", type="tab")["context"]

    def navigate(self, url):
        self._send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def go_back(self):
        self._send("browsingContext.traverseHistory", context=self.context, delta=-1)

    def set_viewport(self, width, height):
        viewport = {"width": width, "height": height}
        self._send("browsingContext.setViewport", context=self.context, viewport=viewport)

    def evaluate(self, expression):
        response = self._send(
            "script.evaluate",
            expression=f"(async () => JSON.stringify(await ({expression}) ?? null))()",
            target={"context": self.context},
            awaitPromise=True,
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def press(self, keys):
        values = [WEBDRIVER_KEYS.get(key, key) for key in keys.split("+")]
        actions = [{"type": "keyDown", "value": value} for value in values]
        actions += [{"type": "keyUp", "value": value} for value in reversed(values)]
        self._perform_actions({"type": "key", "id": "keyboard", "actions": actions})

    def hover(self, point):
        move = {"type": "pointerMove", "x": round(point[0]), "y": round(point[1])}
        self._perform_actions({"type": "pointer", "id": "mouse", "actions": [move]})

    def trace_pointer(self, points, pointer_type):
        first, *rest = [{"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points]
        down, up = [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        source = {
            "type": "pointer",
            "id": pointer_type,
            "parameters": {"pointerType": pointer_type},
        }
        self._perform_actions(source | {"actions": [first, down, *rest, up]})

    def _perform_actions(self, source):
        self._send("input.performActions", context=self.context, actions=[source])

    def _send(self, method, **parameters):
        command_id = next(self.command_ids)
        self.connection.send(json.dumps({"id": command_id, "method": method, "params": parameters}))
        while (message := json.loads(self.connection.recv(TIMEOUT_SECONDS))).get(
            "id"
        ) != command_id:
            if message["params"].get("level", "error") == "error":
                self.errors.append(message["params"])
        assert message["type"] == "success", message
        return message["result"]


@contextlib.contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM_PATH)
        yield Chromium(browser.new_page(has_touch=True))
        browser.close()


@contextlib.contextmanager
def launch_firefox(profile_directory):
    (profile_directory / "user.js").write_text(FIREFOX_PREFERENCES)
    log_path = profile_directory / "stderr.log"
    command = [FIREFOX_PATH, "--headless", "--no-remote", "--profile", profile_directory]
    with (
        log_path.open("wb") as log_file,
        subprocess.Popen([*command, "--remote-debugging-port=0"], stderr=log_file) as process,
    ):
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not (match := re.search(r"listening on (ws://\S+)\n", log_path.read_text())):
                assert time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.1)
            with connect(f"{match[1]}/session", proxy=None, max_size=None) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()
