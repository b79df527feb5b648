"""A study's scores, verdicts and winners, as the terminal and the page word them."""

from study.report.page.records import Judged, Origin, Printout
from study.report.statistics.claims import Finding, claims_table, findings
from study.report.tables.build import build_table
from study.report.tables.trials import row_searches, winner_lines
from study.results.study_record import StudyRecord


def printout_of(record: StudyRecord) -> Printout:
    """Return what the terminal shows of a study."""
    found = findings(record)
    sections = claims_table(record, found).sections if found else []
    return Printout(
        table=build_table(record),
        claims=[_judged(finding, record) for finding in found],
        claim_notes=list(dict.fromkeys(note for each in sections for note in each.notes)),
        winners=list(winner_lines(row_searches(record))),
    )


def _judged(finding: Finding, record: StudyRecord) -> Judged:
    return Judged(
        claim=finding.claim,
        dataset=finding.dataset,
        verdict=finding.verdict,
        origin=_origin(finding, record),
        is_planned=finding.plan is not None,
        evidence=finding.evidence,
        part=finding.part.name,
        leans_against=finding.effect is not None and finding.part.slack < 0,
        note=finding.note,
    )


def _origin(finding: Finding, record: StudyRecord) -> Origin:
    plan = finding.plan or record.plans[0]
    added = {claim.text for each in record.plans for claim in each.claims if claim.added}
    if not (plan.source and plan.paper_datasets) or finding.claim in added:
        return "own"
    is_papers_data = finding.plan is None or plan.dataset in plan.paper_datasets
    return "paper" if is_papers_data else "other data"
