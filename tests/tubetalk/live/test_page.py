"""The live page in Chromium, with a recording as the microphone."""

import contextlib
import shutil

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

COUNT_DRAWINGS = """async ([id, count, timeoutMs]) => {
  const images = new Set(), deadline = Date.now() + timeoutMs;
  while (images.size < count && Date.now() < deadline) {
    images.add(document.getElementById(id).toDataURL());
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


def assert_mouth_moves(page, canvas_id="mouth"):
    assert page.evaluate(COUNT_DRAWINGS, [canvas_id, 4, TIMEOUT_MS]) == 4


def record_take(page, milliseconds):
    page.get_by_role("button", name="Hold to record").click(delay=milliseconds)
    expect(page.get_by_role("button", name="Replay")).to_be_enabled()


def save_download(page, button_name, directory):
    with page.expect_download() as download:
        page.get_by_role("button", name=button_name).click()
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
                expect(page.locator("#mouth-title")).to_have_text("Your take")
                assert_mouth_moves(page)
            samples, sample_rate = soundfile.read(save_download(page, "Save audio", tmp_path))
            result = tubetalk.read(save_download(page, "Save table", tmp_path))
            assert result.times[-1] == pytest.approx(len(samples) / sample_rate, abs=0.02)
            source = tubetalk.load().invert(clips_directory / "00.wav")
            assert np.nanmedian(result["f0"]) == pytest.approx(np.nanmedian(source["f0"]), rel=0.15)

            expect(page.get_by_role("alert")).to_be_hidden()
            server.close()
            expect(page.get_by_role("alert")).to_contain_text("connection to tubetalk was lost")
            assert not errors


def test_a_lesson_shows_both_mouths_and_feedback(clips_directory, tmp_path):
    name = "<b>one & two"
    shutil.copy(clips_directory / "00.wav", tmp_path / f"{name}.wav")
    shutil.copy(clips_directory / "01.wav", tmp_path / "z.wav")
    feedback_responses = []
    with run_live_server([tmp_path]) as url, open_page(url, clips_directory / "00.wav") as page:
        expect(page.locator("#lesson option")).to_have_text([name, "z"])
        page.get_by_role("button", name="Hear the model").click(timeout=TIMEOUT_MS)
        assert_mouth_moves(page, "lesson-mouth")
        expect(page.get_by_role("button", name="Hold to record")).to_be_enabled()

        def replace_take_with_lesson_audio(route):
            """The looping microphone starts anywhere in the clip, but feedback needs all of it."""
            samples, sample_rate = soundfile.read(clips_directory / "00.wav", dtype="float32")
            take_url = URL(route.request.url).update_query(sample_rate=sample_rate)
            response = route.fetch(url=str(take_url), post_data=samples.tobytes(), timeout=0)
            feedback_responses.append(response.json()["feedback"])
            route.fulfill(response=response)

        page.route("**/take?*", replace_take_with_lesson_audio)
        page.keyboard.press("Space", delay=600)  # the clicked button has the focus
        expect(page.get_by_role("button", name="Replay")).to_be_enabled()
        (feedback,) = feedback_responses
        assert feedback["status"] == "ok"
        expect(page.get_by_role("status")).to_have_text(feedback["message"])
        phones = page.locator("#phones button")
        expect(phones).to_have_text([phone["ipa"] for phone in feedback["phones"]])
        expect(page.locator("#advice li")).to_have_count(0)
        phones.first.click()
        expect(page.locator("#mouth-title")).to_contain_text("model in outline")


def test_a_take_does_not_cancel_a_loading_lesson(clips_directory):
    path = clips_directory / "00.wav"
    with run_live_server([path]) as url, open_page(url, path) as page:
        pending_routes = []
        page.route("**/lesson?*", lambda route: pending_routes.append(route))
        page.reload()
        record_take(page, 600)
        pending_routes[-1].continue_()
        expect(page.get_by_role("button", name="Hear the model")).to_be_enabled()


@pytest.mark.parametrize(("is_allowed", "message"), [(False, "was refused"), (True, "is silent")])
def test_a_refused_or_silent_microphone_is_explained(tmp_path, is_allowed, message):
    soundfile.write(tmp_path / "silence.wav", np.zeros(16000), 16000)
    with run_live_server() as url, open_page(url, tmp_path / "silence.wav", is_allowed) as page:
        expect(page.get_by_role("alert")).to_contain_text(message)
