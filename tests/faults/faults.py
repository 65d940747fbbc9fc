#!/usr/bin/env python3
"""Real faults on a real binary. Only the right data, or a refusal whose remedy works, passes.

Linux only. Power cuts and full or failing disks need root, loop devices and e2fsprogs.
"""

from backups import backup_full_disk, backup_power_cut
from crashes import failing_sync, full_disk, kill, power_cut, power_cut_everysec
from damage import damaged_folder, damaged_repository, log_flips, unsealed_tail
from harness import main

main(
    __doc__,
    [
        *(kill, power_cut, power_cut_everysec, full_disk, failing_sync),
        *(backup_power_cut, backup_full_disk),
        *(damaged_folder, log_flips, unsealed_tail, damaged_repository),
    ],
)
