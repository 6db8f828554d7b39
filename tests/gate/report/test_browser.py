"""The pages in real Chromium. Every test also fails on a console error, a dialog or a request."""

import shutil

import numpy as np
import pytest
import soundfile

from gate.model.wording import clock
from gate.report.sound import PIECE_MS
from player.codecs import resample
from tests.gate.report.runs import HOSTILE, cli, judged
from tests.harness import LINES

pytestmark = pytest.mark.browser

FLAGS = (
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)  # fmt: skip

# Notes what the page hands to Web Audio, and can render that offline.
TAP = """
window.started = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...times) {
  started.push([this.buffer, ...times]);
  start.apply(this, times);
};
window.rendered = async (seconds) => {
  while (!started.length || started.at(-1)[1] + started.at(-1)[3] - started[0][1] < seconds) {
    await new Promise((wake) => setTimeout(wake, 20));
  }
  const context = new OfflineAudioContext(1, seconds * 48000, 48000);
  for (const [buffer, when, ...rest] of started) {
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    start.call(source, when - started[0][1], ...rest);
  }
  return (await context.startRendering()).getChannelData(0).filter((_, index) => index % 2 === 0).join();
};
"""
HOVER = """
for (let clientY = 100; clientY < 900; clientY += 15) {
  document.getElementById("stage")?.dispatchEvent(new PointerEvent("pointermove", { clientX: 500, clientY }));
}
"""
RATE = 24_000


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.fixture
def visit(chromium):
    page, trouble = chromium.new_page(viewport={"width": 1200, "height": 900}), []
    page.set_default_timeout(10_000)
    page.add_init_script(TAP)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))

    def visit(path):
        page.goto((path / "report.html" if path.is_dir() else path).as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield visit
    page.close()
    assert trouble == []


def position_ms(page):
    return int(page.get_attribute("#stage", "aria-valuenow"))


def underrun_of(run):
    return next(finding for finding in judged(run).result.findings if finding.kind == "underrun")


def assert_plays(page, run, *stretches_ms):
    """The match is of waveforms, so being a millisecond out would fail it."""
    heard, rate = soundfile.read(run / "heard.wav")
    assert rate == RATE
    wanted = [heard[round(a * rate / 1000) : round(b * rate / 1000)].sum(axis=1) for a, b in stretches_ms]
    played = np.array(page.evaluate("rendered", sum(map(len, wanted)) / rate + 0.01).split(","), float)
    for stretch in wanted:
        assert np.corrcoef(stretch, played[: len(stretch)])[0, 1] > 0.95
        played = played[len(stretch) :]


@pytest.mark.parametrize(
    "kind", ["passing", "failing", "unreachable", "recording", "two_sided", "webrtc", "hostile"]
)
def test_every_kind_of_run_opens_and_fits_a_phone(visit, request, kind):
    run = request.getfixturevalue(kind)
    page = visit(run)
    assert page.text_content("h1") == judged(run).result.summary.replace("`", "")
    page.evaluate(HOVER)
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#events").scroll_into_view_if_needed()
    page.wait_for_selector("#event-rows li")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("img").count() == 0


def test_a_click_on_a_finding_plays_from_a_second_before(visit, failing):
    page, underrun = visit(failing), underrun_of(failing)
    page.click("#findings [data-kind=underrun]")
    assert_plays(page, failing, (underrun.at_ms - 1000, underrun.at_ms + underrun.duration_ms + 500))
    assert page.get_attribute("#play", "aria-label") == "Pause"
    first_ms = position_ms(page)
    page.wait_for_selector(f'#stage:not([aria-valuenow="{first_ms}"])')
    assert underrun.at_ms - 1001 <= first_ms < position_ms(page) < underrun.at_ms + 5000


def test_the_switch_plays_the_same_audio_without_its_gap(visit, failing):
    page, underrun = visit(failing), underrun_of(failing)
    page.keyboard.press("g")
    page.click("#findings [data-kind=underrun]")
    resumes_ms = underrun.at_ms + underrun.duration_ms
    assert_plays(page, failing, (underrun.at_ms - 1000, underrun.at_ms), (resumes_ms, resumes_ms + 1000))


def test_keys_seek_and_play_across_two_pieces_of_sound(visit, tmp_path):
    speech = resample(*soundfile.read(LINES / "03.flac", dtype="int16"), RATE)
    loudest = int(np.argmax(speech))
    soundfile.write(tmp_path / "a.wav", np.pad(speech, (PIECE_MS * RATE // 1000 - loudest, RATE)), RATE)
    cli("check", tmp_path / "a.wav", "--out", tmp_path / "runs")
    (run,) = (tmp_path / "runs").iterdir()
    page = visit(run)
    for key in ("Shift+ArrowRight", "Shift+ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    assert position_ms(page) == 19_000
    page.keyboard.press("Space")
    assert_plays(page, run, (19_000, PIECE_MS - 5), (PIECE_MS - 5, PIECE_MS + 5), (PIECE_MS + 5, 21_000))
    page.keyboard.press("Space")
    assert page.get_attribute("#play", "aria-label") == "Play"


def test_a_click_on_the_timeline_seeks_at_any_zoom(visit, failing):
    page, end_ms = visit(failing), judged(failing).result.duration_ms
    frame, labels_px = page.locator("#stage").bounding_box(), 96
    middle = (frame["x"] + (labels_px + frame["width"]) / 2, frame["y"] + 65)
    for key, wanted_ms in (("+", end_ms / 4), ("0", end_ms / 2)):
        page.keyboard.press(key)
        page.mouse.click(*middle)
        assert position_ms(page) == pytest.approx(wanted_ms, abs=50)


def test_search_finds_events_and_takes_the_keys(visit, hostile):
    page = visit(hostile)
    page.keyboard.press("/")
    page.keyboard.type("ONERROR tool_start")
    page.wait_for_selector("#event-count:text-matches('^1 shown')")
    assert HOSTILE[:30] in page.text_content("#event-rows")
    assert page.get_attribute("#play", "aria-label") == "Play"


def test_light_and_dark(visit, passing):
    page = visit(passing)

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.keyboard.press("t")
    assert background() == light


def test_the_index_and_a_report_lead_to_each_other_and_keep_the_theme(
    visit, hostile, failing, copy, tmp_path
):
    copy(hostile, hostile.name), copy(failing)
    cli("report", tmp_path)
    page = visit(tmp_path / "index.html")
    page.set_viewport_size({"width": 390, "height": 844})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.keyboard.press("t")
    page.click("[data-fault=underrun]")
    assert page.locator("#calls > li:visible a").all_text_contents() == ["booking over transatlantic"]
    page.select_option("[name=fault]", "")
    page.fill("#search", "ONERROR")
    assert page.text_content("#count") == "1 of 2 shown." and page.locator("img").count() == 0
    page.click("#faults a[href*='kind=underrun']")
    page.wait_for_selector("#details.open")
    assert position_ms(page) == pytest.approx(underrun_of(failing).at_ms - 1000, abs=1)
    page.reload()
    assert page.get_attribute("html", "data-theme") == "dark"
    page.click("#index")
    page.wait_for_selector("html[data-theme=dark] #calls")


def test_n_goes_on_from_the_playhead_and_j_steps_through_turns(visit, choppy):
    page = visit(choppy)
    times = [f.at_ms for f in judged(choppy).result.findings]

    def shown_after(key):
        page.keyboard.press(key)
        page.keyboard.press("Space")  # pauses, so that the test's own pace does not count
        return float(page.get_attribute(".chosen", "data-at"))

    page.locator("#turns button").last.click()
    page.keyboard.press("Space")
    assert page.get_attribute("#play", "aria-label") == "Play"  # Space did not press the row again
    page.keyboard.press("ArrowRight")
    later = next(n for n, at_ms in enumerate(times) if at_ms > position_ms(page))
    assert later > 0 and [shown_after(key) for key in "nnp"] == [times[later], times[later + 1], times[later]]
    assert [page.text_content("#shown h2").split()[0] for key in "jj" if shown_after(key) >= 0] == [
        "Greeting",
        "Line",
    ]


def test_a_turns_details_give_its_completion_times_with_the_player_in_view(visit, failing):
    page, turn = visit(failing), judged(failing).call.turns[2]
    for width, height in ((1366, 768), (390, 844)):
        page.set_viewport_size({"width": width, "height": height})
        page.locator("#turns button").last.click()
        for name, at_ms in turn.met.items():
            assert clock(at_ms) in page.text_content(f"#shown tr:has(.tag:text-is('{name}'))")
        page.locator("#events").scroll_into_view_if_needed()
        stage, details = (page.locator(part).bounding_box() for part in ("#stage", "#details"))
        assert 0 < stage["y"] < stage["y"] + stage["height"] < details["y"] < height - 200
        page.keyboard.press("Escape")
        assert page.text_content("#shown") == ""
    page.evaluate("scrollTo(0, 0)")
    page.keyboard.press("k")
    stage, details = (page.locator(part).bounding_box() for part in ("#stage", "#details"))
    assert 0 < stage["y"] + stage["height"] < details["y"]


def test_search_finds_the_times_and_words_that_are_shown(visit, failing):
    page = visit(failing)
    page.locator("#events").scroll_into_view_if_needed()
    page.focus("#event-rows button")
    for key in ("End", "Enter"):
        page.keyboard.press(key)
    time = page.text_content("#event-rows .chosen .at")
    assert time in page.text_content("#shown")
    page.fill("#search", time)
    page.wait_for_selector("#findings", state="hidden")
    assert set(page.locator("#event-rows .at").all_text_contents()) == {time}
    page.fill("#search", f"{clock(underrun_of(failing).at_ms)} broke")
    assert page.locator("#findings li:visible").count() == 1
    page.fill("#search", "while I check the calendar")
    assert page.locator("#transcript li:visible").count() == 1


def test_the_legend_names_the_marks_of_a_lossy_call(visit, webrtc):
    assert {"concealed audio", "lost packet", "playhead"} < set(
        visit(webrtc).locator("#legend span").all_text_contents()
    )
