"""Serialize results as JSON and CSV: one record per row, with numbers at full precision."""

import csv
import io
import json
import math
from typing import Any

from autobid_env.base.seats import NO_SEAT
from autobid_env.base.settings import to_jsonable
from autobid_env.evaluation.gaps import Gap, GroupResult
from autobid_env.evaluation.report.protocols import RowData, TableData
from autobid_env.evaluation.report.tables import select_groups
from autobid_env.evaluation.statistics import Estimate


def format_json(table: TableData) -> str:
    records = [to_jsonable(_make_json_record(table, row)) for row in table]
    return json.dumps(records, allow_nan=False)


def format_csv(table: TableData) -> str:
    records = [_make_csv_record(table, row) for row in table]
    column_names = dict.fromkeys(name for record in records for name in record)
    writer = csv.DictWriter(text := io.StringIO(), column_names)
    writer.writeheader()
    for record in records:
        writer.writerow({name: _escape_csv_value(value) for name, value in record.items()})
    return text.getvalue()


def _make_json_record(table: TableData, row: RowData) -> dict[str, Any]:
    seats = [[seat for seat in episode if seat != NO_SEAT] for episode in row.seats.tolist()]
    record = {
        "policy": row.policy,
        "means": row.means,
        "intervals": row.intervals,
        "of_oracle": row.of_oracle,
        "of_oracle_interval": row.of_oracle_interval,
        "env": table.env,
        "settings": {**table.settings, **row.swept},
        "protocol": row.protocol,
        "notes": row.notes,
        "purpose": table.purpose,
        "version": table.version,
        "seeds": table.seeds.tolist(),
        "seats": seats if table.market or row.beats else [episode[0] for episode in seats],
    }
    if row.caveat:
        record["caveat"] = row.caveat.text
    if row.gap:
        record |= _describe_gap(row.gap)
    if row.groups:
        record["group_by"] = table.config.group_name
        record["groups"] = {name: _describe_group(result) for name, result in row.groups.items()}
    if row.missed_target is not None:
        record["missed_target"] = row.missed_target
    if table.market or row.beats:
        record["beats"] = row.beats
        record["market"] = {name: estimate._asdict() for name, estimate in table.market.items()}
    return record


def _make_csv_record(table: TableData, row: RowData) -> dict[str, Any]:
    record: dict[str, Any] = {"policy": row.policy}
    record |= {f"set_{name}": value for name, value in row.swept.items()}
    for name in [*row.means, "of_oracle"]:
        record |= _flatten_estimate(name, row.estimate(name))
    for name, estimate in table.market.items():
        record |= _flatten_estimate(f"market_{name}", estimate)
    if row.beats:
        record |= {f"beats_{other.policy}": row.beats.get(other.policy) for other in table}
    if table.config.limit:
        record["missed_target"] = row.missed_target
    record |= {
        "env": table.env,
        "protocol": row.protocol,
        "settings": table.given,
        "purpose": table.purpose,
        "episodes": len(table.seeds),
        "seed": table.seed,
    }
    if row.caveat:
        record["caveat"] = row.caveat.text
    if row.gap:
        record |= _flatten_gap("", row.gap)
    if row.groups:
        record[f"{table.config.group_name}_count"] = len(row.groups)
    for name in select_groups(row):
        # The prefix also keeps a spreadsheet from running the group's name as a formula.
        prefix, result = f"{table.config.group_name}:{name}:", row.groups[name]
        record[f"{prefix}episodes"] = result.episode_count
        record |= _flatten_estimate(prefix + table.config.objective, result.objective)
        record |= _flatten_gap(prefix, result.gap)
    return record


def _describe_gap(gap: Gap) -> dict[str, Any]:
    mean, *interval = gap.estimate
    return {"best_policy": gap.best_policy, "gap": mean, "gap_interval": interval}


def _describe_group(result: GroupResult) -> dict[str, Any]:
    mean, *interval = result.objective
    record = {"episodes": result.episode_count, "mean": mean, "interval": interval}
    return record | _describe_gap(result.gap)


def _flatten_gap(prefix: str, gap: Gap) -> dict[str, Any]:
    estimate = _flatten_estimate(f"{prefix}gap", gap.estimate)
    return {f"{prefix}best_policy": gap.best_policy, **estimate}


def _flatten_estimate(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _escape_csv_value(value: Any) -> Any:
    """Prefix text that a spreadsheet would run as a formula, and drop non-finite numbers."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return None if isinstance(value, float) and not math.isfinite(value) else value
