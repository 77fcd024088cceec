"""The HTML report, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

import hotstep as api
from support import FIXTURES, allocation, call, hotstep, kernel, note, report, span

HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>\x1b[2J"
JOB = f"""\
import time, torch
token = "not for the page"
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Sequential(torch.nn.Linear(8, 1)))
def batches():
    for _ in range(60):
        # A comment.
        time.sleep(0.02)  # {HOSTILE}
        yield torch.randn(32, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in batches():
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
"""


def html(*words):
    return hotstep(*words, "--format", "html").stdout


def press_everything(page):
    """Gives how many controls there were."""
    return page.evaluate("""async () => {
        const controls = [...document.querySelectorAll("button, .flame div:nth-child(3)")];
        for (const control of controls)
            control.isConnected && control.click();
        for (const chart of document.querySelectorAll("[tabindex='0']")) {
            for (const key of ["ArrowRight", "ArrowDown", "Enter", "+", "End", "Escape"])
                chart.dispatchEvent(new KeyboardEvent("keydown", {key}));
            chart.dispatchEvent(new PointerEvent("pointermove", {clientX: 600, clientY: 300}));
        }
        await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
        return controls.length;
    }""")


def check_drawing(page):
    assert press_everything(page) > 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 1280
    markup = page.locator("main").inner_html()
    for sentence in reversed(page.locator("h1, article").all()):  # These may well speak of NaN.
        markup = markup.replace(sentence.inner_html(), "")
    assert not [word for word in ("NaN", "undefined", "Infinity", "[object") if word in markup]


@pytest.fixture(scope="module")
def run(record):
    return record(JOB)


@pytest.fixture
def page(run, visit):
    return visit((run / "report.html").read_text())


def test_the_first_screen_has_the_verdict_the_step_and_the_fix(page, run):
    finding = report(run)["findings"][0]
    for text in (finding["message"], "The mean step", finding["fix"]):
        expect(page.get_by_text(text).first).to_be_in_viewport()
    assert "not for the page" not in page.content()
    check_drawing(page)


def test_a_finding_leads_to_its_line_in_the_source_as_it_was_written(page):
    page.get_by_role("button", name="train.py:7").first.click()
    expect(page.locator(".target")).to_be_in_viewport()
    lines = page.locator(".listing .code").all_text_contents()
    first = lines.index("def batches():")
    assert lines[first : first + 4] == [line.replace("\x1b", "\\x1b") for line in JOB.splitlines()[3:7]]
    assert page.locator("img").count() == 0


def test_the_flame_graph_zooms_and_searches_by_pointer_and_by_keyboard(page):
    graph, whole = page.locator(".flame"), page.locator(".flame").bounding_box()["width"]
    expect(page.locator("#flame-graph").get_by_role("button", name="Whole run")).to_have_attribute(
        "aria-pressed", "true"
    )
    page.locator("#flame-graph").get_by_role("button", name="CPU time").click()
    sleep = graph.get_by_text("batches:7")
    assert sleep.bounding_box()["width"] < whole - 1
    sleep.click()
    assert sleep.bounding_box()["width"] == pytest.approx(whole)
    for key in ("Escape", "ArrowDown", "ArrowRight"):
        graph.press(key)
    chosen = graph.locator(".chosen")
    expect(page.locator("#flame-graph").get_by_role("status")).to_contain_text("<module> (train.py:1")
    assert chosen.bounding_box()["width"] < whole / 2
    graph.press("Enter")
    assert chosen.bounding_box()["width"] == pytest.approx(whole)
    graph.press("Escape")
    page.locator("#flame-graph").get_by_role("searchbox").fill("SLEEP")
    expect(graph.locator(".match")).to_have_count(1)
    page.locator("#flame-graph").get_by_role("button", name="Memory").click()
    expect(page.locator("#flame-graph").get_by_role("status")).to_contain_text("KiB")


def test_tables_sort_and_filter_and_the_tree_folds(page):
    operators = page.locator("#operators")
    operators.get_by_role("button", name="Calls").click()
    calls = [int(text) for text in operators.locator("td:nth-child(3)").all_text_contents()]
    assert calls == sorted(calls, reverse=True) and calls[0] > calls[-1]
    operators.get_by_role("searchbox").fill("aten::addmm")
    operators.get_by_role("button", name="By input shape").click()
    expect(operators.locator("tbody tr")).to_have_count(2)
    expect(page.locator("#modules tbody tr")).to_have_count(4)
    page.locator("#modules").get_by_role("button", name="1", exact=True).press("Enter")
    expect(page.locator("#modules tbody tr")).to_have_count(3)


def test_the_timeline_zooms_and_follows_the_theme(page):
    canvas, status = page.locator("canvas"), page.locator("#timeline").get_by_role("status")
    pictures, whole = [canvas.evaluate("canvas => canvas.toDataURL()")], status.text_content()
    canvas.press("+")
    assert status.text_content() != whole
    canvas.press("Escape")
    pictures.append(canvas.evaluate("canvas => canvas.toDataURL()"))
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert pictures[0] == pictures[1] != canvas.evaluate("canvas => canvas.toDataURL()")


@pytest.mark.parametrize(("name", "is_marked"), [("loop", True), ("sound", False)])
def test_the_timeline_marks_what_the_model_attends_to(visit, name, is_marked):
    page = visit(html("report", FIXTURES / "model" / f"{name}.json.gz"))
    assert ("the learned model's attention" in page.locator("#timeline").inner_text()) == is_marked


def test_a_view_with_no_data_says_how_to_record_it(visit, write_trace):
    page = visit(html("report", write_trace([span("aten::relu", 0, 5)])))
    hints = {
        "steps": "prof.step()",
        "source": "with_stack",
        "modules": "with_stack",
        "kernels": "CUDA",
        "memory": "profile_memory",
    }
    for view, hint in (hints | dict.fromkeys(("gradients", "system", "ranks"), "hotstep run")).items():
        expect(page.locator(f"#{view} .empty")).to_contain_text(hint)


def test_kernels_have_their_occupancy_and_hostile_names_stay_text(visit, write_trace):
    kernels = [kernel(HOSTILE, 20, 30, 1), kernel(HOSTILE, 60, 10, 1)]
    for each, (blocks, occupancy) in zip(kernels, ((0.5, 20), (2.5, 60)), strict=True):
        each["args"] |= {"blocks per SM": blocks, "est. achieved occupancy %": occupancy}
    events = [
        span(f"aten::{HOSTILE}", 0, 20),
        call("cudaLaunchKernel", 5, 5, 1),
        allocation(2, 64, 1, 64),
        *kernels,
    ]
    page = visit(
        html("report", write_trace(events, "<img src=x>.json", deviceProperties=[{"id": 0, "name": HOSTILE}]))
    )
    name, *figures = page.locator("#kernels tbody td").all_text_contents()
    assert name == HOSTILE.replace("\x1b", "\\x1b")
    assert figures == ["2", "40.0 us", "20.0 us", "10.0 us", "30.0 us", "1", "30%"]
    check_drawing(page)
    assert page.locator("img").count() == 0


def rows_of(view, choice):
    view.get_by_role("button", name=choice, exact=True).click()
    return [row.locator("td").all_text_contents() for row in view.locator("tbody tr").all()]


def test_kernels_are_told_apart_by_their_launches(visit, write_trace):
    kernels = [kernel("gemm", 20 * i, 10, 1) for i in (1, 2, 3)]
    for each, blocks in zip(kernels, (64, 3136, 64), strict=True):
        each["args"] |= {
            "grid": [blocks, 2, 1],
            "block": [128, 1, 1],
            "registers per thread": 96,
            "shared memory": 16384,
        }
    view = visit(html("report", write_trace([call("cudaLaunchKernel", 5, 5, 1), *kernels]))).locator(
        "#kernels"
    )
    assert [row[1:6] for row in rows_of(view, "By launch")] == [
        [grid.replace("x", "\u00d7"), "128\u00d71\u00d71", "96", "16.0 KiB", calls]
        for grid, calls in (("64x2x1", "2"), ("3136x2x1", "1"))
    ]
    assert len(rows_of(view, "By kernel")) == 1


def test_allocations_are_paired_with_their_frees(visit, write_trace):
    events = [
        span("aten::add", 0, 20),
        span("aten::empty", 1, 5),
        allocation(2, 512, 1),
        allocation(10, 64, 2),
        allocation(12, 256, 1, device=0),
        allocation(32, -512, 1),
        allocation(42, 8, 1),
        allocation(45, -8, 1),
    ]
    view = visit(html("report", write_trace(events))).locator("#memory")
    assert [[row[0], row[1], row[2], row[4]] for row in rows_of(view, "Single allocations")] == [
        ["aten::add", "CPU", "512 B", "30.0 us"],
        ["aten::add", "GPU 0", "256 B", "not freed"],
        ["aten::add", "CPU", "64 B", "not freed"],
        ["no operator", "CPU", "8 B", "3.00 us"],
    ]
    assert rows_of(view, "Allocations by operator")[0] == [
        "aten::add",
        "CPU",
        "2",
        "576 B",
        "512 B",
        "1",
        "64 B",
    ]


def test_the_largest_allocations_are_kept(visit, write_trace):
    sizes = [(i * 7919) % 9001 + 1 for i in range(9001)]
    page = visit(html("report", write_trace([allocation(i, size, i + 1) for i, size in enumerate(sizes)])))
    blocks = json.loads(page.locator("script[type='application/json']").text_content())["details"][0][
        "blocks"
    ]
    assert [row[blocks["keys"].index("bytes")] for row in blocks["rows"]] == sorted(sizes)[:-2001:-1]
    assert blocks["omitted"] == 7001


@pytest.mark.parametrize(
    "name",
    [
        "run-v1",
        "run-v1-full",
        "run-v1-faults",
        "run-v1-graph",
        "run-v1-stacks",
        "ranks",
        "traces/damaged.json",
        "traces/frames.json.gz",
    ],
)
def test_every_fixture_draws_by_itself_and_against_itself(visit, name):
    check_drawing(visit(html("report", FIXTURES / name)))
    check_drawing(visit(html("diff", FIXTURES / name, FIXTURES / name)))


def test_public_traces_draw(visit, corpus):
    for name in (
        "tl_mi210_gpu_only.json.gz",
        "hta_cpu_gloo_rank34.json.gz",
        "tb19_resnet50_workers4.json.gz",
        "dlrm8",
    ):
        check_drawing(page := visit(html("report", corpus / "public" / name)))
    page.get_by_label("Rank", exact=True).select_option(label="Rank 7")
    expect(page.locator("#overview")).to_contain_text("The mean step: 12.5 ms")
    expect(page.locator("#ranks .shares").first.locator(".meter")).to_have_count(8)


def test_a_job_that_recorded_nothing_has_a_page(record, visit):
    page = visit((record("raise SystemExit", preloaded=False) / "report.html").read_text())
    expect(page.locator("#overview")).to_contain_text("never imported torch")
    check_drawing(page)


def test_too_much_is_summarised_and_the_page_says_so(visit, write_trace):
    events = [span(f"aten::{index}{'<' * 300}", index * 10, 5 + index % 4) for index in range(40_000)]
    text = html("report", write_trace(events))
    page = visit(text)
    assert len(text.encode()) < 10e6
    for view in ("flame-graph", "timeline", "operators"):
        expect(page.locator(f"#{view}")).to_contain_text("to keep the page small")


def test_the_differential_graph_colours_what_changed(visit, write_trace):
    def trace(name, us):
        steps = [
            (
                note(f"ProfilerStep#{i}", i * 900, 200 + us),
                span("aten::mm", i * 900, 100),
                span("aten::add", i * 900 + 100, us),
            )
            for i in range(9)
        ]
        return write_trace([event for step in steps for event in step], name)

    page = visit(html("diff", trace("before.json", 100), trace("after.json", 400)))
    expect(page.get_by_role("heading", level=1)).to_contain_text("100% slower")
    assert "var(--worse) 100%" in page.locator(".flame").get_by_text("aten::add").get_attribute("style")
    assert ") 0%" in page.locator(".flame").get_by_text("aten::mm").get_attribute("style")
    page.locator(".flame").get_by_text("aten::add").click()
    expect(page.locator("#flame-graph").get_by_role("status")).to_contain_text("100 us → 400 us")


def test_a_profile_shows_itself_in_a_notebook(visit, run):
    frame = visit(api.load(run)._repr_html_()).frame_locator("iframe")
    frame.get_by_role("button", name="Source", exact=True).click()
    expect(frame.locator(".listing")).to_be_in_viewport()
    assert api.Profile()._repr_html_() is None
