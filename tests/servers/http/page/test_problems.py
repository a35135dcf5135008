"""One list of problems, wherever it is read."""

import asyncio
import shutil

import aiohttp
from playwright.async_api import expect

from tests.servers.http.page.conftest import shared_loop
from tests.support.broker import Broker
from tests.support.commands import run_command
from tests.support.server import running, until

pytestmark = shared_loop


async def test_health_status_doctor_and_the_log_agree_and_each_problem_clears_itself(
    make_settings, pocket_folder, page, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("wyoming_pockettts.models.pool.FIRST_RETRY_SECONDS", 0.2)
    monkeypatch.setattr("wyoming_pockettts.models.pool.LONGEST_RETRY_SECONDS", 1.0)
    monkeypatch.setattr("wyoming_pockettts.speech.monitor.POLL_SECONDS", 0.1)
    weights = shutil.copytree(pocket_folder, tmp_path / "model") / "model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-1000])
    (lexicon := tmp_path / "lexicon.txt").write_text("no rule here\n")
    async with Broker(tmp_path) as broker:
        await broker.kill()
        given = {"mqtt": broker.url, "lexicon": lexicon, "precision": "float", "api_key": "horse"}
        settings = make_settings(
            model=[str(weights.parent)], http="127.0.0.1:0", standby=False, **given
        )
        async with running(settings) as app:
            address = f"127.0.0.1:{app.http_port}"

            async def remain(*subjects):
                await until(lambda: [each.subject for each in app.problems] == [*subjects])
                key = {"Authorization": "Bearer horse"}
                async with aiohttp.request("GET", f"http://{address}/health", headers=key) as reply:
                    problems = (await reply.json())["problems"]
                assert [each["subject"] for each in problems if each["cure"]] == [*subjects]
                rows = page.locator("#problems li")
                await expect(rows).to_have_count(len(subjects))
                await expect(rows).to_contain_text([each["cause"] for each in problems])
                assert all(each["cause"] in caplog.text for each in problems)
                return problems

            async def doctor():
                flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
                flags += "--model", weights.parent, "--data-dir", settings.data_dir
                flags += "--http", address, "--uri", f"tcp://127.0.0.1:{app.wyoming.port}"
                return (await asyncio.to_thread(run_command, "doctor", "--json", *flags)).json

            await page.goto(f"http://{address}/#status")
            await page.get_by_label("API key").fill("horse")
            await page.keyboard.press("Enter")
            problems = await remain("broker", "lexicon", "model")
            report = await doctor()
            assert report["problems"] == problems
            failures = [each["detail"] for each in report["checks"] if each["status"] == "fail"]
            assert failures == [each["cause"] for each in problems]

            await broker.start()
            await remain("lexicon", "model")
            lexicon.write_text("Rm = room\n")
            await remain("model")
            weights.write_bytes(whole)
            await remain()
            report = await doctor()
            assert (report["ok"], report["problems"]) == (True, [])
