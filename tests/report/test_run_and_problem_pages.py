"""A run's page and a problem's page in headless Chromium, opened from disk."""

import json
import os
import random
import shutil

import pytest
from support.stored import KERNELS, store_sweep
from support.sweeps import RELEASED

from kernelsweep.report.pages import problem_address, run_address
from kernelsweep.report.site import write_report
from kernelsweep.tables.flags import explain

if not os.environ.get("CI"):
    pytest.importorskip("playwright")
from playwright.sync_api import expect

PHONE = {"width": 390, "height": 800}
LONG = "an-organisation/" + "AVeryLongModelName" * 4
MARKUP = "# </pre><img src=x onerror='window.ran = 1'>"
LAUNCH = (
    "sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32_warpgroupsize1x1x1_execute_kernel_5x_cublas"
)
_draw = random.Random(0)
TEXTS = {
    # The first models are the slowest, so the page does not open on these two.
    **{name: "".join(f"{_draw.random()}\n" for _ in range(4100)) for name in ("huge", "vast")},
    "first": KERNELS[0],
    "twin": KERNELS[0],
    LONG: KERNELS[0].replace("\nclass ", f"\n{MARKUP}\nclass ", 1),
    "other": KERNELS[1],
    "windows": KERNELS[0].replace("\n", "\r\n"),
}


def change(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    """Each model's run, the page of their problem, and each published problem's run."""
    root = tmp_path_factory.mktemp("made-up")
    cells = {each.label.model: each for each in store_sweep(root, list(TEXTS), problems=1).cells}
    for model, cell in cells.items():
        change(root / cell.records["generate"], kernel={"name": "k.py", "text": TEXTS[model]})
        failure = {"outcome": "compile_error", "reason": "no such type"} if model == "other" else None
        change(root / cell.records["correctness"], failure=failure, max_abs_error=None)
        if failure:  # as after a compile error, when no trial ran
            for stage, more in (("correctness", {"tolerance": 1e-4}), ("sanitizer", {})):
                (root / cell.records[stage]).write_text(json.dumps({"failure": failure} | more))
    odd = cells[LONG]
    change(root / odd.records["timing"], flags={"disturbed": "the card was too hot"})
    launch = {"name": LAUNCH, "start_us": 0, "duration_us": 900, "custom": False}
    change(root / odd.records["profiling"], kernel=[launch])
    journal = root / odd.transcript
    failed = '"content":"tool FAILED: compile_error: An answer'
    journal.write_text(journal.read_text().replace('"content":" An answer', failed, 1))
    site = write_report(root).parent
    found = {model: site / run_address(cell.label) for model, cell in cells.items()}
    found["problem"] = site / problem_address(odd.label.problem_id)
    released = shutil.copytree(RELEASED, root / "h100")
    [found["contact_map"]] = write_report(released).parent.glob("runs/contact_map-*.html")
    return {name: path.as_uri() for name, path in found.items()}


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    assert errors == [] and page.evaluate("window.ran") is None
    page.close()


def compare(page, first, second, view="split"):
    """Returns what the page says of the two models' kernels."""
    for name, model in (("first", first), ("second", second)):
        select = page.locator(f"#compare [name={name}]")
        select.select_option(select.locator("option", has_text=f"{model}/v #0").get_attribute("value"))
    page.locator("#compare [name=view]").select_option(view)
    return page.locator("#compare output")


def lines(page, selector):
    return page.locator(f".lines {selector}").all_text_contents()


def test_side_by_side_shows_both_kernels_whole_with_their_times(page, addresses):
    page.goto(addresses["problem"])
    compare(page, "first", "other")
    left, right = (lines(page, f"pre:nth-child(4n + {place}):not(.blank)") for place in (2, 4))
    assert (left, right) == (KERNELS[0].splitlines(), KERNELS[1].splitlines())
    same = lines(page, ".same")
    assert same[::2] == same[1::2] and "import" in "".join(same)
    expect(page.locator("#compare .side").first).to_contain_text("against the reference's 900 µs")
    expect(page.locator("#compare .side").last).to_contain_text("compile_error")


def test_a_diff_shows_only_the_changes_and_as_text(page, addresses):
    page.goto(addresses["problem"])
    expect(compare(page, "first", LONG, "unified")).to_contain_text(
        "0 lines only in the first (−), and 1 line"
    )
    assert len(lines(page, ".same")) <= 6 and lines(page, ".removed") == []
    assert lines(page, ".added") == [MARKUP]
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ("first", "twin", "are identical"),
        ("first", "first", "the same run"),
        ("first", "windows", "differ only in their line endings"),
        ("huge", "vast", "too long to match"),
    ],
)
def test_the_verdict_on_two_kernels(page, addresses, first, second, verdict):
    page.goto(addresses["problem"])
    expect(compare(page, first, second, "unified")).to_contain_text(verdict)


def test_a_problem_holds_each_distinct_kernel_once_and_keeps_the_choice_after_back(page, addresses):
    page.goto(addresses["problem"])
    expect(page.locator("details.listing")).to_have_count(len(TEXTS) - 1)
    compare(page, "twin", "first")
    page.locator("#compare .side a").first.click()
    expect(page.locator("h1")).to_contain_text("twin")
    page.go_back()
    expect(page.locator("#compare output")).to_contain_text("are identical")


def test_a_flag_is_marked_and_explained_on_both_pages(page, addresses):
    for name, mark in (("problem", "#runs .flag"), (LONG, "h1 .flag")):
        page.goto(addresses[name])
        expect(page.locator(mark)).to_have_text("disturbed")
        expect(page.locator(".flagged")).to_contain_text(explain("disturbed"))
    expect(page.locator(".flagged")).to_contain_text("the card was too hot")


def test_a_published_run_opens_with_its_limit_and_shows_its_distributions(page, addresses):
    page.set_viewport_size(PHONE)
    page.goto(addresses["contact_map"])
    expect(page.locator("h1 + #limits")).to_contain_text(
        "12.5% occupancy, since each thread needs 171 registers"
    )
    page.locator("#limits").get_by_role("button", name="occupancy").first.click()
    expect(page.locator("#definition")).to_contain_text("groups of 32 threads")
    cells = zip(*(page.locator(f"#counters {tag}").all_inner_texts() for tag in ("th", "td")), strict=True)
    assert dict(cells).items() >= {"registers": "171", "spills": "0 B", "limiter": "registers"}.items()
    stalls = page.locator("#stalls .ytick")
    expect(stalls).to_have_count(6)
    assert "selected" not in stalls.all_text_contents()
    assert set(page.locator("#stalls dt").all_inner_texts()) == {
        f"{name}:" for name in stalls.all_text_contents()
    }
    widths = [box.bounding_box()["width"] for box in page.locator(".plot path.box").all()]
    assert len(widths) == 4 and min(widths) > 50


def test_an_episodes_turns_and_its_download(page, addresses):
    page.goto(addresses[LONG])
    expect(page.locator(".turn summary .outcome")).to_have_text(["compile_error"])
    assert "class" in page.locator("#turn-1 pre.code .k").all_text_contents()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename.startswith("p0_an_organisation_AVeryLongModelName")


def test_a_failed_run_has_no_empty_section(page, addresses):
    page.goto(addresses["other"])
    expect(page.locator("#reason")).to_contain_text("no such type")
    expect(page.locator("figure, #limits, #both-sides, #error")).to_have_count(0)
    assert "not measured: the outcome" not in page.locator("main").inner_text()
    targets = page.locator("main a[href^='#']").evaluate_all(
        "links => links.map((link) => link.hash.slice(1))"
    )
    assert targets == page.locator("h2").evaluate_all("all => all.map((each) => each.id)")


def test_no_label_of_a_plot_is_cut_on_a_phone(page, addresses):
    page.set_viewport_size(PHONE)
    page.goto(addresses[LONG])
    timeline = page.locator("figure", has_text="Kernel timeline")
    timeline.locator(".bars .point").last.hover(force=True)
    expect(timeline.locator(".hovertext")).to_contain_text(LAUNCH)
    expect(page.locator("figure", has_text="possible").locator(".ytick")).to_have_text(LAUNCH)
    cut = page.locator(".plot :is(.xtitle, .ytitle, .ytick text, .hovertext, .annotation-text)").evaluate_all(
        """labels => labels.filter((label) => {
            const [own, plot] = [label, label.closest(".plot")].map((each) => each.getBoundingClientRect());
            const over = (side) => own[side] - plot[side];
            return Math.max(-over("left"), over("right"), -over("top"), over("bottom")) > 1;
        }).map((label) => label.textContent)"""
    )
    assert cut == [] and page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("view", ["split", "unified"])
def test_a_problem_fits_a_phone(page, addresses, view):
    page.set_viewport_size(PHONE)
    page.goto(addresses["problem"])
    compare(page, LONG, "other", view)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator(".lines").evaluate("lines => lines.scrollWidth <= lines.clientWidth")
    speedup = page.locator("#runs tbody td:nth-child(3)").first.bounding_box()
    assert speedup["x"] + speedup["width"] <= 390
