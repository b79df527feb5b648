"""The `ui` command. Run as a module, it draws what a rebuilt store lacks of a results folder."""

import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from study.display.console import messages
from study.display.waiting import counted
from study.results.folder import FolderInUse, Results
from study.results.study_record import plans_by_study
from study.tracking import database, outputs, ui
from study.tracking.mirror import mirror_all, opened
from study.tracking.store import Store
from trainables.errors import Fault, InputError
from trainables.storage.names import PAGE

_PACKAGES = Path(__file__).parents[2]


def open_ui(results: Results, port: int) -> None:
    """Bring the folder's store up to date, and serve MLflow's UI on it until Ctrl-C."""
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(ui.listen(port))
        undrawn = 0
        with suppress(FolderInUse):  # then a study keeps the store current
            undrawn = _fill_store(results)
        file = database.default_file(results.root)
        if not file.exists():
            raise InputError(f"a command is still setting up {results.root}; try again in a moment")

        def when_ready() -> None:
            address = f"http://{ui.HOST}:{listener.getsockname()[1]}"
            messages.print(f"MLflow is at {address}; Ctrl-C stops it")
            if undrawn:
                messages.print(f"Meanwhile, drawing the files of {undrawn} studies into it")
                # A process of its own leaves the UI responsive.
                command = [sys.executable, "-m", __name__, str(results.root)]
                drawing = cleanup.enter_context(subprocess.Popen(command, cwd=_PACKAGES))
                cleanup.callback(drawing.terminate)

        ui.serve(file, listener, when_ready)


def _fill_store(results: Results) -> int:
    """Mirror the folder, with the tables and page that it has. Count the studies left to draw."""
    with opened(results, None) as store:
        mirror_all(store)
        undrawn = _undrawn(store)
        for name in undrawn:
            if (table := results.root / name / "table.md").exists():
                outputs.describe_study(store, name, table.read_bytes())
        if (page := results.root / PAGE).exists():
            outputs.publish_page(store, page.read_bytes())
    return len(undrawn)


def _undrawn(store: Store) -> list[str]:
    studies = [name for name, plans in plans_by_study(store.results).items() if plans]
    return [name for name in studies if not outputs.published_files(store, name)]


def _draw_missing(results: Results) -> None:
    from study.commands.report import publish_missing

    with opened(results, None) as store:
        steps = counted(_undrawn(store), "Drawing studies")
        publish_missing(store, lambda name: next(steps, None))
    messages.print("Every study's tables and figures are in MLflow")


if __name__ == "__main__":
    try:
        _draw_missing(Results.at(sys.argv[1]))
    except (Fault, InputError) as error:
        messages.print(f"the studies' files were not drawn: {error}")
    except KeyboardInterrupt:
        pass
