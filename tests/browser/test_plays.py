import pytest
from playwright.sync_api import expect


@pytest.mark.parametrize("javascript", [True, False])
def test_a_play_counts_once_and_shows_in_the_chart(new_page, javascript):
    page = new_page(java_script_enabled=javascript)
    page.goto("/demo/songs")
    page.get_by_role("link", name="Plays", exact=True).click()
    expect(page.locator("#songs")).to_contain_text("No song has been played yet")
    total = page.locator("#songs .figure").first

    for count, song in enumerate(["Jolene", "Hurricane", "Jolene"], 1):
        page.get_by_role("button", name=song).click()
        expect(total).to_have_text(str(count))
    page.get_by_role("button", name="Deliver it again").click()
    expect(page.locator("#recorded")).to_contain_text("counted nothing")
    page.reload()

    expect(total).to_have_text("3")
    expect(page.locator("#songs .rows")).to_contain_text("Jolene")
    bars = page.locator("#chart-values tbody td:last-child").all_text_contents()
    assert (len(bars), sum(map(int, bars))) == (24, 3)

    total.click()
    expect(page.locator("#since")).to_contain_text("Complete since")


def test_another_visitors_play_appears(page, web):
    page.goto("/demo/plays")
    web.post("/demo/plays", {"song": "Hurricane"})
    expect(page.locator("#songs .rows")).to_contain_text("Hurricane")
