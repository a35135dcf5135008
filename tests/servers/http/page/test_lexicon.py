import random

from playwright.async_api import expect

from tests.servers.http.page.conftest import PHONE, button, expect_in_sight, shared_loop

pytestmark = shared_loop

MERGE = "cases => import('./static/lexicon.js').then(({merge}) => cases.map(c => merge(...c)))"


def rules(text):
    """Each rule with the heading that it stands under."""
    heading, found = "", set()
    for line in text.splitlines():
        if line.startswith("["):
            heading = line
        elif line:
            found.add((heading, line))
    return found


def edit(text, dice, mark):
    lines = [line for line in text.splitlines() if line[0] == "[" or dice.random() > 0.2]
    for number in range(dice.randrange(3)):
        lines.insert(dice.randrange(len(lines) + 1), f"{mark}{number} = new")
    if dice.random() < 0.5:
        lines += [dice.choice(["[de]", "[fr]"]), f"{mark} = last"]
    return "\n".join(lines)


async def test_saving_keeps_an_edit_that_was_made_meanwhile(server, page):
    file = server.app.live.current.lexicon_file
    file.write_text("old = one\ngone = two\n")
    await page.goto(f"{server.url}/#lexicon")
    editor = page.get_by_label("Your pronunciations")
    await expect(editor).to_have_value("old = one\ngone = two\n")
    await editor.fill("old = one\ngone = two\nmine = three\n")
    file.write_text("old = one\n[de]\ntheirs = vier\n")
    await button(page, "Save").click()
    await expect(page.locator("#lexicon-saved")).to_have_text("Saved")
    await expect(page.get_by_role("alert")).to_contain_text("Both edits are kept")
    assert file.read_text() == "old = one\nmine = three\n[de]\ntheirs = vier\n"
    await expect(editor).to_have_value(file.read_text())

    dice, base = random.Random(1), "a = 1\nb = 2\n[de]\na = 1\nc = 3\n[en]\nd = 4\n"
    cases = [(base, edit(base, dice, "mine"), edit(base, dice, "theirs")) for _ in range(200)]
    for case, merged in zip(cases, await page.evaluate(MERGE, cases), strict=True):
        before, mine, theirs = map(rules, case)
        assert rules(merged) == (mine & theirs) | ((mine | theirs) - before), case


async def test_it_follows_the_file_ends_it_with_a_newline_and_points_out_two_rules(server, page):
    file = server.app.live.current.lexicon_file
    await page.goto(f"{server.url}/#lexicon")
    editor = page.get_by_label("Your pronunciations")
    await editor.fill("Siobhan = shiv awn")
    await button(page, "Save").click()
    await expect(page.locator("#lexicon-saved")).to_have_text("Saved")
    with file.open("a") as appending:
        appending.write("Niamh = neev\n")
    await expect(editor).to_have_value("Siobhan = shiv awn\nNiamh = neev\n")
    await editor.fill("Siobhan = shiv awn\nNiamh = neev\nSean = shawn\n")
    file.write_text("Siobhan = shiv awn\nNiamh = neev\nSean = shan\n")
    await button(page, "Save").click()
    await expect(page.locator("#lexicon-faults")).to_contain_text("Sean = sha")
    await expect(page.locator("#lexicon-message")).not_to_contain_text("Both edits are kept")


async def test_a_bad_line_is_quoted_and_marked_while_it_is_bad(server, page):
    await page.set_viewport_size(PHONE)
    await page.goto(f"{server.url}/#lexicon")
    editor, fault = page.get_by_label("Your pronunciations"), page.locator("#lexicon-faults")
    await expect(editor).to_be_enabled()
    await editor.fill("a = b\nnot a rule")
    await button(page, "Save").click()
    await expect(fault).to_contain_text("Line 2not a rule")
    await expect_in_sight(page, fault)
    await page.get_by_label("Try a sentence").fill("a")
    await button(page, "Save and hear").click()
    await expect(page.locator("#try-spoken")).to_have_text("b")
    await editor.fill("c = d\na = b\nnot a rule")
    await expect(fault).to_contain_text("Line 3")
    await expect(page.locator("#lexicon-marks mark")).to_have_count(1)
    await editor.fill("c = d\na = b\nnow = a rule")
    await expect(fault).to_be_hidden()
    await expect(page.locator("#lexicon-marks mark")).to_have_count(0)
