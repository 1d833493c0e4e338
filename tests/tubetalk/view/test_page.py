"""The page in real browsers. Each test runs in Chromium and, marked slow, in Firefox."""

import base64
import dataclasses
import html
import io

import av
import numpy as np
import pytest

from learner.audio.mel import SAMPLE_RATE
from learner.labels.intervals import Interval
from tests.helpers import browsers
from tests.helpers.scenes import make_input_pair, make_scene_input
from tubetalk.view.outlines import POSE_SIZE
from tubetalk.view.page import POSE_STEP_MM, render_page
from tubetalk.view.scene import DIFFERENT_WORDS_WARNING, build_scene

MARKUP_NAME = "<img src=x onerror=alert(1)> $data"
MARKUP_TRANSCRIPT = "</script><script>alert(2)</script> <!-- $script"
DESKTOP_SIZE = (1280, 800)
PHONE_SIZE = (360, 600)
LANDSCAPE_PHONE_SIZES = ((844, 340), (640, 320))
LONG_NAMES = [f"2027-01-09_session_three_{take}_after_the_second_lesson" for take in ("A", "B")]
LONG_LABEL = "<i>antidisestablishmentarianism</i>"
PLOT_AREA = "#timeline .plot-area"


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def shared_browser(request, tmp_path_factory):
    if request.param == "chromium" and browsers.CHROMIUM_PATH:
        launcher = browsers.launch_chromium()
    elif request.param == "firefox" and browsers.FIREFOX_PATH:
        launcher = browsers.launch_firefox(tmp_path_factory.mktemp("profile"))
    else:
        pytest.skip(f"needs {request.param} on the PATH")
    with launcher as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    shared_browser.navigate("about:blank")
    shared_browser.set_viewport(*DESKTOP_SIZE)
    shared_browser.errors.clear()
    yield shared_browser
    assert shared_browser.errors == []


@pytest.fixture(scope="module")
def scene():
    source = make_scene_input(MARKUP_NAME, 4)
    source.tiers["word"].append(Interval(3.01, 3.11, LONG_LABEL))
    source.tiers["phone"].extend([Interval(1.5, 2, "iy"), Interval(3.01, 3.11, "ae")])
    return build_scene(source, transcript=MARKUP_TRANSCRIPT)


@pytest.fixture(scope="module")
def page_path(scene, tmp_path_factory):
    return write_page(tmp_path_factory.mktemp("page"), scene, time=0.5)


@pytest.fixture(scope="module")
def comparison_path(tmp_path_factory):
    sources = make_input_pair(("reference", "learner"), (2, 3), has_same_words=False)
    scene = build_scene(*sources, transcript="word " * 200)
    return write_page(tmp_path_factory.mktemp("comparison"), scene, time=0.6)


@pytest.fixture(scope="module")
def long_names_path(tmp_path_factory):
    primary, other = make_input_pair(LONG_NAMES, (2, 3))
    scene = build_scene(dataclasses.replace(primary, warning="A is noisy"), other, "word " * 200)
    return write_page(tmp_path_factory.mktemp("long_names"), scene, time=0.6)


def write_page(directory, scene, time=None):
    (directory / "page.html").write_text(render_page(scene, time), "utf-8")
    return directory / "page.html"


def open_page(browser, path, fragment=""):
    browser.navigate(path.as_uri() + fragment)
    browser.wait_until("window.viewer")


def read_values(browser):
    """Return the table's cells by row title, from its text as the user would copy it."""
    rows = [line.split("\t") for line in browser.get_text("#values tbody").strip().splitlines()]
    return {title: cells for title, *cells in rows}


def read_status(browser):
    return browser.evaluate("[...document.querySelectorAll('#status > *')].map(x => x.textContent)")


def select_next_option(browser, element_id):
    browser.evaluate(f"document.getElementById('{element_id}').focus()")
    browser.press("ArrowDown")


def test_text_stays_text_and_values_match_the_frame(browser, page_path):
    open_page(browser, page_path)
    assert browser.get_text("#names") == MARKUP_NAME
    assert browser.get_text("#transcript") == MARKUP_TRANSCRIPT
    values = read_values(browser)
    assert (values["time (s)"], values["lips (cm)"], values["f0 (Hz)"]) == (
        ["0.500"],
        ["0.40"],
        ["120"],
    )
    browser.press("Home")
    assert read_values(browser)["f0 (Hz)"] == ["–"]
    assert "time (s) 0.000" in browser.get_text("#announcement")
    assert browser.get_text("#legend").split() == ["voicing", "frication"]
    assert browser.evaluate("performance.getEntriesByType('resource').length") == 0


def test_mouth_draws_the_poses_from_python(browser, page_path, scene):
    open_page(browser, page_path)
    poses = np.array(browser.evaluate("viewer.scene.speakers[0].poses.map(column => [...column])"))
    assert poses.shape == (POSE_SIZE, scene.frame_count)
    assert abs(poses.T - scene.speakers[0].poses).max() < 0.51 * POSE_STEP_MM

    def read_lip_opacity(frame):
        return browser.evaluate(f"""(() => {{
            viewer.seek({frame});
            const {{ canvas, anatomy: {{ bounds_mm: [left, right, bottom, top] }} }} = viewer.mouth;
            const scale = Math.min(canvas.width / (right - left), canvas.height / (top - bottom));
            const x = Math.round(canvas.width / 2 + scale * (3.5 - (left + right) / 2));
            const y = Math.round(canvas.height / 2 - scale * (-5 - (bottom + top) / 2));
            const pixels = canvas.getContext("2d").getImageData(x, y, 1, 13 * scale).data;
            return Math.min(...pixels.filter((_, index) => index % 4 === 3));
        }})()""")

    assert read_lip_opacity(0) == 255
    assert read_lip_opacity(190) == 0


def test_address_follows_the_cursor_and_the_cursor_follows_the_address(browser, page_path):
    open_page(browser, page_path, "#t=1.25")
    history_length = browser.evaluate("history.length")
    browser.press("ArrowRight")
    browser.wait_until("location.hash === '#t=1.2625'")
    assert browser.evaluate("history.length") == history_length
    for fragment, frame in {"t=2": 160, "T=1,5": 120, "t=0:03.5": 280, "t=.25s": 20}.items():
        browser.evaluate(f"location.hash = '{fragment}'")
        browser.wait_until(f"viewer.frame === {frame}")
    browser.evaluate("location.hash = 't=99'")
    browser.wait_until("viewer.frame === 320")
    assert "past the end" in browser.get_text("#status")


@pytest.mark.parametrize(
    "fragment", ["#t=1.2.3", "#t=", "#t=-1", "#time=%zz", "#t=1&span=2-1", "#view=1"]
)
def test_mistyped_address_is_reported(browser, page_path, fragment):
    open_page(browser, page_path, fragment)
    assert browser.evaluate("viewer.frame") == 40
    assert "no valid time" in browser.get_text("#status")


@pytest.mark.parametrize("element_id", ["play", "forward", "sound", "speed", "loop", "overview"])
def test_keys_work_whichever_control_has_the_focus(browser, page_path, element_id):
    open_page(browser, page_path)
    browser.evaluate(f"document.getElementById('{element_id}').focus()")
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft"):
        browser.press(key)
    assert browser.evaluate("viewer.frame") == 41
    browser.press("Space")
    browser.wait_until("viewer.frame > 45")
    browser.press("Space")
    state = "[viewer.player.isPlaying, viewer.player.audio.loop, sound.selectedIndex, speed.value]"
    assert browser.evaluate(state) == [False, False, 0, "1"]


def test_dragged_span_loops_and_zooms(browser, page_path):
    open_page(browser, page_path)
    browser.drag(browser.get_point(PLOT_AREA, 0.6), browser.get_point(PLOT_AREA, 0.5))
    start, end = browser.evaluate("viewer.span")
    assert (start, end) == pytest.approx((160, 192), abs=0.6)
    browser.click(browser.get_point("#zoom-span"))
    view = "[viewer.timeline.start, viewer.timeline.end]"
    assert browser.evaluate(view) == pytest.approx([start, end], abs=0.6)

    browser.click(browser.get_point("#loop"))
    browser.click(browser.get_point("#play"))
    browser.wait_until("viewer.frame > 176")
    browser.wait_until("viewer.frame < 176")
    assert browser.evaluate("viewer.player.audio.duration") == pytest.approx(
        (end - start) / 80, 0.01
    )
    browser.press("l")
    browser.wait_until("viewer.player.audio.ended && play.textContent === 'Play'")
    browser.wait_until(f"viewer.frame === Math.ceil({end}) - 1")

    browser.press("Escape")
    for _ in range(4):
        browser.press("-")
    assert browser.evaluate("viewer.span") is None
    assert browser.evaluate(view) == [-0.5, 320.5]


def test_clicked_word_becomes_a_span_in_the_address(browser, page_path):
    open_page(browser, page_path)
    browser.click(browser.get_point(PLOT_AREA, 0.3, 0.01))
    assert (read_values(browser)["word"], read_values(browser)["phone"]) == (["<b>sea</b>"], ["s"])
    browser.wait_until("location.hash.endsWith('&span=1-2')")
    browser.navigate("about:blank")
    open_page(browser, page_path, "#t=2&span=1-2")
    browser.press("Shift+ArrowRight")
    assert browser.evaluate("viewer.span") == [80, 161]

    for key in ("Escape", "+", "+", "+"):
        browser.press(key)
    view = "[viewer.timeline.start, viewer.timeline.end]"
    start, end = browser.evaluate(view)
    assert end - start == pytest.approx(321 / 8)
    browser.wait_until(f"location.hash.endsWith('-{round((end - 0.5) / 80, 4)}')")
    fragment = browser.evaluate("location.hash")
    browser.navigate("about:blank")
    open_page(browser, page_path, fragment)
    assert browser.evaluate(view) == pytest.approx([start, end], abs=0.01)


def test_keys_select_adjacent_labels_and_a_tooltip_has_a_long_one(browser, page_path):
    open_page(browser, page_path)
    point = browser.get_point(PLOT_AREA, 3.06 / 4, 0.01)
    browser.hover(point)
    assert browser.get_text("#tooltip") == f"{LONG_LABEL}\n3.010 to 3.110 s (100 ms)"
    browser.hover(browser.get_point(PLOT_AREA, 0.9, 0.01))
    assert browser.evaluate("tooltip.hidden")

    for key, span, phone in [
        ("p", [80, 120], "s"),
        ("p", [120, 160], "iy"),
        ("w", [240.8, 248.8], "ae"),
        ("w", [240.8, 248.8], "ae"),
        ("Shift+P", [120, 160], "iy"),
        ("Shift+W", [80, 160], "iy"),
        ("p", [80, 120], "s"),
    ]:
        browser.press(key)
        assert (browser.evaluate("viewer.span"), read_values(browser)["phone"]) == (span, [phone])
    assert read_status(browser) == ["Span: 1.000 to 1.500 s (500 ms)"]

    # The frame that is nearest to this point is the first one of the next phone.
    browser.click(browser.get_point(PLOT_AREA, (119.6 + 0.5) / 321, 0.05))
    assert browser.evaluate("[viewer.span, viewer.frame]") == [[80, 120], 119]
    browser.press("Space")
    browser.wait_until("viewer.player.audio.ended && play.textContent === 'Play'")
    assert read_values(browser)["phone"] == ["s"]


def test_menus_match_the_audio_after_back(browser, page_path, comparison_path):
    open_page(browser, page_path)
    select_next_option(browser, "sound")
    select_next_option(browser, "speed")
    assert browser.evaluate("[sound.value, viewer.player.audio.playbackRate]") == ["imitation", 0.5]
    open_page(browser, comparison_path)
    browser.go_back()
    browser.wait_until("window.viewer?.scene.speakers.length === 1")
    browser.click(browser.get_point("#play"))
    browser.wait_until("viewer.frame > 42")
    playing = browser.evaluate("[viewer.player.track.name, viewer.player.audio.playbackRate]")
    assert browser.evaluate("[sound.value, Number(speed.value)]") == playing


def test_comparison_has_a_legend_two_clocks_and_both_imitations(browser, comparison_path):
    open_page(browser, comparison_path)
    assert browser.get_text("#names").split("\n") == [
        "reference (filled)",
        "learner (outline, aligned in time)",
    ]
    assert browser.get_text("#warning") == DIFFERENT_WORDS_WARNING
    assert list(map(float, read_values(browser)["time (s)"])) == pytest.approx([0.6, 0.9], abs=0.04)
    for tier_index in (0, 2):
        x, top = browser.get_point(PLOT_AREA, 0.3, 0)
        browser.click((x, top + 19 * tier_index + 9))
        assert read_status(browser) == [
            "reference: 0.500 to 1.000 s (500 ms)",
            "learner: 0.750 to 1.500 s (750 ms)",
        ]
    assert browser.get_text("#tooltip") == "<b>sea</b>\n0.750 to 1.500 s (750 ms)"
    browser.press("Escape")
    for _ in range(3):
        select_next_option(browser, "sound")
    browser.press("Space")
    browser.wait_until("viewer.frame > 60")
    browser.press("Space")
    assert browser.evaluate("viewer.player.track.name") == "imitation of learner"
    learner_seconds = float(read_values(browser)["time (s)"][1])
    assert browser.evaluate("viewer.player.audio.duration") == pytest.approx(3)
    assert 0.9 < learner_seconds <= browser.evaluate("viewer.player.positionSeconds") + 0.03


def test_phone_layout_scrolls_without_seeking(browser, comparison_path):
    browser.set_viewport(*PHONE_SIZE)
    open_page(browser, comparison_path)
    width, height = PHONE_SIZE

    def assert_panel_is_visible():
        for selector in ("#mouth", "#values", "nav"):
            box = browser.get_box(selector)
            assert -1 <= box["top"] < box["bottom"] <= height and box["right"] <= width, selector

    assert_panel_is_visible()
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    time_cells = "[...document.querySelectorAll('#values tbody tr:first-child td')]"
    assert browser.evaluate(f"{time_cells}.every(cell => cell.scrollWidth <= cell.clientWidth)")
    browser.evaluate("scrollTo(0, 250)")
    browser.drag((250, height - 10), (255, height - 150), "touch")
    if isinstance(browser, browsers.Chromium):  # Firefox's synthesized touches do not scroll
        browser.wait_until("scrollY > 300")
    assert browser.evaluate("[viewer.frame, viewer.span]") == [48, None]
    assert_panel_is_visible()


def test_every_layout_is_stable_and_shows_the_mouth_and_the_names(browser, long_names_path):
    open_page(browser, long_names_path)
    assert browser.get_text("#warning") == "A is noisy"
    # For each name in the table and the status, whether the character that differs is visible.
    visibility_script = """[...document.querySelectorAll(".name :last-child")].map(element => {
        const range = new Range(), index = element.textContent.search(/[AB]/);
        range.setStart(element.firstChild, index);
        range.setEnd(element.firstChild, index + 1);
        return range.getBoundingClientRect().right + 11 < element.getBoundingClientRect().right;
    })"""
    for width, height in (DESKTOP_SIZE, (760, 900), PHONE_SIZE, *LANDSCAPE_PHONE_SIZES):
        browser.set_viewport(width, height)
        browser.evaluate("scrollTo(0, 0)")
        browser.press("Escape")
        browser.press("Home")
        timeline_box = browser.get_box("#timeline")
        browser.press("w")
        assert browser.get_box("#timeline") == timeline_box
        assert browser.evaluate(visibility_script) == [True] * 4
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        if (width, height) not in LANDSCAPE_PHONE_SIZES:
            continue
        for scroll_y in (250, 10_000):
            browser.evaluate(f"scrollTo(0, {scroll_y})")
            for selector in ("#mouth", "#values", "nav"):
                box = browser.get_box(selector)
                assert -1 <= box["top"] < box["bottom"] <= height, selector
                assert box["right"] <= timeline_box["left"], selector


def test_touch_seeks_and_selects(browser, page_path):
    browser.set_viewport(*PHONE_SIZE)
    open_page(browser, page_path)
    browser.click(browser.get_point("#zoom-out"), "touch")
    browser.wait_until("viewer.timeline.end === 320.5")
    browser.click(browser.get_point(PLOT_AREA, 0.5, 0.2), "touch")
    browser.wait_until("Math.abs(viewer.frame - 160) <= 1")
    points = [browser.get_point(PLOT_AREA, fraction, 0.2) for fraction in (0.25, 0.75)]
    browser.drag(*points, "touch")
    assert browser.evaluate("viewer.span") == pytest.approx([80, 240], abs=1.5)


def test_page_works_in_a_notebook_frame(browser, scene, tmp_path):
    path = tmp_path / "notebook.html"
    path.write_text(
        f'<meta charset="utf-8"><iframe srcdoc="{html.escape(render_page(scene))}">', "utf-8"
    )
    browser.navigate(path.as_uri())
    browser.wait_until("frames[0].viewer")
    browser.evaluate("frames[0].viewer.seek(7)")
    browser.evaluate("new Promise(resolve => setTimeout(resolve, 500))")
    assert (
        browser.evaluate("frames[0].document.querySelector('#values tbody td').innerText")
        == "0.087"
    )


def test_long_page_has_an_overview_and_synchronous_audio(browser, tmp_path):
    source = make_scene_input("long", 64)
    source.recording[: 50 * SAMPLE_RATE] = 0
    open_page(browser, write_page(tmp_path, build_scene(source), time=0))
    browser.click(browser.get_point("#overview", 0.9))
    start, frame, end = browser.evaluate(
        "[viewer.timeline.start, viewer.frame, viewer.timeline.end]"
    )
    assert frame == pytest.approx(0.9 * 64 * 80, abs=8)
    assert (start, end) == pytest.approx((frame - 240, frame + 240), abs=1)
    # Safari on macOS 14 decodes MP3, and not Opus.
    content = base64.b64decode(browser.evaluate("viewer.scene.audio_tracks[0].content"))
    with av.open(io.BytesIO(content)) as container:
        assert container.format.name == "mp3"
    sample_count, excerpt = browser.evaluate(
        "viewer.player.loadSamples(viewer.scene.audio_tracks[0])"
        ".then(samples => [samples.length, [...samples.subarray(799000, 801000)]])"
    )
    assert sample_count == 64 * SAMPLE_RATE
    assert np.corrcoef(excerpt, source.recording[799_000:801_000])[0, 1] > 0.98


@pytest.mark.slow
def test_ten_minutes_make_a_page_under_15_mb():
    """Noise, and movements that never pause, compress worse than speech."""
    rng = np.random.default_rng(0)
    source = make_scene_input("long", 600)
    phases = rng.normal(0.3, 0.2, (len(source.tracks), source.frame_count)).cumsum(axis=1)
    source = dataclasses.replace(
        source,
        tracks={name: 1 + np.sin(phase) for name, phase in zip(source.tracks, phases)},
        recording=rng.normal(0, 0.1, 600 * SAMPLE_RATE).astype(np.float32),
        synthesized_waveform=rng.normal(0, 0.1, 600 * SAMPLE_RATE).astype(np.float32),
    )
    assert len(render_page(build_scene(source)).encode()) < 15e6
