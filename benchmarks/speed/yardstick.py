"""Print Y, the unit of the speed targets, in milliseconds.

Y is the time of a minimal kernel that ranks and charges one day's 500,000 auctions of 48 bids on
one core. It has no budgets, rivals, observations or validation. A time divided by the Y of the same
run is independent of the machine's load. Any change to the kernel changes the unit.

The kernel is fast for three reasons:
- Impressions are processed in chunks that fit the L1 cache, with the loop over seats outside.
- A bid and its seat share one int32, since positive floats sort as their bits do. Keeping the top
  four then takes only min and max, which LLVM vectorizes.
- The value noise is a slice of a table of normal variates, at a hashed offset.
"""

import time

import numpy as np
from numba import njit

SEAT_COUNT, IMPRESSION_COUNT, CHUNK_SIZE, TABLE_SIZE = 48, 500_000, 512, 1 << 16
SEAT_MASK = 63


@njit(inline="always")
def mix_bits(x):
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@njit(nogil=True, fastmath=True)
def update_top_four(noise, mean_bid, bid_std, seat, first, second, third, fourth):
    for i in range(noise.size):
        bid = max(np.float32(0), mean_bid + bid_std * noise[i])
        key = np.int32(np.int32(np.float32(bid).view(np.int32) & ~SEAT_MASK) | seat)
        first[i], key = max(first[i], key), min(first[i], key)
        second[i], key = max(second[i], key), min(second[i], key)
        third[i], key = max(third[i], key), min(third[i], key)
        fourth[i] = max(fourth[i], key)


@njit(nogil=True)
def simulate_day(seed, normals, uniforms, means, stds, multipliers):
    spend, value = np.zeros(64), np.zeros(64)
    top_keys = np.empty((4, CHUNK_SIZE), np.int32)
    bids = top_keys.view(np.float32)
    value_per_bid = np.ones(64, np.float32)
    value_per_bid[:SEAT_COUNT] = 1 / multipliers
    for chunk in range(IMPRESSION_COUNT // CHUNK_SIZE + 1):
        top_keys[:] = 0
        for seat in range(SEAT_COUNT):
            key = mix_bits(np.uint64((seed << 32) + chunk * 64 + seat))
            offset = np.int64(key & np.uint64(TABLE_SIZE - 1))
            update_top_four(
                normals[offset : offset + CHUNK_SIZE],
                multipliers[seat] * means[seat],
                multipliers[seat] * stds[seat],
                np.int32(seat),
                top_keys[0],
                top_keys[1],
                top_keys[2],
                top_keys[3],
            )
        key = mix_bits(np.uint64((seed << 32) + chunk * 64 + 63))
        offset = np.int64(key & np.uint64(TABLE_SIZE - 1))
        for slot, exposure_probability in enumerate((1.0, 0.8, 0.48)):
            for i in range(CHUNK_SIZE):
                exposed = np.float32(uniforms[offset + i] < exposure_probability)
                seat = top_keys[slot, i] & SEAT_MASK
                spend[seat] += exposed * bids[slot + 1, i]
                value[seat] += exposed * bids[slot, i] * value_per_bid[seat]
    return spend[:SEAT_COUNT], value[:SEAT_COUNT]


def measure_yardstick(repeat_count: int = 3) -> float:
    """Return the minimum CPU seconds of `repeat_count` days, after one warm-up day."""
    rng = np.random.default_rng(0)
    means = (5e-4 * rng.uniform(0.5, 1.5, SEAT_COUNT)).astype(np.float32)
    normals = rng.standard_normal(TABLE_SIZE + CHUNK_SIZE, np.float32)
    uniforms = rng.random(TABLE_SIZE + CHUNK_SIZE, np.float32)
    multipliers = rng.uniform(60, 130, SEAT_COUNT).astype(np.float32)
    inputs, durations = (normals, uniforms, means, means / 2, multipliers), []
    for seed in range(repeat_count + 1):
        start_time = time.thread_time()
        simulate_day(seed, *inputs)
        durations.append(time.thread_time() - start_time)
    return min(durations[1:])


if __name__ == "__main__":
    print(f"{1000 * measure_yardstick(15):.2f}")
