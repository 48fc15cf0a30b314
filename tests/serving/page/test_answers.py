"""What an operator has answered stays answered, on real footage."""

from browser import button, card, decide, exported, follow, inspect, listed, search_by_picture, sign_in
from passerby.core.settings import Settings
from passerby.trainer.refine.job import refine
from playwright.sync_api import expect


def test_withdrawn_sightings_stay_out_of_the_export_after_more_are_shown(site, page):
    search_by_picture(page, site)
    for cluster in (chosen := listed(page)[:4]):
        decide(page, cluster, "Yes")
    for cluster in chosen[2:]:
        button(card(page, cluster, "#route"), "Withdraw").click()
    follow(page, "Show more")
    expect(page.locator("#review .card")).to_have_count(48)
    follow(page, "Whole timeline")
    expect(button(card(page, chosen[0]), "Yes")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Yes to the").click()
    assert len(listed(page, "#route")) >= 24
    button(page, "Undo").click()
    assert sorted(exported(page)) == sorted(chosen[:2])


def test_a_sighting_that_was_ruled_out_is_neither_listed_nor_exported(site, page):
    search_by_picture(page, site)
    first, second = listed(page)[:2]
    decide(page, first, "Yes")
    decide(page, second, "No")
    assert second not in listed(page)
    follow(page, "Ruled out (1)")
    expect(card(page, second, "#ruled-out")).to_contain_text("Ruled out by operator-1")
    assert exported(page) == [first]


def test_a_stranger_who_was_confirmed_first_can_be_ruled_out(site, page):
    search_by_picture(page, site)
    own, others = ({each["cluster"] for each in part} for part in site.sightings())
    follow(page, "Show more")
    expect(page.locator("#review .card")).to_have_count(48)
    decide(page, stranger := next(each for each in listed(page) if each in others), "Yes")
    for _ in range(2):
        decide(page, next(each for each in listed(page) if each in own), "Yes")
    button(card(page, stranger, "#route"), "Withdraw").click()
    while stranger not in listed(page):
        follow(page, "Show more")
    decide(page, stranger, "No")
    right = listed(page, "#route")
    assert {(second, same) for _, second, same in site.answers() if second not in right} == {(stranger, False)}
    assert {first for first, *_ in site.answers()} < set(right)
    identities = refine(site.log, Settings(data=site.terrace.data)).identities
    assert identities[right[0]] == identities[right[1]] != identities[stranger]


def test_the_rest_export_when_one_has_been_erased(site, page):
    search_by_picture(page, site)
    for cluster in (chosen := listed(page)[:3]):
        decide(page, cluster, "Yes")
    site.client.erase(clusters=chosen[:1])
    assert sorted(exported(page)) == sorted(chosen[1:])
    expect(page.locator("dialog")).to_contain_text("Exported 2 confirmed sightings. 1 other had been erased")


def test_answers_that_contradict_are_shown_as_pictures_and_can_be_mended(site, page):
    first, second, third = (each["cluster"] for each in site.sightings()[0][:3])
    for answer in ((first, second, True), (second, third, True), (first, third, False)):
        site.client.answer(*answer)
    sign_in(page, site, "operator")
    follow(page, "Site")
    expect(page.locator("#contradictions img[src]")).to_have_count(12)
    expect(page.locator("#contradictions")).not_to_contain_text(first)
    inspect(page, "contradictions")
    button(page.locator("#contradictions li", has_text="Different people"), "Withdraw this answer").click()
    expect(page.locator("#contradictions")).to_have_count(0)
    assert [same for *_, same in site.answers()] == [True, True]


def test_a_double_click_answers_once_and_undo_restores_the_answer_before(site, page):
    search_by_picture(page, site)
    first = listed(page)[0]
    button(card(page, first), "Yes").dblclick(delay=60)
    assert listed(page, "#route") == [first]
    page.goto(f"{page.url}?identity={site.sightings()[0][0]['identity']}")
    decide(page, first, "No")
    button(page, "Undo").click()
    assert listed(page, "#route") == [first]
    assert page.evaluate("document.activeElement.getBoundingClientRect().bottom > 0")


def test_nothing_is_erased_or_exported_that_a_colleague_has_changed_meanwhile(site, page):
    first, second, third = (each["cluster"] for each in site.sightings()[0][:3])
    case = site.client.open_case(cluster=first, reason="why")["case"]["id"]
    site.client.decide(case, [second], True)
    sign_in(page, site, "admin")
    page.goto(f"{site.url}/#/case/{case}")
    for opening, change, action in (
        ("Erase…", (second, False), "Erase 2 sightings"),
        ("Export 1", (third, True), "Table"),
    ):
        button(page, opening).click()
        site.client.decide(case, change[:1], change[1])
        button(page, action).click()
        expect(page.locator("dialog")).to_contain_text("Someone has changed this case")
        button(page, "Close").click()
    assert not {"erase", "export"} & {each.action for each in site.audit()}
    site.client.watch(case, 1, "why")
    assert site.client.decide(case, [first, third], None)["case"]["watch"] is None
    expect(page.get_by_role("link", name="Route (0)")).to_be_visible()
    expect(page.locator("#query img")).to_have_count(1)
