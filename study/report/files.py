"""A study's tables as files, by name. `study.report.figures.files` does the same for figures."""

from study.report.statistics.claims import claims_frame, claims_table, findings
from study.report.tables import formats
from study.report.tables.build import build_table
from study.report.tables.frames import runs_frame, table_frame
from study.report.tables.groups import groups_frame, groups_table
from study.report.tables.latex import latex
from study.report.tables.paper import paper_table, settings_table
from study.report.tables.trials import row_searches, trials_frame, winner_files
from study.results.study_record import StudyRecord

TABLE = "table.md"


def table_files(record: StudyRecord) -> dict[str, bytes]:
    """Return the study's scores, groups, verdicts, trials and winners, as far as it has them."""
    files = {}
    table = build_table(record)
    if table.sections:
        files[TABLE] = formats.markdown(table).encode()
        files["table.tex"] = latex(table).encode()
        files["table.csv"] = formats.csv(table_frame(record))
        files["runs.csv"] = formats.csv(runs_frame(record))
    if paper := paper_table(record):
        files["paper.tex"] = latex(paper).encode()
    for name, other in [("settings", settings_table(record)), ("groups", groups_table(record))]:
        if other:
            files[f"{name}.md"] = formats.markdown(other).encode()
            files[f"{name}.tex"] = latex(other).encode()
    if "groups.md" in files:
        files["groups.csv"] = formats.csv(groups_frame(record))
    if found := findings(record):
        files["claims.md"] = formats.markdown(claims_table(record, found)).encode()
        files["claims.csv"] = formats.csv(claims_frame(found))
    if searches := row_searches(record):
        files["trials.csv"] = formats.csv(trials_frame(searches))
        files |= winner_files(searches)
    return files
