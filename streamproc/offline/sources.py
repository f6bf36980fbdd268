"""Reads the files that the settings name into a `History`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from streamproc.errors import InputError, SettingsError
from streamproc.files.formats import format_of
from streamproc.offline.ahead import ahead
from streamproc.offline.counts import CountsFile
from streamproc.offline.history import CountRows, History
from streamproc.offline.progress import Progress, silent
from streamproc.publish.rows import spell_time
from streamproc.settings.history import HistorySettings
from streamproc.settings.records import Side

Data = Path | pl.DataFrame


def files_named(settings: HistorySettings) -> dict[str, list[Path]]:
    """The files of `counts`, `impressions`, `events` and `seed_counts`, with folders looked into."""
    seed = [str(settings.seed_counts)] if settings.seed_counts else []
    given = {"counts": settings.counts, "impressions": settings.impressions, "events": settings.events}
    return {option: _files(names) for option, names in (given | {"seed_counts": seed}).items()}


def _files(names: Sequence[str]) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, names):
        if not path.is_dir():
            files.append(path)
            continue
        inside = [file for file in sorted(path.rglob("*")) if file.is_file()]
        # Spark and others mark their own files, and unfinished ones, in this way.
        inside = [
            file for file in inside if not any(part[0] in "._" for part in file.relative_to(path).parts)
        ]
        if not any(map(format_of, inside)):
            raise InputError(f"the folder {path} holds no CSV, JSON Lines, Parquet or xlsx file")
        files += inside
    if len({file.resolve() for file in files}) < len(files):
        raise SettingsError(f"a file would be counted twice, among {', '.join(names)}")
    return files


@contextmanager
def read_history(
    settings: HistorySettings, progress: Progress = silent, frames: Mapping[str, pl.DataFrame] | None = None
) -> Iterator[History]:
    """`frames` stand in for the files of the options by which they are keyed."""
    data: dict[str, Sequence[Data]] = {**files_named(settings), **{k: [v] for k, v in (frames or {}).items()}}
    if bool(data["impressions"]) != bool(data["events"]) or bool(data["counts"]) == bool(data["events"]):
        raise SettingsError("give either --counts FILE, or both --impressions FILE and --events FILE")
    with History(settings) as history:
        for seed in data["seed_counts"]:
            add_seed(history, seed, progress)
        if data["counts"]:
            _add_counts(history, data["counts"], progress)
        else:
            _add_logs(history, data["impressions"], data["events"], settings.max_dead_share, progress)
        yield history


def add_seed(history: History, data: Data, progress: Progress = silent) -> None:
    """Adds a counts file's rows from before `--from`."""
    first, last = history.span.start, -1
    seed = CountsFile(data, history.settings, range(first), seed=True)
    for rows in seed:
        history.add_rows(rows)
        last = max(last, int(rows.buckets.max()))
        progress(f"Reading {seed.table.name}", seed.table.source.done)
    if last < 0:
        raise InputError(f"{seed.table.name} has no counts before --from, so it would seed nothing")
    history.notes += seed.notes
    if (first - last) * history.bucket_seconds > max(history.bucket_seconds, 86_400):
        history.notes.append(
            f"{seed.table.name} ends at {spell_time(last * history.bucket_seconds)}, well before --from"
        )


def _add_counts(history: History, tables: Sequence[Data], progress: Progress) -> None:
    settings, outputs = history.settings, set()

    def parts() -> Iterator[tuple[CountRows, str, float]]:
        for data in tables:
            counts = CountsFile(data, settings, history.span)
            yield from ((rows, counts.table.name, counts.table.source.done) for rows in counts)
            history.notes += counts.notes
            outputs.add(counts.is_output)

    for rows, name, done in ahead(parts()):
        history.add_rows(rows)
        progress(f"Reading {name}", done)
    if history.sample_rates != [1, 1] and True in outputs:
        if False in outputs:
            raise SettingsError(
                "an earlier output is scaled up already: with a sample rate, give it as --seed-counts"
            )
        history.sample_rates = [1, 1]
    if "bucket" not in settings.model_fields_set and history.widen_if_daily():
        history.notes.append("every time is a midnight, so buckets are days; --bucket overrides that")


def _add_logs(
    history: History,
    impressions: Sequence[Data],
    events: Sequence[Data],
    max_dead_share: float,
    progress: Progress,
) -> None:
    from streamproc.offline.logs import count_log

    logs: dict[object, tuple[Data, list[Side]]] = {}
    for side, files in zip(Side, (impressions, events), strict=True):
        for data in files:
            logs.setdefault(data.resolve() if isinstance(data, Path) else id(data), (data, []))[1].append(
                side
            )
    first, second = map(history.settings.fields, Side)
    alike = first == replace(second, side=first.side, event_id=None, sample_rate=first.sample_rate)
    if alike and any(len(sides) > 1 for _, sides in logs.values()):
        raise SettingsError("one log holds both inputs: tell them apart, as in --events-filter type=click")
    for data, sides in logs.values():
        count_log(data, sides, history, max_dead_share, progress)
    with_events, unshown = history.ads_with_events()
    if 2 * unshown > with_events:
        history.notes.append(
            f"{unshown:,} of the {with_events:,} ads with events have no impressions: "
            "do both logs name ads alike?"
        )
