"""Collect, import, read and export trajectory files."""

from autobid_env.data.auctionnet.importer import import_auctionnet
from autobid_env.data.collect import collect
from autobid_env.data.exports import to_d3rlpy, to_minari
from autobid_env.data.standard import collect_standard
from autobid_env.data.trajectories import Trajectories, iter_trajectories, read_trajectories

__all__ = [
    "Trajectories",
    "collect",
    "collect_standard",
    "import_auctionnet",
    "iter_trajectories",
    "read_trajectories",
    "to_d3rlpy",
    "to_minari",
]
