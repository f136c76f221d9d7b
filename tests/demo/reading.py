"""Reading the demo's pages as a visitor would."""


def texts(page, selector):
    return [" ".join(element.get_text().split()) for element in page.html.select(selector)]


def titles(page):
    return texts(page, ".entity strong")


def results(page):
    """The aggregates' results after each step."""
    return [
        [line.get_text() for line in step.select(".results div")]
        for step in page.html.select("#outcome .step")
    ]


def open_editor(web, plural):
    """The edit form of the newest entity."""
    return web.get(web.get(f"/demo/{plural}").html.select_one("a[title=Edit]")["href"]).forms[
        "edit"
    ]


def delete_form(page):
    """The form of the first Delete button."""
    return next(form for form in page.forms.values() if "/delete" in form.action)
