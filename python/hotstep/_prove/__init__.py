"""Python's half of `hotstep prove`: `patcher` writes source, and `trial` sets up each process of a trial."""

# A file in the scratch folder. It names the job's own working folder, to which a finding's path is relative.
ROOT_NOTE = "root"
