"""What a viewer does with figures."""

from playwright.sync_api import expect


def tick(page, axis, name):
    return page.locator(f"#matrix .{axis}tick text").get_by_text(name, exact=True)


def click_cell(page, src, dst):
    expect(tick(page, "x", src)).to_be_visible()
    page.locator("#matrix").scroll_into_view_if_needed()
    x, y = page.evaluate(
        """([src, dst]) => {
            const plot = document.querySelector("#matrix .js-plotly-plot"), box = plot.getBoundingClientRect();
            const pixel = (axis, name) => axis._offset + axis.l2p(axis.ticktext.indexOf(name));
            return [box.x + pixel(plot._fullLayout.xaxis, src), box.y + pixel(plot._fullLayout.yaxis, dst)];
        }""",
        [src, dst],
    )
    page.mouse.move(x, y)
    expect(page.locator("#matrix .hovertext")).to_contain_text(f"{src} → {dst}")
    page.mouse.click(x, y)


def choose(page, name, value):
    page.locator(f"#filter-{name} button").first.click()
    page.locator(".dash-dropdown-content").get_by_text(value, exact=True).click()
    page.keyboard.press("Escape")


def value(page, tile):
    return page.locator(f".tile-{tile} .value")
