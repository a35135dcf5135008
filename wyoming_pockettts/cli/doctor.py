"""The `doctor` command: check this installation, and say how to cure what fails."""

import argparse
import logging
from dataclasses import asdict

from wyoming_pockettts.checks.everything import check_installation
from wyoming_pockettts.cli import output
from wyoming_pockettts.settings import Settings


def add_arguments(parser: argparse.ArgumentParser, shared: argparse.ArgumentParser) -> None:  # noqa: ARG001
    """It takes the server's own flags."""
    output.add_json_flag(parser)


async def run(args: argparse.Namespace, settings: Settings) -> int:
    """Exit with 1 if a check fails. A warning does not count."""
    # The report has all that the service would log.
    logger = logging.getLogger("wyoming_pockettts")
    if not settings.debug:
        logger.setLevel(logging.CRITICAL)
    findings = await check_installation(settings, output.show_progress)
    failures = sum(finding.status == "fail" for finding in findings)
    if output.wants_json(args):
        output.print_json({"ok": not failures, "checks": [asdict(each) for each in findings]})
    else:
        rows = []
        for finding in findings:
            status = finding.status if finding.status == "ok" else finding.status.upper()
            rows.append((finding.check, status, finding.detail))
            if finding.cure:
                rows.append(("", "", f"-> {finding.cure}"))
        output.print_table(("Check", "Result", "Details"), rows)
        print(f"\nFailed checks: {failures}." if failures else "\nNo check failed.")
    return 1 if failures else 0
