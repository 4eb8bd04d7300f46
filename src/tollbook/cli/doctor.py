"""`doctor`."""

import typer

from tollbook.cli.common import HomeOption, JsonOption, chosen, new_app, print_json, print_table

app = new_app()


@app.command()
def doctor(as_json: JsonOption = False, home: HomeOption = None) -> None:
    """Check the upstreams, the catalogue's age, unpriced use and the ledger. It spends nothing."""
    from tollbook.gateway.checkup import check_all
    from tollbook.home import Home

    place = Home(home or chosen.home)
    config = place.config()
    findings = check_all(place.open_ledger(config), config)
    failed = any(finding.status == "fail" for finding in findings)
    if as_json:
        print_json({"ok": not failed, "checks": findings})
    else:
        print_table(("", "", ""), [(each.status, each.check, each.message) for each in findings])
    raise typer.Exit(failed)
