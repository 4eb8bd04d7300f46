"""The server suite against the scripted server, which knows one Action and little else."""

import json

import pytest
from typer.testing import CliRunner

from tollbook.cli.conform import _line, app
from tollbook.conform.checks import Result
from tollbook.conform.gateway.scripts import Move
from tollbook.conform.server import CHECKS, Target
from tollbook.conform.server.probe import Probe
from tollbook.errors import TollbookError


def verdict(settings, name):
    target = Target(
        settings["PULSE_URL"], settings["PULSE_KEY"], "default", "conform", "chat", settings["PULSE_CA"]
    )
    with Probe(target) as probe:
        return next(check for check in CHECKS if check.name == name).run(probe)


def run(settings, *arguments):
    options = ["--key", settings["PULSE_KEY"], "--ca", settings["PULSE_CA"], *arguments]
    return CliRunner().invoke(app, ["server", settings["PULSE_URL"], *options], catch_exceptions=False)


@pytest.mark.parametrize(
    "name",
    [
        "refuses-plaintext",
        "json-only",
        "json-types",
        "canonical-decimals",
        "continues",
        "report-replay",
        "stale-report",
        "max-merge",
        "pooled-cycles",
        "request-identity",
        "no-money",
    ],
)
def test_rules_that_the_scripted_server_keeps(staged, name):
    result = verdict(staged()[1], name)
    assert result.verdict == "passed", result.detail


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("offers-http2", "'http/1.1', expected 'h2'"),
        ("method-gate", "invalid error envelope"),
        ("tenant-gate", "expected 403, got 200"),
        ("errors-echo-the-version", "schemaVersion is UNSET"),
        ("opens", "same grantId"),
        ("duplicate-action", "expected Refuse, got Grant"),
        ("replay-ring", "expected Current, got Continue"),
        ("late-settlement", "adjustment is False"),
        ("stops", "expected Stop, got Continue"),
    ],
)
def test_rules_that_it_breaks(staged, name, complaint):
    result = verdict(staged()[1], name)
    assert result.verdict == "failed" and complaint in result.detail


def test_what_was_not_supplied_is_skipped_with_the_reason(staged):
    result = run(staged()[1], "--json", "--only", "ownership-gate", "--only", "flat-price", "--only", "lapse")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["passed"], report["skipped"]) == (0, 0, 3)
    assert [check["detail"] for check in report["checks"]] == [
        "needs --other-gateway-key",
        "a grant lasts 300 s; needs a --lapse-type within --max-wait",
        "needs --flat-type",
    ]


def test_a_failure_shows_the_rule_and_sets_the_exit_code(staged):
    stage, settings = staged()
    result = run(settings, "--only", "offers-http2")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "failed  offers-http2                        13.5 (our reading)",
        "        The TLS handshake offers HTTP/2.",
        "        the agreed protocol is 'http/1.1', expected 'h2'",
        "0 passed, 1 failed, 0 skipped",
    ]
    assert stage.trace.attempts[-1].request.final  # It closed what it opened.


def test_a_wrong_option_is_not_blamed_on_the_server(staged):
    _, settings = staged(authorises=(Move.REFUSE,))
    with pytest.raises(TollbookError, match=r"gave NO_LAW\. Choose an --account"):
        run(settings)
    with pytest.raises(TollbookError, match="401"):
        run(settings | {"PULSE_KEY": "wrong"})
    with pytest.raises(TollbookError, match="No check is called 'typo'"):
        run(settings, "--only", "typo")


def test_a_local_server_is_trusted_through_the_homes_ca(staged, tmp_path):
    _, settings = staged()
    arguments = [settings["PULSE_URL"], "--key", settings["PULSE_KEY"], "--only", "json-only", "--home"]
    assert CliRunner().invoke(app, ["server", *arguments, str(tmp_path)]).exit_code == 0
    elsewhere = CliRunner().invoke(app, ["server", *arguments, str(tmp_path / "other")])
    assert "Check the URL and --ca" in str(elsewhere.exception)


def test_every_check_has_its_own_name_a_section_and_a_rule():
    assert len({check.name for check in CHECKS}) == len(CHECKS)
    assert all(check.section and check.test.__doc__ for check in CHECKS)


def test_a_peers_text_cannot_steer_the_terminal():
    assert _line(Result("n", "1", False, "", "failed", "\x1b[2J\u202e")).endswith("?[2J?")
