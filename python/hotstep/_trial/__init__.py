"""Runs inside each process of a `hotstep prove` trial: redirects its writes and fixes its seeds."""

# The name of a file in the scratch folder. It holds the job's working folder, to which findings' paths are
# relative. A trial writes it, and the patcher reads it.
ROOT_FILE = "root"
