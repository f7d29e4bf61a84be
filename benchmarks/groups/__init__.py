"""The rows, a module for each group. Each offers `rows(scale)`."""

from benchmarks.groups import (
    bandwidth,
    features,
    host,
    interrupts,
    memory,
    startup,
    sweeps,
    transfers,
)

GROUPS = {
    "host": host.rows,
    "transfers": transfers.rows,
    "bandwidth": bandwidth.rows,
    "features": features.rows,
    "memory": memory.rows,
    "interrupts": interrupts.rows,
    "sweeps": sweeps.rows,
    "startup": startup.rows,
}

CORE = ("host", "transfers", "bandwidth")
