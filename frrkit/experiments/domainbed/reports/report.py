"""A sweep's report: DomainBed's tables under each selection rule, and what the sweep lacks."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from frrkit.data.benchmarks import BENCHMARKS
from frrkit.errors import InputError, check_choice
from frrkit.experiments.domainbed.protocol.results import (
    OWN_CODE,
    RUN,
    Sweep,
    count_domains,
    read_sweep,
    tidy_results,
)
from frrkit.experiments.domainbed.protocol.selection import RULES, already_selected, select
from frrkit.experiments.domainbed.reports import differences, grids
from frrkit.experiments.domainbed.reports.comparable import Versions, check_study, rename_incomplete
from frrkit.experiments.domainbed.reports.coverage import (
    SETTING,
    describe_gaps,
    read_plan,
    with_status,
)
from frrkit.experiments.domainbed.reports.published import (
    AVERAGE,
    published_tables,
    relevant_figures,
)
from frrkit.experiments.domainbed.reports.scores import Score, Scores, score_tables
from frrkit.reporting import tables
from frrkit.reporting.tables import Table

_RULE_LINES = {
    "training-domain": "Selection: training-domain validation",
    "leave-one-out": "Selection: leave-one-out cross-validation over the training domains",
    "oracle": "Selection: oracle, which looks at the test domain",
}
_ACROSS, _BY_DOMAIN = "Across data sets", ", by test domain"
_DEFAULTS: dict[str, Any] = {
    "protocol": "",
    "stand_in": False,
    "done": True,
    "diverged": False,
    "failed": False,
}
_COLUMNS = [
    *("source", "protocol", "stand_in", "selection", "table", "dataset", "domain", "algorithm"),
    *("accuracy", "error", "trials", "average_rank", "note"),
]
_LEGEND = (
    "Test accuracy in %: mean ± standard error over the trials. As in DomainBed, the error is the "
    "population standard deviation (divisor n) over the square root of n."
)
_CHOSEN_LEGEND = (
    "A row [chosen of n] takes, for each trial and test domain, the grid point that the selection "
    "rule prefers, and so has n times the search. Picking the best of the points' own rows would "
    "select on test accuracy."
)


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """A sweep's tables. It prints as text, and shows itself in a notebook.

    Attributes:
        gaps: The runs whose `status` is missing, unfinished, failed or diverged.
        notes: What holds for the whole report, such as the rules that it leaves out.
    """

    _tables: Sequence[Table]
    _figures: pd.DataFrame
    gaps: pd.DataFrame
    notes: Sequence[str]

    def to_frame(self) -> pd.DataFrame:
        """A row for each figure, as a fraction. `source` is "measured" or a publication."""
        return self._figures.copy()

    def to_text(self) -> str:
        """Aligned tables, in per cent."""
        return tables.to_text(self._tables)

    def to_markdown(self) -> str:
        """Pipe tables, in per cent."""
        return tables.to_markdown(self._tables)

    def to_latex(self, table: str | None = None) -> str:
        """A fragment that needs the package booktabs, in per cent.

        Args:
            table: A data set's name, or `"summary"`, for that `tabular` alone, with its notes as
                comments.
        """
        if table is None:
            return tables.to_latex(self._tables)
        names = {own.title: own.title.removesuffix(_BY_DOMAIN) for own in self._tables}
        names = {title: name for title, name in names.items() if name != title}
        names[_ACROSS] = "summary"
        check_choice("table", table, names.values())
        found = [own for own in self._tables if names.get(own.title) == table]
        if len(found) != 1:
            raise InputError(
                f"The report has {len(found)} tables called {table}. Give one selection rule, and "
                "a folder with one protocol."
            )
        return tables.bare_latex(found[0])

    def to_csv(self) -> str:
        """The rows of `to_frame`, safe to open in a spreadsheet."""
        return tables.to_csv(self._figures)

    def to_json(self) -> str:
        """An object with the `figures` of `to_frame`, the `gaps` and the `notes`."""
        content = {"figures": _objects(self._figures), "gaps": _objects(self.gaps)}
        return json.dumps({"format": 1, **content, "notes": list(self.notes)}, indent=1) + "\n"

    def __repr__(self) -> str:
        return self.to_text().rstrip()

    def _repr_html_(self) -> str:
        return tables.to_html(self._tables)


def report(
    results: pd.DataFrame | str | os.PathLike[str],
    selection: str | Iterable[str] | None = None,
    published: pd.DataFrame | None = None,
    baseline: str | None = None,
) -> Report:
    """DomainBed's tables for a sweep, which may be partial.

    Args:
        results: A sweep's or a run's folder, or the table of `read_results`. Only a folder can
            tell of its plan, and of runs that ended before their first evaluation.
        selection: "training-domain", "leave-one-out", "oracle" or several of them. By default,
            each that the runs can serve.
        published: Figures to show too, such as `frrkit.claims.published("domainbed")`.
        baseline: A row, such as `"ERM"`. Every other row's difference from it is shown too, paired
            by trial, with its 95% interval.

    Returns:
        The tables, which print as text and convert to other formats.

    Example:
        >>> from frrkit.claims import recorded
        >>> figures = report(recorded("pacs-dinov2"), "training-domain").to_frame()
        >>> figures.query("table == 'domains'")["domain"].unique().tolist()
        ['A', 'C', 'P', 'S', 'Avg']
    """
    _rules(selection)  # before a large folder is read
    if isinstance(results, str | os.PathLike):
        sweep = read_sweep(results)
        return _report(
            sweep.results, sweep.runs, read_plan(sweep.folder), selection, published, baseline
        )
    table = tidy_results(results)
    if table.empty:
        raise InputError("The results have no rows, so there is nothing to report.")
    return _report(table, table, None, selection, published, baseline)


def report_runs(sweep: Sweep, selection: str) -> Report:
    """For just these runs, whatever else their folder holds or plans."""
    plan = _with_defaults(sweep.runs)[[*SETTING, *RUN]]
    return _report(sweep.results, sweep.runs, plan, selection, None, None)


def _report(
    results: pd.DataFrame,
    present: pd.DataFrame,
    plan: pd.DataFrame | None,
    selection: str | Iterable[str] | None,
    published: pd.DataFrame | None,
    baseline: str | None,
) -> Report:
    own_labels = _own_labels(present)
    results, present, cautions = rename_incomplete(_with_defaults(results), _with_defaults(present))
    versions = Versions.of(present, plan)
    results, present = versions.join(results), versions.join(present)
    plan = None if plan is None else versions.join(plan)
    cautions += versions.notes + check_study(present, planned=plan is not None)
    ended = ["done", "diverged", "failed"]
    present = present.groupby([*SETTING, *RUN], as_index=False)[ended].max()
    n_domains = _count_domains(results, present)
    runs = with_status(present, plan, n_domains)
    notes = _overview(results, runs) + cautions
    shown: list[Table] = []
    figures: list[dict[str, Any]] = []
    baseline = None if baseline is None else _find_row(baseline, runs)
    for rule in _rules(selection):
        choices = select(results, rule)
        datasets: set[str] = set()
        for (protocol, stand_in), own in runs.groupby(SETTING):
            name = _protocol_name(protocol, stand_in)
            chosen = choices[(choices["protocol"] == protocol) & (choices["stand_in"] == stand_in)]
            if chosen.empty:
                reason = _why_unserved(rule, own)
                if selection is not None and choices.empty and len(results):
                    raise InputError(f"Can't select by {rule}: {reason}.")
                where = f" for {name}" if len(choices) else ""
                notes.append(f"Left out {rule} selection{where}: {reason}.")
                continue
            labels = {
                dataset: own_labels.get((protocol, dataset))
                or _labels(dataset, n_domains.get((protocol, stand_in, dataset), 0), own)
                for dataset in _in_order(own["dataset"].unique())
            }
            datasets.update(labels)
            for scores in score_tables(*grids.with_chosen_rows(chosen, own), labels, rule):
                name = _protocol_name(versions.protocol(protocol, scores.dataset), stand_in)
                about = {"protocol": name, "stand_in": bool(stand_in), "selection": rule}
                table = _table(scores, lines := [f"Protocol: {name}", _RULE_LINES[rule]])
                shown.append(table)
                figures += [about | figure for figure in _figures(scores, baseline)]
                if baseline is not None and baseline not in scores.rows:
                    notes.append(f"No differences for {name}, which has no {baseline}.")
                elif baseline is not None and len(scores.rows) > 1:
                    shown.append(differences.difference_table(scores, baseline, table.title, lines))
        if published is not None and datasets:
            theirs = relevant_figures(published, rule, datasets)
            shown += published_tables(theirs, _RULE_LINES[rule])
            figures += _published_figures(theirs)
            if theirs.empty:
                notes.append(f"No published figures for these data sets use {rule} selection.")
    notes = list(dict.fromkeys(notes))
    gaps = runs[runs["status"] != "finished"].reset_index(drop=True)
    frame = pd.DataFrame(figures, columns=_COLUMNS + differences.COLUMNS * (baseline is not None))
    frame = frame.astype(dict.fromkeys(frame.columns.intersection(["trials", "pairs"]), "Int64"))
    heading = Table("DomainBed report", [*notes, *_legend(frame)])
    return Report([heading, *shown, *_gap_tables(runs, plan is not None)], frame, gaps, notes)


def _rules(selection: str | Iterable[str] | None) -> list[str]:
    if selection is None:
        return list(RULES)
    rules = [selection] if isinstance(selection, str) else list(dict.fromkeys(selection))
    for rule in rules or [""]:
        check_choice("selection rule", rule, RULES)
    return rules


def _with_defaults(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: value for name, value in _DEFAULTS.items() if name not in table})


def _find_row(name: str, runs: pd.DataFrame) -> str:
    """In any case. A researcher's `module:Class` has the row `Class`."""
    rows = {row.lower(): row for row in sorted(runs["algorithm"].unique())}
    rows |= {row.lower(): row for row in grids.chosen_rows(runs).values()}
    found = rows.get(name.lower()) or rows.get(name.lower().rpartition(":")[2], name)
    check_choice("baseline", found, rows.values())
    return found


def _own_labels(runs: pd.DataFrame) -> dict[tuple[Any, Any], list[str]]:
    """The column headings that the runs carry, by protocol and data set."""
    if "domain_labels" not in runs:
        return {}
    named = (
        _with_defaults(runs)[["protocol", "dataset", "domain_labels"]].dropna().drop_duplicates()
    )
    try:
        return {(row[0], row[1]): list(json.loads(row[2])) for row in named.to_numpy()}
    except (ValueError, TypeError):
        raise InputError('domain_labels must be a JSON list, such as ["day", "night"].') from None


def _count_domains(results: pd.DataFrame, runs: pd.DataFrame) -> dict[Any, int]:
    """By protocol, `stand_in` and data set; 0 if nothing has been evaluated there."""
    counts = dict.fromkeys(runs.groupby([*SETTING, "dataset"]).groups, 0)
    return counts | {key: count_domains(own) for key, own in results.groupby([*SETTING, "dataset"])}


def _labels(dataset: str, n_evaluated: int, runs: pd.DataFrame) -> Sequence[str]:
    known = BENCHMARKS[dataset].labels if dataset in BENCHMARKS else ()
    if known and n_evaluated in (0, len(known)):
        return known
    n_domains = max(n_evaluated, count_domains(runs[runs["dataset"] == dataset]))
    return [f"env{env}" for env in range(n_domains)]


def _in_order(datasets: Iterable[str]) -> list[str]:
    places = {name: place for place, name in enumerate(BENCHMARKS)}
    return sorted(datasets, key=lambda name: (places.get(name, len(places)), name))


def _protocol_name(protocol: object, stand_in: object) -> str:
    name = str(protocol) or OWN_CODE
    return f"STAND-IN DATA, {name}" if stand_in else name


def _why_unserved(rule: str, runs: pd.DataFrame) -> str:
    if rule != "training-domain" and already_selected(runs["protocol"].iloc[0]):
        return "with test_once, only training-domain validation's checkpoint was tested"
    if rule != "leave-one-out":
        return "no run that holds out exactly one domain has an evaluation"
    if not (runs["test_envs"].str.count(r"\+") == 1).any():
        return "it needs runs that hold out two domains, and this sweep has none"
    return "no checkpoint has been evaluated with each of the other domains also held out"


def _overview(results: pd.DataFrame, runs: pd.DataFrame) -> list[str]:
    counts = runs["status"].value_counts()
    order = ("finished", "unfinished", "diverged", "failed", "missing")
    tally = ", ".join(f"{counts[status]:,} {status}" for status in order if status in counts)
    notes = [f"Runs: {tally}. Evaluations: {len(results):,}."]
    if runs["stand_in"].any():
        notes.append("STAND-IN DATA: figures so marked say nothing about the real data set.")
    return notes


def _legend(figures: pd.DataFrame) -> list[str]:
    measured = figures[figures["source"] == "measured"]
    lines = {
        _LEGEND: len(measured) > 0,
        "With one trial the error is 0.0 whatever the noise.": (measured["trials"] == 1).any(),
        "Rank is the mean rank over a table's columns, among its full rows; 1 is best.": (
            measured["average_rank"].notna().any()
        ),
        "X is no figure, and * marks one that rests on incomplete runs.": measured["note"].any(),
        _CHOSEN_LEGEND: measured["algorithm"].astype(str).str.contains(grids.CHOSEN).any(),
        differences.LEGEND: "difference" in figures,
    }
    return [line for line, needed in lines.items() if needed]


def _table(scores: Scores, about: list[str]) -> Table:
    ranks = scores.ranks()
    columns = [*scores.columns, AVERAGE]
    rows, remarks = [], []
    for algorithm, own in scores.rows.items():
        row = scores.with_average(algorithm)
        trials = sorted({score.trials for score in own if score.trials}) or [0]
        cells = [algorithm, *map(_cell, row)]
        if ranks:
            cells.append(f"{ranks[algorithm]:.2f}" if algorithm in ranks else "X")
        rows.append([*cells, f"{trials[0]}–{trials[-1]}" if len(trials) > 1 else str(trials[0])])
        by_caveat = defaultdict(list)
        for column, score in zip(columns, row, strict=True):
            if score.caveat:
                by_caveat[score.caveat].append(column)
        remarks += [(algorithm, f"on {', '.join(c)}: {why}.") for why, c in by_caveat.items()]
    counts = Counter(remark for _, remark in remarks)
    of_all = [remark for remark, count in counts.items() if count == len(rows) > 2]
    notes = [f"Every row {remark}" for remark in of_all]
    notes += [f"{algorithm} {remark}" for algorithm, remark in remarks if remark not in of_all]
    title = _ACROSS if scores.dataset is None else f"{scores.dataset}{_BY_DOMAIN}"
    header = ["Algorithm", *columns, *(["Rank"] if ranks else []), "Trials"]
    return Table(title, about, header, rows, notes)


def _cell(score: Score) -> str:
    if not score.exists:
        return "X"
    error = "" if math.isnan(score.error) else f" ± {100 * score.error:.1f}"
    return f"{100 * score.accuracy:.1f}{error}{'*' if score.caveat else ''}"


def _figures(scores: Scores, baseline: str | None) -> Iterator[dict[str, Any]]:
    ranks = scores.ranks()
    by_domain = scores.dataset is not None
    reference = scores.with_average(baseline) if baseline in scores.rows and baseline else []
    for algorithm in scores.rows:
        row = scores.with_average(algorithm)
        for n, (column, score) in enumerate(zip([*scores.columns, AVERAGE], row, strict=True)):
            paired = {}
            if baseline and reference and algorithm != baseline:
                paired = differences.difference_figure(score, reference[n], baseline)
            yield paired | {
                "source": "measured",
                "table": "domains" if by_domain else "datasets",
                "dataset": scores.dataset if by_domain else column,
                "domain": column if by_domain else AVERAGE,
                "algorithm": algorithm,
                "accuracy": score.accuracy,
                "error": score.error,
                "trials": score.trials,
                "average_rank": ranks.get(algorithm, math.nan) if score is row[-1] else math.nan,
                "note": score.caveat,
            }


def _published_figures(figures: pd.DataFrame) -> list[dict[Any, Any]]:
    rows = figures.rename(columns={"method": "algorithm"})
    rows[["accuracy", "error"]] = (rows[["accuracy", "error"]].astype(float) / 100).round(10)
    rows = rows.assign(protocol="the source's own", stand_in=False, table="published")
    return rows.to_dict("records")


def _gap_tables(runs: pd.DataFrame, planned: bool) -> Iterator[Table]:
    basis = (
        "A missing run is one that plan.json lists and the folder lacks."
        if planned
        else "Missing runs are inferred from the grid that the others span."
    )
    effect = "Unfinished and diverged runs take part with the checkpoints that they recorded."
    for (protocol, stand_in), own in runs.groupby(SETTING):
        statuses = set(own["status"])
        if statuses != {"finished"}:
            about = [f"Protocol: {_protocol_name(protocol, stand_in)}"]
            about += [basis] if "missing" in statuses else []
            about += [effect] if statuses & {"unfinished", "diverged"} else []
            yield Table("Runs that did not finish", about, notes=describe_gaps(own))


def _objects(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
