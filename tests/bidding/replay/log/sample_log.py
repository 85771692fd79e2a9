"""A small log, its parsed columns, and a function that reads logs."""

from autobid_env.base.registry import make_config

CLEAN = """time,campaign,price,value,conversion
2027-01-01 09:00:00,shoes,1.5,0.25,0
2027-01-01 21:30:00,shoes,2,0.5,1
2027-01-02 00:10:00,shoes,3,0.125,0
"""
HEADER, *ROWS = CLEAN.splitlines()
MINUTE = 60 * 10**6
EXPECTED = {
    "price": [1.5, 2, 3],
    "value": [0.25, 0.5, 0.125],
    "conversion": [0, 1, 0],
    "time": [
        ((20819 * 24 + hours) * 60 + minutes) * MINUTE
        for hours, minutes in [(9, 0), (21, 30), (24, 10)]
    ],
}


def load_replay(log, **settings):
    return make_config("AutoBid-Replay-v0", log=log, budget=1e9, **settings)


def read_columns(log, **settings):
    columns = load_replay(log, **settings).index.log.columns
    return {role: column.tolist() for role, column in columns.items() if column.size}


def replace_times(*times):
    rows = (f"{time}{row[19:]}" for time, row in zip(times, ROWS, strict=True))
    return "\n".join([HEADER, *rows])
