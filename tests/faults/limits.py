#!/usr/bin/env python3
"""Takes an optimised binary to its limits and past them. docs/limits.md states the limits.

Linux only. clock-jumps needs libfaketime, many-keys 3 GB of memory, and churn 20 minutes.
"""

from churn import churn
from growth import many_keys
from harness import main
from neighbours import clock_jumps, deaf_clients, idle_connections, mass_expiry
from refusals import refusals

main(
    __doc__,
    [refusals, deaf_clients, idle_connections, mass_expiry, clock_jumps, many_keys, churn],
)
