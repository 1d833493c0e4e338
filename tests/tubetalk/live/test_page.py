"""The live page in Chromium, with a recording as the microphone."""

import contextlib

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from yarl import URL

import tubetalk
from tests.helpers.live_server import CHROMIUM_PATH, open_page, run_live_server

pytestmark = pytest.mark.skipif(not CHROMIUM_PATH, reason="needs chromium on the PATH")
TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)

COUNT_DRAWINGS = """async ([selector, count, timeoutMs]) => {
  const images = new Set(), deadline = Date.now() + timeoutMs;
  while (images.size < count && Date.now() < deadline) {
    images.add(document.querySelector(selector).toDataURL());
    await new Promise(resolve => setTimeout(resolve, 50));
  }
  return images.size;
}"""
RECORD_MICROPHONE_SETTINGS = """() => {
  const devices = navigator.mediaDevices, getUserMedia = devices.getUserMedia.bind(devices);
  devices.getUserMedia = async constraints => {
    const stream = await getUserMedia(constraints);
    window.microphoneSettings = stream.getAudioTracks()[0].getSettings();
    return stream;
  };
  window.AudioContext = class extends AudioContext {
    constructor(options) {
      super(options);
      window.audioContext = this;
    }
  };
}"""


BUTTON_BOXES = """() => [...document.querySelectorAll("nav button, .changes button")]
  .map(button => button.getBoundingClientRect())
  .map(({ x, y, width }) => [x + scrollX, y + scrollY, width])"""
FIRST_LESSON_NAME = "<b>one & two"


@pytest.fixture
def lesson_directory(reference_data_directory, tmp_path):
    """Two lessons of "head", the second with a transcript. `wrong.wav` beside it says "hod"."""
    directory = tmp_path / "lessons"
    directory.mkdir()
    for path, source in {
        directory / f"{FIRST_LESSON_NAME}.wav": "m01/m01eh.flac",
        directory / "z.wav": "m01/m01eh.flac",
        tmp_path / "wrong.wav": "m03/m03ah.flac",
    }.items():
        samples, rate = soundfile.read(reference_data_directory / "speech/hillenbrand" / source)
        soundfile.write(path, samples, rate)
    (directory / "z.txt").write_text("head")
    return directory


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click(timeout=TIMEOUT_MS)


def assert_mouth_moves(page, selector="#take-panel canvas"):
    assert page.evaluate(COUNT_DRAWINGS, [selector, 4, TIMEOUT_MS]) == 4


def record_take(page, milliseconds):
    page.get_by_role("button", name="Hold to record").click(delay=milliseconds)
    expect(page.get_by_role("button", name="Hear the tube")).to_be_enabled()


def save_download(page, button_name, directory, scope="body"):
    with page.expect_download(timeout=TIMEOUT_MS) as download:
        page.locator(scope).get_by_role("button", name=button_name).click()
    download.value.save_as(directory / download.value.suggested_filename)
    return directory / download.value.suggested_filename


def test_mirror_record_replay_save_and_lose_the_connection(clips_directory, tmp_path):
    with contextlib.ExitStack() as server:
        url = server.enter_context(run_live_server())
        with open_page(url, clips_directory / "00.wav") as page:
            errors = []
            page.on("pageerror", errors.append)
            page.add_init_script(f"({RECORD_MICROPHONE_SETTINGS})()")
            page.reload()
            expect(page.locator("#latency")).to_contain_text("ms")
            assert_mouth_moves(page)
            settings = page.evaluate("microphoneSettings")
            for name in ("noiseSuppression", "autoGainControl", "echoCancellation"):
                assert settings[name] is False
            page.evaluate("audioContext.suspend()")
            assert_mouth_moves(page)
            assert page.evaluate("audioContext.state") == "running"

            record_take(page, 2000)
            page.get_by_label("Speed").select_option("0.25")
            for button_name in ("Replay", "Hear the tube"):
                page.get_by_role("button", name=button_name).click()
                expect(page.locator("#take-panel figcaption")).to_have_text("Take 1")
                assert_mouth_moves(page)
            samples, sample_rate = soundfile.read(save_download(page, "Save audio", tmp_path))
            result = tubetalk.read(save_download(page, "Save table", tmp_path))
            assert result.times[-1] == pytest.approx(len(samples) / sample_rate, abs=0.02)
            imitation, _ = soundfile.read(save_download(page, "Save imitation", tmp_path))
            assert len(imitation) == pytest.approx(len(samples), abs=400)
            source = tubetalk.load().invert(clips_directory / "00.wav")
            assert np.nanmedian(result["f0"]) == pytest.approx(np.nanmedian(source["f0"]), rel=0.15)

            expect(page.get_by_role("alert")).to_be_hidden()
            server.close()
            expect(page.get_by_role("alert")).to_contain_text("connection to tubetalk was lost")
            assert not errors


def test_a_lesson_shows_its_words_advice_and_summary_and_survives_a_reload(lesson_directory):
    take_path = lesson_directory.parent / "wrong.wav"
    with run_live_server([lesson_directory]) as url, open_page(url, take_path) as page:
        expect(page.locator("#lesson option")).to_have_text([FIRST_LESSON_NAME, "z"])
        expect(page.locator("#prompt")).to_contain_text("words of this recording are unknown")
        boxes = page.evaluate(BUTTON_BOXES)
        page.set_input_files("#audio-file", take_path)
        expect(page.locator("#take-title")).to_have_text(
            f"Take 1 of “{FIRST_LESSON_NAME}”: no score"
        )
        expect(page.locator("#advice li, #prompt button")).to_have_count(0)

        page.locator("#text").press_sequentially("head\n")
        expect(page.locator("#prompt .flagged", has_text="ɛ")).to_be_visible()
        expect(page.locator(".word")).to_have_text(["headhɛd"], ignore_case=True)
        expect(page.locator("#advice")).to_contain_text("/ɛ/ in “head”", ignore_case=True)
        expect(page.locator("#summary tr", has_text="/ɛ/")).to_contain_text("1 of 1")
        assert page.evaluate(BUTTON_BOXES) == boxes
        first_result = page.locator("#takes").inner_text()

        click_button(page, "Next")
        page.reload()
        expect(page.locator("#position")).to_have_text("2 of 2")
        expect(page.locator("#summary tr", has_text="/ɛ/")).to_contain_text("1 of 1")
        click_button(page, "Previous")
        expect(page.locator("#takes")).to_have_text(first_result)
        expect(page.locator("#text")).to_have_value("head")


@pytest.mark.slow
def test_space_records_and_a_take_outlasts_a_change_of_lesson(lesson_directory):
    path = lesson_directory / "z.wav"
    with run_live_server([lesson_directory]) as url, open_page(url, path) as page:
        for name in ("Hold to record", "Hear the model"):
            expect(page.get_by_role("button", name=name)).to_be_enabled()
        page.keyboard.press("Tab")
        page.locator("#play-lesson").press("Enter")
        assert_mouth_moves(page, "#lesson-panel canvas")
        page.keyboard.down("Space")
        expect(page.locator("#record")).to_have_attribute("aria-pressed", "true")
        click_button(page, "Next")
        page.wait_for_timeout(1500)
        page.keyboard.up("Space")
        expect(page.get_by_role("status")).to_contain_text("Click it under Takes")
        expect(page.locator("#take-feedback")).to_be_hidden()
        page.locator("#takes button").click()
        expect(page.locator("#position")).to_have_text("1 of 2")
        expect(page.locator("#take-title")).to_contain_text(f"Take 1 of “{FIRST_LESSON_NAME}”")


@pytest.mark.slow
def test_a_take_gets_feedback_once_its_lesson_can_be_loaded(lesson_directory):
    path, take_path = lesson_directory / "z.wav", lesson_directory.parent / "wrong.wav"
    content = path.read_bytes()
    with run_live_server([path]) as url:
        path.write_text("not audio")
        with open_page(url, take_path) as page:
            expect(page.locator("#prompt")).to_contain_text("z.wav: cannot be decoded")
            page.set_input_files("#audio-file", take_path)
            expect(page.get_by_role("alert")).to_contain_text("No feedback on take 1")
            path.write_bytes(content)
            click_button(page, "Try again")
            expect(page.locator("#take-title")).to_contain_text("to fix")
            expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.slow
def test_a_take_can_be_saved_after_the_server_stops_and_a_restart_is_named(
    clips_directory, tmp_path
):
    with contextlib.ExitStack() as server:
        url = server.enter_context(run_live_server())
        with open_page(url, clips_directory / "00.wav") as page:
            expect(page.locator("#record")).to_be_enabled()
            page.keyboard.down("Space")
            page.wait_for_timeout(1500)
            server.close()
            expect(page.get_by_role("alert")).to_contain_text("No feedback on take 1")
            page.keyboard.up("Space")
            take_path = save_download(page, "Save audio", tmp_path)
            assert soundfile.read(take_path)[0].std() > 0.001
            with run_live_server(port=URL(url).port) as new_url:
                click_button(page, "Try again")
                expect(page.get_by_role("alert")).to_contain_text("tubetalk has been restarted")
                page.goto(new_url)
                expect(page.locator("#record")).to_be_enabled()
                page.set_input_files("#audio-file", take_path)
                expect(page.locator("#takes")).to_have_text("Take 1: ready")


@pytest.mark.slow
def test_a_drag_and_the_arrow_keys_change_the_sound(lesson_directory, tmp_path):
    path = lesson_directory / "z.wav"
    with run_live_server([path]) as url, open_page(url, path) as page:
        click_button(page, "ɛ")
        panel = page.get_by_role("figure", name="Model")
        expect(panel.locator("figcaption")).to_have_text("Model at /ɛ/")
        handle = panel.get_by_title("Tongue body")
        handle.hover()
        box = handle.bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] - 10, steps=4)
        page.mouse.up()
        latencies = page.evaluate_handle("livePage.lessonPanel.editLatenciesMs")
        page.wait_for_function("list => list.length == 1", arg=latencies, timeout=TIMEOUT_MS)
        expect(panel.locator("figcaption")).to_have_text("Model at /ɛ/, changed")
        assert handle.bounding_box()["y"] < box["y"] - 3
        panel.get_by_title("Velum").press("ArrowDown")
        page.wait_for_function("list => list.length == 2", arg=latencies, timeout=TIMEOUT_MS)

        audio_path, table_path = (
            save_download(page, name, tmp_path, "#lesson-panel") for name in ("WAV", "CSV")
        )
        original, changed = soundfile.read(path)[0], soundfile.read(audio_path)[0]
        np.testing.assert_allclose(changed[:400], original[:400], atol=1e-3)
        assert (changed - original).std() > 0.05 * original.std()
        velum_changes = tubetalk.read(table_path)["velum"] - tubetalk.load().invert(path)["velum"]
        assert velum_changes.max() > 0.03

        panel.get_by_role("button", name="Reset").click()
        expect(panel.locator("figcaption")).to_have_text("Model at /ɛ/")
        assert handle.bounding_box()["y"] == pytest.approx(box["y"])


@pytest.mark.slow
def test_a_take_does_not_cancel_a_loading_lesson(clips_directory):
    path = clips_directory / "00.wav"
    with run_live_server([path]) as url, open_page(url, path) as page:
        pending_routes = []
        page.route("**/lesson?*", lambda route: pending_routes.append(route))
        page.reload()
        record_take(page, 600)
        pending_routes[-1].continue_()
        expect(page.get_by_role("button", name="Hear the model")).to_be_enabled()


@pytest.mark.slow
@pytest.mark.parametrize(("is_allowed", "message"), [(False, "was refused"), (True, "is silent")])
def test_a_refused_or_silent_microphone_is_explained(tmp_path, is_allowed, message):
    soundfile.write(tmp_path / "silence.wav", np.zeros(16000), 16000)
    with run_live_server() as url, open_page(url, tmp_path / "silence.wav", is_allowed) as page:
        expect(page.get_by_role("alert")).to_contain_text(message)
