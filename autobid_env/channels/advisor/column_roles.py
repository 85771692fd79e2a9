"""Match a spend report's header to the roles of its columns."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from autobid_env.io.columns import find_column

_CHANNEL_GROUPS = ", ".join(
    f"{scope}{kind} channel {suffix}"
    for scope in ("session ", "", "first user ")
    for kind in ("default", "primary")
    for suffix in ("group", "grouping")
)
_ALIAS_LISTS = {
    "date": """date, day, week, month, reporting starts, date start, segments date, time period,
        by day, report date, week start, week starting, week commencing, week of, year month,
        week beginning, week start date, iso year + iso week, year + week, date range, period,
        gregorian date, inicio del informe, début des rapports, início dos relatórios,
        datum, tag, woche, monat, berichtsstart, fecha, día, semana, mes, data, jour, semaine,
        mois, giorno, dag, дата, день, 日期, 日付, 日, 날짜""",
    "channel": f"""channel, platform, campaign, campaign name, {_CHANNEL_GROUPS}, channel name,
        session campaign, session manual campaign name, first user campaign,
        session google ads campaign, google ads campaign, ad set name, ad group,
        ad group name, ad name, session source / medium, source / medium, session source, source,
        campaign type, campaign id, kanal, kampagne, kampagnenname, name der kampagne,
        canal, campaña,
        nombre de la campaña, campanha, nome da campanha, campagne, nom de la campagne, canale,
        campagna, kanaal, канал, кампания, 渠道, 广告系列, キャンペーン, キャンペーン名, 캠페인""",
    "spend": """spend, cost, amount spent, ads cost, ad cost, ad spend, total spent, total cost,
        total spend, spent, costs, media cost, media spend, advertiser ad cost, google ads cost,
        kosten, ausgaben, ausgegebener betrag, coste, costo, gasto, importe gastado, custo,
        valor usado, coût, dépenses, montant dépensé, расход, стоимость, 费用, 花费, 費用, 비용""",
    "conversions": """conversions, conversion, conv, key events, purchases, website purchases,
        results, ecommerce purchases, transactions, orders, leads, total conversions, all conv,
        konversionen, käufe, ergebnisse, conversiones, conversões, compras, resultados, achats,
        résultats, conversioni, conversies, конверсии, 转化次数, 转化, コンバージョン, 전환수""",
    "revenue": """revenue, conv value, conversion value, conversions value, total conv value,
        purchases conversion value, purchase conversion value, website purchases conversion value,
        total revenue, purchase revenue, results value, sales, all conv value, umsatz, conv wert,
        ingresos, receita, revenus""",
    "end": """reporting ends, date stop, berichtsende, fin del informe, fin des rapports,
        término dos relatórios, encerramento dos relatórios""",
    "indicator": """result indicator, result type, ergebnisindikator, ergebnistyp,
        indicador de resultado, indicador de resultados, tipo de resultado, indicateur de résultats,
        indicateur de résultat, type de résultat""",
    "currency": "currency, currency code, account currency, währung, währungscode",
}
ROLES = "date", "channel", "spend", "conversions", "revenue"
"""The roles that `--column` can assign."""
WIDE_SEPARATOR = ":"
"""In a wide report, the key of a column is its role, this separator and its channel."""
_UNIT = re.compile(r"[(\[].*[)\]]")
_RATIO = re.compile(r"%|\bper\b", re.I)


def normalize_label(label: str) -> str:
    """Return `label` without letter case, accents, or punctuation between words."""
    text = unicodedata.normalize("NFKD", label.casefold())
    return " ".join(re.sub(r"[_.\-]", " ", re.sub("[\u0300-\u036f]", "", text)).split())


COLUMN_ALIASES = {
    role: [normalize_label(alias) for alias in aliases.split(",")]
    for role, aliases in _ALIAS_LISTS.items()
}
"""The accepted names of each role's column, in order of precedence."""


def select_columns(
    overrides: Mapping[str, str], outcome: str, is_only_file: bool, header: list[str]
) -> dict[str, int]:
    """Return the index of each role's column, or raise one error for all unresolved roles.

    The other columns are selected too, since they distinguish a second campaign from a duplicate.
    One of several files needs no channel column, and may lack a column that `overrides` names.
    """
    indices, problems = {}, {}
    for role in COLUMN_ALIASES:
        name = overrides.get(role)
        if name is not None and (index := find_column(header, name)) is not None:
            indices[role] = index
        elif name is not None and is_only_file:
            problems[role] = f"no column {name!r}"
        elif len(matches := find_role_columns(role, header)[:2]) == 1 or (
            matches and _get_rank(role, header[matches[0]]) < _get_rank(role, header[matches[1]])
        ):
            indices[role] = matches[0]
        elif matches:
            first, second = (header[index] for index in matches)
            problems[role] = f"{first!r} and {second!r} may both be the {role}"
    required_roles = ["date", "channel", "spend", outcome]
    if "channel" not in indices and (wide_indices := _find_wide_columns(header, outcome)):
        indices = {role: indices[role] for role in ("date", "end", "currency") if role in indices}
        indices, required_roles = indices | wide_indices, ["date"]
    elif not is_only_file:
        required_roles.remove("channel")
    if unresolved_roles := [role for role in required_roles if role not in indices]:
        reasons = "; ".join(problems.get(role, f"no column {role!r}") for role in unresolved_roles)
        options = " ".join(f"--column {role}=NAME" for role in unresolved_roles)
        raise ValueError(
            f"{reasons}. The columns are {', '.join(map(repr, header))[:600]}. Give {options}"
        )
    return indices | {f"other {i}": i for i in range(len(header)) if i not in indices.values()}


def find_role_columns(role: str, header: Sequence[str]) -> list[int]:
    """Return the indices of the columns that may have `role`, best first."""
    ranks = {index: _get_rank(role, label) for index, label in enumerate(header)}
    return sorted((index for index in ranks if ranks[index]), key=ranks.__getitem__)


def _get_rank(role: str, label: str) -> tuple[int, ...]:
    """Return a sort key, which is empty if `label` is not an alias of `role`.

    An exact name precedes one with a unit in brackets, except for dates, as in "Week (Mon-Sun)".
    """
    aliases, key = COLUMN_ALIASES[role], normalize_label(label)
    key = key.removeprefix("sum of ")  # An Excel pivot table adds this prefix.
    stem = _UNIT.sub("", key).strip()
    if stem not in aliases or _RATIO.search(key):
        return ()
    if key == stem or role in ("date", "channel"):
        return 0, aliases.index(stem), key != stem
    return (1,)


def _find_wide_columns(header: Sequence[str], outcome: str) -> dict[str, int]:
    """Return the columns such as "Search spend", if the report has them for several channels."""
    roles = {alias: role for role in ("spend", outcome) for alias in COLUMN_ALIASES[role]}
    indices: dict[str, int] = {}
    spellings: dict[str, str] = {}
    for index, label in enumerate(header):
        text = re.sub(r"\s*[(\[]([A-Z]{3}|\W)[)\]]$", "", label)
        is_ratio = re.search(r"%|/|\b(per|rate|share|value|avg|average)\b", normalize_label(text))
        for gap in re.finditer(r"[\s_:|.(\-\u2013]+", text):
            start, end = text[: gap.start()], text[gap.end() :].rstrip(")")
            role = roles.get(normalize_label(end))
            role, channel = (role, start) if role else (roles.get(normalize_label(start)), end)
            if role and channel and (role == "revenue" or not is_ratio):
                channel = spellings.setdefault(normalize_label(channel), channel)
                if indices.setdefault(f"{role}{WIDE_SEPARATOR}{channel}", index) != index:
                    raise ValueError(f"two columns hold the {role} of {channel!r}. Delete one")
                break
    channels = [name for name in spellings.values() if f"spend{WIDE_SEPARATOR}{name}" in indices]
    unpaired = [name for name in channels if f"{outcome}{WIDE_SEPARATOR}{name}" not in indices]
    if len(channels) < 2:
        return {}
    if unpaired := [name for name in unpaired if name.casefold() != "total"]:
        raise ValueError(
            f"there is a spend column for each channel, but no {outcome} column for "
            f"{', '.join(map(repr, unpaired))}. Add one such as '{unpaired[0]} {outcome}'"
        )
    keys = [[f"{role}{WIDE_SEPARATOR}{name}" for role in ("spend", outcome)] for name in channels]
    return {key: indices[key] for pair in keys if pair[1] in indices for key in pair}
