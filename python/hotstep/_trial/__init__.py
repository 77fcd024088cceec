"""Runs inside each process of a `hotstep prove` trial: redirects its writes and fixes its seeds."""

# A file in the scratch folder. It names the job's own working folder, to which a finding's path is relative.
ROOT_NOTE = "root"
