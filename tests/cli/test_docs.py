"""The manual against the code. After changing a command: `python -m tests.cli.test_docs`."""

import re
from pathlib import Path

import pytest
import typer.main
from msgspec import structs

from tollbook.cli import app
from tollbook.config.file import Server, Upstream, load_config, parse_config
from tollbook.core.terms import Group, Model, Plan, Pool, TurnClass

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = ROOT / "docs/commands.md"
COMMON = ("--home", "--tenant", "--json", "--help")


def rows(command, words=()):
    if hasattr(command, "commands"):
        for name in sorted(command.commands):
            yield from rows(command.commands[name], (*words, name))
        return
    arguments = [each.metavar or each.name.upper() for each in command.params if each.param_type_name == "argument"]
    options = [each.opts[0] for each in command.params if each.param_type_name == "option" and each.opts[0] not in COMMON]
    usage = " ".join([*words, *arguments]).replace("|", "\\|")
    yield f"| `{usage}` | {' '.join(command.help.split())} | {' '.join(f'`{name}`' for name in options)} |\n"


def with_table(page):
    table = "| Command | Does | Options |\n|---|---|---|\n" + "".join(rows(typer.main.get_command(app)))
    return re.sub(r"\| Command \| Does \| Options \|\n(\|.*\n)*", lambda _: table, page)


def test_the_table_of_commands_is_current():
    assert with_table(COMMANDS.read_text()) == COMMANDS.read_text()


@pytest.mark.parametrize("table", [Server, Upstream, Group, Model, Plan, Pool, TurnClass])
def test_every_setting_is_described(table):
    manual = "".join(page.read_text() for page in PAGES)
    assert [field.encode_name for field in structs.fields(table) if not re.search(rf"[`\n]{field.encode_name}\b", manual)] == []


def test_sample_settings_are_valid():
    sample = re.search(r"```toml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S)[1]
    assert set(parse_config(sample).terms.plans) == {"free", "pro"}
    assert load_config(ROOT / "deploy/settings/tollbook.toml").server.behind_proxy


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    links = [page.parent / target for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    tests = [ROOT / name for name in re.findall(r"`(tests/[\w/.]+)`", page.read_text())]
    sources = [ROOT / "src/tollbook" / name for name in re.findall(r"`((?:core|store|gateway|api)/[\w/.]+)`", page.read_text())]
    assert [str(path) for path in (*links, *tests, *sources) if not path.exists()] == []


if __name__ == "__main__":
    COMMANDS.write_text(with_table(COMMANDS.read_text()))
